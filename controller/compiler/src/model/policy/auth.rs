//! Lowers an AuthPolicy.

use std::collections::BTreeMap;

use postern_api::decode::{Unknown, decode};
use postern_api::spec::{
    AuthBody, AuthenticationSpec, AuthorizationSpec, CallbackSpec, ExportSpec, MetadataSpec, NamedPattern,
    Pattern, ResponseSpec, SecretEntry, SecretHeaderSpec, ValueSpec,
};
use postern_api::{Field, Problem};
use postern_shared::config::{self, Credential};
use postern_shared::expr::{Attribute, Scope, Source};
use serde_json::Value as Json;

use super::addresses;
use super::authentication::{self, AuthMethod, Authentication};
use super::credential::{credential, header_name};
use super::external::{Call, cache_key};
use super::lowering::{Lowering, exactly_one, non_empty};
use super::protected_resource::protected_resource;
use super::reply::reply;
use super::weight::fault_in_gate;
use super::{Content, Dialect, PolicyBody};
use crate::model::external::Service;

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
            lowering
                .add("authentication", name, field, |lowering, field| authentication(spec, field, lowering));
        }
        for (name, spec) in by_priority(&rules.authorization, |spec| spec.priority) {
            let field = field.key("authorization").key(name);
            lowering.add("authorization", name, field, |lowering, field| {
                authorization(name, spec, field, lowering)
            });
        }
        if let Some(spec) = &rules.subject {
            lowering
                .add("subject", "", field.key("subject"), |lowering, field| subject(spec, field, lowering));
        }
        response(&rules.response, &field.key("response"), lowering)?;
        if let Some(spec) = &rules.response.protected_resource {
            lowering.add(
                "protectedResource",
                "",
                field.key("response").key("protectedResource"),
                |lowering, field| {
                    protected_resource(spec, &rules.authentication, field, lowering)
                        .map(Content::ProtectedResource)
                },
            );
        }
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

/// A client cannot choose what is read here, and it is no credential.
fn subject(spec: &ValueSpec, field: &Field, lowering: &mut Lowering<'_>) -> Result<Content, Problem> {
    let first_read = lowering.policy.reads.len();
    let source = lowering.value(spec, field)?;
    if !lowering.policy.reads[first_read..].iter().all(|read| matches!(read.attribute, Attribute::Auth(_))) {
        let problem =
            field.invalid("the subject can read only `auth.identity`, so that no client can choose it");
        return Err(problem.hint("write, for instance, auth.identity.email"));
    }
    Ok(Content::Subject(source))
}

fn authentication(
    spec: &AuthenticationSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    let mut credential = credential(&spec.credentials, &field.key("credentials"), lowering)?;
    let mut method = authentication::method(spec, field, lowering)?;
    if let AuthMethod::External(check) = &mut method {
        check.cache_key = cache_key(spec.cache.as_ref(), field, lowering);
    }
    let has_own_prefix = spec
        .credentials
        .authorization_header
        .as_ref()
        .is_some_and(|header| non_empty(&header.prefix).is_some());
    if matches!(method, AuthMethod::Basic(_)) && credential == Credential::default() && !has_own_prefix {
        credential = Credential::Prefix("Basic".to_owned());
    }
    let reads_credential = !matches!(
        method,
        AuthMethod::X509(_)
            | AuthMethod::Oidc(_)
            | AuthMethod::Hmac(_)
            | AuthMethod::Plain(_)
            | AuthMethod::Anonymous
    );
    if spec.credentials.strip && !reads_credential {
        let problem =
            field.key("credentials").key("strip").warning("this method reads no key or token there");
        lowering.problems.push(problem.hint("what `credentials` names is removed all the same"));
    }
    Ok(Content::Authentication(Box::new(Authentication {
        strips: spec.credentials.strip,
        bare_challenge: method.takes_tokens()
            && (spec.bare_challenge || lowering.policy.dialect != Dialect::Postern),
        priority: spec.priority,
        when: common_fields!(lowering, spec, field, matches!(method, AuthMethod::External(_))),
        method,
        credential,
        defaults: lowering.values(&spec.defaults, &field.key("defaults"))?,
        overrides: lowering.values(&spec.overrides, &field.key("overrides"))?,
    })))
}

