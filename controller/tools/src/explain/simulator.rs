//! One replica of a Gateway, with no Envoy: it plays Envoy's part towards the engine.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context as _, Result, bail};
use postern_compiler::model::external::Service;
use postern_compiler::model::web_address::{InvalidUrl, parse_url};
use postern_compiler::topology::{Entry, Table};
use postern_compiler::{CompiledGateway, some_of};
use postern_filter::engine::{
    CheckStub, Decision, Engine, EnvoyRoute, MemoryHost, Property, ReplyCharges, ReplyEditor, Request, Step,
    UsageTracker,
};
use postern_outbound::external::{ExternalClient, LoneHub};
use postern_shared::config::{
    Authentication, Config, Index, Method, ProxyKind, RouteTable, Rule, UnknownRoutes, VERSION, VirtualHost,
};
use postern_shared::expr::{Value, canonical_host};
use postern_shared::hostname;
use postern_shared::hub::Answer;
use postern_shared::profile::istio;
use postern_shared::service::without_cluster_domain;
use postern_shared::session;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::Explanation;
use super::token::{SESSION_KEY, session_cookies};

#[derive(Clone)]
pub struct SimulatedRequest {
    pub method: String,
    pub url: Url,
    /// Their names are in lower case.
    pub headers: Vec<(String, String)>,
    pub from: IpAddr,
    /// The URI in the client's certificate.
    pub peer: Option<String>,
    /// That certificate, in PEM.
    pub certificate: Option<String>,
    /// It is sent with its length, and as JSON unless the headers give another type.
    pub body: Vec<u8>,
}

impl SimulatedRequest {
    pub fn get(url: Url) -> Self {
        let from = Ipv4Addr::LOCALHOST.into();
        Self {
            method: "GET".to_owned(),
            url,
            headers: Vec::new(),
            from,
            peer: None,
            certificate: None,
            body: Vec::new(),
        }
    }

    /// The headers that a client would add for the body.
    fn body_headers(&self) -> Vec<(String, String)> {
        let implied = [
            ("content-type", "application/json".to_owned()),
            ("content-length", self.body.len().to_string()),
        ];
        let is_needed =
            |name: &str| !self.body.is_empty() && self.headers.iter().all(|(stated, _)| stated != name);
        implied
            .into_iter()
            .filter(|(name, _)| is_needed(name))
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    fn authority(&self) -> &str {
        let stated = self.headers.iter().find(|(name, _)| name == "host").map(|(_, value)| value.as_str());
        stated.unwrap_or(&self.url[url::Position::BeforeHost..url::Position::AfterPort])
    }
}

/// Its counters last from one request to the next.
pub struct Simulator<'a> {
    gateway: &'a CompiledGateway<'a>,
    engine: Engine,
    /// With no Envoy to pick a route, this one, which has no policies, finds the one that it would pick.
    router: Engine,
    /// The match that each of the router's rules stands for.
    entries: Vec<Entry>,
    pub host: MemoryHost,
    /// The claims of the session that the client has with any login.
    pub session: Option<Json>,
    /// What callbacks are told that the backend has answered.
    pub backend_status: u16,
    /// For the reply to the last request.
    meter: Option<Box<UsageTracker>>,
    reply_charges: ReplyCharges,
    reply_editor: Option<Box<ReplyEditor>>,
}

impl<'a> Simulator<'a> {
    pub fn new(gateway: &'a CompiledGateway<'a>) -> Result<Self> {
        let mut host = MemoryHost::new(0, jiff::Timestamp::now().as_millisecond().unsigned_abs());
        for (id, entry) in &gateway.services {
            match entry.definition.service {
                Service::Secret(_) => {
                    let values = entry.secrets.iter().flat_map(|from_files| from_files.values());
                    host.secrets.extend(values.map(|value| (id.clone(), value.trim().into())));
                }
                Service::SessionKeys(_) => {
                    host.secrets.extend([(id.clone(), session::write_keys(&[SESSION_KEY]).into())])
                }
                _ => {}
            }
        }
        let (routing, entries) = routing_only(gateway);
        Ok(Self {
            gateway,
            router: Engine::new(routing)?,
            entries,
            engine: Engine::new(explained_config(gateway))?,
            host,
            session: None,
            backend_status: 200,
            meter: None,
            reply_charges: ReplyCharges::default(),
            reply_editor: None,
        })
    }

