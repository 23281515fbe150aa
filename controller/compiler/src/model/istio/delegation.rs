//! Joins a root's route with one of its delegate's, by Istio's rules.

use serde_json::{Value as Json, json};

use super::{is_true, items, keys, texts};

/// What a delegate's route takes from the root's, unless it has its own.
const INHERITED_BY_A_ROUTE: [&str; 7] =
    ["rewrite", "directResponse", "timeout", "mirror", "mirrors", "corsPolicy", "headers"];
const TEXTS: [&str; 4] = ["uri", "scheme", "method", "authority"];
const MAPS: [&str; 3] = ["headers", "withoutHeaders", "queryParams"];

/// `None` if their matches conflict, for which Istio leaves the route out.
pub(super) fn join(root: &Json, delegate: &Json) -> Option<Json> {
    let mut route = inherit(root, delegate, &INHERITED_BY_A_ROUTE)?;
    if items(&delegate["match"]).next().is_none() {
        route["match"] = root["match"].clone();
    } else if items(&root["match"]).next().is_some() {
        let mut joined = Vec::new();
        for own in items(&delegate["match"]) {
            let before = joined.len();
            let outer = items(&root["match"]).filter(|outer| !matches_conflict(outer, own));
            joined.extend(outer.filter_map(|outer| join_matches(outer, own)));
            if joined.len() == before {
                return None;
            }
        }
        route["match"] = joined.into();
    }
    Some(route)
}

fn is_unset(value: &Json) -> bool {
    value.is_null() || *value == json!("") || *value == json!(0) || *value == json!([])
}

/// Their names are joined by a dash.
fn inherit(root: &Json, delegate: &Json, fields: &[&str]) -> Option<Json> {
    let mut joined = Json::Object(delegate.as_object()?.clone());
    for field in fields.iter().filter(|field| is_unset(&delegate[**field])) {
        joined[*field] = root[*field].clone();
    }
    let names = [root, delegate].map(|part| part["name"].as_str().filter(|name| !name.is_empty()));
    joined["name"] = names.into_iter().flatten().collect::<Vec<_>>().join("-").into();
    Some(joined)
}

fn join_matches(root: &Json, delegate: &Json) -> Option<Json> {
    let mut joined =
        inherit(root, delegate, &[&TEXTS[..], &["port", "sourceNamespace", "gateways"]].concat())?;
    for field in MAPS.into_iter().chain(["sourceLabels"]) {
        let entries = [root, delegate].into_iter().filter_map(|part| part[field].as_object()).flatten();
        joined[field] = Json::Object(entries.map(|(name, value)| (name.clone(), value.clone())).collect());
    }
    Some(joined)
}

fn matches_conflict(root: &Json, delegate: &Json) -> bool {
    let differ = |outer: &Json, own: &Json| !is_unset(outer) && !is_unset(own) && outer != own;
    let in_map = |field: &str| {
        keys(&delegate[field]).any(|name| texts_conflict(&root[field][name], &delegate[field][name]))
    };
    let (outer_gateways, own_gateways): (Vec<_>, Vec<_>) =
        (texts(&root["gateways"]).collect(), texts(&delegate["gateways"]).collect());
    TEXTS.iter().any(|field| texts_conflict(&root[field], &delegate[field]))
        || MAPS.into_iter().any(in_map)
        || is_true(&root["ignoreUriCase"]) != is_true(&delegate["ignoreUriCase"])
        || differ(&root["port"], &delegate["port"])
        || (!is_unset(&root["sourceNamespace"]) && root["sourceNamespace"] != delegate["sourceNamespace"])
        || keys(&delegate["sourceLabels"])
            .any(|name| differ(&root["sourceLabels"][name], &delegate["sourceLabels"][name]))
        || (!outer_gateways.is_empty() && !own_gateways.iter().all(|name| outer_gateways.contains(name)))
}

/// The delegate's must take nothing that the root's does not. A regex can be compared with nothing.
fn texts_conflict(root: &Json, delegate: &Json) -> bool {
    if root.is_null() || delegate.is_null() {
        return false;
    }
    fn stated<'a>(text: &'a Json, form: &str) -> Option<&'a str> {
        text[form].as_str().filter(|text| !text.is_empty())
    }
    match (stated(root, "exact"), stated(root, "prefix")) {
        (Some(exact), _) => stated(delegate, "exact") != Some(exact),
        (_, Some(prefix)) => !stated(delegate, "prefix")
            .or(stated(delegate, "exact"))
            .is_some_and(|own| own.starts_with(prefix)),
        (None, None) => true,
    }
}
