//! What a Gateway's proxies report: by its annotations, and by its TelemetryPolicies.

use postern_api::{ObjectKey, kinds};
use postern_shared::config::Reporting;
use postern_shared::expr::{Attribute, Read};

use crate::attach::find;
use crate::condition::Condition;
use crate::context::Context;
use crate::findings::Findings;
use crate::gateway::CompiledGateway;
use crate::model::gateway_policy::{GatewayPolicy, Settings};
use crate::model::telemetry::{Label, MAX_LABELS};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::topology::Topology;

/// The labels of a Gateway, each with its policy. Of two with one name, the older policy's counts.
fn labels<'s>(snapshot: &'s Snapshot, gateway: &'s ObjectKey) -> Vec<(&'s Object, &'s Label)> {
    let mut policies =
        Vec::from_iter(snapshot.in_namespace(&kinds::KUADRANT_TELEMETRY_POLICY, &gateway.namespace));
    policies.sort_by_key(|object| object.precedence());
    let mut labels: Vec<(&Object, &Label)> = Vec::new();
    for object in policies.into_iter().filter(|object| !object.meta.deleting) {
        let Body::GatewayPolicy(GatewayPolicy { targets, settings: Some(Settings::Telemetry(stated)) }) =
            &object.body
        else {
            continue;
        };
        let mut resolved = snapshot.resolve(targets, &gateway.namespace).into_iter();
        if !resolved
            .any(|(field, target)| target.object == *gateway && find(snapshot, field, &target).is_ok())
        {
            continue;
        }
        for label in &stated.labels {
            if labels.len() < MAX_LABELS && labels.iter().all(|(_, known)| known.name != label.name) {
                labels.push((object, label));
            }
        }
    }
    labels
}

/// Also returns what that reads of a caller's identity, which API keys must then have in the config.
pub(crate) fn reporting<'s>(
    snapshot: &'s Snapshot,
    topology: &Topology<'s>,
    names_keys: bool,
) -> (Reporting, Vec<Read>) {
    let labels = labels(snapshot, &topology.gateway.key);
    let of_a_key = |fields: &[&str]| Read {
        attribute: Attribute::Auth("identity".into()),
        fields: ["metadata"].iter().chain(fields).map(|field| (*field).to_owned()).collect(),
    };
    // A key's name is its holder's subject.
    let mut reads = Vec::from_iter(names_keys.then(|| of_a_key(&["name"])));
    reads.extend(topology.spec.counts_usage.then(|| of_a_key(&["labels", Reporting::PLAN])));
    reads.extend(labels.iter().flat_map(|(_, label)| label.reads.clone()));
    let reporting = Reporting {
        logs_allowed: topology.spec.logs_allowed,
        usage: topology.spec.counts_usage,
        labels: labels.iter().map(|(_, label)| (label.name.clone(), label.source.clone())).collect(),
    };
    (reporting, reads)
}

/// Warns of what will not be reported on the Gateway as it was compiled.
pub(crate) fn check<'s>(context: &Context<'s>, gateway: &CompiledGateway<'s>, findings: &mut Findings<'s>) {
    let (config, object) = (&gateway.config, gateway.topology.gateway);
    // Only the controller knows that there will be no hub.
    let lacks_a_hub = context.options.hub_has_pods && config.hub.is_none();
    if lacks_a_hub && config.reporting.usage {
        let problem = postern_api::Field::of("metadata.annotations")
            .warning("usage is counted by the hub, and there is none");
        findings.add(object, problem.hint("set the chart's hub.enabled"));
    }
    for (policy, label) in labels(context.snapshot, &object.key) {
        let reads_auth = label.reads.iter().any(|read| matches!(read.attribute, Attribute::Auth(_)));
        let cause = match &label.source {
            _ if lacks_a_hub => "the hub has the metrics, and there is none",
            _ if config.plans.is_empty() => {
                "only requests that a policy judges get labels, and there is no policy"
            }
            Some(_) if reads_auth && config.auth.is_empty() => "it reads `auth`, and there is no AuthPolicy",
            _ => continue,
        };
        findings.add(
            policy,
            label
                .field
                .warning(format!("on {}, the label `{}` will not exist: {cause}", object.key, label.name)),
        );
    }
}

pub(crate) fn enforced(snapshot: &Snapshot, policy: &Object, gateways: &[&ObjectKey]) -> Condition {
    if gateways
        .iter()
        .flat_map(|gateway| labels(snapshot, gateway))
        .any(|(holder, _)| holder.key == policy.key)
    {
        Condition::new(
            Condition::ENFORCED,
            true,
            "Enforced",
            "the hub's postern_usage metrics have its labels",
        )
    } else {
        Condition::new(
            Condition::ENFORCED,
            false,
            "Overridden",
            "each of its labels is left out, or is an older policy's",
        )
    }
}
