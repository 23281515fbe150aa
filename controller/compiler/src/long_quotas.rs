//! Warns of a quota whose window is long, and whose count does not outlast a restart.

use postern_api::Problem;
use postern_shared::config::Window;

use crate::model::policy::{Content, Policy};

const DAY_MS: u64 = 24 * 3_600_000;

pub(super) fn warnings(policy: &Policy, hub_has_store: bool) -> impl Iterator<Item = Problem> {
    policy.rules.iter().filter(|_| !policy.dry_run).filter_map(move |rule| {
        let Content::Limit(limit, _) = &rule.content else { return None };
        let windows = limit.all_rates().map(|rate| rate.window);
        let window: Window = windows.filter(|window| window.longest_ms() > DAY_MS).last()?;
        let (holder, hint) = match (limit.replica_only, hub_has_store) {
            (true, _) => ("a proxy", "remove `scope: Replica`"),
            (false, false) => {
                ("the hub", "set the chart's hub.store, and give `postern check` the flag --with-store")
            }
            (false, true) => return None,
        };
        let message = format!(
            "the count per {window} is only in memory, and starts from zero whenever {holder} restarts"
        );
        Some(rule.field.warning(message).hint(hint))
    })
}
