//! The requests that were refused of late.

use axum::response::Response;
use maud::{Markup, html};
use postern_hub::RefusalsQuery;
use postern_shared::hub::usage::Refusal;

use crate::layout::{empty, table, time};
use crate::page::Page;

const MAX_LISTED: usize = 2_000;
const ON_A_PAGE: usize = 50;

pub(crate) async fn refusals(page: Page) -> Response {
    let search = page.parameter("q");
    let query = RefusalsQuery {
        gateway: page.gateway().name.clone(),
        subject: None,
        search: search.to_owned(),
        count: MAX_LISTED,
    };
    let answer = match page.usage_notice() {
        Some(notice) => Err(notice),
        None => page.ask_hub(|hub| async move { hub.refusals(&query).await }).await,
    };
    let content = answer.map(|all| {
        let (shown, page_links) = page.paged(&all, ON_A_PAGE);
        html! {
            p.muted { "The latest of each route. Under a flood this is a sample, and the access log has them all." }
            (page.search_form("Subject, route, policy, reason or status", &[]))
            @match (all.is_empty(), search.is_empty()) {
                (true, true) => (empty("No request has been refused of late. Send one that should be, and load the page again.")),
                (true, false) => (empty("No recent refusal fits. Search for less, or look in the access log.")),
                (false, _) => (refusal_table(&page, shown)),
            }
            (page_links)
        }
    });
    page.respond("Recent refusals", content.unwrap_or_else(|notice| notice))
}

pub(super) fn refusal_table(page: &Page, refusals: &[Refusal]) -> Markup {
    let rows = html! {
        @for refusal in refusals {
            tr {
                td { (time(jiff::Timestamp::from_millisecond(refusal.time_ms as i64).unwrap_or_default())) }
                td { span.badge.(if refusal.status == 429 { "unprotected" } else { "closed" }) { (refusal.status) } }
                td { (page.subject_link(&refusal.subject)) }
                td { @if !refusal.route.is_empty() { a href=(page.link("/", &[("q", &refusal.route)])) { (refusal.route) } } }
                td { (refusal.policy) @if !refusal.rule.is_empty() { span.muted { " (" (refusal.rule) ")" } } }
                td { (refusal.reason) }
            }
        }
    };
    table("Refusals", &["Time", "Status", "Subject", "Route", "Policy", "Reason"], rows)
}
