//! Reads a RequestAuthentication.

use postern_api::{Field, Problem};
use serde::Deserialize;
use serde_json::json;

use super::scope;
use crate::migrate::plan::{Document, items, read};
use crate::migrate::tokens::{Place, Provider};

#[derive(Deserialize)]
struct Nothing {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JwtRule {
    issuer: Option<String>,
    audiences: Vec<String>,
    #[serde(alias = "jwks_uri")]
    jwks_uri: Option<String>,
    jwks: Option<String>,
    from_headers: Vec<Header>,
    from_params: Vec<String>,
    from_cookies: Vec<String>,
    forward_original_token: bool,
    output_claim_to_headers: Vec<ClaimToHeader>,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    #[serde(default)]
    prefix: String,
}

#[derive(Deserialize)]
struct ClaimToHeader {
    header: String,
    claim: String,
}

const UNEQUAL: [(&str, &str); 1] = [(
    "outputPayloadToHeader",
    "no header can have the token's payload as it was signed; use `outputClaimToHeaders`",
)];

pub(super) fn providers(document: Document<'_>) -> Result<Vec<Provider>, Problem> {
    let (spec, field) = (document.spec(), Field::of("spec"));
    read::<Nothing>(spec, &field, &[], &[scope::KEYS.as_slice(), &["jwtRules"]].concat())?;
    let mut providers = Vec::new();
    for (json, field) in items(spec, &field, "jwtRules")? {
        let rule: JwtRule = read(json, &field, &UNEQUAL, &["timeout", "spaceDelimitedClaims"])?;
        let keys = match (&rule.jwks, &rule.jwks_uri) {
            (Some(set), _) if !set.is_empty() => json!({"jwks": set}),
            (_, Some(url)) => json!({"jwksUrl": url}),
            _ => json!({"issuerUrl": rule.issuer}),
        };
        let mut places = Vec::new();
        for (position, header) in rule.from_headers.iter().enumerate() {
            places.push(Place::in_header(
                &header.name,
                &header.prefix,
                &field.key("fromHeaders").index(position),
            )?);
        }
        places.extend(
            rule.from_params
                .into_iter()
                .map(Place::Query)
                .chain(rule.from_cookies.into_iter().map(Place::Cookie)),
        );
        providers.push(Provider {
            name: format!("{}-{}-{}", document.namespace(), document.name(), providers.len() + 1),
            keys,
            issuer: rule.issuer.filter(|issuer| !issuer.is_empty()),
            audiences: rule.audiences,
            places: if places.is_empty() { Place::defaults() } else { places },
            strips: !rule.forward_original_token,
            headers: rule.output_claim_to_headers.into_iter().map(|it| (it.header, it.claim)).collect(),
            field,
        });
    }
    Ok(providers)
}

/// The claims that it has Envoy split at spaces, beside those that Istio always does.
pub(super) fn word_claims(document: Document<'_>) -> impl Iterator<Item = &str> {
    let rules = document.spec()["jwtRules"].as_array().into_iter().flatten();
    rules
        .flat_map(|rule| rule["spaceDelimitedClaims"].as_array().into_iter().flatten())
        .filter_map(|claim| claim.as_str())
}
