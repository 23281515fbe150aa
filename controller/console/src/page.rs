//! What every page has: its URL's parameters, the site, the chosen Gateway, and a way to the hub.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use maud::{Markup, html};
use postern_compiler::model::gateway::USAGE;
use postern_hub::OperatorClient;
use url::form_urlencoded;

use crate::layout::{Frame, notice};
use crate::map::GatewayMap;
use crate::site::Site;
use crate::source::Source;

const HUB_TIMEOUT: Duration = Duration::from_secs(20);

pub struct FindHub {
    /// It is called for each page, since a hub may start after the console. It may block.
    pub find: Box<dyn Fn() -> Result<OperatorClient> + Send + Sync>,
    /// What a user should do if there is none.
    pub advice: String,
}

pub(crate) struct Console {
    pub(crate) source: Source,
    pub(crate) find_hub: FindHub,
}

pub(crate) struct Page {
    console: Arc<Console>,
    path: String,
    parameters: BTreeMap<String, String>,
    pub(crate) site: Arc<Site>,
    /// Among the site's.
    gateway: usize,
    /// Why the site is not the latest.
    failure: Option<String>,
}

/// With no site to show, it answers with a page that says what to do.
impl FromRequestParts<Arc<Console>> for Page {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Self, Response> {
        let parameters: BTreeMap<_, _> =
            form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let (state, unavailable) = (console.source.current().await, StatusCode::SERVICE_UNAVAILABLE);
        let site = match (state.site, &state.failure) {
            (Some(site), _) => site,
            (None, Some(failure)) => {
                let content = html! { p { "Mend this, and load the page again." } pre { (failure) } };
                return Err(Frame::bare("The policies cannot be read").respond(unavailable, content));
            }
            (None, None) => {
                let content = html! { p role="status" { "A large cluster or many keys take a while. This page loads again by itself." } };
                return Err(Frame { reloads: true, ..Frame::bare("Reading the policies") }
                    .respond(unavailable, content));
            }
        };
        let busiest =
            || (0..site.gateways.len()).rev().max_by_key(|position| site.gateways[*position].routes.len());
        let named = |name: &String| site.gateways.iter().position(|gateway| gateway.name == *name);
        let Some(gateway) = parameters.get("gateway").map_or_else(busiest, named) else {
            let content = match parameters.get("gateway") {
                Some(name) => {
                    html! { p { "There is no Gateway " code { (name) } ". " a href="/" { "See those that there are." } } }
                }
                None => {
                    html! { p { "Add the Gateway that your routes name, and load the page again. " code { "postern init" } " writes an example." } }
                }
            };
            return Err(Frame::bare("No such Gateway").respond(StatusCode::NOT_FOUND, content));
        };
        Ok(Self {
            console: console.clone(),
            path: parts.uri.path().to_owned(),
            parameters,
            site,
            gateway,
            failure: state.failure,
        })
    }
}

impl Page {
    /// It is empty if it is absent.
    pub(crate) fn parameter(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", |value| value.trim())
    }

    pub(crate) fn gateway(&self) -> &GatewayMap {
        &self.site.gateways[self.gateway]
    }

    /// It names the Gateway, so that it shows the same to whoever is given it.
    pub(crate) fn link(&self, path: &str, parameters: &[(&str, &str)]) -> String {
        let stated = parameters.iter().copied().filter(|(_, value)| !value.is_empty());
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{path}?{}", query.append_pair("gateway", &self.gateway().name).extend_pairs(stated).finish())
    }

    /// This page with one parameter changed, from its first part on.
    pub(crate) fn link_with(&self, name: &str, value: &str) -> String {
        let others = self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let others = others.filter(|(other, _)| ![name, "gateway", "page"].contains(other));
        self.link(&self.path, &others.chain([(name, value)]).collect::<Vec<_>>())
    }

