//! Lowers an AuthPolicy.

use std::collections::BTreeMap;

use postern_shared::config::{self, Credential, Method};
use postern_shared::expr::{Attribute, Scope, Source};
use serde_json::Value as Json;

use super::lowering::{Lowering, exactly_one, filled};
use super::{Content, Dialect, Keys, PolicyBody, SecretQuery, SecretScope};
use crate::api::decode::{Unknown, decode};
use crate::api::spec::{
    ApiKeySpec, AuthBody, AuthenticationSpec, AuthorizationSpec, CredentialsSpec, ExportSpec, JwtSpec,
    NamedPattern, Pattern, ReplySpec, ResponseSpec,
};
use crate::api::{Field, Problem};
use crate::jwks::{self, KeyOrigin};

const DEFAULT_REFRESH_SECONDS: u32 = 300;

/// Setting one of these would change how the message is framed or routed.
const RESERVED_HEADERS: &[&str] =
    &["host", "content-length", "transfer-encoding", "connection", "keep-alive", "te", "upgrade"];

/// Checks the fields that every kind of auth rule has, and gives the rule's `when`.
macro_rules! common_fields {
    ($lowering:expr, $spec:expr, $field:expr) => {{
        $field.refuse_unsupported(&[("routeSelectors", $spec.route_selectors.is_some())])?;
        for (name, _) in
            [("cache", $spec.cache.is_some()), ("metrics", $spec.metrics)].into_iter().filter(|(_, set)| *set)
        {
            $lowering.problems.push($field.key(name).warning(format!("`{name}` has no effect in Postern")));
        }
        $lowering.conditions(&$spec.when, &$field.key("when"), Scope::Auth)?
    }};
}

impl PolicyBody for AuthBody {
    const FAILS_CLOSED: bool = true;
    const WHEN_SCOPE: Scope = Scope::Request;

    fn when(&self) -> &[Pattern] {
        &self.when
    }

    fn lower(&self, field: &Field, lowering: &mut Lowering<'_>) -> Result<(), Problem> {
        field.refuse_unsupported(&[("routeSelectors", self.route_selectors.is_some())])?;
        for (name, pattern) in &self.patterns {
            lowering.add("pattern", name, field.key("patterns").key(name), |lowering, field| {
                named_pattern(&pattern.0, field, lowering)
            });
        }

        let (rules, field) = (&self.rules, field.key("rules"));
        let problems_before = lowering.problems.len();
        for (name, spec) in &rules.authentication {
            let field = field.key("authentication").key(name);
            lowering.add("authentication", name, field, |lowering, field| {
                authentication(name, spec, field, lowering)
            });
        }
        for (name, spec) in by_priority(&rules.authorization, |spec| spec.priority) {
            let field = field.key("authorization").key(name);
            lowering.add("authorization", name, field, |lowering, field| {
                authorization(name, spec, field, lowering)
            });
        }
        response(&rules.response, &field.key("response"), lowering)?;
        field.refuse_unsupported(&[
            ("metadata", !rules.metadata.is_empty()),
            ("callbacks", !rules.callbacks.is_empty()),
        ])?;

        if lowering.problems.len() == problems_before && !lowering.policy.rules.iter().any(|rule| rule.acts())
        {
            return Err(field
                .invalid("the policy has no rules")
                .hint("to make a route public, authenticate with `anonymous: {}`"));
        }
        let reads_data = lowering.policy.reads.iter().any(|read| {
            matches!(read.attribute, Attribute::Auth(_))
                && read.fields.first().is_some_and(|field| field == "data")
        });
        if reads_data && rules.authentication.values().any(|spec| spec.api_key.is_some()) {
            let problem = field
                .invalid("`auth.identity.data` is not supported: a Secret's data never reaches the gateway");
            return Err(problem.hint("put the value in one of the Secret's annotations"));
        }
        Ok(())
    }
}

fn by_priority<T>(rules: &BTreeMap<String, T>, priority: fn(&T) -> i32) -> Vec<(&String, &T)> {
    let mut rules: Vec<_> = rules.iter().collect();
    rules.sort_by_key(|(_, spec)| priority(spec));
    rules
}

fn named_pattern(json: &Json, field: &Field, lowering: &mut Lowering<'_>) -> Result<Content, Problem> {
    let (patterns, field): (Vec<Pattern>, _) = if lowering.is_v1beta2() {
        (decode(json, field, Unknown::Refuse, &[])?, field.clone())
    } else {
        (decode::<NamedPattern>(json, field, Unknown::Refuse, &[])?.all_of, field.key("allOf"))
    };
    let references_before = lowering.policy.inherited_patterns.len();
    let conditions = lowering.conditions(&patterns, &field, Scope::Auth)?;
    match lowering.policy.inherited_patterns.get(references_before) {
        Some((_, field)) => Err(field.invalid("a named pattern cannot refer to another")),
        None => Ok(Content::Pattern(conditions)),
    }
}

