//! What the layout of a Gateway's plugins puts at risk.

use postern_compiler::CompiledGateway;
use postern_compiler::wasm_plugin::{Target, are_disjoint};
use postern_shared::config::{Config, UnknownRoutes};

use super::layout::Layout;

pub(super) fn layout_warnings(layout: &Layout<'_>, compiled: &CompiledGateway<'_>) -> Vec<String> {
    let plugins = layout.users.iter().chain(&layout.generated);
    let mut warnings: Vec<String> = plugins.flat_map(|plugin| plugin.warnings()).collect();
    let gateway = &compiled.topology.gateway.key;
    let selectors: Vec<_> = layout
        .placements
        .iter()
        .filter(|placement| placement.key.kind == layout.placements[0].key.kind)
        .map(|placement| placement.target.labels(gateway))
        .collect();
    let may_share_pods = selectors
        .iter()
        .enumerate()
        .any(|(position, one)| selectors[..position].iter().any(|other| !are_disjoint(one, other)));
    if layout.adopted.len() > 1 || may_share_pods {
        warnings.push(format!(
            "{gateway} has several WasmPlugins; a proxy that runs two counts each request twice"
        ));
    }
    let selects_pods = layout.adopted.iter().any(|plugin| !plugin.settings["selector"].is_null())
        || layout.placements.iter().any(|placement| placement.target != Target::Gateway);
    let knows_virtual_services = compiled.topology.is_an_ingress()
        || compiled.topology.listeners.iter().any(|listener| listener.spec.server.is_some());
    if selects_pods && !knows_virtual_services {
        warnings.extend(foreign_routes_warning(&compiled.config));
    }
    warnings
}

/// For a plugin on an ingress gateway, which may have VirtualServices' routes beside the config's.
fn foreign_routes_warning(config: &Config) -> Option<String> {
    let enforced = |plan: Option<u32>| plan.map(|plan| &config.plans[plan as usize].enforce);
    let listener_plans =
        config.tables.iter().flat_map(|table| &table.listeners).map(|listener| listener.plan);
    let isolates =
        listener_plans.chain([config.plan]).filter_map(enforced).any(|checks| !checks.isolation.is_empty());
    let has_guarded_rule =
        config.rules.iter().filter_map(|rule| enforced(rule.plan)).any(|checks| checks.guards_access());
    let consequence = match config.unknown_routes {
        UnknownRoutes::Deny => "get 503, because of `postern.dev/unknown-routes: deny`",
        UnknownRoutes::Auto if has_guarded_rule => {
            "get 503 on hosts that have a protected rule; `postern.dev/unknown-routes: inherit` gives them the Gateway's policies instead"
        }
        _ if isolates => "get 403, because isolation knows no tenant for them",
        _ => return None,
    };
    Some(format!("VirtualService routes on Gateway {} {consequence}", config.gateway))
}
