//! Lowers a VirtualService's route to the rule that one server gets.

use postern_api::decode::{Unknown, decode};
use postern_api::{Field, Labels, ObjectKey, Problem, Severity};
use postern_shared::config::{Accuracy, Match, Text};
use postern_shared::service::{Service, without_cluster_domain};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::virtual_service::HttpRoute;
use super::{CLAIMS, delegation, gateway_key, is_true, items, keys, labels, scalar, texts};
use crate::model::route::{RouteRule, Timeouts, readable_part};

/// What istiod settles some matches by, so that Envoy never sees them.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub gateway: &'a ObjectKey,
    /// The server's.
    pub port: u16,
    /// The pods'.
    pub namespace: &'a str,
    /// Each set of the pods has at least these labels.
    pub labels: &'a [Labels],
}

impl HttpRoute {
    /// `home` is the namespace of the route's own object. A delegate's route has a `root`, and that one's namespace.
    /// The result is absent if the server gets no route.
    pub fn lower(
        &self,
        home: &str,
        root: Option<(&Self, &str)>,
        site: Site<'_>,
        (field, problems): (&Field, &mut Vec<Problem>),
    ) -> Option<RouteRule> {
        let mut route = with_full_names(&self.stated, home);
        if let Some((root, namespace)) = root {
            route = delegation::join(&with_full_names(&root.stated, namespace), &route)?;
        }
        let stated: Vec<&Json> =
            if route["match"][0].is_null() { vec![&Json::Null] } else { items(&route["match"]).collect() };
        let matches: Vec<Match> = stated.into_iter().filter_map(|stated| lower_match(stated, site)).collect();
        let mut found = Vec::new();
        let readable =
            matches.iter().map(|stated| readable_part(stated, &field.key("match"), &mut found)).collect();
        problems.extend(found.into_iter().map(|problem| Problem { severity: Severity::Warning, ..problem }));
        let answer = &route["directResponse"];
        let status = scalar(&answer["status"]);
        (!matches.is_empty()).then(|| RouteRule {
            name: Some(route["name"].as_str().unwrap_or_default().to_owned()),
            matches_for_the_filter: readable,
            matches,
            filters: leniently(filters(&route)),
            backends: leniently(items(&route["route"]).map(weighted_backend).collect()),
            timeouts: Timeouts {
                request: route["timeout"].as_str().map(str::to_owned),
                backend_request: None,
            },
            direct_response: status
                .map(|status| (status, answer["body"]["string"].as_str().unwrap_or_default().to_owned())),
        })
    }
}

fn leniently<T: DeserializeOwned>(list: Vec<Json>) -> Vec<T> {
    list.iter().filter_map(|json| decode(json, &Field::default(), Unknown::Ignore, &[]).ok()).collect()
}

/// A short name is of the namespace where it is written, so this comes before a delegate is joined with its root.
fn with_full_names(route: &Json, home: &str) -> Json {
    let mut route = route.clone();
    let complete = |host: Option<&mut Json>| {
        if let Some(Json::String(host)) =
            host.filter(|host| host.as_str().is_some_and(|host| !host.contains('.')))
        {
            *host = format!("{host}.{home}.svc");
        }
    };
    fn entries<'a>(route: &'a mut Json, list: &str) -> impl Iterator<Item = &'a mut Json> {
        route.get_mut(list).and_then(Json::as_array_mut).into_iter().flatten()
    }
    for list in ["route", "mirrors"] {
        for entry in entries(&mut route, list) {
            complete(entry.pointer_mut("/destination/host"));
        }
    }
    complete(route.pointer_mut("/mirror/host"));
    for stated in entries(&mut route, "match") {
        for name in entries(stated, "gateways").filter(|name| **name != "mesh") {
            *name = gateway_key(name.as_str().unwrap_or_default(), home).path().into();
        }
    }
    route
}