fn authentication(
    name: &str,
    spec: &AuthenticationSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    field.refuse_unsupported(&[
        ("x509", spec.x509.is_some()),
        ("oauth2Introspection", spec.oauth2_introspection.is_some()),
        ("kubernetesTokenReview", spec.kubernetes_token_review.is_some()),
    ])?;
    let (method, keys) = match (&spec.api_key, &spec.jwt, &spec.anonymous, &spec.plain) {
        (Some(api_key), None, None, None) => {
            (Method::ApiKey(0), Some(secrets(api_key, &field.key("apiKey"), lowering)?))
        }
        (None, Some(jwt), None, None) => {
            let method = Method::Jwt {
                keys: 0,
                issuer: filled(&jwt.issuer).map(str::to_owned),
                audiences: jwt.audiences.clone(),
            };
            (method, Some(signing_keys(jwt, &field.key("jwt"), lowering)?))
        }
        (None, None, Some(_), None) => (Method::Anonymous, None),
        (None, None, None, Some(plain)) => (Method::Plain(lowering.value(plain, &field.key("plain"))?), None),
        _ => return Err(exactly_one(field, "apiKey, jwt, anonymous, plain")),
    };
    let rule = config::Authentication {
        name: name.to_owned(),
        method,
        priority: spec.priority,
        when: common_fields!(lowering, spec, field),
        credential: credential(&spec.credentials, &field.key("credentials"))?,
        defaults: lowering.values(&spec.defaults, &field.key("defaults"))?,
        overrides: lowering.values(&spec.overrides, &field.key("overrides"))?,
    };
    Ok(Content::Authentication(Box::new(rule), keys))
}

fn secrets(spec: &ApiKeySpec, field: &Field, lowering: &Lowering<'_>) -> Result<Keys, Problem> {
    spec.selector.check(&field.key("selector"))?;
    let within = match lowering.policy.dialect {
        _ if spec.all_namespaces => SecretScope::Cluster,
        Dialect::KuadrantV1 => SecretScope::Kuadrant,
        Dialect::Postern | Dialect::KuadrantV1Beta2 => SecretScope::Namespace(lowering.namespace.to_owned()),
    };
    Ok(Keys::Secrets(SecretQuery { selector: spec.selector.clone(), within }))
}

fn signing_keys(spec: &JwtSpec, field: &Field, lowering: &mut Lowering<'_>) -> Result<Keys, Problem> {
    if spec.timeout.is_some() {
        lowering.problems.push(field.key("timeout").warning("`timeout` has no effect in Postern"));
    }
    let url = |text: &str, key: &str| {
        jwks::parse_url(text).map_err(|reason| {
            field.key(key).invalid(reason).hint("write a URL such as https://issuer.example.com")
        })
    };
    let origin = match (filled(&spec.issuer_url), filled(&spec.jwks_url), &spec.jwks) {
        (Some(issuer), None, None) => KeyOrigin::Discovery(url(issuer, "issuerUrl")?),
        (None, Some(set), None) => KeyOrigin::KeySet(url(set, "jwksUrl")?),
        (None, None, Some(inline)) => {
            let field = field.key("jwks");
            let text = inline.0.as_str().map_or_else(|| inline.0.to_string(), str::to_owned);
            let set = jwks::parse_key_set(text.as_bytes()).map_err(|reason| {
                field.invalid(reason).hint(r#"a key set looks like {"keys": [{"kty": "RSA", …}]}"#)
            })?;
            lowering.problems.extend(set.skipped.into_iter().map(|reason| field.warning(reason)));
            return Ok(Keys::Inline(set.keys));
        }
        _ => return Err(exactly_one(field, "issuerUrl, jwksUrl, jwks")),
    };
    Ok(Keys::Fetched {
        origin,
        refresh_seconds: if spec.ttl == 0 { DEFAULT_REFRESH_SECONDS } else { spec.ttl },
    })
}

fn credential(spec: &CredentialsSpec, field: &Field) -> Result<Credential, Problem> {
    let printable = |text: &str, key: &str| match text.is_empty() || text.contains(char::is_control) {
        true => Err(field.key(key).invalid("the name is empty, or has control characters")),
        false => Ok(text.to_owned()),
    };
    match (&spec.authorization_header, &spec.custom_header, &spec.query_string, &spec.cookie) {
        (header, None, None, None) => match header.as_ref().and_then(|header| filled(&header.prefix)) {
            Some(prefix) => printable(prefix.trim(), "authorizationHeader").map(Credential::Prefix),
            None => Ok(Credential::default()),
        },
        (None, Some(header), None, None) => {
            header_name(&header.name, &field.key("customHeader")).map(Credential::Header)
        }
        (None, None, Some(parameter), None) => {
            printable(&parameter.name, "queryString").map(Credential::Query)
        }
        (None, None, None, Some(cookie)) => printable(&cookie.name, "cookie").map(Credential::Cookie),
        _ => Err(exactly_one(field, "authorizationHeader, customHeader, queryString, cookie")),
    }
}

fn header_name(name: &str, field: &Field) -> Result<String, Problem> {
    let lower_case = name.to_ascii_lowercase();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c)) {
        return Err(field
            .invalid(format!("{name:?} is not a header name"))
            .hint("use letters, digits and `-`"));
    }
    if RESERVED_HEADERS.contains(&lower_case.as_str()) {
        return Err(field
            .invalid(format!("a policy cannot use the header `{name}`"))
            .hint("choose a name of your own, such as x-user"));
    }
    Ok(lower_case)
}

