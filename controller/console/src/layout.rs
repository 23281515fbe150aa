//! The frame of every page, and the parts that several have.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

pub(crate) struct Frame<'a> {
    pub(crate) title: &'a str,
    pub(crate) navigation: Markup,
    /// The browser asks for it again in a moment.
    pub(crate) reloads: bool,
}

impl<'a> Frame<'a> {
    pub(crate) fn bare(title: &'a str) -> Self {
        Self { title, navigation: html! {}, reloads: false }
    }

    pub(crate) fn respond(self, status: StatusCode, content: Markup) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if self.reloads { meta http-equiv="refresh" content="2"; }
                    title { (self.title) " · Postern" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="/style.css";
                }
                body {
                    a.skip href="#content" { "Skip to the content" }
                    header { a.brand href="/" { "Postern" } (self.navigation) }
                    main #content tabindex="-1" { h1 { bdi { (self.title) } } (content) }
                }
            }
        };
        (status, Html(page.into_string())).into_response()
    }
}

pub(crate) fn notice(title: &str, content: Markup) -> Markup {
    html! { section.notice role="status" { h2 { (title) } (content) } }
}

pub(crate) fn empty(text: &str) -> Markup {
    html! { p.empty { (text) } }
}

/// In a narrow window it scrolls, also by keyboard. A column whose name starts with `#` has numbers.
pub(crate) fn table(label: &str, columns: &[&str], rows: Markup) -> Markup {
    html! {
        div.table role="region" aria-label=(label) tabindex="0" {
            table {
                thead { tr { @for name in columns { th.number[name.starts_with('#')] scope="col" { (name.trim_start_matches('#')) } } } }
                tbody { (rows) }
            }
        }
    }
}

/// Days of usage are in UTC, so every time is.
pub(crate) fn time(time: jiff::Timestamp) -> Markup {
    html! { time datetime=(time) { (time.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

/// With commas between the thousands.
pub(crate) fn number(value: u64) -> String {
    if value < 1000 { value.to_string() } else { format!("{},{:03}", number(value / 1000), value % 1000) }
}
