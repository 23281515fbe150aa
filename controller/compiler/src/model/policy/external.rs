//! Splits a check that needs another service in two: the arguments that the filter works out for a request,
//! and all the rest, which stays in the hub and out of the public config.

use std::collections::BTreeMap;
use std::sync::Arc;

use postern_api::spec::{
    AccessReviewSpec, AuthenticationSpec, CacheSpec, HttpSpec, OpaSpec, UserInfoSpec, ValueSpec,
};
use postern_api::{Field, Problem};
use postern_shared::config::{Credential, ExternalCheck};
use postern_shared::expr::{Attribute, Read, Scope, Source};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::credential::{credential, header_name};
use super::lowering::{Lowering, exactly_one, non_empty};
use super::{Rego, rego};
use crate::model::external::{ClientAuth, Definition, HEADER_PREFIX, Http, PARAMETER_PREFIX, Service};
use crate::model::rego::Program;
use crate::model::web_address::parse_url;

const DEFAULT_TIMEOUT_MS: u32 = 5_000;
const MAX_TIMEOUT_MS: u32 = 10_000;
const SECONDS_WITHOUT_CACHE: u32 = 10;
const DEFAULT_CACHE_SECONDS: u32 = 60;
const MAX_CACHE_SECONDS: u32 = 3_600;
const DEFAULT_PROGRAM_SECONDS: u32 = 300;
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];

/// A check that is being lowered.
pub(super) struct Call {
    pub(super) field: Field,
    cache_seconds: u32,
    arguments: Vec<(String, Source)>,
    pub(super) fixed: BTreeMap<String, Json>,
    credential: Option<Credential>,
}

pub(super) fn web_address(text: &str, field: &Field) -> Result<Url, Problem> {
    parse_url(text).map_err(|reason| {
        field.invalid(reason.to_string()).hint("write a URL such as https://issuer.example.com")
    })
}

/// Whether what is read cannot be a credential.
fn is_harmless(read: &Read) -> bool {
    use Attribute::{
        Auth, DecodedUrlPath, DestinationAddress, DestinationIp, DestinationPort, Host, Method, Protocol,
        Scheme, Size, SourceAddress, SourceIp, SourcePort, SourcePrincipal, Time, Unset,
    };
    matches!(
        read.attribute,
        Auth(_)
            | DecodedUrlPath
            | DestinationAddress
            | DestinationPort
            | Host
            | Method
            | Protocol
            | Scheme
            | Size
            | SourceAddress
            | SourceIp
            | SourcePort
            | SourcePrincipal
            | DestinationIp
            | Time
            | Unset(_)
    )
}

impl Call {
    pub(super) fn new(field: Field, cache: Option<&CacheSpec>) -> Self {
        let cache_seconds = cache
            .map_or(SECONDS_WITHOUT_CACHE, |cache| cache.ttl.unwrap_or(DEFAULT_CACHE_SECONDS))
            .min(MAX_CACHE_SECONDS);
        Self { field, cache_seconds, arguments: Vec::new(), fixed: BTreeMap::new(), credential: None }
    }

    pub(super) fn add(&mut self, name: &str, source: Source) {
        match source {
            Source::Json(text) => {
                drop(self.fixed.insert(name.to_owned(), serde_json::from_str(&text).unwrap_or_default()))
            }
            source => self.arguments.push((name.to_owned(), source)),
        }
    }

    pub(super) fn add_value(
        &mut self,
        name: &str,
        spec: Option<&ValueSpec>,
        field: &Field,
        lowering: &mut Lowering<'_>,
    ) -> Result<(), Problem> {
        if let Some(spec) = spec {
            self.add(name, lowering.value(spec, field)?);
        }
        Ok(())
    }

    pub(super) fn add_expression(
        &mut self,
        name: &str,
        text: &str,
        lowering: &mut Lowering<'_>,
    ) -> Result<(), Problem> {
        lowering
            .source(Source::Cel(text.to_owned()), &self.field, Scope::Auth)
            .map(|source| self.add(name, source))
    }

    /// The id depends on all that decides an answer, so a proxy with an older config never gets a newer check's.
    pub(super) fn finish(
        self,
        service: Service,
        timeout: Option<u32>,
        confidential: bool,
        lowering: &mut Lowering<'_>,
    ) -> ExternalCheck {
        let timeout_ms =
            timeout.filter(|ms| *ms > 0).unwrap_or(DEFAULT_TIMEOUT_MS).min(MAX_TIMEOUT_MS).into();
        let definition =
            Definition { namespace: lowering.key.namespace.clone(), service, fixed: self.fixed, timeout_ms };
        let id = hex::encode(&Sha256::digest(json!([definition, self.arguments]).to_string())[..16]);
        lowering.policy.services.push(super::Service {
            id: id.clone(),
            field: self.field,
            definition: Arc::new(definition),
        });
        ExternalCheck {
            id,
            arguments: self.arguments,
            credential: self.credential,
            confidential,
            timeout_ms,
            cache_ms: u64::from(self.cache_seconds) * 1000,
            cache_key: None,
        }
    }

