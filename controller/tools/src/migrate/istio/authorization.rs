//! Turns the rules of an AuthorizationPolicy into conditions that match the same requests.

use std::collections::{BTreeMap, BTreeSet};

use postern_api::{Field, Problem};
use serde::Deserialize;
use serde_json::Value as Json;

use super::scope;
use crate::migrate::conditions::{
    AUTHORITY, Condition, Matcher, PATH, Shape, address_is_in, claim_is, header_value_is, text_is,
};
use crate::migrate::plan::{Document, items, no_equal, read};

const ALWAYS_WORDS: [&str; 2] = ["scope", "permission"];
const WORKLOADS: &str = "a gateway's policy knows its callers' workloads only through an IsolationPolicy";
/// What Envoy lets one segment of a path template match.
const SEGMENT: &str = "a-zA-Z0-9._~%!$&'()+,;:@=*";

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Action {
    #[default]
    Allow,
    Deny,
    Audit,
    Custom,
}

pub(super) struct Policy {
    pub(super) action: Action,
    /// The policy matches a request that any of them does.
    pub(super) rules: Vec<Condition>,
    pub(super) reads_tokens: bool,
}

/// What a rule's meaning depends on beside its text.
pub(super) struct Surroundings<'a> {
    /// `source.ip` is the address of the connection's peer, as `ipBlocks` reads it.
    pub(super) knows_peer: bool,
    /// `source.ip` is the address that trusted proxies report, as `remoteIpBlocks` reads it.
    pub(super) knows_client: bool,
    pub(super) word_claims: &'a BTreeSet<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    action: Action,
}

#[derive(Deserialize)]
struct Nothing {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct When {
    key: String,
    values: Vec<String>,
    not_values: Vec<String>,
}

/// `None` if it refuses nothing.
pub(super) fn read_policy(
    document: Document<'_>,
    surroundings: &Surroundings<'_>,
) -> Result<Option<Policy>, Problem> {
    let (spec, field) = (document.spec(), Field::of("spec"));
    let Head { action } =
        read(spec, &field, &[], &[scope::KEYS.as_slice(), &["rules", "provider"]].concat())?;
    let shadow = &document.json["metadata"]["annotations"]["istio.io/dry-run"];
    if action == Action::Audit
        || shadow == true
        || shadow.as_str().is_some_and(|text| ["1", "t", "true"].contains(&text.to_lowercase().as_str()))
    {
        return Ok(None);
    }
    if action == Action::Custom {
        return Err(no_equal(&field.key("action"), "Postern does not speak Envoy's ext_authz")
            .hint("call the service with `metadata.http`, or keep this policy out of the input"));
    }
    let rules =
        items(spec, &field, "rules")?.into_iter().map(|(json, field)| rule(json, &field, surroundings));
    let text = spec["rules"].to_string();
    let reads_tokens = text.contains("equestPrincipals") || text.contains("request.auth.");
    Ok(Some(Policy { action, rules: rules.collect::<Result<_, _>>()?, reads_tokens }))
}

fn rule(json: &Json, field: &Field, surroundings: &Surroundings<'_>) -> Result<Condition, Problem> {
    read::<Nothing>(json, field, &[], &["from", "to", "when"])?;
    let mut parts = Vec::new();
    for (list, key) in [("from", "source"), ("to", "operation")] {
        let mut alternatives = Vec::new();
        for (entry, field) in items(json, field, list)? {
            read::<Nothing>(entry, &field, &[], &[key])?;
            let (field, mut all) = (field.key(key), Vec::new());
            for (name, values) in read::<BTreeMap<String, Vec<String>>>(&entry[key], &field, &[], &[])? {
                let (plain, is_negated) =
                    name.strip_prefix("not").map_or((name.as_str(), false), |rest| (rest, true));
                let field = field.key(&name);
                if !values.is_empty() {
                    all.push(
                        attribute(attribute_of(key, plain, &field)?, &values, &field, surroundings)?
                            .negated_if(is_negated),
                    );
                }
            }
            alternatives.push(Condition::all(all));
        }
        parts.extend((!alternatives.is_empty()).then(|| Condition::any(alternatives)));
    }
    for (json, field) in items(json, field, "when")? {
        let When { key, values, not_values } = read(json, &field, &[], &[])?;
        if !key.contains('.') {
            return Err(no_equal(&field.key("key"), "it is no condition that Istio documents"));
        }
        for (values, is_negated) in
            [(values, false), (not_values, true)].into_iter().filter(|(values, _)| !values.is_empty())
        {
            parts.push(attribute(&key, &values, &field.key("key"), surroundings)?.negated_if(is_negated));
        }
    }
    Ok(Condition::all(parts))
}

/// The key of a `when` that means the same as a field of a source or an operation, or a name of this file's own.
fn attribute_of(part: &str, name: &str, field: &Field) -> Result<&'static str, Problem> {
    Ok(match (part, name.to_ascii_lowercase().as_str()) {
        ("source", "requestprincipals") => "request.auth.principal",
        ("source", "ipblocks") => "source.ip",
        ("source", "remoteipblocks") => "remote.ip",
        ("source", "principals" | "namespaces" | "serviceaccounts" | "trustdomains") => {
            return Err(no_equal(field, WORKLOADS));
        }
        ("operation", "hosts") => "host",
        ("operation", "methods") => "method",
        ("operation", "paths") => "path",
        ("operation", "ports") => "destination.port",
        _ => return Err(no_equal(field, "it is no field that Istio documents")),
    })
}

