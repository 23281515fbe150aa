//! Passes a request's trace context on to the services that are called for it.

use postern_shared::hub::{TRACE_ARGUMENT, TRACE_HEADERS};
use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{RequestBuilder, Response};

use super::Arguments;

tokio::task_local! {
    static HEADERS: HeaderMap;
}

/// Removes it from a check's arguments. No other header is taken, whatever the caller has put there.
pub(super) fn take(arguments: &mut Arguments) -> HeaderMap {
    let sent = arguments.remove(TRACE_ARGUMENT).unwrap_or_default();
    let header = |name| Some((HeaderName::from_static(name), sent[name].as_str()?.parse().ok()?));
    TRACE_HEADERS.into_iter().filter_map(header).collect()
}

pub(super) async fn scope<T>(headers: HeaderMap, check: impl Future<Output = T>) -> T {
    HEADERS.scope(headers, check).await
}

/// A header that the policy sets itself stays as it is.
pub(super) async fn send(request: RequestBuilder) -> reqwest::Result<Response> {
    let (client, request) = request.build_split();
    let mut request = request?;
    for (name, value) in &HEADERS.try_get().unwrap_or_default() {
        request.headers_mut().entry(name).or_insert_with(|| value.clone());
    }
    client.execute(request).await
}