fn authorization(
    name: &str,
    spec: &AuthorizationSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    let when = common_fields!(lowering, spec, field, spec.pattern_matching.is_none() && spec.ip.is_none());
    let (mut rule, mut rego) =
        (config::Authorization { name: name.to_owned(), when, ..config::Authorization::default() }, None);
    let call = |key| Call::new(field.key(key), spec.cache.as_ref());
    match (&spec.pattern_matching, &spec.opa, &spec.kubernetes_subject_access_review, &spec.ip, &spec.spicedb)
    {
        (Some(matching), None, None, None, None) => {
            rule.require = lowering.conditions(
                &matching.patterns,
                &field.key("patternMatching").key("patterns"),
                Scope::Auth,
            )?;
        }
        (None, Some(opa), None, None, None) => {
            (rule.outside, rego) = call("opa").opa(opa, lowering).map(|(check, rego)| (Some(check), rego))?
        }
        (None, None, None, Some(lists), None) => {
            rule.addresses = Some(addresses::lists(lists, &field.key("ip"), lowering)?)
        }
        (None, None, Some(review), None, None) => {
            rule.outside = Some(call("kubernetesSubjectAccessReview").access_review(review, lowering)?)
        }
        (None, None, None, None, Some(permission)) => {
            rule.outside = Some(call("spicedb").spicedb(permission, lowering)?)
        }
        _ => {
            return Err(exactly_one(
                field,
                "patternMatching, ip, opa, kubernetesSubjectAccessReview, spicedb",
            ));
        }
    }
    if let Some(check) = &mut rule.outside {
        check.cache_key = cache_key(spec.cache.as_ref(), field, lowering);
    }
    Ok(Content::Authorization(Box::new(rule), rego))
}

fn metadata(
    name: &str,
    spec: &MetadataSpec,
    auth_rules: &BTreeMap<String, AuthenticationSpec>,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    let call = |key| Call::new(field.key(key), spec.cache.as_ref());
    let mut check = match (&spec.http, &spec.user_info, &spec.uma) {
        (Some(http), None, None) => call("http").http(http, lowering)?,
        (None, Some(user_info), None) => call("userInfo").user_info(user_info, auth_rules, lowering)?,
        (None, None, Some(uma)) => call("uma").uma(uma, lowering)?,
        _ => return Err(exactly_one(field, "http, userInfo, uma")),
    };
    check.cache_key = cache_key(spec.cache.as_ref(), field, lowering);
    let when = common_fields!(lowering, spec, field, true);
    Ok(Content::Metadata(Box::new(config::Callout {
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
    Ok(Content::Callback(Box::new(config::Callout {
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
            if let (Some(secret), None, None, None) =
                (&spec.secret_ref, &spec.plain, &spec.json, &spec.wristband)
            {
                return secret_header(name, spec, secret, field, lowering);
            }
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

fn secret_header(
    name: &str,
    spec: &ExportSpec,
    secret: &SecretHeaderSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    let reference = field.key("secretRef");
    if secret.prefix.contains(char::is_control) {
        return Err(reference.key("prefix").invalid("a header cannot have control characters"));
    }
    lowering.weigh(secret.prefix.len() + secret.namespaces.iter().map(String::len).sum::<usize>(), field)?;
    let entry = SecretEntry { name: secret.name.clone(), key: secret.key.clone() };
    Ok(Content::SecretHeader(Box::new(config::SecretHeader {
        key: header_name(non_empty(&spec.key).unwrap_or(name), field)?,
        when: common_fields!(lowering, spec, field, false),
        secret: Call::new(reference, None).finish(Service::Secret(entry), None, true, lowering).id,
        prefix: secret.prefix.clone(),
        namespaces: secret.namespaces.clone(),
    })))
}

fn export(
    name: &str,
    spec: &ExportSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<config::Export, Problem> {
    if spec.secret_ref.is_some() {
        let problem = field.key("secretRef").invalid("a Secret can be only the whole value of a header");
        return Err(
            problem.hint("use it under `headers`, with no `plain` or `json`; `prefix` puts text before it")
        );
    }
    let mut wristband = None;
    let value = match (&spec.plain, &spec.json, &spec.wristband) {
        (None, None, Some(stated)) => {
            let check = Call::new(field.key("wristband"), None).wristband(name, stated, lowering)?;
            wristband = Some(config::ExternalCheck {
                cache_key: cache_key(spec.cache.as_ref(), field, lowering),
                ..check
            });
            Source::Json(Json::Null.to_string())
        }
        (Some(plain), None, None) => lowering.value(plain, &field.key("plain"))?,
        (None, Some(json), None) => {
            Source::Object(lowering.values(&json.properties, &field.key("json").key("properties"))?)
        }
        _ => return Err(exactly_one(field, "plain, json, wristband")),
    };
    Ok(config::Export {
        key: non_empty(&spec.key).unwrap_or(name).to_owned(),
        when: common_fields!(lowering, spec, field, wristband.is_some()),
        value,
        wristband,
        name: Some(name.to_owned()),
        priority: spec.priority,
    })
}