/// Istio takes a `*` at either end of a value.
fn matcher(value: &str) -> Matcher {
    match (value.strip_prefix('*'), value.strip_suffix('*')) {
        (Some(""), _) => Matcher::NotEmpty,
        (Some(end), _) => Matcher::Suffix(end.to_owned()),
        (_, Some(start)) => Matcher::Prefix(start.to_owned()),
        _ => Matcher::Exact(value.to_owned()),
    }
}

fn path_matcher(value: &str) -> Matcher {
    if !value.contains("{*}") && !value.contains("{**}") {
        return matcher(value);
    }
    let segment = |text: &str| match text {
        "{*}" => format!("[{SEGMENT}-]+"),
        "{**}" => format!("[{SEGMENT}/-]*"),
        literal => regex_lite::escape(literal),
    };
    Matcher::Regex(value.split('/').map(segment).collect::<Vec<_>>().join("/"))
}

/// A principal is `iss/sub`. Istio splits the value at its last slash, and matches each claim by itself.
fn principal(value: &str) -> Condition {
    let (issuer, subject) = match (
        matcher(value),
        value.strip_prefix('*').or(value.strip_suffix('*')).unwrap_or(value).rsplit_once('/'),
    ) {
        (Matcher::Suffix(_), Some((issuer, subject))) => {
            let issuer =
                if issuer.is_empty() { Matcher::NotEmpty } else { Matcher::Suffix(issuer.to_owned()) };
            (issuer, Matcher::Exact(subject.to_owned()))
        }
        (end @ (Matcher::Suffix(_) | Matcher::NotEmpty), _) => (Matcher::NotEmpty, end),
        (Matcher::Prefix(_), Some((issuer, start))) => {
            let subject =
                if start.is_empty() { Matcher::NotEmpty } else { Matcher::Prefix(start.to_owned()) };
            (Matcher::Exact(issuer.to_owned()), subject)
        }
        (start @ Matcher::Prefix(_), None) => (start, Matcher::NotEmpty),
        (_, Some((issuer, subject))) => {
            (Matcher::Exact(issuer.to_owned()), Matcher::Exact(subject.to_owned()))
        }
        (whole, None) => (whole, Matcher::Exact(String::new())),
    };
    Condition::all([claim_is(&["iss"], Shape::Text, &[issuer]), claim_is(&["sub"], Shape::Text, &[subject])])
}

/// Whether the attribute has any of the values.
fn attribute(
    key: &str,
    values: &[String],
    field: &Field,
    surroundings: &Surroundings<'_>,
) -> Result<Condition, Problem> {
    let each =
        |matcher: &dyn Fn(&str) -> Matcher| values.iter().map(|value| matcher(value)).collect::<Vec<_>>();
    let in_brackets = |start: &str| key.strip_prefix(start)?.strip_prefix('[')?.strip_suffix(']');
    let claim = |path: &[&str]| {
        let name = path.join(".");
        let has_words =
            ALWAYS_WORDS.contains(&name.as_str()) || surroundings.word_claims.contains(name.as_str());
        claim_is(path, if has_words { Shape::Words } else { Shape::TextOrList }, &each(&matcher))
    };
    Ok(match key {
        "host" => text_is(AUTHORITY, &each(&|value| matcher(&value.to_ascii_lowercase()))),
        "method" => text_is("request.method", &each(&matcher)),
        "path" => text_is(PATH, &each(&path_matcher)),
        "source.ip" if !surroundings.knows_peer => {
            return Err(no_equal(
                field,
                "behind trusted proxies Postern sees the client's address, and not the peer's",
            )
            .hint("use `remoteIpBlocks`"));
        }
        "remote.ip" if !surroundings.knows_client => {
            return Err(no_equal(field, "Istio trusts proxies in front that Postern has not been told of")
                .hint("give the gateway the annotation postern.dev/trusted-hops"));
        }
        "source.ip" | "remote.ip" => address_is_in("source.ip", values, field)?,
        "destination.ip" => address_is_in(key, values, field)?,
        "destination.port" => {
            let ports: Result<Vec<u16>, _> = values.iter().map(|port| port.parse()).collect();
            Condition::Cel(format!(
                "destination.port in {:?}",
                ports.map_err(|_| field.invalid("a port is a number"))?
            ))
        }
        "connection.sni" => text_is("connection.?requested_server_name.orValue('')", &each(&matcher)),
        "request.auth.principal" => Condition::any(values.iter().map(|value| principal(value))),
        "request.auth.audiences" => claim(&["aud"]),
        "request.auth.presenter" => claim(&["azp"]),
        _ if let Some(path) = in_brackets("request.auth.claims") => {
            claim(&path.split("][").collect::<Vec<_>>())
        }
        _ if let Some(name) = in_brackets("request.headers") => {
            let matchers = each(&|value| if value == "*" { Matcher::Anything } else { matcher(value) });
            header_value_is(name, &matchers)
        }
        _ if key.starts_with("source.") => return Err(no_equal(field, WORKLOADS)),
        _ => return Err(no_equal(field, &format!("no attribute has what `{key}` does"))),
    })
}
