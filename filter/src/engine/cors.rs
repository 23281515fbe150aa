//! CORS headers for refusals. Envoy's CORS filter comes later in the chain, and never sees them.

use postern_shared::config::Cors;

use super::request::Request;
use super::verdict::Refusal;

const ALWAYS_EXPOSED: &str =
    "x-postern-reason,www-authenticate,retry-after,x-ratelimit-limit,x-ratelimit-remaining,x-ratelimit-reset";

pub(super) struct Policy {
    origins: Vec<String>,
    credentials: bool,
    expose: String,
}

impl Policy {
    pub(super) fn new(cors: &Cors) -> Self {
        let expose: Vec<&str> = cors.expose.iter().map(String::as_str).chain([ALWAYS_EXPOSED]).collect();
        Self { origins: cors.origins.clone(), credentials: cors.credentials, expose: expose.join(",") }
    }

    /// Adds the headers that the policy's own reply has not set.
    pub(super) fn apply(&self, request: &Request<'_>, refusal: &mut Refusal<'_>) {
        let Some(origin) = request.values("origin").next().and_then(|origin| str::from_utf8(origin).ok())
        else {
            return;
        };
        if !self.origins.iter().any(|pattern| fits(pattern, origin)) {
            return;
        }
        let headers = [
            Some(("access-control-allow-origin", origin)),
            self.credentials.then_some(("access-control-allow-credentials", "true")),
            Some(("access-control-expose-headers", &self.expose)),
            Some(("vary", "origin")),
        ];
        for (name, value) in headers.into_iter().flatten() {
            if refusal.headers.iter().all(|(set, _)| set != name) {
                refusal.headers.push((name.to_owned(), value.to_owned()));
            }
        }
    }
}

fn fits(pattern: &str, origin: &str) -> bool {
    match pattern.split_once('*') {
        Some((before, after)) => origin.strip_prefix(before).is_some_and(|rest| rest.ends_with(after)),
        None => pattern == origin,
    }
}
