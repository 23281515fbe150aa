//! Lowers an AuthPolicy.

use std::collections::BTreeMap;

use postern_shared::config::{self, CertificateSource, Credential, Method};
use postern_shared::expr::{Attribute, Scope, Source};
use serde_json::Value as Json;

use super::lowering::{Lowering, exactly_one, filled};
use super::outside::{Call, web_address};
use super::weight::fault_in_gate;
use super::{Content, Dialect, Keys, PolicyBody, SecretQuery, SecretScope};
use crate::api::decode::{Unknown, decode};
use crate::api::spec::{
    AuthBody, AuthenticationSpec, AuthorizationSpec, CallbackSpec, CertificateSourceSpec, CredentialsSpec,
    ExportSpec, JwtSpec, MetadataSpec, NamedPattern, Pattern, ReplySpec, ResponseSpec,
};
use crate::api::{Field, LabelSelector, Problem};
use crate::jwks::{self, KeyOrigin};

const DEFAULT_REFRESH_SECONDS: u32 = 300;

/// Setting one of these would change how the message is framed or routed.
const RESERVED_HEADERS: &[&str] =
    &["host", "content-length", "transfer-encoding", "connection", "keep-alive", "te", "upgrade"];

/// Checks the fields that every kind of auth rule has, and gives the rule's `when`.
macro_rules! common_fields {
    ($lowering:expr, $spec:expr, $field:expr, $calls:expr) => {{
        for (name, _) in [("cache", $spec.cache.is_some() && !$calls), ("metrics", $spec.metrics)]
            .into_iter()
            .filter(|(_, set)| *set)
        {
            $lowering
                .problems
                .push($field.key(name).warning(format!("`{name}` has no effect here in Postern")));
        }
        let selected = $lowering.route_selectors(&$spec.route_selectors, $field)?;
        selected
            .into_iter()
            .chain($lowering.conditions(&$spec.when, &$field.key("when"), Scope::Auth)?)
            .collect()
    }};
}

impl PolicyBody for AuthBody {
    const FAILS_CLOSED: bool = true;
    const WHEN_SCOPE: Scope = Scope::Request;

    fn when(&self) -> &[Pattern] {
        &self.when
    }

