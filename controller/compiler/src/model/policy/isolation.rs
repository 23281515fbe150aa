//! Lowers an IsolationPolicy.

use postern_api::spec::{AllowSpec, IdentifySpec, IsolationBody, Pattern};
use postern_api::{Field, Problem};
use postern_shared::config::{Allow, Identify};
use postern_shared::expr::{Scope, Source};

use super::addresses::range;
use super::lowering::{Lowering, exactly_one, non_empty};
use super::{Content, PolicyBody};

const DEFAULT_TRUST_DOMAIN: &str = "cluster.local";

impl PolicyBody for IsolationBody {
    const FAILS_CLOSED: bool = true;
    const WHEN_SCOPE: Scope = Scope::Auth;

    fn when(&self) -> &[Pattern] {
        &self.when
    }

    fn lower(&self, field: &Field, lowering: &mut Lowering<'_>) -> Result<(), Problem> {
        if self.identify.is_empty() && self.allow.is_none() {
            return Err(field
                .key("identify")
                .invalid("the policy has no way to identify callers")
                .hint("add `identify: [{mtls: {}}]`"));
        }
        // An override has `identify` even if it is empty, so that no lower policy can supply one.
        if !self.identify.is_empty() || lowering.policy.overrides {
            lowering.add("identify", "", field.key("identify"), |lowering, field| {
                let sources = self
                    .identify
                    .iter()
                    .enumerate()
                    .map(|(position, spec)| identify(spec, &field.index(position), lowering));
                sources.collect::<Result<_, _>>().map(Content::Identify)
            });
        }
        if let Some(spec) = &self.allow {
            lowering.add("allow", "", field.key("allow"), |_, field| allow(spec, field));
        }
        Ok(())
    }
}

fn identify(spec: &IdentifySpec, field: &Field, lowering: &mut Lowering<'_>) -> Result<Identify, Problem> {
    match (&spec.mtls, &spec.pod_address, non_empty(&spec.expression)) {
        (Some(mtls), None, None) => match non_empty(&mtls.trust_domain).unwrap_or(DEFAULT_TRUST_DOMAIN) {
            domain if domain.contains(['/', ':']) => Err(field
                .key("mtls")
                .key("trustDomain")
                .invalid("this is not a trust domain")
                .hint("write the name alone, such as cluster.local")),
            domain => Ok(Identify::Mtls(domain.to_owned())),
        },
        (None, Some(_), None) => Ok(Identify::PodAddress),
        (None, None, Some(expression)) => {
            lowering.source(Source::Cel(expression.to_owned()), &field.key("expression"), Scope::Auth)?;
            Ok(Identify::Expression(expression.to_owned()))
        }
        _ => Err(exactly_one(field, "mtls, podAddress, expression")),
    }
}

fn allow(spec: &AllowSpec, field: &Field) -> Result<Content, Problem> {
    let cidrs = spec.cidrs.iter().enumerate().map(|(position, text)| {
        range(text, &field.key("cidrs").index(position)).map(|range| range.to_string())
    });
    let cidrs = cidrs.collect::<Result<_, _>>()?;
    Ok(Content::Allow(Allow {
        when: Vec::new(),
        namespaces: spec.namespaces.clone(),
        tenants: spec.tenants.clone(),
        cidrs,
    }))
}
