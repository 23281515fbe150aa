//! Envoy's route tables, with the names and the order that Istio gives them.

use postern_compiler::CompiledGateway;
use postern_compiler::model::route::{Cors, Filter, HeaderModifier, PathChange, UrlChange};
use postern_compiler::topology::{AttachedRule, Entry, Table};
use postern_shared::config::{Accuracy, Match, Text};
use postern_shared::expr::parse_duration;
use postern_shared::profile::istio;
use serde_json::{Value as Json, json};

use super::backends::Clusters;
use super::echo::BACKEND_HEADER;
use super::xds::{CORS_FILTER, typed};

/// Adds to `warnings` each rule that answers 500.
pub(super) fn table(
    name: &str,
    gateway: &CompiledGateway<'_>,
    table: &Table<'_>,
    clusters: &mut Clusters<'_>,
    warnings: &mut Vec<String>,
) -> Json {
    let mut route = |entry: &Entry, host: &str| {
        let (path, matched) = (&gateway.topology.paths[entry.path], gateway.topology.matched(*entry));
        let mut route = action(path, matched, clusters).unwrap_or_else(|reason| {
            warnings.push(format!(
                "{} ({}) answers 500: {reason}",
                path.object.key,
                path.route.section_name(path.index)
            ));
            json!({"direct_response": {"status": 500}})
        });
        route["name"] = gateway.route_name(*entry, host).into();
        route["match"] = route_match(matched);
        if let Some(object) = path.virtual_service() {
            route["metadata"]["filter_metadata"]["istio"]["config"] =
                istio::virtual_service_metadata(&object.key.path()).into();
        }
        route
    };
    let hosts = table.hosts.iter().map(|(host, entries)| {
        let routes: Vec<Json> = entries
            .iter()
            .filter(|entry| can_be_served(gateway, **entry))
            .map(|entry| route(entry, host))
            .collect();
        json!({"name": format!("{host}:{}", table.port), "domains": [host], "routes": routes})
    });
    json!({"name": name, "virtual_hosts": hosts.collect::<Vec<_>>(), "ignore_port_in_host_matching": true, "validate_clusters": false})
}

/// A VirtualService's match on claims needs Istio's JWT filter, and one on labels needs a pod.
fn can_be_served(gateway: &CompiledGateway<'_>, entry: Entry) -> bool {
    gateway.topology.paths[entry.path].virtual_service().is_none()
        || gateway.topology.matched(entry).accuracy != Accuracy::Partial
}

fn route_match(matched: &Match) -> Json {
    let text = |text: &Text| match text {
        Text::Exact(value) | Text::Prefix(value) => json!({"exact": value}),
        Text::StartsWith(start) => json!({"prefix": start}),
        Text::Regex(pattern) => json!({"safe_regex": {"regex": pattern}}),
    };
    let named = |(name, expected): &(String, Text)| {
        if expected.means_present() {
            json!({"name": name, "present_match": true})
        } else {
            json!({"name": name, "string_match": text(expected)})
        }
    };
    let mut json = match &matched.path {
        Some(Text::Exact(path)) => json!({"path": path}),
        Some(Text::Regex(pattern)) => json!({"safe_regex": {"regex": pattern}}),
        Some(Text::Prefix(prefix)) if !prefix.is_empty() => json!({"path_separated_prefix": prefix}),
        Some(Text::StartsWith(start)) => json!({"prefix": start}),
        _ => json!({"prefix": "/"}),
    };
    if matched.ignore_case {
        json["case_sensitive"] = false.into();
    }
    let inverted = matched.without_headers.iter().map(|test| {
        let mut matcher = named(test);
        matcher["invert_match"] = true.into();
        matcher["treat_missing_header_as_empty"] = (!test.1.means_present()).into();
        matcher
    });
    let method =
        matched.method.iter().map(|method| named(&(":method".to_owned(), Text::Exact(method.clone()))));
    extend(&mut json, "headers", matched.headers.iter().map(named).chain(method).chain(inverted));
    extend(&mut json, "query_parameters", matched.query.iter().map(named));
    json
}

/// Appends to the list under `key`, and makes no empty one.
fn extend(json: &mut Json, key: &str, items: impl IntoIterator<Item = Json>) {
    for item in items {
        match &mut json[key] {
            Json::Array(list) => list.push(item),
            absent => *absent = json!([item]),
        }
    }
}

fn action(path: &AttachedRule<'_>, matched: &Match, clusters: &mut Clusters<'_>) -> Result<Json, String> {
    let rule = path.rule();
    let mut route = match rule.filters.iter().find_map(|filter| filter.request_redirect.as_deref()) {
        Some(change) => json!({"redirect": redirect(change, matched)}),
        None if let Some((status, body)) = &rule.direct_response => {
            json!({"direct_response": {"status": status, "body": {"inline_string": body}}})
        }
        None => json!({"route": forward(path, matched, clusters)?}),
    };
    for filter in &rule.filters {
        match filter.r#type.as_str() {
            "RequestHeaderModifier" | "ResponseHeaderModifier" => modify_headers(&mut route, filter),
            "RequestRedirect" | "URLRewrite" | "CORS" => {}
            other => return Err(format!("the filter `{other}` is not supported outside Istio")),
        }
    }
    if let Some(cors) = rule.cors() {
        route["typed_per_filter_config"][CORS_FILTER] = cors_policy(cors);
    }
    Ok(route)
}

