//! A form for one request, and what the filter would do with it.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use axum::response::Response;
use maud::{Markup, html};
use postern_compiler::{compile, keys_of, with_only_keys};
use postern_filter::engine::CheckStub;
use postern_outbound::external::{ExternalClient, NoKubernetes};
use postern_outbound::http::HttpClient;
use postern_tools::explain::{
    Caller, Explanation, SimulatedRequest, Simulator, answer_now, parse_time, request_url,
};
use sha2::{Digest, Sha256};

use crate::layout::{empty, notice, table};
use crate::page::Page;

pub(crate) async fn explain(page: Page) -> Response {
    let page = Arc::new(page);
    let result = match page.parameter("url") {
        "" => empty(
            "Give a URL, and a subject if the route needs one. The request is simulated, and is sent nowhere.",
        ),
        _ => {
            let page = page.clone();
            let outcome =
                tokio::task::spawn_blocking(move || simulate(&page).map(|it| account(&page, &it))).await;
            outcome.map_err(Into::into).flatten().unwrap_or_else(|error| {
                notice("That cannot be explained", html! { p { (format!("{error:#}")) } })
            })
        }
    };
    page.respond("Explain a request", html! { (form(&page)) (result) })
}

fn form(page: &Page) -> Markup {
    let field = |name: &str, label: &str, example: &str| html! { label.(name) { (label) input name=(name) value=(page.parameter(name)) placeholder=(example) required[name == "url"] spellcheck="false" autocapitalize="off"; } };
    let area = |name: &str, label: &str, example: &str| html! { label { (label) textarea name=(name) rows="3" placeholder=(example) spellcheck="false" { (page.parameter(name)) } } };
    let has_more =
        ["headers", "claims", "body", "from", "at"].iter().any(|name| !page.parameter(name).is_empty());
    html! {
        form.request action="/explain" {
            input type="hidden" name="gateway" value=(page.gateway().name);
            div.fields { (field("method", "Method", "GET")) (field("url", "URL", "https://api.example.com/orders")) (field("as", "Subject", "a key's name, or a user")) }
            details open[has_more] {
                summary { "Headers, claims, body, address and time" }
                p.muted { "All that you type becomes part of this page's link. Give a subject, and not a real key or token." }
                div.fields { (area("headers", "Headers, one on a line", "x-tenant: acme")) (area("claims", "The subject's claims, as JSON", r#"{"groups": ["admins"]}"#)) (area("body", "Body", "")) }
                div.fields { (field("from", "Client's address", "127.0.0.1")) (field("at", "Time", "2026-03-01T14:02:00Z")) }
            }
            button { "Explain" }
        }
    }
}

fn request(page: &Page) -> Result<SimulatedRequest> {
    let mut request = SimulatedRequest::get(
        request_url(page.parameter("url")).map_err(|error| anyhow!("the URL is wrong: {error}"))?,
    );
    request.body = page.parameter("body").into();
    request.method = match page.parameter("method") {
        "" => if request.body.is_empty() { "GET" } else { "POST" }.to_owned(),
        method => method.to_uppercase(),
    };
    if !page.parameter("from").is_empty() {
        request.from = page.parameter("from").parse().context("the client's address is wrong")?;
    }
    for line in page.parameter("headers").lines().filter(|line| !line.trim().is_empty()) {
        let (name, value) = line.split_once(':').context("write each header as `name: value`")?;
        request.headers.push((name.trim().to_ascii_lowercase(), value.trim().to_owned()));
    }
    Ok(request)
}

/// The digest of each text in the request that could be an API key.
fn possible_keys(request: &SimulatedRequest) -> Vec<[u8; 32]> {
    let in_query = request.url.query_pairs().map(|(_, value)| value.into_owned());
    let mut texts: Vec<String> = in_query.collect();
    for part in request
        .headers
        .iter()
        .flat_map(|(_, value)| value.split([';', ',']).chain([value.as_str()]))
        .map(str::trim)
    {
        let after_a_name =
            [' ', '=', '.'].into_iter().filter_map(|mark| Some(part.split_once(mark)?.1.trim()));
        texts.extend(after_a_name.chain([part]).map(str::to_owned));
    }
    texts.iter().map(|text| Sha256::digest(text).into()).collect()
}

fn simulate(page: &Page) -> Result<Explanation> {
    let (request, subject, site) = (request(page)?, page.parameter("as"), &page.site);
    let mut digests = possible_keys(&request);
    if !subject.is_empty() {
        digests.extend(keys_of(&site.snapshot, subject).iter().map(|key| key.sha256));
    }
    let snapshot = with_only_keys(&site.snapshot, &digests);
    let compilation = compile(&snapshot, &site.options);
    let gateway = compilation.gateways.get(&page.gateway().key).context("the Gateway has gone")?;

    // Another site can link to this page, so it calls nothing.
    let external_client = ExternalClient::new(HttpClient::offline(), Arc::new(NoKubernetes));
    external_client.register(Some(&compilation));
    let (mut simulator, name) = (Simulator::new(gateway)?, gateway.config.gateway.clone());
    simulator.host.oracle =
        Some(CheckStub(Box::new(move |id, arguments| answer_now(&external_client, &name, id, arguments))));
    let time = Some(page.parameter("at")).filter(|text| !text.is_empty()).map(parse_time).transpose();
    let time = time.map_err(|hint| anyhow!("the time is wrong: {hint}"))?;
    if let Some(time) = time {
        simulator.host.now_ms = time.as_millisecond().unsigned_abs();
    }
    let mut explanation = if subject.is_empty() {
        simulator.explain(&request)?
    } else {
        let claims = Some(page.parameter("claims"))
            .filter(|text| !text.is_empty())
            .map(serde_json::from_str)
            .transpose();
        let caller = Caller {
            subject: subject.to_owned(),
            claims: claims.context("the claims are not a JSON object")?.unwrap_or_default(),
        };
        simulator.explain_as(&snapshot, &caller, &request)?
    };
    if let Some(time) = time {
        explanation.add_time_note(time);
    }
    Ok(explanation)
}

fn account(page: &Page, it: &Explanation) -> Markup {
    let policies = html! {
        @for policy in &it.policies {
            tr {
                th scope="row" { span.muted { (policy.kind) " " } (policy.name) @if policy.dry_run { " " span.badge { "dry run" } } }
                td { (policy.strategy) " " (policy.form) " on " (policy.target) }
                td {
                    @for rule in &policy.applies { div { (rule) } }
                    @for loss in &policy.lost { div.muted { s { (loss.rule) } ", replaced by " (loss.to) } }
                }
            }
        }
    };
    html! {
        section.verdict.(if it.reason.is_none() { "protected" } else { "closed" }) role="status" {
            h2 { (it.status) " " (it.outcome) }
            @if let Some(reason) = &it.reason { p { (reason) @if let Some(policy) = &it.refused_by { ", by " (policy) } } }
            @if let Some(subject) = &it.subject { p { "The subject is " (page.subject_link(subject)) } }
            @if let (Some(route), Some(rule)) = (&it.route, &it.section_name) { p { "The route is " a href=(page.link("/", &[("q", route)])) { (route) } ", and its rule " (rule) } }
            @for refusal in &it.dry_run { p { "The dry run " (refusal.policy.as_deref().unwrap_or_default()) " would refuse with " (refusal.status) ": " (refusal.reason) } }
        }
        @if !it.steps.is_empty() {
            h2 { "Steps" }
            ol.steps { @for step in &it.steps { li { strong { (step.stage) } span { (step.text) @if step.dry_run { " " span.badge { "dry run" } } } } } }
            p.muted { "Counters start empty here, and no other service is called." }
        }
        @if !it.policies.is_empty() {
            h2 { "Policies, least specific first" }
            (table("Policies", &["Policy", "How it applies", "Rules"], policies))
        }
        @if !it.request_headers.is_empty() {
            h2 { "To the backend" }
            @for (name, value) in &it.request_headers { div { code { (name) @if let Some(value) = value { ": " (value) } @else { " is removed" } } } }
        }
        @if !it.response_headers.is_empty() {
            h2 { "To the client" }
            @for (name, value) in &it.response_headers { div { code { (name) ": " (value) } } }
        }
    }
}
