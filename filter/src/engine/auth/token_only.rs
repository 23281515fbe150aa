//! A plan that asks for a valid JWT and for nothing else, so that a new token needs none of the pipeline's steps.

use postern_shared::config::{
    self, AuthLayer, Authentication, Checks, Config, Credential, Plan, Precondition, Reporting,
};

use super::methods::jwt::{Expected, NewToken};
use super::{Auth, AuthCaches, credential};
use crate::engine::context::RequestContext;

pub(in crate::engine) struct TokenOnly {
    place: Credential,
    expected: Expected,
}

impl TokenOnly {
    /// Each part is compared with one that has only what a valid token passes. So a field that is added later, and
    /// is in use, sends the plan's requests through the pipeline.
    pub(in crate::engine) fn of(plan: &Plan, config: &Config) -> Option<Self> {
        let [only] = plan.enforce.auth[..] else { return None };
        let layer = config.auth.get(only.1 as usize)?;
        let [rule] = &layer.authentication[..] else { return None };
        let config::Method::Jwt { keys, issuer, audiences, optional_expiry, other_audience_gets_403 } =
            rule.method.clone()
        else {
            return None;
        };
        let bare_layer = AuthLayer {
            authentication: vec![Authentication {
                name: rule.name.clone(),
                method: rule.method.clone(),
                priority: rule.priority,
                credential: rule.credential.clone(),
                bare_challenge: rule.bare_challenge,
                when: Vec::new(),
                defaults: Vec::new(),
                overrides: Vec::new(),
            }],
            gate: Precondition { allow_preflight: layer.gate.allow_preflight, ..Precondition::default() },
            overrides: layer.overrides,
            unauthenticated: layer.unauthenticated.clone(),
            unauthorized: layer.unauthorized.clone(),
            protected_resource: layer.protected_resource.clone(),
            subject: layer.subject.clone(),
            ..AuthLayer::default()
        };
        let bare_plan = Plan { enforce: Checks { auth: vec![only], ..Checks::default() }, ..Plan::default() };
        // The claims are not kept, so there would be no subject to report.
        let reports_nothing = config.reporting == Reporting::default();
        (reports_nothing && *plan == bare_plan && *layer == bare_layer).then(|| Self {
            place: rule.credential.clone(),
            expected: Expected { keys, issuer, audiences, optional_expiry, other_audience_gets_403 },
        })
    }

    #[inline(always)]
    pub(in crate::engine) fn verify_new(
        &self,
        auth: &Auth,
        caches: &AuthCaches,
        context: &RequestContext<'_>,
    ) -> NewToken {
        let Ok(token) = credential::find(&self.place, context.request) else { return NewToken::Undecided };
        let verdict = auth.key_sets().verify_new(&self.expected, &token, context, &caches.tokens);
        context.end_turn();
        verdict
    }
}
