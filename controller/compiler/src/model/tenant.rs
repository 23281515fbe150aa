//! Lowers a Tenant. An entry that is wrong is dropped, and the rest stand.

use postern_api::decode::{Input, Unknown, decode};
use postern_api::spec::{AnyValue, CertificateRef, NetworkPolicySpec, TenantListenerSpec, TenantSpec};
use postern_api::{Field, LabelSelector, Labels, ObjectKey, Problem, kinds, passed_on_annotations};
use postern_shared::config::Rate;
use postern_shared::hostname;
use serde_json::Value as Json;

use super::gateway::checked_hostname;
use super::{Body, policy};

/// As in a ListenerSet.
const MAX_LISTENERS: usize = 64;

#[derive(Debug, PartialEq)]
pub struct Tenant {
    pub namespaces: Vec<String>,
    pub selector: Option<LabelSelector>,
    /// Who its members are is unknown, so its namespaces stand alone.
    pub has_invalid_selector: bool,
    pub allow_from: Vec<String>,
    pub hostnames: Vec<String>,
    pub rates: Vec<Rate>,
    pub listeners: Vec<Listener>,
    /// For its ListenerSets.
    pub annotations: Labels,
    pub network_policy: Option<NetworkPolicySpec>,
}

#[derive(Debug, PartialEq)]
pub struct Listener {
    pub gateway: ObjectKey,
    pub name: String,
    pub hostname: String,
    pub port: u16,
    /// None for plain HTTP.
    pub certificates: Vec<CertificateRef>,
}

pub(super) fn read(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let field = Field::of("spec");
    let spec: TenantSpec = decode(&input.json["spec"], &field, Unknown::Refuse, &[])?;
    let selector_problem = spec
        .namespace_selector
        .as_ref()
        .and_then(|selector| selector.check(&field.key("namespaceSelector")).err());
    let rates = entries(spec.rates, &field.key("rates"), problems, |json, field, _| {
        policy::rate(&decode(json, field, Unknown::Refuse, &[])?, field, false)
    });
    let tenant = Tenant {
        namespaces: spec.namespaces,
        has_invalid_selector: selector_problem.is_some(),
        selector: spec.namespace_selector,
        allow_from: spec.allow_from,
        hostnames: entries(spec.hostnames, &field.key("hostnames"), problems, |json, field, _| {
            owned_hostname(json, field)
        }),
        rates: policy::tightest(rates),
        listeners: entries(spec.listeners, &field.key("listeners"), problems, listener),
        annotations: passed_on_annotations(input.json),
        network_policy: spec.network_policy,
    };
    problems.extend(selector_problem);
    Ok(Body::Tenant(tenant))
}

/// `lower` is also given the entries that it has lowered so far.
fn entries<T>(
    list: Option<AnyValue>,
    field: &Field,
    problems: &mut Vec<Problem>,
    lower: impl Fn(&Json, &Field, &[T]) -> Result<T, Problem>,
) -> Vec<T> {
    let stated = list.map(|list| decode::<Vec<Json>>(&list.0, field, Unknown::Refuse, &[])).transpose();
    let mut lowered = Vec::new();
    for (position, json) in
        stated.map_err(|problem| problems.push(problem)).into_iter().flatten().flatten().enumerate()
    {
        match lower(&json, &field.index(position), &lowered) {
            Ok(entry) => lowered.push(entry),
            Err(problem) => problems.push(problem),
        }
    }
    lowered
}

fn owned_hostname(json: &Json, field: &Field) -> Result<String, Problem> {
    match checked_hostname(&decode::<String>(json, field, Unknown::Refuse, &[])?, field)? {
        every if every == hostname::ANY => Err(field
            .invalid("a Tenant cannot own every hostname")
            .hint("write a name, or a pattern such as *.red.example.com")),
        pattern => Ok(pattern),
    }
}

fn listener(json: &Json, field: &Field, earlier: &[Listener]) -> Result<Listener, Problem> {
    let spec: TenantListenerSpec = decode(json, field, Unknown::Refuse, &[])?;
    let hostname = checked_hostname(spec.hostname.as_deref().unwrap_or_default(), &field.key("hostname"))?;
    if spec.port == 0 || spec.tls.as_ref().is_some_and(|tls| tls.certificate_refs.is_empty()) {
        return Err(field.invalid("a listener needs a port from 1 to 65535, and with `tls` a certificate"));
    }
    let default_name = || {
        let protocol = if spec.tls.is_some() { "https" } else { "http" };
        let host = if hostname == hostname::ANY {
            String::new()
        } else {
            format!(".{}", hostname.replace('*', "wildcard"))
        };
        format!("{protocol}-{}{host}", spec.port)
    };
    let listener = Listener {
        gateway: ObjectKey::new(&kinds::GATEWAY, &spec.gateway.namespace, &spec.gateway.name),
        name: spec.name.clone().unwrap_or_else(default_name),
        hostname,
        port: spec.port,
        certificates: spec.tls.map(|tls| tls.certificate_refs).unwrap_or_default(),
    };
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
    };
    if listener.name.len() > 253 || !listener.name.split('.').all(is_label) {
        let problem = field.key("name").invalid(format!("`{}` cannot be a listener's name", listener.name));
        return Err(problem.hint("give a `name` of lower-case letters, digits, `-` and `.`"));
    }
    let mut siblings = earlier.iter().filter(|other| other.gateway == listener.gateway);
    if siblings.clone().count() >= MAX_LISTENERS {
        return Err(field.invalid(format!("a Tenant may have {MAX_LISTENERS} listeners on a Gateway")));
    }
    if siblings.any(|other| {
        other.name == listener.name || (other.port, &other.hostname) == (listener.port, &listener.hostname)
    }) {
        return Err(field.invalid("an earlier listener has the same name, or the same port and hostname"));
    }
    Ok(listener)
}
