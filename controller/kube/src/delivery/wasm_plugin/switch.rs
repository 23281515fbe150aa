//! Moves a Gateway from one kind of plugin to another, and leaves no route open meanwhile.
//!
//! That the new object is stored does not show that istiod reads its kind. So each kind's config has a revision of its
//! own, and the old plugin stays, and gets every edit, until a proxy has reported the new kind's.

use std::collections::BTreeSet;

use postern_compiler::CompiledGateway;
use postern_compiler::wasm_plugin::{Carrier, Placement, Target};
use postern_shared::config::Config;
use serde_json::{Value as Json, json};

use super::layout::Layout;

/// What follows the hex digits of the compiler's revision. The hub takes only letters and digits.
pub(super) fn mark_of(carrier: Carrier) -> &'static str {
    match carrier {
        Carrier::WasmPlugin => "",
        Carrier::TrafficExtension => "trafficextension",
        Carrier::ExtensionPolicy => "policy",
    }
}

pub(super) fn marked_revision(config: &Config, mark: &str) -> Option<String> {
    Some([&config.hub.as_ref()?.revision, mark].concat())
}

pub(super) fn marked_config(config: &Config, mark: &str) -> Json {
    let mut json = json!(config);
    if let Some(revision) = marked_revision(config, mark) {
        json["hub"]["revision"] = revision.into();
    }
    json
}

/// Adds the plugins of other kinds than `carrier` to the placements while they are needed, and says why they are.
pub(super) fn keep_outgoing(
    layout: &mut Layout<'_>,
    compiled: &CompiledGateway<'_>,
    carrier: Carrier,
    reported: Option<&BTreeSet<String>>,
) -> Option<String> {
    let is_the_new_kinds =
        |revision: &String| revision.trim_start_matches(|c: char| c.is_ascii_hexdigit()) == mark_of(carrier);
    let has_arrived = reported
        .is_some_and(|revisions| !revisions.is_empty() && revisions.iter().all(is_the_new_kinds))
        && layout.placements.iter().all(|placement| layout.live(&placement.key).is_some());
    if has_arrived || layout.placements.is_empty() {
        return None;
    }
    let outgoing: Vec<_> = layout.generated.iter().filter(|live| live.key.kind != carrier.kind()).collect();
    for live in &outgoing {
        layout.placements.push(Placement { key: live.key.clone(), target: Target::read(live.last_asked()) });
    }
    let (old, new) = (&outgoing.first()?.key, carrier.kind().name);
    let until = match compiled.config.hub {
        Some(_) => format!("until the proxies report the {new}'s config"),
        None => format!(
            "since without the hub nothing shows that the proxies have the {new}; delete it once they do"
        ),
    };
    Some(format!("{old} is kept {until}. A proxy that runs both counts each request twice"))
}
