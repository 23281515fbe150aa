//! Says what the filter would do with a request, by running the filter's own engine on it.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context as _, Result, bail};
use postern_filter::engine::{Engine, EnvoyRoute, MemoryHost, Oracle, Outcome, Property, Refusal, Request};
use postern_shared::config::{Config, UnknownRoutes};
use postern_shared::hostname;
use postern_shared::hub::Answer;
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::compile::CompiledGateway;
use crate::compile::merge::Merged;
use crate::compile::topology::{Path, Table};
use crate::outside::Checker;

pub(crate) struct Question {
    pub(crate) method: String,
    pub(crate) url: Url,
    /// With names in lower case.
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) from: IpAddr,
    /// The URI in the client's certificate.
    pub(crate) peer: Option<String>,
    /// That certificate, in PEM.
    pub(crate) certificate: Option<String>,
}

/// As JSON, this is a public format.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Explanation {
    status: u16,
    outcome: &'static str,
    reason: Option<String>,
    /// The policy that refused.
    refused_by: Option<String>,
    gateway: String,
    listener: Option<String>,
    route: Option<String>,
    route_kind: Option<&'static str>,
    rule: Option<usize>,
    section_name: Option<String>,
    policies: Vec<PolicyAccount>,
    steps: Vec<Step>,
    /// What the backend would get: null for a header that is removed.
    request_headers: Vec<(String, Option<String>)>,
    response_headers: Vec<(String, String)>,
    dry_run: Vec<DryRun>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicyAccount {
    kind: &'static str,
    name: String,
    target: String,
    /// `defaults` or `overrides`.
    form: &'static str,
    strategy: &'static str,
    dry_run: bool,
    applies: Vec<String>,
    lost: Vec<Loss>,
}

#[derive(Serialize)]
struct Loss {
    rule: String,
    to: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    stage: &'static str,
    text: String,
    dry_run: bool,
}

#[derive(Serialize)]
struct DryRun {
    policy: Option<String>,
    status: u16,
    reason: String,
}

pub(crate) fn explain(
    gateway: &CompiledGateway<'_>,
    question: &Question,
    checker: Checker,
    now_ms: u64,
) -> Result<Explanation> {
    let url = &question.url;
    let port = url.port_or_known_default().unwrap_or(80);
    let table = find_table(gateway, port, url.host_str().unwrap_or_default())?;
    let is_tls = gateway.topology.tls_listener(table).is_some();

    let stated_host =
        question.headers.iter().find(|(name, _)| name == "host").map(|(_, value)| value.as_str());
    let authority = stated_host.unwrap_or(&url[url::Position::BeforeHost..url::Position::AfterPort]);
    let target = &url[url::Position::BeforePath..url::Position::AfterQuery];
    let scheme = if is_tls { "https" } else { "http" };
    // As Envoy would add it.
    let forwarded = question.certificate.as_ref().map(|pem| {
        (
            "x-forwarded-client-cert".to_owned(),
            format!("Cert=\"{}\"", pem.replace('\r', "").replace('\n', "%0A")),
        )
    });
    let pseudo = [
        (":method", question.method.as_str()),
        (":scheme", scheme),
        (":authority", authority),
        (":path", target),
    ];
    let stated = question
        .headers
        .iter()
        .filter(|(name, _)| name != "host")
        .chain(&forwarded)
        .map(|(name, value)| (name.as_str(), value.as_str()));
    let request = Request::new(
        pseudo.into_iter().chain(stated).map(|(name, value)| (name.as_bytes(), value.as_bytes())).collect(),
    );

    // With no Envoy to pick a route, a first pass with no policies finds out whether it would have one.
    let config = gateway.config_on(|port| port);
    let mut host = connection(question, port, is_tls, now_ms)?;
    host.oracle = Some(oracle(checker, config.gateway.clone()));
    if Engine::new(routing_only(&config))?.decide(&request, &host).rule.is_none() {
        host.route = EnvoyRoute::Missing;
    }
    let engine = Engine::new(config)?;
    let (decision, steps) = engine.explain(&request, &host);

    let refusal = decision.refusal.as_ref();
    let quota = decision
        .quota
        .iter()
        .flat_map(|quota| quota.headers())
        .map(|(name, value)| (name.to_owned(), value.to_string()));
    let dry_run = |it: &Refusal<'_>| DryRun {
        policy: it.policy.map(str::to_owned),
        status: it.status,
        reason: it.reason.to_string(),
    };
    let mut explanation = Explanation {
        status: refusal.map_or(decision.outcome().status(), |refusal| refusal.status),
        outcome: decision.outcome().name(),
        reason: refusal
            .map(|it| it.reason.to_string())
            .or((decision.outcome() == Outcome::NoRoute).then(|| "no route fits".to_owned())),
        refused_by: refusal.and_then(|refusal| refusal.policy).map(str::to_owned),
        gateway: gateway.topology.gateway.key.path(),
        steps: steps
            .into_iter()
            .map(|step| Step { stage: step.stage, text: step.text, dry_run: step.dry_run })
            .collect(),
        response_headers: refusal.iter().flat_map(|refusal| refusal.headers.clone()).chain(quota).collect(),
        dry_run: decision.dry_run.iter().map(dry_run).collect(),
        request_headers: decision.edits.clone(),
        ..Explanation::default()
    };
    let name = hostname::without_port(authority).to_ascii_lowercase();
    let entries = table
        .hosts
        .iter()
        .filter(|(pattern, _)| hostname::covers(pattern, &name))
        .max_by_key(|(pattern, _)| specificity(pattern));
    if let Some(entry) = entries
        .into_iter()
        .flat_map(|(_, entries)| entries)
        .find(|it| Some(gateway.paths[it.path].0) == decision.rule)
    {
        explanation.describe(gateway, &gateway.topology.paths[entry.path]);
        explanation.policies = gateway.paths[entry.path].1.policies.iter().map(account).collect();
    }
    Ok(explanation)
}

