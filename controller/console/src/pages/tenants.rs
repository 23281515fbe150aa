//! The Tenants, and who may call whom.

use axum::response::Response;
use maud::html;

use crate::layout::{empty, table};
use crate::page::Page;

const ON_A_PAGE: usize = 100;

pub(crate) async fn tenants(page: Page) -> Response {
    let (report, search) = (&page.site.tenants, page.parameter("q"));
    if report.tenants.is_empty() {
        let advice = "There are no Tenants, so each namespace stands alone. Add a Tenant to group namespaces, and an IsolationPolicy to keep callers to their own.";
        return page.respond("Tenants", empty(advice));
    }
    let has = |text: &String| text.contains(search);
    let found: Vec<_> = report
        .tenants
        .iter()
        .filter(|it| has(&it.name) || it.namespaces.iter().chain(&it.hostnames).any(has))
        .collect();
    let (shown, page_links) = page.paged(&found, ON_A_PAGE);
    let is_here = |gateway: &Option<String>| gateway.as_ref().is_none_or(|name| *name == page.gateway().name);
    let tenants = html! {
        @for tenant in shown {
            tr {
                th scope="row" { (tenant.name) }
                td { (tenant.namespaces.join(", ")) }
                td { (tenant.hostnames.join(", ")) }
                td { (tenant.rates.join(", ")) }
            }
        }
    };
    let calls = html! {
        @for call in report.calls.iter().filter(|call| is_here(&call.gateway) && shown.iter().any(|it| it.name == call.to || it.name == call.from)) {
            tr {
                td { @if call.from == "anyone" { span.badge.unprotected { (call.from) } } @else { (call.from) } }
                td { (call.to) }
                td { (call.because) }
            }
        }
    };
    let content = html! {
        (page.search_form("Tenant, namespace or hostname", &[]))
        @if shown.is_empty() { (empty("No Tenant fits. Search for less.")) } @else {
            (table("Tenants", &["Tenant", "Namespaces", "Hostnames", "Share"], tenants))
            h2 { "Who may call whom on " (page.gateway().name) }
            (table("Calls", &["Caller", "May call", "Because"], calls))
            p.muted { "Where there is isolation, whoever is in no row is refused." }
        }
        (page_links)
    };
    page.respond("Tenants", content)
}