    pub(super) fn config(&self) -> Config {
        explained_config(self.gateway)
    }

    /// Those of a path's enforced policies, and then those of its dry runs.
    pub(super) fn authentication_rules(&self, path: usize) -> Vec<&'a Authentication> {
        let config = &self.gateway.config;
        let plan = config.rules.get(self.gateway.paths[path].0 as usize).and_then(|rule| rule.plan);
        let checks = plan
            .into_iter()
            .flat_map(|plan| [&config.plans[plan as usize].enforce, &config.plans[plan as usize].dry_run]);
        checks
            .flat_map(|checks| &checks.auth)
            .flat_map(|layer| &config.auth[layer.1 as usize].authentication)
            .collect()
    }

    /// Goes on with another config and empty counters. `answer` has a check's id, and what that passes with from now on.
    pub(super) fn start_over(&mut self, config: Config, answer: Option<(String, Json)>) -> Result<()> {
        let mut host = MemoryHost::new(0, self.host.now_ms);
        (host.secrets, host.oracle) = (std::mem::take(&mut self.host.secrets), self.host.oracle.take());
        if let Some((assumed, json)) = answer {
            let (value, others): (Value, _) = (serde_json::from_value(json)?, host.oracle.take());
            host.oracle = Some(CheckStub(Box::new(move |id, arguments| match &others {
                _ if id == assumed => Answer::Passed(value.clone()),
                Some(CheckStub(respond)) => respond(id, arguments),
                None => Answer::Failed("no service is called".to_owned()),
            })));
        }
        (self.engine, self.host) = (Engine::new(config)?, host);
        Ok(())
    }

    /// The `Cookie` headers that [`Self::session`] stands for on a path.
    fn session_headers(&self, path: Option<usize>, authority: &str, is_tls: bool) -> Result<Vec<String>> {
        let Some((claims, path)) = self.session.as_ref().zip(path) else { return Ok(Vec::new()) };
        let logins = self
            .authentication_rules(path)
            .into_iter()
            .filter_map(|rule| if let Method::Oidc(login) = &rule.method { Some(login) } else { None });
        logins
            .map(|login| session_cookies(login, &canonical_host(authority), is_tls, claims, self.host.now_ms))
            .collect()
    }

    pub fn explain(&mut self, simulated: &SimulatedRequest) -> Result<Explanation> {
        let url = &simulated.url;
        let table = find_table(
            self.gateway,
            url.port_or_known_default().unwrap_or(80),
            url.host_str().unwrap_or_default(),
        )?;
        let is_tls = self.gateway.topology.tls_listener(table).is_some();
        self.connect(simulated, table, is_tls)?;

        // As Envoy would add it.
        let forwarded = simulated.certificate.as_ref().map(|pem| {
            (
                "x-forwarded-client-cert".to_owned(),
                format!("Cert=\"{}\"", pem.replace('\r', "").replace('\n', "%0A")),
            )
        });
        let pseudo = [
            (":method", simulated.method.as_str()),
            (":scheme", if is_tls { "https" } else { "http" }),
            (":authority", simulated.authority()),
            (":path", &url[url::Position::BeforePath..url::Position::AfterQuery]),
        ];
        let of_body = simulated.body_headers();
        let stated =
            simulated.headers.iter().filter(|(name, _)| name != "host").chain(&forwarded).chain(&of_body);
        let headers = pseudo.into_iter().chain(stated.map(|(name, value)| (name.as_str(), value.as_str())));
        let headers = headers.map(|(name, value)| (name.as_bytes(), value.as_bytes()));

        self.host.route = EnvoyRoute::Unnamed;
        let picked = self.router.decide(&Request::new(headers.clone().collect()), &self.host).rule;
        let picked = picked.and_then(|rule| self.router_entry(rule, table, simulated.authority()));
        self.pick_route(picked);
        let cookies =
            self.session_headers(picked.map(|(_, entry)| entry.path), simulated.authority(), is_tls)?;
        let mut headers: Vec<_> = headers.collect();
        headers.extend(cookies.iter().map(|cookie| (&b"cookie"[..], cookie.as_bytes())));
        let request = Request::new(headers.into_iter().collect());
        let (mut decision, mut steps) = explain_whole(&self.engine, &self.host, &request, &simulated.body);
        if let Some(kept) = decision.callbacks.take() {
            let status = decision.refusal.as_ref().map_or(self.backend_status, |refusal| refusal.status);
            steps.extend(self.engine.explain_callbacks(*kept, &self.host, status));
        }
        // Requests are simulated one at a time.
        std::mem::take(&mut decision.permits).release(&self.engine, &self.host);
        (self.meter, self.reply_editor) = (decision.meter.take(), decision.reply_editor.take());
        self.reply_charges = std::mem::take(&mut decision.reply_charges);
        if let Some(refusal) = &decision.refusal {
            std::mem::take(&mut self.reply_charges).settle(&self.engine, &self.host, refusal.status);
        }
        let path = decision.rule.and_then(|rule| self.entry_of(rule, table, simulated.authority()));
        Ok(Explanation::new(self.gateway, path.map(|(_, entry)| entry.path), &decision, steps))
    }

    /// The backend's reply to the last request, which some limits charge for. Returns the body that the client gets.
    pub fn reply(&mut self, header: impl Fn(&str) -> Vec<u8>, body: &[u8]) -> Vec<u8> {
        let status = String::from_utf8_lossy(&header(":status")).parse().unwrap_or(0);
        std::mem::take(&mut self.reply_charges).settle(&self.engine, &self.host, status);
        if let Some(mut meter) = self.meter.take() {
            meter.read_head(&header);
            meter.read_chunk(&self.engine, &self.host, body);
            meter.finish(&self.engine, &self.host, true);
        }
        if let Some(mut editor) = self.reply_editor.take()
            && editor.read_head(header)
        {
            return editor.edit(&self.engine, &self.host, body, true);
        }
        body.to_vec()
    }

    /// The table's virtual host for the authority, and its first match of the config's rule.
    fn entry_of(&self, rule: Index, table: &Table<'a>, authority: &str) -> Option<(&'a str, Entry)> {
        let (host, entries) = virtual_host(table, authority)?;
        Some((host, entries.iter().copied().find(|entry| self.gateway.paths[entry.path].0 == rule)?))
    }

    /// The match that the router's rule stands for.
    fn router_entry(&self, rule: Index, table: &Table<'a>, authority: &str) -> Option<(&'a str, Entry)> {
        Some((virtual_host(table, authority)?.0, *self.entries.get(rule as usize)?))
    }

    /// Tells the engine what Envoy would of a match's route: its name, its metadata, and its first cluster.
    fn pick_route(&mut self, picked: Option<(&str, Entry)>) {
        let Some((host, entry)) = picked else {
            self.host.route = EnvoyRoute::Missing;
            return;
        };
        let path = &self.gateway.topology.paths[entry.path];
        let cluster =
            path.rule().backends.iter().filter(|backend| backend.weight != Some(0)).find_map(|backend| {
                Some(format!("outbound|{}||{}", backend.port?, backend.host(&path.object.key.namespace)?))
            });
        self.host.route = EnvoyRoute::Named(self.gateway.route_name(entry, host).into_bytes());
        self.host.route_metadata =
            path.virtual_service().map(|object| istio::virtual_service_metadata(&object.key.path()));
        self.host.set(Property::Cluster, cluster.unwrap_or_default());
    }

    /// Sets every property, so that none is left from an earlier request. An empty one is absent.
    fn connect(&mut self, simulated: &SimulatedRequest, table: &Table<'_>, is_tls: bool) -> Result<()> {
        let parse =
            |pem: &String| x509_parser::pem::parse_x509_pem(pem.as_bytes()).map(|(_, pem)| pem.contents);
        let der =
            simulated.certificate.as_ref().map(parse).transpose().context("the certificate is not PEM")?;
        let host = &mut self.host;
        host.set(Property::DestinationPort, u64::from(table.port).to_le_bytes());
        let chain = table.service.as_ref().map(|service| istio::waypoint_chain(service, table.proxy_port));
        // A waypoint knows its caller from the tunnel, and the connection inside has no certificate.
        let peer = simulated.peer.as_deref().unwrap_or_default();
        let (of_tunnel, of_connection) = if chain.is_some() { (peer, "") } else { ("", peer) };
        host.set(Property::FilterChain, chain.unwrap_or_default());
        host.set(Property::PeerPrincipal, of_tunnel);
        host.set(Property::Protocol, "HTTP/1.1");
        host.set(Property::SourceAddress, SocketAddr::new(simulated.from, 0).to_string());
        host.set(Property::PeerAddress, SocketAddr::new(simulated.from, u16::MAX).to_string());
        host.set(Property::ServerName, simulated.url.host_str().filter(|_| is_tls).unwrap_or_default());
        host.set(Property::Mtls, [u8::from(!of_connection.is_empty() || der.is_some())]);
        host.set(Property::PeerUriSan, of_connection);
        host.set(Property::PeerDigest, der.map(|der| hex::encode(Sha256::digest(der))).unwrap_or_default());
        Ok(())
    }
}