fn specificity(pattern: &str) -> impl Ord + use<> {
    (!pattern.starts_with('*'), pattern.len())
}

fn find_table<'a>(gateway: &'a CompiledGateway<'_>, port: u16, server_name: &str) -> Result<&'a Table<'a>> {
    let topology = &gateway.topology;
    let pattern = |table: &Table<'_>| {
        topology.tls_listener(table).map_or(hostname::ANY, |listener| &listener.spec.hostname)
    };
    let fitting = topology
        .tables
        .iter()
        .filter(|table| table.port == port && hostname::covers(pattern(table), server_name));
    if let Some(table) = fitting.max_by_key(|table| specificity(pattern(table))) {
        return Ok(table);
    }
    let listeners = topology
        .listeners
        .iter()
        .map(|it| format!("{}://{}:{}", it.spec.protocol.to_lowercase(), it.spec.hostname, it.spec.port));
    bail!(
        "{} has no listener for {server_name} on port {port}; it has {}",
        topology.gateway.key,
        listeners.collect::<Vec<_>>().join(", ")
    )
}

fn connection(question: &Question, port: u16, is_tls: bool, now_ms: u64) -> Result<MemoryHost> {
    let mut host = MemoryHost::new(port, now_ms);
    host.set(Property::Protocol, "HTTP/1.1");
    host.set(Property::SourceAddress, SocketAddr::new(question.from, 0).to_string());
    host.set(Property::PeerAddress, SocketAddr::new(question.from, u16::MAX).to_string());
    if is_tls {
        host.set(Property::ServerName, question.url.host_str().unwrap_or_default());
    }
    if let Some(peer) = &question.peer {
        host.set(Property::Mtls, [1]);
        host.set(Property::PeerUriSan, peer);
    }
    if let Some(pem) = &question.certificate {
        let (_, pem) =
            x509_parser::pem::parse_x509_pem(pem.as_bytes()).context("the certificate is not PEM")?;
        host.set(Property::Mtls, [1]);
        host.set(Property::PeerDigest, crate::hex(&Sha256::digest(pem.contents)));
    }
    Ok(host)
}

/// Makes each outside check here and now, as the hub would.
fn oracle(checker: Checker, gateway: String) -> Oracle {
    Oracle(Box::new(move |id, arguments| {
        let check = checker.check(&gateway, id, serde_json::from_value(json!(arguments)).unwrap_or_default());
        let reply = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(check));
        let answer = reply.and_then(|reply| serde_json::from_value(json!(reply.answer)).ok());
        answer.unwrap_or_else(|| Answer::Failed("there is no such check".to_owned()))
    }))
}

