//! HTTPRoutes and GRPCRoutes, both lowered to the matches that Istio gives Envoy.

mod filter;

pub(crate) use filter::{Backend, Cors, Filter, HeaderModifier, PathChange, Timeouts, UrlChange};

use postern_shared::config::{Match, Text};
use postern_shared::expr::whole_regex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::decode::{Input, Unknown, decode};
use super::gateway::{Reference, Unread, checked_hostname};
use super::{Body, Field, Problem};

#[derive(Debug, PartialEq)]
pub(crate) struct Route {
    pub(crate) parents: Vec<Reference>,
    /// Never empty: no hostname is `*`.
    pub(crate) hostnames: Vec<String>,
    pub(crate) rules: Vec<RouteRule>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct RouteRule {
    pub(crate) name: Option<String>,
    /// Never empty.
    pub(crate) matches: Vec<Match>,
    pub(crate) filters: Vec<Filter>,
    pub(crate) backends: Vec<Backend>,
    pub(crate) timeouts: Timeouts,
}

impl Route {
    /// What a policy's `sectionName` calls a rule. As in Kuadrant, unnamed ones count from `rule-1`.
    pub(crate) fn section_name(&self, rule: usize) -> String {
        self.rules[rule].name.clone().unwrap_or_else(|| format!("rule-{}", rule + 1))
    }
}

impl RouteRule {
    pub(crate) fn cors(&self) -> Option<&Cors> {
        self.filters.iter().find_map(|filter| filter.cors.as_deref())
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

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HttpMatch {
    path: PathMatch,
    method: Option<String>,
    headers: Vec<NamedMatch>,
    query_params: Vec<NamedMatch>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PathMatch {
    r#type: PathType,
    value: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
enum PathType {
    Exact,
    #[default]
    PathPrefix,
    RegularExpression,
}

#[derive(Deserialize)]
struct NamedMatch {
    #[serde(default)]
    r#type: TextType,
    name: String,
    value: String,
}

#[derive(Clone, Copy, Default, Deserialize)]
enum TextType {
    #[default]
    Exact,
    RegularExpression,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GrpcMatch {
    method: MethodMatch,
    headers: Vec<NamedMatch>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MethodMatch {
    r#type: TextType,
    service: Option<String>,
    method: Option<String>,
}

pub(super) fn read_http(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    read(input, problems, http_match)
}

/// A match in `routeSelectors`, which has a path only if it states one.
pub(super) fn read_selector_match(json: &Json, field: &Field) -> Result<Match, Problem> {
    let lowered = http_match(decode(json, field, Unknown::Refuse, &[])?);
    Ok(Match { path: lowered.path.filter(|_| !json["path"].is_null()), ..lowered })
}

fn http_match(stated: HttpMatch) -> Match {
    let value = stated.path.value.unwrap_or_else(|| "/".to_owned());
    let path = match stated.path.r#type {
        PathType::Exact => Text::Exact(value),
        PathType::PathPrefix => Text::Prefix(value.strip_suffix('/').unwrap_or(&value).to_owned()),
        PathType::RegularExpression => Text::Regex(value),
    };
    Match {
        path: Some(path),
        method: stated.method,
        headers: headers(stated.headers),
        query: named(stated.query_params),
    }
}

pub(super) fn read_grpc(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    read(input, problems, |stated: GrpcMatch| {
        let path = match (stated.method.r#type, stated.method.service, stated.method.method) {
            (_, None, None) => None,
            (_, None, Some(method)) => Some(Text::Regex(format!("/[^/]+/{method}"))),
            (TextType::Exact, Some(service), None) => Some(Text::Prefix(format!("/{service}"))),
            (TextType::Exact, Some(service), Some(method)) => {
                Some(Text::Exact(format!("/{service}/{method}")))
            }
            (TextType::RegularExpression, Some(service), method) => {
                Some(Text::Regex(format!("/{service}/{}", method.as_deref().unwrap_or(".+"))))
            }
        };
        Match { path, headers: headers(stated.headers), ..Match::default() }
    })
}

/// No path is a `?`. A rule that cannot be read stays, so that its host refuses the route if Envoy has it.
fn matching_nothing() -> Match {
    Match { path: Some(Text::Exact("?".to_owned())), ..Match::default() }
}

fn read<M: DeserializeOwned + Default>(
    input: &Input<'_>,
    problems: &mut Vec<Problem>,
    lower: fn(M) -> Match,
) -> Result<Body, Problem> {
    read_rules(input, problems, lower).or_else(|problem| {
        let without_matches = read_rules(input, &mut Vec::new(), |_: Unread| matching_nothing())
            .map_err(|_| problem.clone())?;
        problems.push(problem);
        Ok(without_matches)
    })
}

fn read_rules<M: DeserializeOwned + Default>(
    input: &Input<'_>,
    problems: &mut Vec<Problem>,
    lower: fn(M) -> Match,
) -> Result<Body, Problem> {
    let spec: Spec<M> = input.spec()?;
    let stated_hostnames = if spec.hostnames.is_empty() { vec![String::new()] } else { spec.hostnames };
    let hostnames = stated_hostnames
        .iter()
        .enumerate()
        .map(|(at, name)| checked_hostname(name, &Field::of("spec.hostnames").index(at)));
    let rules = spec.rules.unwrap_or_else(|| vec![RuleSpec::default()]).into_iter().enumerate().map(
        |(index, rule)| {
            let stated = if rule.matches.is_empty() { vec![M::default()] } else { rule.matches };
            let matches = stated.into_iter().map(lower).enumerate().map(|(at, lowered)| {
                check(&lowered, &Field::of("spec.rules").index(index).key("matches").index(at))
                    .map(|()| lowered)
                    .unwrap_or_else(|problem| {
                        problems.push(problem);
                        matching_nothing()
                    })
            });
            RouteRule {
                name: rule.name.filter(|name| !name.is_empty()),
                matches: matches.collect(),
                filters: rule.filters,
                backends: rule.backend_refs,
                timeouts: rule.timeouts,
            }
        },
    );
    Ok(Body::Route(Route {
        parents: spec.parent_refs,
        hostnames: hostnames.collect::<Result<_, _>>()?,
        rules: rules.collect(),
    }))
}

fn check(lowered: &Match, field: &Field) -> Result<(), Problem> {
    if let Some(Text::Exact(path) | Text::Prefix(path)) = &lowered.path
        && (!path.is_empty() && !path.starts_with('/') || path.contains(['?', '#']) || path.contains("//"))
    {
        let problem = field.key("path").malformed(format!("`{path}` is not a path"));
        return Err(problem.hint("a path starts with /, and has no ?, # or //"));
    }
    if lowered.method.as_ref().is_some_and(|method| !method.chars().all(|c| c.is_ascii_uppercase())) {
        return Err(field.key("method").malformed("unknown method").hint("write one method, in capitals"));
    }
    let texts = lowered.path.iter().chain(lowered.headers.iter().chain(&lowered.query).map(|(_, text)| text));
    for text in texts {
        if let Text::Regex(pattern) = text {
            whole_regex(pattern)
                .map_err(|error| Problem { hint: error.hint, ..field.malformed(error.message) })?;
        }
    }
    Ok(())
}

fn headers(mut stated: Vec<NamedMatch>) -> Vec<(String, Text)> {
    stated.iter_mut().for_each(|header| header.name.make_ascii_lowercase());
    named(stated)
}

/// Of several matches on one name, only the first counts.
fn named(stated: Vec<NamedMatch>) -> Vec<(String, Text)> {
    let mut lowered: Vec<(String, Text)> = Vec::new();
    for NamedMatch { r#type, name, value } in stated {
        if lowered.iter().all(|(earlier, _)| *earlier != name) {
            lowered.push((
                name,
                if matches!(r#type, TextType::Exact) { Text::Exact(value) } else { Text::Regex(value) },
            ));
        }
    }
    lowered
}