    pub(super) fn access_review(
        mut self,
        spec: &AccessReviewSpec,
        lowering: &mut Lowering<'_>,
    ) -> Result<ExternalCheck, Problem> {
        let (field, first_read) = (self.field.clone(), lowering.policy.reads.len());
        if spec.user.is_none() && spec.groups.is_empty() && spec.authorization_groups.is_none() {
            return Err(field
                .invalid("the review names nobody")
                .hint("add `user: {expression: auth.identity.sub}`"));
        }
        self.add_value("user", spec.user.as_ref(), &field.key("user"), lowering)?;
        self.add_value(
            "groups",
            spec.authorization_groups.as_ref(),
            &field.key("authorizationGroups"),
            lowering,
        )?;
        if spec.authorization_groups.is_none() {
            self.fixed.insert("groups".to_owned(), json!(spec.groups));
        }
        if let Some(stated) = &spec.resource_attributes {
            let attributes = [
                ("group", &stated.group),
                ("resource", &stated.resource),
                ("subresource", &stated.subresource),
                ("name", &stated.name),
                ("namespace", &stated.namespace),
                ("verb", &stated.verb),
            ];
            for (name, value) in attributes {
                self.add_value(name, value.as_ref(), &field.key("resourceAttributes").key(name), lowering)?;
            }
        } else {
            self.add_expression("path", "request.url_path", lowering)?;
            self.add_expression("verb", "request.method.lowerAscii()", lowering)?;
        }
        let confidential = !lowering.policy.reads[first_read..].iter().all(is_harmless);
        Ok(self.finish(
            Service::AccessReview { of_resource: spec.resource_attributes.is_some() },
            spec.timeout,
            confidential,
            lowering,
        ))
    }

    pub(super) fn user_info(
        mut self,
        spec: &UserInfoSpec,
        auth_rules: &BTreeMap<String, AuthenticationSpec>,
        lowering: &mut Lowering<'_>,
    ) -> Result<ExternalCheck, Problem> {
        let (url, place) = match (non_empty(&spec.identity_source), non_empty(&spec.user_info_url)) {
            (None, Some(url)) => (web_address(url, &self.field.key("userInfoUrl"))?, Credential::default()),
            (Some(name), None) => {
                let field = self.field.key("identitySource");
                let source = auth_rules
                    .get(name)
                    .and_then(|rule| Some((non_empty(&rule.jwt.as_ref()?.issuer_url)?, &rule.credentials)));
                let (issuer, place) = source.ok_or_else(|| {
                    field.invalid(format!(
                        "this policy has no authentication rule `{name}` with an `issuerUrl`"
                    ))
                })?;
                (web_address(issuer, &field)?, credential(place, &field, lowering)?)
            }
            _ => return Err(exactly_one(&self.field, "identitySource, userInfoUrl")),
        };
        self.credential = Some(place);
        let service =
            Service::UserInfo { url: url.into(), is_issuer: non_empty(&spec.identity_source).is_some() };
        Ok(self.finish(service, spec.timeout, true, lowering))
    }

    pub(super) fn http(
        mut self,
        spec: &HttpSpec,
        lowering: &mut Lowering<'_>,
    ) -> Result<ExternalCheck, Problem> {
        let http = self.request(spec, &self.field.clone(), lowering)?;
        Ok(self.finish(Service::Http(http), spec.timeout, true, lowering))
    }

