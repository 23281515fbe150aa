//! Puts conclusions in the [memo](crate::engine::memo), if it can hold all that they depend on.

use std::rc::Rc;

use postern_shared::config::Index;

use crate::engine::attribution::Attribution;
use crate::engine::auth::{self, header_of};
use crate::engine::body_plan::RETRIES_HEADER;
use crate::engine::context::RequestContext;
use crate::engine::host::{EnvoyRoute, Fact};
use crate::engine::limit::{Hit, KeptIdentity};
use crate::engine::loaded::LoadedConfig;
use crate::engine::memo::{Admission, KnownBinding, Memo, Texts};
use crate::engine::plan::Checks;
use crate::engine::router::{Binding, Matching};

#[derive(Clone, Copy)]
pub(super) struct Recorder<'r> {
    pub(super) config: &'r LoadedConfig,
    pub(super) memo: &'r Memo,
    pub(super) context: &'r RequestContext<'r>,
}

impl Recorder<'_> {
    /// Call this when a request whose path has one reading is bound, and before anything else asks for evidence. It
    /// says whether the binding is one that the memo can hold.
    pub(super) fn binding(self, binding: &Binding<'_>, matching: &Matching<'_>) -> Option<()> {
        let Self { config, memo, context } = self;
        let EnvoyRoute::Named(route_name) = context.route() else { return None };
        let (rule, plan) = (binding.rule?, binding.plan);
        let policies = config.plan_or_empty(plan);
        let checks = &policies.enforce;
        let headers = || config.auth.header_names(checks);
        let reads_bodies = config.limits.any_counts_tokens(checks) || config.body_plan(plan).is_some();
        let other_edits =
            ["accept-encoding", "content-length", RETRIES_HEADER].into_iter().filter(|_| reads_bodies);
        let edited = headers().chain(other_edits).chain(config.auth.stripped(checks).map(header_of));
        if !config.router.is_settled(binding, edited.chain(config.auth.edited_by_logins(checks))) {
            return None;
        }
        let (matches, mut texts) = (matching.tried()?, Texts::new());
        let route_name = texts.add(route_name)?;
        let authority = texts.add(context.request.values(":authority").next()?)?;
        let mut observations = [None; Fact::ALL.len()];
        for (observation, (fact, value)) in observations.iter_mut().zip(context.observations()) {
            let value = match value {
                Some(value) => Some(texts.add(value)?),
                None => None,
            };
            *observation = Some((fact, value));
        }
        memo.keep_binding(KnownBinding {
            owner: config.tenants.of_rule(rule),
            policies: policies.clone(),
            limit_identity: KeptIdentity::default(),
            route_name,
            authority,
            observations,
            sole_prefix: matches.sole_prefix().and_then(|prefix| texts.add(prefix)),
            matches,
            rule,
            plan,
            credential: plan.and_then(|plan| config.sole_credential(plan)).cloned(),
            is_token_only: plan.is_some_and(|plan| config.token_only(plan).is_some()),
            unverified_clients: binding.unverified_clients,
            has_share: config.limits.has_share(config.target(Some(rule))),
            has_headers: headers().next().is_some(),
            has_login_paths: !config.auth.login_paths.is_empty(),
            is_reported: config.reports.attributes_all,
            texts,
        });
        Some(())
    }

    /// Call this when the plan has admitted a request, and has worked out its hits.
    pub(super) fn admission(
        self,
        (rule, plan): (Index, Index),
        checks: &Checks,
        edits: &[(String, Option<String>)],
        hits: &[Hit<'_>],
        attribution: Option<&Rc<Attribution>>,
    ) -> Option<()> {
        let Self { config, memo, context } = self;
        if context.has_read_the_request() {
            return None;
        }
        let place = config.sole_credential(plan)?;
        let until_ms =
            hits.iter().map(Hit::period_end_ms).fold(context.credential_lasts_until_ms()?, u64::min);
        memo.keep_admission(Admission {
            rule,
            credential: auth::credential_as_sent(place, context.request)?.as_ref().into(),
            valid_ms: (until_ms < u64::MAX).then(|| context.now_ms()..until_ms),
            edits: edits
                .iter()
                .filter(|(name, value)| value.is_some() || name == header_of(place))
                .cloned()
                .collect(),
            hits: config.limits.save(&config.policies, checks, hits)?.into(),
            attribution: attribution.cloned(),
        });
        Some(())
    }
}
