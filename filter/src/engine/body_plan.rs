//! What a plan does with bodies, worked out when the config is loaded.

use postern_shared::config::{Config, ProtectedResource, ResponsePart};

use super::auth::Auth;
use super::body::BodyReads;
use super::limit::Limits;
use super::load::resolve;
use super::plan::{Checks, Plan};

/// Envoy's router takes this over the route's own setting, and does not pass it on.
pub(super) const RETRIES_HEADER: &str = "x-envoy-max-retries";

pub(super) struct BodyPlan {
    pub(super) enforced: BodyReads,
    pub(super) dry_run: BodyReads,
    /// An enforced AuthPolicy reads `mcp.tool`.
    pub(super) filters_tools: bool,
    pub(super) asks_for_usage: bool,
    pub(super) protected_resource: Option<ProtectedResource>,
}

impl BodyPlan {
    /// `None` if it does nothing with them.
    pub(super) fn of(plan: &Plan, config: &Config, auth: &Auth, limits: &Limits) -> Option<Self> {
        let reads = |checks: &Checks| {
            let mut all = BodyReads::default();
            for layer in auth.body_reads(checks).chain(limits.body_reads(checks)) {
                all.add(layer);
            }
            all
        };
        let this = Self {
            enforced: reads(&plan.enforce),
            dry_run: reads(&plan.dry_run),
            filters_tools: auth.body_reads(&plan.enforce).any(|reads| reads.has_tool),
            asks_for_usage: limits.any_asks_for_usage(&plan.enforce),
            protected_resource: resolve(&config.auth, &plan.enforce.auth)
                .find_map(|(_, layer)| layer.protected_resource.clone()),
        };
        (this.reads_requests() || this.protected_resource.is_some()).then_some(this)
    }

    /// A reply that comes before the verdict must be held, and a list of tools must be filtered.
    pub(super) fn response_part(&self) -> ResponsePart {
        match (self.filters_tools, self.enforced.is_empty()) {
            (true, _) => ResponsePart::Body,
            (false, false) => ResponsePart::Headers,
            (false, true) => ResponsePart::Nothing,
        }
    }

    pub(super) fn reads_requests(&self) -> bool {
        !self.enforced.is_empty() || !self.dry_run.is_empty() || self.asks_for_usage
    }
}