    pub(crate) fn subject_link(&self, subject: &str) -> Markup {
        match subject {
            "" => html! { span.muted { "no subject" } },
            _ => html! { a href=(self.link("/subject", &[("name", subject)])) { bdi { (subject) } } },
        }
    }

    /// A form with one field, `q`. It keeps the parameters that are named in `kept`.
    pub(crate) fn search_form(&self, label: &str, kept: &[&str]) -> Markup {
        html! {
            form.search role="search" action=(self.path) {
                input type="hidden" name="gateway" value=(self.gateway().name);
                @for name in kept.iter().filter(|name| !self.parameter(name).is_empty()) {
                    input type="hidden" name=(name) value=(self.parameter(name));
                }
                label { (label) input type="search" name="q" value=(self.parameter("q")); }
                button { "Search" }
            }
        }
    }

    /// The items that this page of a long list has, and the links to the others.
    pub(crate) fn paged<'a, T>(&self, all: &'a [T], size: usize) -> (&'a [T], Markup) {
        let last = all.len().div_ceil(size).max(1);
        let number = self.parameter("page").parse().unwrap_or(1).clamp(1, last);
        let links = html! {
            @if last > 1 {
                nav.pages aria-label="Pages" {
                    @if number > 1 { a rel="prev" href=(self.link_with("page", &(number - 1).to_string())) { "Previous" } }
                    span { "Page " (number) " of " (last) }
                    @if number < last { a rel="next" href=(self.link_with("page", &(number + 1).to_string())) { "Next" } }
                }
            }
        };
        (all.chunks(size).nth(number - 1).unwrap_or_default(), links)
    }

    /// Fails with a notice that says what to do.
    pub(crate) async fn ask_hub<T, F: Future<Output = Result<T>>>(
        &self,
        ask: impl FnOnce(OperatorClient) -> F,
    ) -> Result<T, Markup> {
        let console = self.console.clone();
        let answer =
            async { ask(tokio::task::spawn_blocking(move || (console.find_hub.find)()).await??).await };
        let answer =
            tokio::time::timeout(HUB_TIMEOUT, answer).await.context("it has not answered in time").flatten();
        answer.map_err(|error| {
            notice(
                "The hub cannot be asked",
                html! { p { (self.console.find_hub.advice) } p.muted { "The cause: " (error) } },
            )
        })
    }

    pub(crate) fn usage_notice(&self) -> Option<Markup> {
        let remedy = html! {
            p { "Give " (self.gateway().key) " the annotation " code { (USAGE) ": \"on\"" } ", and its usage and refusals show here." }
        };
        (!self.gateway().counts_usage).then(|| notice("Usage is off", remedy))
    }

    pub(crate) fn respond(&self, title: &str, content: Markup) -> Response {
        let sections = [
            ("/", "Routes"),
            ("/explain", "Explain"),
            ("/refusals", "Refusals"),
            ("/subjects", "Subjects"),
            ("/tenants", "Tenants"),
        ];
        let section = if self.path == "/subject" { "/subjects" } else { &self.path };
        let navigation = html! {
            nav aria-label="Sections" {
                @for (path, name) in sections {
                    a href=(self.link(path, &[])) aria-current=[(path == section).then_some("page")] { (name) }
                }
            }
            @if self.site.gateways.len() > 1 {
                form.gateway action=(section) {
                    label { "Gateway" select name="gateway" {
                        @for gateway in &self.site.gateways { option selected[gateway.name == self.gateway().name] { (gateway.name) } }
                    } }
                    button { "Show" }
                }
            }
        };
        let content = html! {
            @if let Some(failure) = &self.failure {
                (notice("This is the last that could be read", html! { p { "Mend this, and load the page again." } pre { (failure) } }))
            }
            (content)
            footer { "The policies were read at " (crate::layout::time(self.site.read_at)) ". The console changes nothing." }
        };
        Frame { title, navigation, reloads: false }.respond(StatusCode::OK, content)
    }
}
