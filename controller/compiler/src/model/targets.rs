//! What a policy applies to: its `targetRef`, `targetRefs` and `targetSelectors`.

use postern_api::decode::{Unknown, decode};
use postern_api::kinds::{self, Kind};
use postern_api::spec::{MAX_TARGETS, TargetRef, TargetSelector};
use postern_api::{Field, LabelSelector, ObjectKey, Problem};
use serde_json::{Value as Json, json};

/// The keys of `spec` that this reads.
pub const KEYS: [&str; 3] = ["targetRef", "targetRefs", "targetSelectors"];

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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub object: ObjectKey,
    pub section: Option<String>,
}

impl Target {
    /// As a policy would name it.
    pub fn reference(&self) -> Json {
        let mut reference =
            json!({"group": self.object.kind.group, "kind": self.object.kind.name, "name": self.object.name});
        if let Some(section) = &self.section {
            reference["sectionName"] = json!(section);
        }
        reference
    }
}

/// What a policy seems to be about, whatever is wrong with how it says so. Each entry has where it stands.
#[derive(Debug, Default, PartialEq)]
pub struct Targets {
    pub named: Vec<(Field, Target)>,
    pub selectors: Vec<(Field, &'static Kind, LabelSelector)>,
    /// It has `targetRefs` or `targetSelectors`, so its status tells of each target.
    pub is_plural: bool,
}

fn kind_of(name: &str, group: Option<&str>) -> Option<&'static Kind> {
    let named = || KINDS.into_iter().filter(|kind| kind.name.eq_ignore_ascii_case(name));
    named().find(|kind| Some(kind.group) == group).or(named().next())
}

/// What stands under `key`, whether that is a list or, by a slip, one entry.
fn entries<'a>(spec: &'a Json, key: &str) -> Vec<(Field, &'a Json)> {
    let field = Field::of("spec").key(key);
    match &spec[key] {
        Json::Null => Vec::new(),
        Json::Array(items) => {
            items.iter().enumerate().map(|(position, item)| (field.index(position), item)).collect()
        }
        single => vec![(field, single)],
    }
}

fn text(entry: &Json, key: &str) -> Option<String> {
    decode::<String>(&entry[key], &Field::default(), Unknown::Ignore, &[])
        .ok()
        .filter(|text| !text.is_empty())
}

fn apparent_kind(entry: &Json) -> Option<&'static Kind> {
    // An `apiVersion` is a common slip for a group.
    kind_of(&text(entry, "kind")?, text(entry, "group").as_deref().and_then(|group| group.split('/').next()))
}

fn apparent_target(entry: &Json, namespace: &str) -> Option<Target> {
    // A namesake in the policy's own namespace is not what its author meant.
    let is_local = text(entry, "namespace").is_none_or(|stated| stated == namespace);
    is_local.then_some(Target {
        object: ObjectKey::new(apparent_kind(entry)?, namespace, &text(entry, "name")?),
        section: text(entry, "sectionName"),
    })
}

fn selector(entry: &Json, field: &Field) -> Result<LabelSelector, Problem> {
    let selector: LabelSelector = decode(entry, field, Unknown::Refuse, &["group", "kind"])?;
    // The API server drops a misspelt key, and what is left would select everything.
    if entry["matchLabels"].is_null() && entry["matchExpressions"].is_null() {
        return Err(field
            .malformed("the selector has no labels")
            .hint("for every object of the kind, write `matchLabels: {}`"));
    }
    selector.check(field).map(|()| selector)
}

impl Targets {
    /// A selector that cannot be read stands for all objects of its kind, so that a broken policy closes them.
    pub fn apparent(spec: &Json, namespace: &str) -> Self {
        let [single, several, selectors] = KEYS.map(|key| entries(spec, key));
        let is_plural = !several.is_empty() || !selectors.is_empty();
        let named = single.into_iter().chain(several);
        let selectors = selectors.into_iter().filter_map(|(field, entry)| {
            Some((field.clone(), apparent_kind(entry)?, selector(entry, &field).unwrap_or_default()))
        });
        Self {
            named: named
                .filter_map(|(field, entry)| Some((field, apparent_target(entry, namespace)?)))
                .collect(),
            selectors: selectors.collect(),
            is_plural,
        }
    }

    pub fn kinds(&self) -> impl Iterator<Item = &'static Kind> {
        let named = self.named.iter().map(|(_, target)| target.object.kind);
        named.chain(self.selectors.iter().map(|(_, kind, _)| *kind))
    }
}

pub fn check(spec: &Json, namespace: &str) -> Result<(), Problem> {
    let [single, several, selectors] = KEYS.map(|key| entries(spec, key));
    if single.is_empty() && several.is_empty() && selectors.is_empty() {
        return Err(Field::of("spec.targetRef")
            .malformed("`targetRef` is missing")
            .hint("give the group, kind and name of a Gateway or a route"));
    }
    if spec["targetRef"].is_array() {
        return Err(Field::of("spec.targetRef")
            .malformed("`targetRef` is one target")
            .hint("for a list, write `targetRefs`"));
    }
    for (key, listed) in KEYS.into_iter().zip([&single, &several, &selectors]).skip(1) {
        if !(listed.is_empty() || spec[key].is_array()) || listed.len() > MAX_TARGETS {
            return Err(Field::of("spec")
                .key(key)
                .malformed(format!("`{key}` is a list of up to {MAX_TARGETS} entries")));
        }
    }
    for (field, entry) in single.iter().chain(&several) {
        check_kind(entry, field)?;
        let target: TargetRef = decode(entry, field, Unknown::Refuse, &[])?;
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
    }
    for (field, entry) in &selectors {
        check_kind(entry, field)?;
        selector(entry, field)?;
        decode::<TargetSelector>(entry, field, Unknown::Ignore, &[])?;
    }
    Ok(())
}

fn check_kind(entry: &Json, field: &Field) -> Result<(), Problem> {
    let name = entry["kind"].as_str().unwrap_or_default();
    if let Some((_, remedy)) = UNSUPPORTED.iter().find(|(names, _)| names.contains(&name)) {
        return Err(field
            .key("kind")
            .malformed(format!("a {name} is not supported as a target"))
            .hint(*remedy));
    }
    let group = entry["group"].as_str().map(|group| if group == "core" { "" } else { group });
    let Some((kind, _)) = kind_of(name, group).zip(group).filter(|(kind, stated)| kind.group != *stated)
    else {
        return Ok(());
    };
    let groups = KINDS.iter().filter(|other| other.name == kind.name).map(|other| match other.group {
        "" => "`\"\"`".to_owned(),
        group => format!("`{group}`"),
    });
    let problem = field.key("group").invalid(format!("no {} of that group can be a target", kind.name));
    Err(problem.hint(format!("write {}", groups.collect::<Vec<_>>().join(" or "))))
}