fn forward(path: &AttachedRule<'_>, matched: &Match, clusters: &mut Clusters<'_>) -> Result<Json, String> {
    let rule = path.rule();
    let mut weighted = Vec::new();
    for backend in rule.backends.iter().filter(|backend| backend.weight != Some(0)) {
        let mut cluster =
            json!({"name": clusters.add(path.object, backend)?, "weight": backend.weight.unwrap_or(1)});
        if backend.filters.iter().any(|filter| !filter.r#type.ends_with("HeaderModifier")) {
            return Err("only header modifiers are supported on a backend".to_owned());
        }
        for filter in &backend.filters {
            modify_headers(&mut cluster, filter);
        }
        let service = format!("{}/{}", backend.namespace(&path.object.key.namespace), backend.name);
        if clusters.is_own_write(&service) {
            extend(
                &mut cluster,
                "request_headers_to_add",
                [header(BACKEND_HEADER, &service, "OVERWRITE_IF_EXISTS_OR_ADD")],
            );
        }
        weighted.push(cluster);
    }
    let mut action = match weighted.as_slice() {
        [] => return Err("it has no backend".to_owned()),
        [only] if only.as_object().is_some_and(|fields| fields.len() == 2) => {
            json!({"cluster": only["name"]})
        }
        _ => json!({"weighted_clusters": {"clusters": weighted}}),
    };
    let timeout = rule.timeouts.request.as_ref().or(rule.timeouts.backend_request.as_ref());
    let nanos = timeout
        .map_or(Ok(0), |text| parse_duration(text).ok_or_else(|| format!("`{text}` is not a timeout")))?;
    action["timeout"] = format!("{}.{:09}s", nanos / 1_000_000_000, nanos % 1_000_000_000).into();
    if let Some(change) = rule.filters.iter().find_map(|filter| filter.url_rewrite.as_deref()) {
        if let Some(name) = &change.hostname {
            action["host_rewrite_literal"] = json!(name);
        }
        rewrite_path(&mut action, &change.path, matched);
    }
    Ok(action)
}

fn redirect(change: &UrlChange, matched: &Match) -> Json {
    let code = match change.status_code {
        Some(301) => "MOVED_PERMANENTLY",
        Some(303) => "SEE_OTHER",
        Some(307) => "TEMPORARY_REDIRECT",
        Some(308) => "PERMANENT_REDIRECT",
        _ => "FOUND",
    };
    let mut redirect = json!({"response_code": code});
    if let Some(scheme) = &change.scheme {
        redirect["scheme_redirect"] = json!(scheme);
    }
    if let Some(name) = &change.hostname {
        redirect["host_redirect"] = json!(name);
    }
    if let Some(port) = &change.port {
        redirect["port_redirect"] = json!(port);
    }
    rewrite_path(&mut redirect, &change.path, matched);
    redirect
}

fn rewrite_path(action: &mut Json, change: &PathChange, matched: &Match) {
    let (pattern, substitution) =
        match (&change.replace_full_path, &change.replace_prefix_match, &matched.path) {
            (Some(path), ..) => ("^.*$".to_owned(), path.clone()),
            (_, Some(replacement), Some(Text::Prefix(prefix))) => match replacement.trim_end_matches('/') {
                "" => (format!("^{}/*", regex_lite::escape(prefix)), "/".to_owned()),
                replacement => (format!("^{}", regex_lite::escape(prefix)), replacement.to_owned()),
            },
            (_, Some(replacement), path) => {
                let start = match path {
                    Some(Text::StartsWith(start)) => format!("(?i)^{}", regex_lite::escape(start)),
                    None => "^/".to_owned(),
                    _ => "^.*$".to_owned(),
                };
                (start, replacement.clone())
            }
            _ => return,
        };
    action["regex_rewrite"] =
        json!({"pattern": {"regex": pattern}, "substitution": substitution.replace('\\', "\\\\")});
}

/// A `%` would start one of Envoy's format commands.
fn header(name: &str, value: &str, action: &str) -> Json {
    json!({"header": {"key": name, "value": value.replace('%', "%%")}, "append_action": action})
}

fn modify_headers(json: &mut Json, filter: &Filter) {
    for (side, modifier) in
        [("request", &filter.request_header_modifier), ("response", &filter.response_header_modifier)]
    {
        let Some(HeaderModifier { set, add, remove }) = modifier.as_deref() else { continue };
        let set = set.iter().map(|entry| header(&entry.name, &entry.value, "OVERWRITE_IF_EXISTS_OR_ADD"));
        let add = add.iter().map(|entry| header(&entry.name, &entry.value, "APPEND_IF_EXISTS_OR_ADD"));
        extend(json, &format!("{side}_headers_to_add"), set.chain(add));
        extend(json, &format!("{side}_headers_to_remove"), remove.iter().map(|name| json!(name)));
    }
}

fn cors_policy(cors: &Cors) -> Json {
    let origins = cors.allow_origins.iter().map(|origin| {
        json!({"safe_regex": {"regex": origin.split('*').map(regex_lite::escape).collect::<Vec<_>>().join(".*")}})
    });
    let policy = json!({
        "allow_origin_string_match": origins.collect::<Vec<_>>(),
        "allow_methods": cors.allow_methods.join(","),
        "allow_headers": cors.allow_headers.join(","),
        "expose_headers": cors.expose_headers.join(","),
        "max_age": cors.max_age.unwrap_or(5).to_string(),
        "allow_credentials": cors.allow_credentials,
        "forward_not_matching_preflights": false,
    });
    typed("envoy.extensions.filters.http.cors.v3.CorsPolicy", policy)
}
