//! Comparisons of the client's address that hold for nobody.

use std::net::IpAddr;

use ipnet::IpNet;
use postern_api::{Field, Problem};
use postern_shared::expr::{Attribute, Condition, Equality, Outline};

use super::{scope_of, when};
use crate::findings::Findings;
use crate::model::Object;
use crate::model::policy::{Content, Policy};

pub(super) fn check<'s>(object: &'s Object, policy: &Policy, findings: &mut Findings<'s>) {
    let mut check_list = |conditions: &[Condition], field: Field| {
        let stated = conditions.iter().filter(|condition| !matches!(condition, Condition::Selected(_)));
        for (position, condition) in stated.enumerate() {
            let mut outline = Outline::default();
            outline.add_condition(condition, scope_of(object));
            if let Some(problem) =
                outline.equalities.iter().find_map(|equality| never_equal(equality, &field.index(position)))
            {
                findings.add(object, problem);
            }
        }
    };
    check_list(&policy.gate.when, policy.gate_field.clone());
    for rule in &policy.rules {
        check_list(when(rule), rule.field.key("when"));
        match &rule.content {
            Content::Authorization(stated, _) => {
                check_list(&stated.require, rule.field.key("patternMatching").key("patterns"));
            }
            Content::Pattern(pattern) => check_list(&pattern.all, rule.field.key("allOf")),
            _ => {}
        }
    }
}

fn never_equal(Equality { read, text }: &Equality, field: &Field) -> Option<Problem> {
    match (&read.attribute, text.parse::<IpNet>()) {
        (Attribute::SourceIp | Attribute::SourceAddress, Ok(network)) => {
            let (v4_bits, v6_bits) = match network {
                IpNet::V4(network) => (network.prefix_len(), 128),
                IpNet::V6(network) => (32, network.prefix_len()),
            };
            let problem = field
                .warning(format!("the address is compared with the text `{text}`, which matches nobody"));
            Some(
                problem
                    .hint(format!("write network(source.ip, {v4_bits}, {v6_bits}) == '{}'", network.trunc())),
            )
        }
        (Attribute::SourceAddress, _) if text.parse::<IpAddr>().is_ok() => {
            let problem = field.warning(format!("`source.address` has a port, so `{text}` matches nobody"));
            Some(problem.hint("compare `source.ip` instead"))
        }
        _ => None,
    }
}