/// It names the subject of an allowed request too.
fn explained_config(gateway: &CompiledGateway<'_>) -> Config {
    let mut config = gateway.config_on(|port| port);
    config.reporting.logs_allowed = true;
    config
}

/// Decides at the headers, and again if something reads the body. The result stands for both decisions.
fn explain_whole<'e>(
    engine: &'e Engine,
    host: &MemoryHost,
    request: &Request<'_>,
    body: &[u8],
) -> (Decision<'e>, Vec<Step>) {
    let (mut first, mut steps) = engine.explain(request, host);
    let Some(mut reader) = first.body.take() else { return (first, steps) };
    reader.read(body);
    let (is_verdict, early_edits) = (reader.holds_body(), reader.early_edits().map(<[_]>::to_vec));
    let (mut second, later_steps) = engine.explain_with_body(request, host, *reader);
    if !is_verdict {
        steps.retain(|step| !step.dry_run);
        steps.extend(later_steps);
        first.dry_run = second.dry_run;
        first.permits.append(&mut second.permits);
        first.reply_charges.append(&mut second.reply_charges);
        first.meter = UsageTracker::join(first.meter, second.meter);
        return (first, steps);
    }
    let text = match early_edits {
        Some(_) => "the body is held until the verdict; the headers have gone on to the backend",
        None => "the headers and the body are held until the verdict",
    };
    if second.refusal.is_none() {
        second.edits.extend(early_edits.into_iter().flatten());
    }
    let step = Step { stage: "body", text: text.to_owned(), dry_run: false };
    (second, [step].into_iter().chain(later_steps).collect())
}

