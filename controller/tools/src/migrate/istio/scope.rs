//! Which gateways a policy of Istio's is on.

use postern_api::{Field, LabelSelector, Labels, Problem, kinds};
use postern_compiler::GatewayPods;
use serde::Deserialize;

use crate::migrate::plan::{Document, items, no_equal, read};

/// The keys of `spec` that this reads.
pub(super) const KEYS: [&str; 3] = ["selector", "targetRef", "targetRefs"];

pub(super) struct Scope {
    /// Their positions.
    pub(super) gateways: Vec<usize>,
    /// It is on other workloads too.
    pub(super) is_wider: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    name: String,
}

impl Scope {
    pub(super) fn of(
        document: Document<'_>,
        gateways: &[GatewayPods<'_>],
        root: &str,
    ) -> Result<Self, Problem> {
        let (spec, field, home) = (document.spec(), Field::of("spec"), document.namespace());
        let mut references = items(spec, &field, "targetRefs")?;
        if references.is_empty() && !spec["targetRef"].is_null() {
            references.push((&spec["targetRef"], field.key("targetRef")));
        }
        let mut scope = Self { gateways: Vec::new(), is_wider: false };
        for (json, field) in &references {
            let Reference { kind, name } = read(json, field, &[], &["group", "namespace"])?;
            let is_named = |pods: &GatewayPods<'_>| {
                let key = pods.targets[0];
                *key.kind == kinds::GATEWAY && (key.namespace.as_str(), &key.name) == (home, &name)
            };
            match gateways.iter().position(is_named) {
                Some(position) if kind == kinds::GATEWAY.name && !gateways[position].is_a_waypoint => {
                    scope.gateways.push(position)
                }
                None if kind == kinds::GATEWAY.name => return Err(unknown_gateway(field)),
                // These are waypoints, whose policies are about callers' workloads.
                _ => scope.is_wider = true,
            }
        }
        if !references.is_empty() {
            return Ok(scope);
        }

        let selector: LabelSelector = read(&spec["selector"], &field.key("selector"), &[], &[])?;
        let wanted = &selector.match_labels;
        let is_selected = |pods: &GatewayPods<'_>| {
            // Pods that are known only by an Istio Gateway's selector may be in any namespace.
            let is_in_reach =
                home == root || pods.namespace.map_or(!wanted.is_empty(), |namespace| namespace == home);
            is_in_reach
                && !pods.is_a_waypoint
                && (wanted.is_empty() || pods.labels.iter().any(|labels| selector.matches(labels)))
        };
        let selected: Vec<usize> =
            (0..gateways.len()).filter(|position| is_selected(&gateways[*position])).collect();
        if selected.is_empty() && looks_like_a_gateway(wanted) {
            return Err(unknown_gateway(&field.key("selector")));
        }
        Ok(Self { gateways: selected, is_wider: wanted.is_empty() })
    }
}

/// The pods of an egress gateway have no Gateway of the kind that Postern serves.
fn looks_like_a_gateway(labels: &Labels) -> bool {
    labels.iter().any(|(name, value)| {
        name.ends_with("/gateway-name")
            || value.contains("ingressgateway")
            || (name == "istio" && value.contains("ingress"))
    })
}

fn unknown_gateway(field: &Field) -> Problem {
    no_equal(field, "it is on a gateway that the input does not have")
        .hint("add its Gateway, and for an ingress gateway its Service too")
}
