//! The map: a Gateway's routes and the policies in force on them.

use axum::response::Response;
use maud::{Markup, html};

use crate::layout::{empty, number};
use crate::map::{LEVELS, RouteEntry, RuleEntry, level_name};
use crate::page::Page;

const ROUTES_ON_A_PAGE: usize = 40;
const MAX_PROBLEMS: usize = 50;

fn is_found(route: &RouteEntry, search: &str) -> bool {
    let has = |text: &String| text.to_lowercase().contains(search);
    let is_in_rule = |rule: &RuleEntry| {
        rule.matches.iter().any(has) || rule.policies.iter().any(|policy| has(&policy.key.path()))
    };
    search.is_empty()
        || has(&route.key.path())
        || route.hostnames.iter().any(has)
        || route.rules.iter().any(is_in_rule)
}

pub(crate) async fn routes(page: Page) -> Response {
    let (gateway, chosen, search) =
        (page.gateway(), page.parameter("level"), page.parameter("q").to_lowercase());
    let found: Vec<&RouteEntry> = gateway.routes.iter().filter(|route| is_found(route, &search)).collect();
    let count =
        |level| found.iter().flat_map(|route| &route.rules).filter(|rule| rule.level == level).count() as u64;
    let is_chosen = |rule: &RuleEntry| chosen.is_empty() || level_name(rule.level) == chosen;
    let listed: Vec<_> = found.iter().filter(|route| route.rules.iter().any(is_chosen)).collect();
    let (shown, page_links) = page.paged(&listed, ROUTES_ON_A_PAGE);
    let problems = &page.site.problems;

    let content = html! {
        p.muted { "Listeners: " (postern_compiler::some_of(gateway.listeners.iter())) }
        nav.levels aria-label="Route rules by protection" {
            @for level in LEVELS {
                @let name = level_name(level);
                a.(name).none[count(level) == 0] href=(page.link_with("level", if name == chosen { "" } else { name })) aria-current=[(name == chosen).then_some("true")] {
                    strong { (number(count(level))) } " " (name)
                }
            }
        }
        @if !problems.is_empty() {
            details.notice {
                summary { "Errors and warnings: " (problems.len()) }
                @for problem in problems.iter().take(MAX_PROBLEMS) { pre { (problem) } }
                @if problems.len() > MAX_PROBLEMS { p { code { "postern check" } " lists the rest." } }
            }
        }
        (page.search_form("Route, hostname, path or policy", &["level"]))
        @if gateway.routes.is_empty() {
            (empty("No route is attached to this Gateway. Name it in an HTTPRoute's parentRefs."))
        } @else if shown.is_empty() {
            p.empty { "No route fits. " a href=(page.link("/", &[])) { "Show all routes." } }
        }
        @for route in shown {
            section.route {
                h2 { span.muted { (route.key.kind.name) " " } (route.key.path()) }
                p.muted { "On the listener " (route.listener) @if !route.hostnames.is_empty() { ", for " (route.hostnames.join(", ")) } }
                @for rule in route.rules.iter().filter(|rule| is_chosen(rule)) { (rule_row(&page, rule)) }
            }
        }
        (page_links)
    };
    page.respond(&format!("Routes of {}", gateway.name), content)
}

fn rule_row(page: &Page, rule: &RuleEntry) -> Markup {
    html! {
        div.rule {
            div { span.badge.(level_name(rule.level)) { (level_name(rule.level)) } }
            div {
                h3 { (rule.name) }
                @for stated in &rule.matches { div { code { (stated) } } }
                a href=(page.link("/explain", &[("url", &rule.example_url)])) aria-label={ "Explain a request to " (rule.name) } { "Explain a request" }
            }
            div {
                @for cause in &rule.causes { p.cause.(level_name(rule.level)) { (cause) } }
                ul.policies {
                    @for policy in &rule.policies {
                        li {
                            span.muted { (policy.key.kind.name) " " }
                            a href=(page.link("/", &[("q", &policy.key.path())])) { (policy.key.path()) }
                            @if policy.is_dry_run { " " span.badge { "dry run" } }
                            @if !policy.rules.is_empty() { span.muted { ": " (postern_compiler::some_of(policy.rules.iter())) } }
                        }
                    }
                }
            }
        }
    }
}