/// Makes an external check here and now, as the hub would.
pub fn answer_now(
    external_client: &ExternalClient,
    gateway: &str,
    id: &str,
    arguments: &Value,
) -> Answer<Value> {
    let check = external_client.check(
        &LoneHub,
        gateway,
        id,
        serde_json::from_value(json!(arguments)).unwrap_or_default(),
    );
    let reply = tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(check));
    let answer = reply.and_then(|reply| serde_json::from_value(json!(reply.answer)).ok());
    answer.unwrap_or_else(|| Answer::Failed("there is no such check".to_owned()))
}

fn specificity(pattern: &str) -> impl Ord + use<> {
    (!pattern.starts_with('*'), pattern.len())
}

fn find_table<'a>(gateway: &'a CompiledGateway<'_>, port: u16, server_name: &str) -> Result<&'a Table<'a>> {
    let topology = &gateway.topology;
    if topology.proxy == ProxyKind::Waypoint {
        return find_service(gateway, port, server_name);
    }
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
    let listeners = topology.listeners.iter().map(|listener| {
        format!(
            "{}://{}:{}",
            listener.spec.protocol.to_lowercase(),
            listener.spec.hostname,
            listener.spec.port
        )
    });
    bail!(
        "{} has no listener for {server_name} on port {port}; it has {}",
        topology.gateway.key,
        listeners.collect::<Vec<_>>().join(", ")
    )
}