fn authorization(
    name: &str,
    spec: &AuthorizationSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    field.refuse_unsupported(&[
        ("opa", spec.opa.is_some()),
        ("kubernetesSubjectAccessReview", spec.kubernetes_subject_access_review.is_some()),
        ("spicedb", spec.spicedb.is_some()),
    ])?;
    let matching = spec.pattern_matching.as_ref().ok_or_else(|| exactly_one(field, "patternMatching"))?;
    Ok(Content::Authorization(config::Authorization {
        name: name.to_owned(),
        when: common_fields!(lowering, spec, field),
        require: lowering.conditions(
            &matching.patterns,
            &field.key("patternMatching").key("patterns"),
            Scope::Auth,
        )?,
    }))
}

fn response(spec: &ResponseSpec, field: &Field, lowering: &mut Lowering<'_>) -> Result<(), Problem> {
    let success = field.key("success");
    for (name, spec) in by_priority(&spec.success.headers, |spec| spec.priority) {
        lowering.add("header", name, success.key("headers").key(name), |lowering, field| {
            let export = export(name, spec, field, lowering)?;
            Ok(Content::Header(config::Export { key: header_name(&export.key, field)?, ..export }))
        });
    }
    if !lowering.is_v1beta2() && !spec.success.dynamic_metadata.is_empty() {
        return Err(success
            .key("dynamicMetadata")
            .malformed("`dynamicMetadata` is a v1beta2 field")
            .hint("did you mean `filters`?"));
    }
    for (key, filters) in
        [("filters", &spec.success.filters), ("dynamicMetadata", &spec.success.dynamic_metadata)]
    {
        for (name, spec) in by_priority(filters, |spec| spec.priority) {
            lowering.add("filter", name, success.key(key).key(name), |lowering, field| {
                export(name, spec, field, lowering).map(Content::Filter)
            });
        }
    }
    type Wrap = fn(config::Reply) -> Content;
    let replies: [(_, _, Wrap); 2] = [
        ("unauthenticated", &spec.unauthenticated, Content::Unauthenticated),
        ("unauthorized", &spec.unauthorized, Content::Unauthorized),
    ];
    for (section, spec, content) in replies {
        if let Some(spec) = spec {
            lowering.add(section, "", field.key(section), |lowering, field| {
                reply(spec, field, lowering).map(content)
            });
        }
    }
    Ok(())
}

fn export(
    name: &str,
    spec: &ExportSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<config::Export, Problem> {
    field.refuse_unsupported(&[("wristband", spec.wristband.is_some())])?;
    let value = match (&spec.plain, &spec.json) {
        (Some(plain), None) => lowering.value(plain, &field.key("plain"))?,
        (None, Some(json)) => {
            Source::Object(lowering.values(&json.properties, &field.key("json").key("properties"))?)
        }
        _ => return Err(exactly_one(field, "plain, json")),
    };
    Ok(config::Export {
        key: filled(&spec.key).unwrap_or(name).to_owned(),
        when: common_fields!(lowering, spec, field),
        value,
    })
}

fn reply(spec: &ReplySpec, field: &Field, lowering: &mut Lowering<'_>) -> Result<config::Reply, Problem> {
    if spec.code.is_some_and(|code| !(300..600).contains(&code)) {
        return Err(field
            .key("code")
            .invalid("a refusal cannot have this status")
            .hint("choose one from 300 to 599"));
    }
    let headers = lowering.values(&spec.headers, &field.key("headers"))?.into_iter();
    let mut value =
        |spec: &Option<_>, key| spec.as_ref().map(|spec| lowering.value(spec, &field.key(key))).transpose();
    Ok(config::Reply {
        status: spec.code,
        message: value(&spec.message, "message")?,
        body: value(&spec.body, "body")?,
        headers: headers
            .map(|(name, value)| Ok((header_name(&name, &field.key("headers").key(&name))?, value)))
            .collect::<Result<_, _>>()?,
    })
}
