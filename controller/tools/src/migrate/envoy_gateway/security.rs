//! A SecurityPolicy's `spec`, and its `jwt`.

use postern_api::{Field, Problem};
use postern_compiler::model::targets;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{authorization, credentials};
use crate::migrate::plan::{Document, Plan, items, no_equal, read};
use crate::migrate::tokens::{Place, Provider, Requirement, Tokens};

const METHODS: [&str; 4] = ["jwt", "apiKeyAuth", "basicAuth", "oidc"];
pub(super) const KEYS: [&str; 6] = ["jwt", "apiKeyAuth", "basicAuth", "oidc", "authorization", "extAuth"];
const OWN_BACKEND: &str = "keys are fetched from their URL, with the controller's own settings";

#[derive(Deserialize)]
struct Nothing {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Jwt {
    optional: bool,
    fail_open: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct JwtProvider {
    name: String,
    issuer: Option<String>,
    audiences: Vec<String>,
    #[serde(rename = "localJWKS")]
    local_jwks: Option<LocalJwks>,
    claim_to_headers: Vec<ClaimToHeader>,
    extract_from: Extractor,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RemoteJwks {
    uri: String,
    cache_duration: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LocalJwks {
    #[serde(rename = "type")]
    _kind: Option<String>,
    inline: Option<String>,
    value_ref: Option<credentials::Reference>,
}

#[derive(Deserialize)]
struct ClaimToHeader {
    header: String,
    claim: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extractor {
    headers: Vec<HeaderExtractor>,
    cookies: Vec<String>,
    params: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeaderExtractor {
    name: String,
    #[serde(default)]
    value_prefix: String,
}

pub(super) fn bodies(
    document: Document<'_>,
    plan: &mut Plan<'_>,
) -> Result<Vec<(&'static str, Json)>, Problem> {
    let (spec, field) = (document.spec(), Field::of("spec"));
    let beside = [KEYS.as_slice(), &targets::KEYS, &["cors", "csrf", "mergeType"]].concat();
    read::<Nothing>(
        spec,
        &field,
        &[("extAuth", "Postern does not speak Envoy's ext_authz; call the service with `metadata.http`")],
        &beside,
    )?;
    let methods: Vec<&str> = METHODS.into_iter().filter(|key| !spec[key].is_null()).collect();
    let mut rules = match methods.as_slice() {
        [] => json!({"authentication": {"anyone": {"anonymous": {}}}}),
        ["jwt"] => jwt(document, plan)?,
        ["apiKeyAuth"] => credentials::api_keys(document, plan)?,
        ["basicAuth"] => credentials::passwords(document)?,
        [_] => credentials::login(document, plan)?,
        [first, second, ..] => {
            return Err(no_equal(
                &field.key(second),
                &format!("a request must pass both this and `{first}`, and a caller has one identity"),
            ));
        }
    };
    if !spec["authorization"].is_null() {
        rules["authorization"] =
            authorization::rules(&spec["authorization"], &field.key("authorization"))?.into();
    }
    Ok(vec![("", json!({"rules": rules}))])
}

fn jwt(document: Document<'_>, plan: &mut Plan<'_>) -> Result<Json, Problem> {
    let (json, field) = (&document.spec()["jwt"], Field::of("spec.jwt"));
    let stated: Jwt = read(json, &field, &[], &["providers"])?;
    let providers = items(json, &field, "providers")?
        .into_iter()
        .map(|(json, field)| provider(json, field, document, plan));
    let providers: Vec<Provider> = providers.collect::<Result<_, _>>()?;
    if providers.is_empty() {
        return Err(field.key("providers").invalid("there is no provider"));
    }
    let requirement = match stated {
        Jwt { fail_open: true, .. } => Requirement::Nothing,
        Jwt { optional: true, .. } => Requirement::ValidOrNone,
        _ => Requirement::ValidToken,
    };
    let (mut rules, marks_providers) =
        (json!({}), authorization::reads_tokens(&document.spec()["authorization"]));
    Tokens { providers: &providers, requirement, exempt: None, marks_providers }.write(&mut rules)?;
    Ok(rules)
}

fn provider(
    json: &Json,
    field: Field,
    document: Document<'_>,
    plan: &mut Plan<'_>,
) -> Result<Provider, Problem> {
    let unequal = [("recomputeRoute", "a request stays under the policies of the route that it came to")];
    let stated: JwtProvider = read(json, &field, &unequal, &["remoteJWKS"])?;
    let keys = match stated.local_jwks {
        Some(LocalJwks { inline: Some(set), .. }) => json!({"jwks": set}),
        Some(LocalJwks { value_ref: Some(reference), .. }) => {
            let field = field.key("localJWKS").key("valueRef");
            let entries = credentials::entries("ConfigMap", &reference, &field, document, plan)?;
            json!({"jwks": entries.get("jwks").or(entries.values().next())})
        }
        _ => {
            let (field, unequal) =
                (field.key("remoteJWKS"), ["backendRef", "backendRefs"].map(|key| (key, OWN_BACKEND)));
            let remote: RemoteJwks =
                read(&json["remoteJWKS"], &field, &unequal, &["backendSettings", "failedRefetchDuration"])?;
            let mut keys = json!({"jwksUrl": remote.uri});
            if let Some(text) = remote.cache_duration {
                let duration = text
                    .parse::<jiff::SignedDuration>()
                    .map_err(|_| field.key("cacheDuration").invalid("this is not a duration"))?;
                keys["ttl"] = json!(duration.as_secs());
            }
            keys
        }
    };
    let Extractor { headers, cookies, params } = stated.extract_from;
    let mut places = Vec::new();
    for (position, header) in headers.iter().enumerate() {
        places.push(Place::in_header(
            &header.name,
            &header.value_prefix,
            &field.key("extractFrom").key("headers").index(position),
        )?);
    }
    places.extend(params.into_iter().map(Place::Query).chain(cookies.into_iter().map(Place::Cookie)));
    Ok(Provider {
        name: stated.name,
        keys,
        issuer: stated.issuer.filter(|issuer| !issuer.is_empty()),
        audiences: stated.audiences,
        places: if places.is_empty() { Place::defaults() } else { places },
        strips: false,
        headers: stated.claim_to_headers.into_iter().map(|it| (it.header, it.claim)).collect(),
        field,
    })
}