    /// Returns the check, and its program if that is inline, which the compiler may be able to run in advance.
    pub(super) fn opa(
        mut self,
        spec: &OpaSpec,
        lowering: &mut Lowering<'_>,
    ) -> Result<(ExternalCheck, Option<Rego>), Problem> {
        let program = |text: &str| Program {
            text: text.to_owned(),
            version: spec.version,
            all_values: spec.all_values,
        };
        match (non_empty(&spec.rego), &spec.external_policy) {
            (Some(text), None) => {
                let (rego, input) = Rego::new(program(text), self.field.key("rego"), lowering)?;
                self.add("input", input);
                let (service, confidential) =
                    (Service::Rego(rego.program.as_ref().clone()), !rego.reads.iter().all(is_harmless));
                self.cache_seconds = if rego.is_repeatable { self.cache_seconds } else { 0 };
                Ok((self.finish(service, None, confidential, lowering), Some(rego)))
            }
            (None, Some(source)) => {
                let field = self.field.key("externalPolicy");
                let http = self.request(source, &field, lowering)?;
                if !self.arguments.is_empty() {
                    return Err(field.invalid(
                        "the request for a program cannot depend on the request that is being checked",
                    ));
                }
                let input = lowering.source(rego::whole_input(lowering.is_v1beta2()), &field, Scope::Auth)?;
                self.add("input", input);
                let seconds = source.ttl.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_PROGRAM_SECONDS);
                Ok((
                    self.finish(
                        Service::FetchedRego { http, seconds, blank: program("") },
                        source.timeout,
                        true,
                        lowering,
                    ),
                    None,
                ))
            }
            _ => Err(exactly_one(&self.field, "rego, externalPolicy")),
        }
    }

    fn request(
        &mut self,
        spec: &HttpSpec,
        field: &Field,
        lowering: &mut Lowering<'_>,
    ) -> Result<Http, Problem> {
        let start = self.url(spec, field, lowering)?;
        let method = non_empty(&spec.method).unwrap_or("GET");
        if !METHODS.contains(&method) {
            return Err(field
                .key("method")
                .invalid("unknown method")
                .hint(format!("expected one of: {}", METHODS.join(", "))));
        }
        self.add_value("body", spec.body.as_ref(), &field.key("body"), lowering)?;
        for (name, source) in lowering.values(&spec.body_parameters, &field.key("bodyParameters"))? {
            self.add(&format!("{PARAMETER_PREFIX}{name}"), source);
        }
        let mut headers = Vec::new();
        for (name, source) in lowering.values(&spec.headers, &field.key("headers"))? {
            let name = header_name(&name, &field.key("headers").key(&name))?;
            self.add(&format!("{HEADER_PREFIX}{name}"), source);
            headers.push(name);
        }
        let proof = match (&spec.oauth2, &spec.shared_secret_ref) {
            (Some(client), _) => web_address(&client.token_url, &field.key("oauth2").key("tokenUrl"))
                .map(|_| Some(ClientAuth::OAuth2(client.clone())))?,
            (None, entry) => entry.clone().map(ClientAuth::Secret),
        };
        // A start such as `https://` or `https://api.` is not a server yet.
        let names_a_server = proof.is_some() || start.matches('/').count() >= 3;
        let within = parse_url(&start).ok().filter(|_| names_a_server).map(String::from);
        if proof.is_some() && within.is_none() {
            return Err(field
                .invalid("a secret cannot be sent to a server that the request chooses")
                .hint("start the URL with a constant scheme and host"));
        }
        let place = credential(&spec.credentials, &field.key("credentials"), lowering)?;
        if matches!(place, Credential::Subprotocol(_)) {
            return Err(field
                .key("credentials")
                .key("webSocketProtocol")
                .invalid("this request opens no WebSocket"));
        }
        Ok(Http {
            within,
            method: method.to_owned(),
            content_type: spec.content_type,
            headers,
            proof: proof.map(|proof| (proof, place)),
        })
    }

    /// Adds the argument, and returns the constant text that it starts with.
    fn url(
        &mut self,
        spec: &HttpSpec,
        field: &Field,
        lowering: &mut Lowering<'_>,
    ) -> Result<String, Problem> {
        let (source, key, start) = match (non_empty(&spec.url_expression), non_empty(&spec.url)) {
            (Some(text), _) => (
                Source::Cel(text.to_owned()),
                "urlExpression",
                leading_literal(text).unwrap_or_default().to_owned(),
            ),
            (None, Some(text)) => match text.split_once('{') {
                Some((start, _)) => (Source::Selector(text.to_owned()), "url", start.to_owned()),
                None => {
                    let url = String::from(web_address(text, &field.key("url"))?);
                    (Source::Json(json!(url).to_string()), "url", url)
                }
            },
            (None, None) => return Err(exactly_one(field, "url, urlExpression")),
        };
        lowering.source(source, &field.key(key), Scope::Auth).map(|source| self.add("url", source))?;
        Ok(start)
    }
}

/// The text that CEL of the form `'text' + …` starts with.
fn leading_literal(expression: &str) -> Option<&str> {
    let expression = expression.trim();
    let quote = expression.chars().next().filter(|c| "'\"".contains(*c))?;
    let (text, rest) = expression[1..].split_once(quote)?;
    (!text.contains('\\') && (rest.is_empty() || rest.trim_start().starts_with('+'))).then_some(text)
}

/// A key that cannot be used only makes answers less widely shared, so it is no error.
pub(super) fn cache_key(
    cache: Option<&CacheSpec>,
    rule: &Field,
    lowering: &mut Lowering<'_>,
) -> Option<Source> {
    let key = lowering.value(cache?.key.as_ref()?, &rule.key("cache").key("key"));
    key.map_err(|problem| {
        let warning = problem.field.warning(format!("the key has no effect: {}", problem.message));
        lowering.problems.push(Problem { hint: problem.hint, ..warning });
    })
    .ok()
}
