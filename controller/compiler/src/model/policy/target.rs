//! A policy's `targetRef`.

use postern_api::decode::{Unknown, decode};
use postern_api::kinds::{self, Kind};
use postern_api::spec::TargetRef;
use postern_api::{Field, ObjectKey, Problem};
use serde_json::Value as Json;

use super::Target;

/// Of two kinds with one name, the first is meant unless the group says otherwise.
const KINDS: [&Kind; 8] = [
    &kinds::GATEWAY,
    &kinds::LISTENER_SET,
    &kinds::X_LISTENER_SET,
    &kinds::HTTP_ROUTE,
    &kinds::GRPC_ROUTE,
    &kinds::ISTIO_GATEWAY,
    &kinds::VIRTUAL_SERVICE,
    &kinds::SERVICE,
];

/// The kinds that users may expect to be targets, and what to do instead.
const UNSUPPORTED: [(&[&str], &str); 4] = [
    (
        &["Sidecar", "Deployment", "StatefulSet", "DaemonSet", "Pod", "WorkloadEntry"],
        "Postern does not run in sidecars; give the Service a waypoint, and target the Service",
    ),
    (&["ServiceEntry"], "target the waypoint that it uses"),
    (&["TCPRoute", "TLSRoute", "UDPRoute"], "Postern sees only HTTP requests"),
    (&["GatewayClass", "Ingress", "Namespace"], "target each Gateway"),
];

fn kind_of(name: &str, group: Option<&str>) -> Option<&'static Kind> {
    let named = || KINDS.into_iter().filter(|kind| kind.name.eq_ignore_ascii_case(name));
    named().find(|kind| Some(kind.group) == group).or(named().next())
}

/// What the policy seems to be about, whatever is wrong with the reference.
pub(super) fn apparent_target(target: &Json, namespace: &str) -> Option<Target> {
    let text = |key: &str| {
        decode::<String>(&target[key], &Field::default(), Unknown::Ignore, &[])
            .ok()
            .filter(|text| !text.is_empty())
    };
    let group = text("group");
    // An `apiVersion` is a common slip for a group.
    let kind = kind_of(&text("kind")?, group.as_deref().and_then(|group| group.split('/').next()))?;
    // A namesake in the policy's own namespace is not what its author meant.
    let is_local = text("namespace").is_none_or(|stated| stated == namespace);
    is_local.then_some(Target {
        object: ObjectKey::new(kind, namespace, &text("name")?),
        section: text("sectionName"),
    })
}

pub(super) fn check_target(spec: &Json, namespace: &str) -> Result<(), Problem> {
    let field = Field::of("spec.targetRef");
    if spec["targetRef"].is_null() {
        return Err(field
            .malformed("`targetRef` is missing")
            .hint("give the group, kind and name of a Gateway or a route"));
    }
    let kind_name = spec["targetRef"]["kind"].as_str().unwrap_or_default();
    if let Some((_, remedy)) = UNSUPPORTED.iter().find(|(names, _)| names.contains(&kind_name)) {
        return Err(field
            .key("kind")
            .malformed(format!("a {kind_name} is not supported as a target"))
            .hint(*remedy));
    }
    let target: TargetRef = decode(&spec["targetRef"], &field, Unknown::Refuse, &[])?;
    let group = target.group.as_deref().map(|group| if group == "core" { "" } else { group });
    if let Some((kind, stated)) = kind_of(kind_name, group).zip(group)
        && kind.group != stated
    {
        let groups = KINDS.iter().filter(|other| other.name == kind.name).map(|other| match other.group {
            "" => "`\"\"`".to_owned(),
            group => format!("`{group}`"),
        });
        return Err(field
            .key("group")
            .invalid(format!("no {} of that group can be a target", kind.name))
            .hint(format!("write {}", groups.collect::<Vec<_>>().join(" or "))));
    }
    if target.namespace.is_some_and(|stated| stated != namespace) {
        return Err(field
            .key("namespace")
            .invalid("the target is in another namespace")
            .hint("put the policy beside its target"));
    }
    if target.name.is_empty() || target.section_name.is_some_and(|section| section.is_empty()) {
        return Err(field
            .malformed("a name is empty")
            .hint("give the name of the target, or leave `sectionName` out"));
    }
    Ok(())
}
