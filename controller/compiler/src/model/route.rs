//! HTTPRoutes and GRPCRoutes, both lowered to the matches that Istio gives Envoy.

mod filter;
mod matches;
mod re2;

pub use filter::{Backend, Cors, Filter, HeaderModifier, PathChange, Timeouts, UrlChange};

use postern_api::decode::{Input, Unknown, decode};
use postern_api::{Field, Problem};
use postern_shared::config::Match;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::Body;
use super::gateway::{Reference, Unread, checked_hostname};
pub(super) use matches::readable_part;
use matches::{for_the_filter, grpc_match, http_match, unreadable_match};

#[derive(Debug, PartialEq)]
pub struct Route {
    pub parents: Vec<Reference>,
    /// Never empty: no hostname is `*`.
    pub hostnames: Vec<String>,
    pub rules: Vec<RouteRule>,
    /// It has something for which some release or setting of Istio leaves the whole route out.
    pub is_doubtful: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct RouteRule {
    pub name: Option<String>,
    /// Never empty.
    pub matches: Vec<Match>,
    /// The same, as the filter is to try them.
    pub matches_for_the_filter: Vec<Match>,
    pub filters: Vec<Filter>,
    pub backends: Vec<Backend>,
    pub timeouts: Timeouts,
    /// The status and the body with which a VirtualService's route answers by itself.
    pub direct_response: Option<(u16, String)>,
}

impl Route {
    /// What a policy's `sectionName` calls a rule. As in Kuadrant, unnamed ones count from `rule-1`.
    pub fn section_name(&self, rule: usize) -> String {
        self.rules[rule].name.clone().unwrap_or_else(|| format!("rule-{}", rule + 1))
    }
}

impl RouteRule {
    pub fn cors(&self) -> Option<&Cors> {
        self.filters.iter().find_map(|filter| filter.cors.as_deref())
    }

    /// The backends that get a copy of a request.
    pub fn mirrors(&self) -> impl Iterator<Item = &Backend> {
        let filters = self.filters.iter().chain(self.backends.iter().flat_map(|backend| &backend.filters));
        filters.filter_map(|filter| Some(&filter.request_mirror.as_ref()?.backend_ref))
    }

    /// Whether every release of Istio takes it.
    fn is_plain(&self) -> bool {
        self.filters.iter().all(|filter| filter.modifies_headers() || filter.changes_the_url())
            && self.backends.iter().all(Backend::is_plain)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "M: DeserializeOwned + Default")]
struct Spec<M> {
    parent_refs: Vec<Reference>,
    hostnames: Vec<String>,
    rules: Option<Vec<RuleSpec<M>>>,
    #[serde(rename = "useDefaultGateways")]
    _use_default_gateways: Unread,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "M: DeserializeOwned + Default")]
struct RuleSpec<M> {
    name: Option<String>,
    matches: Vec<M>,
    filters: Vec<Filter>,
    backend_refs: Vec<Backend>,
    timeouts: Timeouts,
    #[serde(rename = "retry")]
    _retry: Unread,
    #[serde(rename = "sessionPersistence")]
    _session_persistence: Unread,
}

pub(super) fn read_http(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    read(input, problems, http_match)
}

/// A match in `routeSelectors`, which has a path only if it states one.
pub(super) fn read_selector_match(json: &Json, field: &Field) -> Result<Match, Problem> {
    let lowered = http_match(decode(json, field, Unknown::Refuse, &[])?);
    Ok(Match { path: lowered.path.filter(|_| !json["path"].is_null()), ..lowered })
}

pub(super) fn read_grpc(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    read(input, problems, grpc_match)
}

/// A route that cannot be read whole stays, so that its policies hold if Envoy has it.
fn read<M: DeserializeOwned + Default>(
    input: &Input<'_>,
    problems: &mut Vec<Problem>,
    lower: fn(M) -> Match,
) -> Result<Body, Problem> {
    let route = read_rules(input, problems, lower).unwrap_or_else(|problem| {
        problems.push(problem);
        let without_matches = read_rules(input, &mut Vec::new(), |_: Unread| unreadable_match());
        Route { is_doubtful: true, ..without_matches.unwrap_or_else(|_| outline(&input.json["spec"])) }
    });
    Ok(Body::Route(route))
}

fn read_rules<M: DeserializeOwned + Default>(
    input: &Input<'_>,
    problems: &mut Vec<Problem>,
    lower: fn(M) -> Match,
) -> Result<Route, Problem> {
    let spec: Spec<M> = input.spec()?;
    let stated_hostnames = if spec.hostnames.is_empty() { vec![String::new()] } else { spec.hostnames };
    let mut hostnames = Vec::new();
    for (position, name) in stated_hostnames.iter().enumerate() {
        hostnames.push(checked_hostname(name, &Field::of("spec.hostnames").index(position))?);
    }
    let mut rules = Vec::new();
    for (index, rule) in spec.rules.unwrap_or_else(|| vec![RuleSpec::default()]).into_iter().enumerate() {
        let stated = if rule.matches.is_empty() { vec![M::default()] } else { rule.matches };
        let matches: Vec<Match> = stated.into_iter().map(lower).collect();
        let field = Field::of("spec.rules").index(index).key("matches");
        let readable = matches
            .iter()
            .enumerate()
            .map(|(position, stated)| for_the_filter(stated, &field.index(position), problems));
        rules.push(RouteRule {
            name: rule.name.filter(|name| !name.is_empty()),
            matches_for_the_filter: readable.collect(),
            matches,
            filters: rule.filters,
            backends: rule.backend_refs,
            timeouts: rule.timeouts,
            direct_response: None,
        });
    }
    let has_revision = !input.json["metadata"]["labels"]["istio.io/rev"].is_null();
    let is_doubtful = has_revision || !rules.iter().all(RouteRule::is_plain);
    Ok(Route { parents: spec.parent_refs, hostnames, rules, is_doubtful })
}

/// Only what names a route's rules in Envoy.
fn outline(spec: &Json) -> Route {
    let items = |name: &str| spec[name].as_array().into_iter().flatten();
    let parents =
        items("parentRefs").filter_map(|json| decode(json, &Field::default(), Unknown::Ignore, &[]).ok());
    let mut hostnames: Vec<String> =
        items("hostnames").filter_map(Json::as_str).map(str::to_lowercase).collect();
    if hostnames.is_empty() {
        hostnames.push(postern_shared::hostname::ANY.to_owned());
    }
    let rules = items("rules").map(|rule| RouteRule {
        name: rule["name"].as_str().map(str::to_owned),
        matches: vec![unreadable_match()],
        matches_for_the_filter: vec![unreadable_match()],
        ..RouteRule::default()
    });
    Route { parents: parents.collect(), hostnames, rules: rules.collect(), is_doubtful: true }
}