    fn lower(&self, field: &Field, lowering: &mut Lowering<'_>) -> Result<(), Problem> {
        let selected = lowering.route_selectors(&self.route_selectors, field)?;
        lowering.policy.gate.when.extend(selected);
        lowering.policy.gate_weight.bytes += lowering.weight.bytes;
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
        for (name, spec) in by_priority(&rules.metadata, |spec| spec.priority) {
            lowering.add("metadata", name, field.key("metadata").key(name), |lowering, field| {
                metadata(name, spec, &rules.authentication, field, lowering)
            });
        }
        for (name, spec) in by_priority(&rules.callbacks, |spec| spec.priority) {
            lowering.add("callback", name, field.key("callbacks").key(name), |lowering, field| {
                callback(name, spec, field, lowering)
            });
        }

        if lowering.problems.len() == problems_before && !lowering.policy.rules.iter().any(|rule| rule.acts())
        {
            return Err(field
                .invalid("the policy has no rules")
                .hint("to make a route public, authenticate with `anonymous: {}`"));
        }
        let of_programs =
            lowering.policy.rules.iter().filter_map(|rule| rule.rego()).flat_map(|rego| &rego.reads);
        let reads_data = lowering.policy.reads.iter().chain(of_programs).any(|read| {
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
        None => Ok(Content::Pattern(super::NamedPattern {
            fault_in_gate: fault_in_gate(&conditions),
            all: conditions,
        })),
    }
}

fn authentication(
    name: &str,
    spec: &AuthenticationSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    let credential = credential(&spec.credentials, &field.key("credentials"), lowering)?;
    let call = |key| Call::new(field.key(key), spec.cache.as_ref());
    let mut methods = Vec::new();
    if let Some(it) = &spec.api_key {
        let query =
            secrets(&it.selector, it.all_namespaces, it.kuadrant_namespace, &field.key("apiKey"), lowering)?;
        methods.push((Method::ApiKey(0), Some(Keys::Secrets(query))));
    }
    if let Some(jwt) = &spec.jwt {
        let method = Method::Jwt {
            keys: 0,
            issuer: filled(&jwt.issuer).map(str::to_owned),
            audiences: jwt.audiences.clone(),
            optional_expiry: jwt.require_expiry == Some(false),
        };
        methods.push((method, Some(signing_keys(jwt, &field.key("jwt"), lowering)?)));
    }
    if let Some(it) = &spec.x509 {
        let query =
            secrets(&it.selector, it.all_namespaces, it.kuadrant_namespace, &field.key("x509"), lowering)?;
        let source = certificate_source(&it.source, &field.key("x509").key("source"), lowering)?;
        methods.push((Method::X509 { source, authorities: Vec::new() }, Some(Keys::Authorities(query))));
    }
    if let Some(it) = &spec.kubernetes_token_review {
        methods.push((Method::Outside(call("kubernetesTokenReview").token_review(it, lowering)?), None));
    }
    if let Some(it) = &spec.oauth2_introspection {
        methods.push((Method::Outside(call("oauth2Introspection").introspection(it, lowering)?), None));
    }
    if let Some(plain) = &spec.plain {
        methods.push((Method::Plain(lowering.value(plain, &field.key("plain"))?), None));
    }
    methods.extend(spec.anonymous.iter().map(|_| (Method::Anonymous, None)));
    let Ok([(method, keys)]) = <[_; 1]>::try_from(methods) else {
        return Err(exactly_one(
            field,
            "apiKey, jwt, x509, kubernetesTokenReview, oauth2Introspection, plain, anonymous",
        ));
    };
    let takes_tokens = matches!(method, Method::Jwt { .. } | Method::Outside(_));
    let rule = config::Authentication {
        bare_challenge: takes_tokens && (spec.bare_challenge || lowering.policy.dialect != Dialect::Postern),
        name: name.to_owned(),
        priority: spec.priority,
        when: common_fields!(lowering, spec, field, matches!(method, Method::Outside(_))),
        method,
        credential,
        defaults: lowering.values(&spec.defaults, &field.key("defaults"))?,
        overrides: lowering.values(&spec.overrides, &field.key("overrides"))?,
    };
    Ok(Content::Authentication(Box::new(rule), keys))
}

fn secrets(
    selector: &LabelSelector,
    all_namespaces: bool,
    kuadrant_namespace: bool,
    field: &Field,
    lowering: &Lowering<'_>,
) -> Result<SecretQuery, Problem> {
    selector.check(&field.key("selector"))?;
    let within = match (all_namespaces, kuadrant_namespace || lowering.policy.dialect == Dialect::KuadrantV1)
    {
        (true, _) => SecretScope::Cluster,
        (false, true) => SecretScope::Kuadrant,
        (false, false) => SecretScope::Namespace(lowering.key.namespace.clone()),
    };
    Ok(SecretQuery { selector: selector.clone(), within })
}

fn certificate_source(
    spec: &CertificateSourceSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<CertificateSource, Problem> {
    match (filled(&spec.xfcc_header), filled(&spec.client_cert_header), filled(&spec.expression)) {
        (name, None, None) => {
            header_name(name.unwrap_or("x-forwarded-client-cert"), &field.key("xfccHeader"))
                .map(CertificateSource::Xfcc)
        }
        (None, Some(name), None) => {
            header_name(name, &field.key("clientCertHeader")).map(CertificateSource::ClientCert)
        }
        (None, None, Some(text)) => {
            lowering.source(Source::Cel(text.to_owned()), &field.key("expression"), Scope::Request)?;
            Ok(CertificateSource::Expression(text.to_owned()))
        }
        _ => Err(exactly_one(field, "xfccHeader, clientCertHeader, expression")),
    }
}

fn signing_keys(spec: &JwtSpec, field: &Field, lowering: &mut Lowering<'_>) -> Result<Keys, Problem> {
    if spec.timeout.is_some() {
        lowering.problems.push(field.key("timeout").warning("`timeout` has no effect in Postern"));
    }
    let url = |text, key| web_address(text, &field.key(key));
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
        // Kuadrant does not check `iss`, and its users often name an issuer by its address inside the cluster.
        checks_issuer: !spec.any_issuer && lowering.policy.dialect == Dialect::Postern,
    })
}

pub(super) fn credential(
    spec: &CredentialsSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Credential, Problem> {
    // In the order in which Authorino picks one.
    let places = [
        ("authorizationHeader", spec.authorization_header.is_some()),
        ("customHeader", spec.custom_header.is_some()),
        ("queryString", spec.query_string.is_some()),
        ("cookie", spec.cookie.is_some()),
    ];
    let stated: Vec<&str> =
        places.into_iter().filter(|(_, is_stated)| *is_stated).map(|(name, _)| name).collect();
    if let [used, ignored @ ..] = stated.as_slice() {
        for name in ignored {
            if lowering.policy.dialect == Dialect::Postern {
                return Err(exactly_one(field, "authorizationHeader, customHeader, queryString, cookie"));
            }
            let problem =
                field.key(name).warning(format!("beside `{used}`, this has no effect, as in Kuadrant"));
            lowering.problems.push(problem.hint("to accept both, write a rule for each place"));
        }
    }
    let printable = |text: &str, key: &str| match text.is_empty() || text.contains(char::is_control) {
        true => Err(field.key(key).invalid("the name is empty, or has control characters")),
        false => Ok(text.to_owned()),
    };
    match (&spec.authorization_header, &spec.custom_header, &spec.query_string, &spec.cookie) {
        (None, Some(header), ..) => {
            header_name(&header.name, &field.key("customHeader")).map(Credential::Header)
        }
        (None, None, Some(parameter), _) => printable(&parameter.name, "queryString").map(Credential::Query),
        (None, None, None, Some(cookie)) => printable(&cookie.name, "cookie").map(Credential::Cookie),
        (header, ..) => match header.as_ref().and_then(|header| filled(&header.prefix)) {
            Some(prefix) => printable(prefix.trim(), "authorizationHeader").map(Credential::Prefix),
            None => Ok(Credential::default()),
        },
    }
}

pub(super) fn header_name(name: &str, field: &Field) -> Result<String, Problem> {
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
    field.refuse_unsupported(&[("spicedb", spec.spicedb.is_some())])?;
    let when = common_fields!(lowering, spec, field, spec.pattern_matching.is_none());
    let (mut rule, mut rego) =
        (config::Authorization { name: name.to_owned(), when, ..config::Authorization::default() }, None);
    let call = |key| Call::new(field.key(key), spec.cache.as_ref());
    match (&spec.pattern_matching, &spec.opa, &spec.kubernetes_subject_access_review) {
        (Some(matching), None, None) => {
            rule.require = lowering.conditions(
                &matching.patterns,
                &field.key("patternMatching").key("patterns"),
                Scope::Auth,
            )?;
        }
        (None, Some(opa), None) => {
            (rule.outside, rego) = call("opa").opa(opa, lowering).map(|(check, rego)| (Some(check), rego))?
        }
        (None, None, Some(review)) => {
            rule.outside = Some(call("kubernetesSubjectAccessReview").access_review(review, lowering)?)
        }
        _ => return Err(exactly_one(field, "patternMatching, opa, kubernetesSubjectAccessReview")),
    }
    Ok(Content::Authorization(Box::new(rule), rego))
}

fn metadata(
    name: &str,
    spec: &MetadataSpec,
    ways_in: &BTreeMap<String, AuthenticationSpec>,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    field.refuse_unsupported(&[("uma", spec.uma.is_some())])?;
    let call = |key| Call::new(field.key(key), spec.cache.as_ref());
    let check = match (&spec.http, &spec.user_info) {
        (Some(http), None) => call("http").http(http, lowering)?,
        (None, Some(user_info)) => call("userInfo").user_info(user_info, ways_in, lowering)?,
        _ => return Err(exactly_one(field, "http, userInfo")),
    };
    let when = common_fields!(lowering, spec, field, true);
    Ok(Content::Metadata(Box::new(config::Errand {
        name: name.to_owned(),
        priority: spec.priority,
        when,
        check,
    })))
}

fn callback(
    name: &str,
    spec: &CallbackSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    let http = spec.http.as_ref().ok_or_else(|| exactly_one(field, "http"))?;
    let (check, when) = (
        Call::new(field.key("http"), None).http(http, lowering)?,
        common_fields!(lowering, spec, field, false),
    );
    Ok(Content::Callback(Box::new(config::Errand {
        name: name.to_owned(),
        priority: spec.priority,
        when,
        check,
    })))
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
        when: common_fields!(lowering, spec, field, false),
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