fn routing_only(config: &Config) -> Config {
    let mut routing =
        Config { version: config.version, unknown_routes: UnknownRoutes::Inherit, ..Config::default() };
    (routing.tables, routing.rules) = (config.tables.clone(), config.rules.clone());
    routing
        .tables
        .iter_mut()
        .flat_map(|table| &mut table.listeners)
        .for_each(|listener| listener.plan = None);
    routing.rules.iter_mut().for_each(|rule| (rule.plan, rule.cors) = (None, None));
    routing
}

fn account(merged: &Merged<'_>) -> PolicyAccount {
    let (object, policy) = (merged.attached.object, merged.attached.policy);
    let target = policy.target.iter().map(|it| {
        it.section.iter().fold(it.object.to_string(), |target, section| format!("{target} ({section})"))
    });
    PolicyAccount {
        kind: object.key.kind.name,
        name: object.key.path(),
        target: target.collect(),
        form: if policy.overrides { "overrides" } else { "defaults" },
        strategy: if policy.merges { "merge" } else { "atomic" },
        dry_run: policy.dry_run,
        applies: merged.kept.iter().map(|rule| rule.label()).collect(),
        lost: merged
            .lost
            .iter()
            .map(|(rule, winner)| Loss { rule: rule.label(), to: winner.key.path() })
            .collect(),
    }
}

impl Explanation {
    fn describe(&mut self, gateway: &CompiledGateway<'_>, path: &Path<'_>) {
        self.listener = Some(gateway.topology.listeners[path.listener].spec.name.clone());
        self.route = Some(path.object.key.path());
        self.route_kind = Some(path.object.key.kind.name);
        self.rule = Some(path.index);
        self.section_name = Some(path.route.section_name(path.index));
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dry = |dry_run| if dry_run { " (dry run)" } else { "" };
        writeln!(
            out,
            "Gateway   {}{}",
            self.gateway,
            self.listener.iter().map(|name| format!(", listener {name}")).collect::<String>()
        )?;
        if let (Some(kind), Some(route), Some(rule), Some(name)) =
            (self.route_kind, &self.route, self.rule, &self.section_name)
        {
            writeln!(out, "Route     {kind} {route}, rule {rule} (sectionName: {name})")?;
            writeln!(
                out,
                "\nPolicies, least specific first{}",
                if self.policies.is_empty() { ": none" } else { "" }
            )?;
        }
        for policy in &self.policies {
            let PolicyAccount { kind, name, target, form, strategy, .. } = policy;
            writeln!(out, "  {kind} {name}: {strategy} {form} on {target}{}", dry(policy.dry_run))?;
            policy.applies.iter().try_for_each(|rule| writeln!(out, "    applies  {rule}"))?;
            policy
                .lost
                .iter()
                .try_for_each(|Loss { rule, to }| writeln!(out, "    lost     {rule}, to {to}"))?;
        }
        if !self.steps.is_empty() {
            writeln!(out, "\nSteps")?;
        }
        self.steps
            .iter()
            .try_for_each(|step| writeln!(out, "  {:<13}{}{}", step.stage, step.text, dry(step.dry_run)))?;
        if self.steps.iter().any(|step| step.stage == "limit") {
            writeln!(
                out,
                "  {:<13}counters start empty here; without a hub, limits are per replica",
                "note"
            )?;
        }

        write!(out, "\nVerdict   {} {}", self.status, self.outcome)?;
        self.reason.iter().try_for_each(|reason| write!(out, ": {reason}"))?;
        self.refused_by.iter().try_for_each(|policy| write!(out, " (by {policy})"))?;
        for DryRun { policy, status, reason } in &self.dry_run {
            write!(
                out,
                "\n  dry run: {} would refuse with {status}: {reason}",
                policy.as_deref().unwrap_or("a policy")
            )?;
        }
        for (name, value) in &self.request_headers {
            write!(
                out,
                "\n  to the backend: {name}{}",
                value.as_ref().map_or(" is removed".to_owned(), |value| format!(": {value}"))
            )?;
        }
        self.response_headers
            .iter()
            .try_for_each(|(name, value)| write!(out, "\n  to the client: {name}: {value}"))
    }
}
