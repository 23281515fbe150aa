//! A SecurityPolicy's `authorization`, in which the first rule that matches decides.

use postern_api::{Field, Problem};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::matching::{PathMatch, exactly};
use crate::migrate::conditions::{
    Condition, Matcher, Shape, address_is_in, claim_is, header_value_is, text_is,
};
use crate::migrate::plan::{items, read};
use crate::migrate::tokens::is_from;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum Action {
    Allow,
    #[default]
    Deny,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Head {
    default_action: Action,
}

#[derive(Deserialize)]
struct Rule {
    name: Option<String>,
    action: Action,
    #[serde(default)]
    operation: Operation,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Operation {
    methods: Vec<String>,
    path: Option<PathMatch>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Principal {
    #[serde(rename = "clientCIDRs")]
    client_cidrs: Vec<String>,
    jwt: Option<JwtPrincipal>,
    headers: Vec<Header>,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    values: Vec<String>,
}

#[derive(Deserialize)]
struct JwtPrincipal {
    provider: String,
    #[serde(default)]
    claims: Vec<Claim>,
    #[serde(default)]
    scopes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Claim {
    name: String,
    #[serde(default)]
    value_type: ClaimType,
    values: Vec<String>,
}

#[derive(Default, PartialEq, Deserialize)]
enum ClaimType {
    #[default]
    String,
    StringArray,
}

pub(super) fn reads_tokens(json: &Json) -> bool {
    json["rules"].as_array().into_iter().flatten().any(|rule| !rule["principal"]["jwt"].is_null())
}

/// Each of Postern's rules must pass. So a Deny refuses what no earlier Allow matches, and a default of Deny requires
/// some Allow.
pub(super) fn rules(json: &Json, field: &Field) -> Result<Map<String, Json>, Problem> {
    let Head { default_action } = read(json, field, &[], &["rules"])?;
    let (mut rules, mut allowed) = (Map::new(), Vec::new());
    for (position, (json, field)) in items(json, field, "rules")?.into_iter().enumerate() {
        let rule: Rule = read(
            json,
            &field,
            &[("cel", "Envoy's CEL has other attributes, and takes an error for no match")],
            &["principal"],
        )?;
        let Operation { methods, path } = rule.operation;
        let methods = (!methods.is_empty()).then(|| text_is("request.method", &exactly(&methods)));
        let caller = principal(&json["principal"], &field.key("principal"))?;
        let matches =
            Condition::all(methods.into_iter().chain(path.map(|path| path.condition())).chain([caller]));
        if rule.action == Action::Allow {
            allowed.push(matches);
        } else {
            let name = format!("{}-{}", position + 1, rule.name.as_deref().unwrap_or("deny"));
            rules.insert(name, matches.gating(Condition::any(allowed.clone()).required()));
        }
    }
    if default_action == Action::Deny {
        rules.insert("allow".to_owned(), Condition::any(allowed).required());
    }
    Ok(rules)
}

fn principal(json: &Json, field: &Field) -> Result<Condition, Problem> {
    let stated: Principal =
        read(json, field, &[("clientIPGeoLocations", "it has no table of where addresses are")], &[])?;
    let mut all: Vec<_> =
        stated.headers.iter().map(|header| header_value_is(&header.name, &exactly(&header.values))).collect();
    if !stated.client_cidrs.is_empty() {
        all.push(address_is_in("source.ip", &stated.client_cidrs, &field.key("clientCIDRs"))?);
    }
    if let Some(JwtPrincipal { provider, claims, scopes }) = stated.jwt {
        all.push(is_from(&provider));
        for Claim { name, value_type, values } in claims {
            let has_words = ["scope", "scp"].contains(&name.as_str());
            all.push(match value_type {
                // Envoy has made a list of it, which no text equals.
                ClaimType::String if has_words => Condition::any([]),
                ClaimType::String => {
                    claim_is(&name.split('.').collect::<Vec<_>>(), Shape::Text, &exactly(&values))
                }
                ClaimType::StringArray => claim_is(
                    &name.split('.').collect::<Vec<_>>(),
                    if has_words { Shape::Words } else { Shape::List },
                    &exactly(&values),
                ),
            });
        }
        for scope in scopes {
            all.push(Condition::any(
                ["scope", "scp"]
                    .map(|name| claim_is(&[name], Shape::Words, &[Matcher::Exact(scope.clone())])),
            ));
        }
    }
    Ok(Condition::all(all))
}
