//! The headers that list several buckets: those of `quotaHeaders: All`, and the IETF's.

use postern_shared::config::{QuotaHeaders, Window};

use super::Limit;
use crate::engine::verdict::Quota;

/// Envoy refuses a response with too many headers.
const MAX_LISTED: usize = 8;

/// One bucket's state.
pub(super) struct Entry<'e> {
    pub(super) limit: &'e Limit,
    pub(super) window: Window,
    pub(super) quota: Quota,
}

#[inline(never)]
pub(super) fn list(entries: &[Entry<'_>]) -> Vec<(String, String)> {
    let of_style = |style| entries.iter().filter(move |entry| entry.limit.quota_headers == style);
    let mut headers = Vec::new();

    let mut by_window: Vec<(String, Quota)> = Vec::new();
    for Entry { window, quota, .. } in of_style(QuotaHeaders::All) {
        let name = window_name(*window);
        match by_window.iter_mut().find(|(known, _)| *known == name) {
            Some((_, known)) if quota.remaining < known.remaining => *known = *quota,
            Some(_) => {}
            None => by_window.push((name, *quota)),
        }
    }
    for (window, quota) in by_window.iter().take(MAX_LISTED) {
        headers.extend(quota.headers().map(|(name, value)| (format!("{name}-{window}"), value.to_string())));
    }

    let (mut policies, mut states) = (Vec::new(), Vec::new());
    for entry in of_style(QuotaHeaders::Standard).take(MAX_LISTED) {
        let (name, Quota { limit, remaining, reset_seconds }) = (policy_name(entry), entry.quota);
        policies.push(match entry.window {
            Window::Ms(length) => format!("{name};q={limit};w={}", length.div_ceil(1000)),
            // Its length varies, and `w` may be left out.
            Window::Calendar(_) => format!("{name};q={limit}"),
        });
        states.push(format!("{name};r={remaining};t={reset_seconds}"));
    }
    if !policies.is_empty() {
        headers.push(("ratelimit-policy".to_owned(), policies.join(", ")));
        headers.push(("ratelimit".to_owned(), states.join(", ")));
    }
    headers
}

fn window_name(window: Window) -> String {
    match window {
        Window::Ms(1_000) => "second".to_owned(),
        Window::Ms(60_000) => "minute".to_owned(),
        Window::Ms(3_600_000) => "hour".to_owned(),
        other => other.to_string(),
    }
}

/// It is a string of a structured field, in which only some of ASCII may stand as it is.
fn policy_name(Entry { limit, window, .. }: &Entry<'_>) -> String {
    let name = limit.name.replace(|c: char| !matches!(c, ' '..='~') || matches!(c, '"' | '\\'), "_");
    if limit.rates.len() > 1 { format!("\"{name}-{}\"", window_name(*window)) } else { format!("\"{name}\"") }
}
