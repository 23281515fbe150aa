//! Chooses the callbacks that Envoy finds in the module.

/// The SDK exports these, and the filter does nothing in them. Envoy enters the VM only for what is exported.
/// The callbacks for connections are idle too, but stay: without them, a module installed as a network filter would let all pass.
const IDLE_CALLBACKS: [&str; 9] = [
    "proxy_on_response_trailers",
    "proxy_on_done",
    "proxy_on_log",
    "proxy_on_queue_ready",
    "proxy_on_foreign_function",
    "proxy_on_grpc_receive",
    "proxy_on_grpc_receive_initial_metadata",
    "proxy_on_grpc_receive_trailing_metadata",
    "proxy_on_grpc_close",
];
/// The SDK's name for `proxy_on_memory_allocate`, which Envoy would prefer.
const SDK_ALLOCATOR: &str = "malloc";
/// The filter has its own `postern_on_…` for each of these, which is exported in the place of the SDK's `proxy_on_…`.
const OWN_CALLBACKS: [&str; 8] = [
    "memory_allocate",
    "context_create",
    "request_headers",
    "request_body",
    "request_trailers",
    "response_headers",
    "response_body",
    "delete",
];

pub(crate) fn exported_name(name: &str) -> Option<String> {
    let callback = |prefix| name.strip_prefix(prefix).filter(|callback| OWN_CALLBACKS.contains(callback));
    match callback("postern_on_") {
        Some(callback) => Some(format!("proxy_on_{callback}")),
        None if callback("proxy_on_").is_some()
            || name == SDK_ALLOCATOR
            || IDLE_CALLBACKS.contains(&name) =>
        {
            None
        }
        None => Some(name.to_owned()),
    }
}
