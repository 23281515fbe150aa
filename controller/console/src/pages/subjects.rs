//! A Gateway's usage, its busiest subjects, and a search among all.

use anyhow::Result;
use axum::response::Response;
use maud::{Markup, html};
use postern_compiler::keys_named_like;
use postern_hub::{Dimension, OperatorClient, Usage, UsageQuery, day_number, today};

use crate::chart::{usage_cells, usage_charts, usage_table};
use crate::layout::empty;
use crate::page::Page;

pub(super) const DAYS: u64 = 30;
const BUSIEST: usize = 50;

/// For the last [`DAYS`] days.
pub(super) fn query(page: &Page, subject: Option<&str>, by: Dimension) -> UsageQuery {
    let days = today() + 1 - DAYS..=today();
    UsageQuery {
        gateway: page.gateway().name.clone(),
        days,
        by: vec![by],
        subject: subject.map(str::to_owned),
        top: Some(BUSIEST),
    }
}

/// `query` is by day.
pub(super) async fn over_time(hub: &OperatorClient, query: UsageQuery) -> Result<Markup> {
    let (reply, first, mut days) =
        (hub.usage(&query).await?, *query.days.start(), [Usage::default(); DAYS as usize]);
    for (values, usage) in &reply.rows {
        if let Some(day) = days.get_mut(day_number(values[0].parse()?).wrapping_sub(first) as usize) {
            *day = *usage;
        }
    }
    Ok(html! {
        @if reply.rows.is_empty() { (empty("Nothing has been counted in these days. Send a request, and load the page again.")) } @else { (usage_charts(first, &days)) }
        @if !reply.is_stored { p.muted { "The hub has no store, so this is only what it has counted since it started." } }
    })
}

pub(crate) async fn subjects(page: Page) -> Response {
    let search = page.parameter("q");
    let content = match (search, page.usage_notice()) {
        ("", Some(notice)) => notice,
        ("", None) => page.ask_hub(|hub| overview(&page, hub)).await.unwrap_or_else(|notice| notice),
        _ => matches(&page, search),
    };
    page.respond("Subjects", html! { (page.search_form("A key's name, or a whole subject", &[])) (content) })
}

async fn overview(page: &Page, hub: OperatorClient) -> Result<Markup> {
    let charts = over_time(&hub, query(page, None, Dimension::Day)).await?;
    // A month of every subject's rows would take long to read.
    let busiest = hub
        .usage(&UsageQuery { days: today()..=today(), ..query(page, None, Dimension::Subject) })
        .await?
        .rows;
    let rows = html! { @for (values, usage) in &busiest { tr { th scope="row" { (page.subject_link(&values[0])) } (usage_cells(usage)) } } };
    Ok(html! {
        h2 { "The last " (DAYS) " days" }
        (charts)
        @if !busiest.is_empty() { h2 { "The busiest today" } (usage_table("Subject", rows)) }
    })
}

fn matches(page: &Page, search: &str) -> Markup {
    let mut names: Vec<&str> =
        keys_named_like(&page.site.snapshot, search).iter().map(|key| key.name).collect();
    names.sort_unstable();
    names.dedup();
    html! {
        @if names.is_empty() { (empty("No API key has such a name.")) } @else {
            h2 { "Holders of API keys" }
            ul.names { @for name in &names { li { (page.subject_link(name)) } } }
        }
        @if !names.contains(&search) { p { "If it is a user's whole name, see the page of " (page.subject_link(search)) "." } }
    }
}
