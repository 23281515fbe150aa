//! Works out a request's [`Attribution`]. Only a refused request pays for that, unless the Gateway asks for more.

use std::rc::Rc;

use postern_shared::config::{Reporting, Tier};
use postern_shared::expr::Attribute;

use super::steps::Pipeline;
use crate::engine::attribution::{Attribution, first_name, name_in};
use crate::engine::auth_context::AuthContext;
use crate::engine::decision::Decision;
use crate::engine::plan::Checks;

impl<'e> Pipeline<'e, '_> {
    /// `checks` are those that have authenticated `caller`. Where they name nobody, a dry run's subject stays.
    #[inline(never)]
    pub(super) fn attribute(&self, checks: &Checks, caller: &AuthContext, decision: &mut Decision<'e>) {
        let (config, context) = (self.config, self.eval.context);
        // Until its signature is verified, a webhook's identity is only a claim.
        let subject =
            config.auth.subject(checks, self.eval, caller).filter(|_| !context.awaits_signed_body());
        let subject = subject.or_else(|| decision.attribution.as_ref()?.subject.clone());
        let mut attribution = Attribution { subject, ..Attribution::default() };
        if config.reports.attributes_all {
            let tier = caller.value(Tier::EXPORT, false).and_then(|it| first_name(it, &[&[Tier::FIELD]]));
            let labelled = || {
                first_name(
                    caller.identity()?,
                    &[&["metadata", "labels", Reporting::PLAN], &[Reporting::PLAN]],
                )
            };
            attribution.plan = tier.or_else(labelled).unwrap_or_default();
            let model = context.read_body().and_then(|read| {
                let body = read.enforced.as_ref().ok()?;
                name_in(&body.attribute(&Attribute::Model, context.request, self.eval.path).ok()??)
            });
            attribution.model = model.unwrap_or_default();
            attribution.labels = config.reports.labels(&self.eval.with_caller(caller));
        }
        decision.attribution = Some(Rc::new(attribution));
    }
}
