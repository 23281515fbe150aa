//! Merges the policies of each of a Gateway's listeners and route rules.

use std::collections::HashMap;
use std::rc::Rc;

use postern_shared::expr::Condition;

use crate::attach::Attachments;
use crate::merge::{self, Resolution};
use crate::topology::{AttachedRule, Topology};

/// Most rules have the same policies as many others, so each set is merged once. The other fields are positions
/// in `distinct`.
pub(crate) struct Resolutions<'s> {
    pub(crate) distinct: Vec<Rc<Resolution<'s>>>,
    /// The Gateway's own policies are for a request that reaches no listener.
    pub(crate) of_gateway: usize,
    pub(crate) of_listeners: Vec<usize>,
    pub(crate) of_paths: Vec<usize>,
}

/// A policy, as it applies to one rule.
#[derive(PartialEq, Eq, Hash)]
struct Application {
    /// This is its position among the attached policies.
    policy: usize,
    /// This is what each of its lists of `routeSelectors` comes to.
    selected: Vec<Option<Condition>>,
}

impl<'s> Resolutions<'s> {
    pub(crate) fn new(attachments: &Attachments<'s>, topology: &Topology<'s>) -> Self {
        let mut distinct = Vec::new();
        let mut positions: HashMap<Vec<Application>, usize> = HashMap::new();
        let mut resolve = |policies: &[usize], path: Option<&AttachedRule<'_>>| {
            let application = |policy: &usize| {
                let selections = attachments.policies[*policy].policy.selections.iter();
                let selected = selections
                    .map(|selection| path.and_then(|path| selection.condition(path.route, path.index)));
                Application { policy: *policy, selected: selected.collect() }
            };
            *positions.entry(policies.iter().map(application).collect()).or_insert_with_key(|applications| {
                let policies = applications.iter().map(|application| {
                    (attachments.policies[application.policy], application.selected.clone())
                });
                distinct.push(Rc::new(merge::resolve(policies)));
                distinct.len() - 1
            })
        };
        let gateway = topology.gateway;
        let of_gateway = resolve(&attachments.of_gateway(gateway), None);
        let inherited: Vec<_> = topology
            .listeners
            .iter()
            .map(|listener| attachments.once_each(attachments.of_listener(gateway, *listener)))
            .collect();
        let of_listeners = inherited.iter().map(|policies| resolve(policies, None)).collect();
        let of_path = |path: &AttachedRule<'_>| {
            let mut policies = attachments.of_shared_listeners(topology, path);
            policies.extend(inherited[path.listener].iter().copied().chain(attachments.of_path(path)));
            resolve(&attachments.once_each(policies), Some(path))
        };
        let of_paths = topology.paths.iter().map(of_path).collect();
        Self { distinct, of_gateway, of_listeners, of_paths }
    }
}
