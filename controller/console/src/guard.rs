//! Keeps other sites in the same browser from using the console.

use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use postern_shared::hostname::without_port;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

fn check(headers: &HeaderMap) -> Result<(), &'static str> {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header("host").unwrap_or_default();
    // Any site can lead a name of its own to 127.0.0.1, and would then be the console's own origin.
    if !postern_hub::is_loopback(without_port(host)) {
        return Err("The console answers only at 127.0.0.1 or localhost.\n");
    }
    // A link elsewhere may open a page, which that site cannot read.
    let is_a_visit =
        header("sec-fetch-mode") == Some("navigate") && header("sec-fetch-dest") == Some("document");
    let is_from_elsewhere =
        header("sec-fetch-site").is_some_and(|site| !["same-origin", "none"].contains(&site));
    if (is_from_elsewhere && !is_a_visit)
        || header("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host))
    {
        return Err("Another site cannot use the console.\n");
    }
    Ok(())
}

pub(crate) async fn guard(request: Request, next: Next) -> Response {
    let mut response = match check(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
