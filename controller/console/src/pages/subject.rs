//! One subject: its keys, the quota that it has left, its usage and its refusals.

use anyhow::Result;
use axum::response::Response;
use maud::{Markup, html};
use postern_compiler::{HeldKey, keys_of};
use postern_hub::{Counter, Dimension, Listing, OperatorClient, RefusalsQuery};

use super::refusals::refusal_table;
use super::subjects::{DAYS, over_time, query};
use crate::chart::{usage_cells, usage_table};
use crate::layout::{empty, number, table, time};
use crate::page::Page;

const MAX_LISTED: usize = 20;

pub(crate) async fn subject(page: Page) -> Response {
    let name = page.parameter("name");
    if name.is_empty() {
        return super::subjects(page).await;
    }
    let live = page.ask_hub(|hub| from_the_hub(&page, hub, name)).await.unwrap_or_else(|notice| notice);
    let content = html! {
        p { a href=(page.link("/explain", &[("as", name)])) { "Explain a request as this subject" } }
        h2 { "API keys" }
        (keys(&keys_of(&page.site.snapshot, name)))
        (live)
    };
    page.respond(name, content)
}

fn keys(keys: &[HeldKey<'_>]) -> Markup {
    if keys.is_empty() {
        return empty("It has no API key. It may come with a token, a password or a certificate.");
    }
    let rows = html! {
        @for key in keys {
            tr {
                th scope="row" { (key.name) }
                td { (key.source) }
                td { @for (name, value) in &key.labels { code { (name) "=" (value) } " " } }
                td {
                    @match key.expiry.and_then(|seconds| jiff::Timestamp::from_second(seconds as i64).ok()) {
                        Some(end) => { (time(end)) @if end <= jiff::Timestamp::now() { " " span.badge.closed { "expired" } } }
                        None => "never",
                    }
                }
            }
        }
    };
    table("API keys", &["Name", "In", "Labels", "Expires"], rows)
}

fn quotas(counters: &[Counter]) -> Markup {
    if counters.is_empty() {
        return empty("No global limit is counting it now, so it has its whole quota.");
    }
    let rows = html! {
        @for counter in counters {
            @let left = counter.limit.saturating_sub(counter.used);
            tr {
                th scope="row" { (counter.label) }
                td { meter min="0" max=(counter.limit) value=(left) aria-label="Quota left" {} " " (number(left)) " of " (number(counter.limit)) }
                td.number { (number(counter.refused)) }
                td { (format!("{:#}", jiff::SignedDuration::from_secs(counter.reset_ms.div_ceil(1000) as i64))) }
            }
        }
    };
    html! {
        (table("Quota left", &["Limit", "Left", "#Refused", "Resets in"], rows))
        p.muted { "What proxies have leased and not yet spent counts as used, so a little more may be left." }
    }
}

async fn from_the_hub(page: &Page, hub: OperatorClient, name: &str) -> Result<Markup> {
    let gateway = page.gateway().name.clone();
    let counters = hub
        .counters(&Listing { gateway: gateway.clone(), count: MAX_LISTED, search: format!("[{name}]") })
        .await?;
    let quota = html! { h2 { "Quota left" } (quotas(&counters)) };
    if let Some(notice) = page.usage_notice() {
        return Ok(html! { (quota) (notice) });
    }
    let charts = over_time(&hub, query(page, Some(name), Dimension::Day)).await?;
    let mut tables = Vec::new();
    for (dimension, title) in [(Dimension::Route, "Route"), (Dimension::Model, "Model")] {
        let rows = hub.usage(&query(page, Some(name), dimension)).await?.rows;
        let rows: Vec<_> = rows.iter().filter(|(values, _)| !values[0].is_empty()).collect();
        let cells = html! { @for (values, usage) in &rows { tr { th scope="row" { (values[0]) } (usage_cells(usage)) } } };
        tables.extend((!rows.is_empty()).then(|| usage_table(title, cells)));
    }
    let refusals = hub
        .refusals(&RefusalsQuery {
            gateway,
            subject: Some(name.to_owned()),
            search: String::new(),
            count: MAX_LISTED,
        })
        .await?;
    Ok(html! {
        (quota)
        h2 { "The last " (DAYS) " days" }
        (charts)
        @for table in tables { (table) }
        h2 { "Recent refusals" }
        @if refusals.is_empty() { (empty("None of its requests has been refused of late.")) } @else { (refusal_table(page, &refusals)) }
    })
}
