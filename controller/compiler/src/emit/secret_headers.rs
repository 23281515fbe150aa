//! Says which routes a header from a Secret is kept from.

use std::collections::{BTreeMap, BTreeSet};

use postern_api::Field;
use postern_shared::config::{Config, Index, PolicyRef};

use crate::findings::{Findings, some_of};
use crate::model::Object;
use crate::resolutions::Resolutions;
use crate::topology::Topology;

/// A route that a header from a Secret does not go to would otherwise fail with no sign of why.
pub(super) fn warn_of_withheld_secrets<'s>(
    topology: &Topology<'s>,
    resolutions: &Resolutions<'s>,
    config: &Config,
    rules: &[Index],
    findings: &mut Findings<'s>,
) {
    if config.secrets().next().is_none() {
        return;
    }
    let mut withheld: BTreeMap<_, (&Object, BTreeSet<&str>)> = BTreeMap::new();
    for ((path, resolution), rule) in topology.paths.iter().zip(&resolutions.of_paths).zip(rules) {
        let plan = config.rules.get(*rule as usize).and_then(|rule| rule.plan);
        let namespace = &path.object.key.namespace;
        for PolicyRef(policy, layer) in
            plan.iter().flat_map(|plan| &config.plans[*plan as usize].enforce.auth)
        {
            let mut policies =
                resolutions.distinct[*resolution].policies.iter().map(|merged| merged.attached.object);
            let owner = policies
                .find(|it| !it.key.kind.is_limit() && it.key.path() == config.policies[*policy as usize]);
            for header in &config.auth[*layer as usize].secret_headers {
                if let Some(owner) = owner.filter(|_| !header.namespaces.contains(namespace)) {
                    withheld
                        .entry((&owner.key, &header.key))
                        .or_insert((owner, BTreeSet::new()))
                        .1
                        .insert(namespace);
                }
            }
        }
    }
    for ((_, header), (policy, namespaces)) in withheld {
        let message =
            format!("the routes of {} do not get the Secret in `{header}`", some_of(namespaces.iter()));
        let hint =
            "name those that may have it in the secretRef's `namespaces`; their owners can then read it";
        findings.add(policy, Field::of("spec").warning(message).hint(hint));
    }
}
