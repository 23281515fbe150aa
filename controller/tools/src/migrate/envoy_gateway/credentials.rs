//! A SecurityPolicy's `apiKeyAuth`, `basicAuth` and `oidc`, whose credentials are in Secrets.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use postern_api::{Field, ObjectKey, Problem, kinds};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::migrate::conditions::Condition;
use crate::migrate::plan::{Document, Plan, no_equal, read};
use crate::migrate::tokens::Place;

const SET_LABEL: &str = "postern.dev/security-policy";
/// Envoy Gateway's usual way to say that the callback is on the request's own host.
const OWN_ORIGIN: &str = "%REQ(x-forwarded-proto)%://%REQ(:authority)%";

#[derive(Deserialize)]
pub(super) struct Reference {
    name: String,
    namespace: Option<String>,
    #[serde(rename = "group")]
    _group: Option<String>,
    #[serde(rename = "kind")]
    _kind: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ApiKeyAuth {
    credential_refs: Vec<Reference>,
    extract_from: Vec<ExtractFrom>,
    #[serde(rename = "forwardClientIDHeader")]
    forward_client_id_header: Option<String>,
    #[serde(default)]
    sanitize: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExtractFrom {
    headers: Vec<String>,
    params: Vec<String>,
    cookies: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BasicAuth {
    users: Reference,
    forward_username_header: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Oidc {
    provider: OidcProvider,
    #[serde(rename = "clientID")]
    client_id: Option<String>,
    #[serde(rename = "clientIDRef")]
    client_id_ref: Option<Reference>,
    client_secret: Reference,
    #[serde(default)]
    scopes: Vec<String>,
    #[serde(rename = "redirectURL")]
    redirect_url: Option<String>,
    logout_path: Option<String>,
    #[serde(default)]
    forward_access_token: bool,
}

#[derive(Deserialize)]
struct OidcProvider {
    issuer: String,
}

/// The entries of a Secret or a ConfigMap of the input. What is made of them is a copy, which a note says.
pub(super) fn entries(
    kind: &str,
    reference: &Reference,
    field: &Field,
    policy: Document<'_>,
    plan: &mut Plan<'_>,
) -> Result<BTreeMap<String, String>, Problem> {
    let (name, namespace) = (&reference.name, reference.namespace.as_deref().unwrap_or(policy.namespace()));
    let found =
        plan.of_kind("", kind).into_iter().find(|it| it.name() == name && it.namespace() == namespace);
    let found = found.ok_or_else(|| {
        no_equal(
            field,
            &format!("the input lacks the {kind} {namespace}/{name}, whose entries must be copied"),
        )
        .hint("add it with another -f")
    })?;
    let mut entries = BTreeMap::new();
    for section in ["data", "stringData"] {
        for (key, value) in found.json[section].as_object().into_iter().flatten() {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let is_encoded = kind == kinds::SECRET.name && section == "data";
            let decoded = if is_encoded {
                STANDARD.decode(text.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok())
            } else {
                Some(text)
            };
            entries.insert(
                key.clone(),
                decoded.ok_or_else(|| {
                    field.invalid(format!("`{key}` of the Secret {name} is not text in base64"))
                })?,
            );
        }
    }
    plan.tell(
        policy,
        field.warning(format!("the {kind} {name} has been copied, so a later change to it has no effect")),
    );
    Ok(entries)
}

fn with_header(mut rules: Json, name: Option<String>, expression: &str) -> Json {
    if let Some(name) = name {
        rules["response"]["success"]["headers"][name.to_ascii_lowercase()] =
            json!({"plain": {"expression": expression}});
    }
    rules
}

/// Each entry of those Secrets is a client's key, as each key of an ApiKeySet has a name.
pub(super) fn api_keys(document: Document<'_>, plan: &mut Plan<'_>) -> Result<Json, Problem> {
    let field = Field::of("spec.apiKeyAuth");
    let stated: ApiKeyAuth = read(&document.spec()["apiKeyAuth"], &field, &[], &[])?;
    let mut clients = BTreeMap::new();
    for (position, reference) in stated.credential_refs.iter().enumerate() {
        for (client, key) in entries(
            kinds::SECRET.name,
            reference,
            &field.key("credentialRefs").index(position),
            document,
            plan,
        )? {
            clients.entry(client).or_insert(key);
        }
    }
    let labels = json!({SET_LABEL: hex::encode(&Sha256::digest(document.name())[..8])});
    let mut set = document.namesake(&kinds::API_KEY_SET).skeleton();
    set["metadata"]["labels"] = labels.clone();
    set["spec"]["keys"] = clients
        .iter()
        .map(|(name, key)| json!({"name": name, "sha256": hex::encode(Sha256::digest(key))}))
        .collect();
    plan.add(document, set);

    // Only the first place that has something is looked at.
    let (mut rules, mut earlier) = (json!({}), Vec::new());
    for ExtractFrom { headers, params, cookies } in stated.extract_from {
        let headers = headers.iter().map(|name| Place::Header(name.to_ascii_lowercase()));
        for place in
            headers.chain(params.into_iter().map(Place::Query)).chain(cookies.into_iter().map(Place::Cookie))
        {
            let bearer = (place == Place::Header("authorization".to_owned()))
                .then(|| Place::Scheme("Bearer".to_owned()));
            for way in bearer.iter().chain([&place]) {
                let rule = json!({"apiKey": {"selector": {"matchLabels": labels}}, "credentials": way.credentials(stated.sanitize)});
                rules["authentication"][way.rule_name("key")] = Condition::all(earlier.clone()).gating(rule);
            }
            earlier.push(place.is_used().negated());
        }
    }
    if earlier.is_empty() {
        return Err(field.key("extractFrom").invalid("it names no place for the key"));
    }
    Ok(with_header(rules, stated.forward_client_id_header, "auth.identity.metadata.name"))
}

pub(super) fn passwords(document: Document<'_>) -> Result<Json, Problem> {
    let field = Field::of("spec.basicAuth");
    let BasicAuth { users, forward_username_header } = read(&document.spec()["basicAuth"], &field, &[], &[])?;
    if users.namespace.is_some_and(|namespace| namespace != document.namespace()) {
        return Err(no_equal(
            &field.key("users").key("namespace"),
            "a policy reads only its own namespace's Secrets",
        ));
    }
    let rules = json!({"authentication": {"users": {"basic": {"htpasswdRef": {"name": users.name}}}}});
    Ok(with_header(rules, forward_username_header, "auth.identity.username"))
}

pub(super) fn login(document: Document<'_>, plan: &mut Plan<'_>) -> Result<Json, Problem> {
    let (json, field) = (&document.spec()["oidc"], Field::of("spec.oidc"));
    let discovered =
        ["authorizationEndpoint", "tokenEndpoint", "endSessionEndpoint", "backendRef", "backendRefs"];
    read::<OidcProvider>(
        &json["provider"],
        &field.key("provider"),
        &discovered.map(|key| (key, "a provider's endpoints come from its discovery document")),
        &[],
    )?;
    let unequal = [
        ("cookieDomain", "a session is for one hostname"),
        ("cookieNames", "the backend cannot read a session's cookies"),
        ("cookieConfig", "a session's cookies are always SameSite=Lax"),
        ("forwardIDToken", "the backend gets claims, in `response.success.headers`"),
        ("passThroughAuthHeader", "it would let a request in unchecked; add a `jwt` rule beside the login"),
        ("denyRedirect", "only a browser's request for a page is redirected"),
        ("resources", "write `resource` under the rule's `parameters`"),
    ];
    // These say how long cookies last, and how they are written.
    let unread = [
        "refreshToken",
        "defaultTokenTTL",
        "defaultRefreshTokenTTL",
        "csrfTokenTTL",
        "disableTokenEncryption",
    ];
    let stated: Oidc = read(json, &field, &unequal, &unread)?;

    let mut entry = |reference: &Reference, key: &str, name: &str| {
        let field = field.key(key);
        entries(kinds::SECRET.name, reference, &field, document, plan)?
            .remove(name)
            .ok_or_else(|| field.invalid(format!("the Secret has no `{name}`")))
    };
    let id = stated
        .client_id_ref
        .as_ref()
        .map(|reference| entry(reference, "clientIDRef", "client-id"))
        .transpose()?
        .or(stated.client_id);
    let id = id.ok_or_else(|| field.invalid("it has no `clientID`"))?;
    let client = json!({"clientID": id, "clientSecret": entry(&stated.client_secret, "clientSecret", "client-secret")?});
    let key = ObjectKey::fitted(
        &kinds::SECRET,
        document.namespace(),
        format!("{}-postern-client", document.name()),
    );
    let mut secret = key.skeleton();
    secret["stringData"] = client;
    plan.add(document, secret);
    plan.tell(
        document,
        field.note("users log in once more, and a request that is not for a page gets 401 and no redirect"),
    );

    let callback = stated
        .redirect_url
        .as_deref()
        .map_or("/oauth2/callback", |url| url.strip_prefix(OWN_ORIGIN).unwrap_or(url));
    if callback.contains("%REQ(") {
        return Err(no_equal(
            &field.key("redirectURL"),
            "the callback is a path on the request's own host, or one whole URL",
        ));
    }
    let rule = json!({
        "issuerUrl": stated.provider.issuer,
        "clientRef": {"name": key.name},
        "scopes": stated.scopes,
        "redirectUrl": callback,
        "logoutPath": stated.logout_path.as_deref().unwrap_or("/logout"),
        "forwardAccessToken": stated.forward_access_token,
    });
    Ok(json!({"authentication": {"users": {"oidc": rule}}}))
}