/// `None` if istiod leaves the match out.
fn lower_match(stated: &Json, site: Site<'_>) -> Option<Match> {
    let mut accuracy = settle(stated, site)?;
    let mut named = |field: &str| {
        let mut tests = Vec::new();
        for name in keys(&stated[field]) {
            if name.to_ascii_lowercase().starts_with(CLAIMS) {
                // Istio's JWT filter comes after Postern, so these are not known yet.
                accuracy = Accuracy::Partial;
            } else {
                let own = if field == "queryParams" { name.clone() } else { name.to_ascii_lowercase() };
                tests.push((own, text(&stated[field][name]).unwrap_or_else(present)));
            }
        }
        tests
    };
    let (mut headers, without_headers, query) =
        (named("headers"), named("withoutHeaders"), named("queryParams"));
    let mut method = None;
    for field in ["method", "authority", "scheme"].into_iter().filter(|field| !stated[field].is_null()) {
        match text(&stated[field]).unwrap_or_else(present) {
            Text::Exact(name) if field == "method" => method = Some(name),
            test => headers.push((format!(":{field}"), test)),
        }
    }
    Some(Match {
        name: stated["name"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
        path: text(&stated["uri"]).filter(|path| *path != Text::StartsWith("/".to_owned())),
        ignore_case: is_true(&stated["ignoreUriCase"]),
        method,
        headers,
        without_headers,
        query,
        accuracy,
    })
}

/// Says how sure it is that the site gets the match, unless it surely does not.
fn settle(stated: &Json, site: Site<'_>) -> Option<Accuracy> {
    if scalar(&stated["port"]).is_some_and(|port: u16| port != 0 && port != site.port) {
        return None;
    }
    if texts(&stated["gateways"]).next().is_some() {
        return texts(&stated["gateways"]).any(|name| name == site.gateway.path()).then_some(Accuracy::Exact);
    }
    if stated["sourceNamespace"].as_str().is_some_and(|name| !name.is_empty() && name != site.namespace) {
        return None;
    }
    let wanted = labels(&stated["sourceLabels"]);
    let has_all = |known: &Labels| wanted.iter().all(|(name, value)| known.get(name) == Some(value));
    let lacks_one =
        |known: &Labels| wanted.iter().any(|(name, value)| known.get(name).is_some_and(|own| own != value));
    if site.labels.iter().all(has_all) {
        return Some(Accuracy::Exact);
    }
    (!site.labels.iter().all(lacks_one)).then_some(Accuracy::Partial)
}

fn present() -> Text {
    Text::Regex("*".to_owned())
}

fn text(stated: &Json) -> Option<Text> {
    let form = |name: &str| stated[name].as_str().map(str::to_owned);
    form("exact").map(Text::Exact).or(form("prefix").map(Text::StartsWith)).or(form("regex").map(Text::Regex))
}

/// The rest of this file writes Gateway API's fields, so that one model serves both kinds of route.
fn backend(destination: &Json) -> Json {
    let (host, port) = (destination["host"].as_str().unwrap_or_default(), &destination["port"]["number"]);
    match Service::of(host).filter(|_| without_cluster_domain(host).split('.').count() == 3) {
        Some(Service { name, namespace }) => json!({"name": name, "namespace": namespace, "port": port}),
        None => json!({"kind": "Hostname", "name": host, "port": port}),
    }
}

fn weighted_backend(entry: &Json) -> Json {
    let mut lowered = backend(&entry["destination"]);
    lowered["weight"] = entry["weight"].clone();
    lowered["filters"] = header_modifiers(&entry["headers"]).collect();
    lowered
}

fn header_modifiers(headers: &Json) -> impl Iterator<Item = Json> {
    let sides = [("request", "RequestHeaderModifier"), ("response", "ResponseHeaderModifier")];
    sides.into_iter().filter(|(side, _)| !headers[side].is_null()).map(move |(side, kind)| {
        let pairs = |name: &str| {
            let pairs = labels(&headers[side][name]).into_iter();
            pairs.map(|(name, value)| json!({"name": name, "value": value})).collect::<Vec<_>>()
        };
        let removed: Vec<&str> = texts(&headers[side]["remove"]).collect();
        json!({"type": kind, format!("{side}HeaderModifier"): {"set": pairs("set"), "add": pairs("add"), "remove": removed}})
    })
}

fn filters(route: &Json) -> Vec<Json> {
    let mut filters: Vec<Json> = header_modifiers(&route["headers"]).collect();
    let (redirect, rewrite, cors) = (&route["redirect"], &route["rewrite"], &route["corsPolicy"]);
    if !redirect.is_null() {
        filters.push(json!({"type": "RequestRedirect", "requestRedirect": {
            "scheme": redirect["scheme"],
            "hostname": redirect["authority"],
            "port": redirect["port"],
            "path": {"replaceFullPath": redirect["uri"]},
            "statusCode": scalar::<u16>(&redirect["redirectCode"]).unwrap_or(301),
        }}));
    }
    if !rewrite["uriRegexRewrite"].is_null() {
        filters.push(json!({"type": "uriRegexRewrite"}));
    } else if !rewrite.is_null() {
        let change =
            json!({"hostname": rewrite["authority"], "path": {"replacePrefixMatch": rewrite["uri"]}});
        filters.push(json!({"type": "URLRewrite", "urlRewrite": change}));
    }
    if !cors.is_null() {
        let origins = items(&cors["allowOrigins"]).filter_map(|origin| match text(origin)? {
            Text::StartsWith(start) => Some(start + "*"),
            Text::Regex(pattern) => (pattern == ".*").then(|| "*".to_owned()),
            Text::Exact(origin) | Text::Prefix(origin) => Some(origin),
        });
        let list = |name: &str| texts(&cors[name]).collect::<Vec<_>>();
        filters.push(json!({"type": "CORS", "cors": {
            "allowOrigins": origins.chain(texts(&cors["allowOrigin"]).map(str::to_owned)).collect::<Vec<_>>(),
            "allowMethods": list("allowMethods"),
            "allowHeaders": list("allowHeaders"),
            "exposeHeaders": list("exposeHeaders"),
            "allowCredentials": is_true(&cors["allowCredentials"]),
        }}));
    }
    let mirrors = items(&route["mirrors"]).map(|mirror| &mirror["destination"]).chain([&route["mirror"]]);
    let mirror =
        |destination| json!({"type": "RequestMirror", "requestMirror": {"backendRef": backend(destination)}});
    filters.extend(mirrors.filter(|destination| !destination.is_null()).map(mirror));
    filters
}