/// `name` is as a pod would dial it: `name`, `name.namespace`, or more.
fn find_service<'a>(gateway: &'a CompiledGateway<'_>, port: u16, name: &str) -> Result<&'a Table<'a>> {
    let topology = &gateway.topology;
    let start = format!("{}.", without_cluster_domain(name));
    let services = || topology.tables.iter().filter_map(|table| Some((table.service.as_deref()?, table)));
    let mut fitting = services()
        .filter(|(service, table)| table.proxy_port == port && format!("{service}.").starts_with(&start));
    if let (Some((_, table)), None) = (fitting.next(), fitting.next()) {
        return Ok(table);
    }
    let known: Vec<String> =
        services().map(|(service, table)| format!("{service}:{}", table.proxy_port)).collect();
    bail!(
        "{name}:{port} does not name one Service on {}; it has {}",
        topology.gateway.key,
        some_of(known.iter())
    )
}

fn virtual_host<'t, 'a>(table: &'t Table<'a>, authority: &str) -> Option<(&'a str, &'t [Entry])> {
    let name = hostname::without_port(authority).to_ascii_lowercase();
    let hosts = table.hosts.iter().filter(|(pattern, _)| hostname::covers(pattern, &name));
    hosts
        .max_by_key(|(pattern, _)| specificity(pattern))
        .map(|(pattern, entries)| (*pattern, entries.as_slice()))
}

/// A config with no policies, and a rule for each match, since a match can have a name of its own.
fn routing_only(gateway: &CompiledGateway<'_>) -> (Config, Vec<Entry>) {
    let topology = &gateway.topology;
    let mut routing =
        Config { version: VERSION, unknown_routes: UnknownRoutes::Inherit, ..Config::default() };
    let mut entries = Vec::new();
    for table in &topology.tables {
        let mut hosts = Vec::new();
        for (host, expected) in &table.hosts {
            let first = entries.len();
            // The config leaves out the routes of a namespace that is far past its share.
            entries.extend(
                expected
                    .iter()
                    .filter(|entry| gateway.config.rules.get(gateway.paths[entry.path].0 as usize).is_some()),
            );
            let order = (first..entries.len()).map(|rule| (rule as Index, 0)).collect();
            hosts.push(VirtualHost { host: (*host).to_owned(), order, groups: Vec::new() });
        }
        let sni = topology.tls_listener(table).map(|listener| listener.spec.hostname.clone());
        routing.tables.push(RouteTable { port: table.port, sni, hosts, ..RouteTable::default() });
    }
    let rule = |entry: &Entry| Rule {
        matches: vec![topology.paths[entry.path].rule().matches_for_the_filter[entry.position].clone()],
        ..Rule::default()
    };
    routing.rules = entries.iter().map(rule).collect();
    (routing, entries)
}

/// As with curl, the scheme may be left out.
pub fn request_url(text: &str) -> Result<Url, InvalidUrl> {
    let has_scheme =
        text.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphabetic()));
    parse_url(&if has_scheme { text.to_owned() } else { format!("http://{text}") })
}
