//! Puts a Rego program's known verdicts in the config, and leaves to the hub only the callers that have none.

use postern_shared::config::{self, Index, Precomputed};
use postern_shared::expr::Attribute;

use super::Planner;
use super::conditions::never;
use crate::api_keys::{Key, Search};
use crate::context::Context;
use crate::findings::Findings;
use crate::merge::Resolution;
use crate::model::Object;
use crate::model::policy::{AuthMethod, Content, Rego};
use crate::precompute::program_name;

/// How many verdicts one namespace's programs get in advance. The hub runs further programs for each request.
const MAX_VERDICTS: usize = 200_000;

/// A caller for whom the program fails is denied.
pub(super) fn marks(context: &Context<'_>, name: &str, rego: &Rego, keys: &[Key<'_>]) -> String {
    let mark = |key: &Key<'_>| {
        context
            .verdict_on(name, rego, Some(*key))
            .map_or('?', |verdict| if *verdict == Ok(true) { '1' } else { '0' })
    };
    keys.iter().map(mark).collect()
}

impl<'s> Planner<'_, 's> {
    pub(super) fn precompute(
        &mut self,
        rule: &mut config::Authorization,
        rego: &'s Rego,
        policy: &'s Object,
        resolution: &Resolution<'s>,
        findings: &mut Findings<'s>,
    ) {
        let in_force = || {
            resolution
                .policies
                .iter()
                .flat_map(|merged| merged.kept.iter().map(|kept| (merged.attached, *kept)))
        };
        let reads = in_force().flat_map(|(attached, kept)| {
            attached.policy.reads.iter().chain(kept.rego().into_iter().flat_map(|program| &program.reads))
        });
        let needs_values = rego.program.all_values
            && reads.into_iter().any(|read| read.attribute == Attribute::Authorization);
        if let Some(verdict) = self.context.constant_verdict(rego).filter(|_| !needs_values) {
            if *verdict != Ok(true) {
                rule.require.push(never());
            }
            rule.outside = None;
            return;
        }
        let (name, can_be_known) =
            (program_name(rego), rego.is_repeatable && rego.reads_only_the_identity() && !needs_values);
        let anonymous = can_be_known
            .then(|| self.context.verdict_on(&name, rego, None))
            .flatten()
            .map(|verdict| *verdict == Ok(true));
        let (mut sets, mut is_all_known) = (Vec::new(), anonymous.is_some());
        for (attached, kept) in in_force() {
            let Content::Authentication(auth_rule) = &kept.content else { continue };
            let is_plain = can_be_known && auth_rule.defaults.is_empty() && auth_rule.overrides.is_empty();
            if let Some(query) = auth_rule.method.key_secrets() {
                let search = Search::new(&self.context.tenants, attached.object, query);
                sets.push(self.queries.add(search.clone()));
                is_all_known &= is_plain && self.add_verdicts(&search, &name, rego, policy, findings);
            } else {
                is_all_known &= is_plain && auth_rule.method == AuthMethod::Anonymous;
            }
        }
        rule.precomputed = can_be_known.then_some(Precomputed { program: name, anonymous });
        if is_all_known {
            rule.outside = None;
        } else {
            for set in sets {
                for read in &rego.reads {
                    self.projections.entry(set).or_default().add(read);
                }
            }
        }
    }

    /// Whether there is one for every key.
    fn add_verdicts(
        &mut self,
        search: &Search<'s>,
        name: &str,
        rego: &'s Rego,
        policy: &'s Object,
        findings: &mut Findings<'s>,
    ) -> bool {
        let (set, context): (Index, _) = (self.queries.add(search.clone()), self.context);
        if let Some(are_known) = self.are_known.get(&(set, name.to_owned())) {
            return *are_known;
        }
        // The hub's tables have no verdicts.
        let Some(keys) = self.placement.keys_in_config(&context.secrets, search) else { return false };
        let asked = self.verdict_counts.entry(&policy.key.namespace).or_default();
        if *asked > MAX_VERDICTS {
            return false;
        }
        *asked += keys.len();
        self.programs.entry(set).or_default().insert(name.to_owned(), rego);
        *self.are_known.entry((set, name.to_owned())).or_insert_with(|| {
            let verdicts: Vec<_> =
                keys.iter().map(|key| context.verdict_on(name, rego, Some(*key))).collect();
            // Not the cause, which can quote a Secret's annotations.
            if verdicts.iter().flatten().any(|verdict| verdict.is_err()) {
                findings.add(
                    policy,
                    rego.field
                        .warning("the program fails, or takes too long, for some API keys, which are denied"),
                );
            }
            verdicts.iter().all(Option::is_some)
        })
    }
}
