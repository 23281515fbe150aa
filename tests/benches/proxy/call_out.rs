//! The call-out design at its cheapest: `ext_authz` and `ratelimit`, against one thread that does the least that it can.
//!
//! It finds the key in a call's bytes without decoding them, keeps its counts in a map, and sends no quota headers.

use std::collections::HashMap;
use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::{HeaderMap, Request, Response};
use postern_tests::{Process, free_port};
use serde_json::json;

use crate::client::{CLIENTS, Client, Expected};
use crate::gateway::{Gateway, cluster, filter, typed};
use crate::manifests::{KEY_BYTES, LIMIT, key};
use crate::native;
use crate::rounds::{Case, Checks};

/// The argument that makes this program the server.
pub(crate) const ROLE: &str = "call-out-server";

pub(crate) fn start(name: &'static str, gateway: Gateway, clients: &[Client]) -> Case {
    let port = free_port();
    let mut server =
        Process::spawn(Command::new(std::env::current_exe().unwrap()).args([ROLE, &port.to_string()]));
    server.wait_until("the server", |_| TcpStream::connect(("127.0.0.1", port)).ok());
    let service = json!({"envoy_grpc": {"cluster_name": "services"}, "timeout": "10s"});
    let auth = json!({"grpc_service": service, "transport_api_version": "V3", "allowed_headers": {"patterns": [{"exact": "authorization"}]}});
    let limit = json!({"domain": "gw", "timeout": "10s", "failure_mode_deny": true, "rate_limit_service": {"grpc_service": service, "transport_api_version": "V3"}});
    let mut gateway = gateway
        .with_filters([filter("ext_authz.v3.ExtAuthz", auth), filter("ratelimit.v3.RateLimit", limit)]);
    // The limit filter passes over a route that answers by itself, so a last filter gives the answer.
    let answer = json!({"abort": {"http_status": 200, "percentage": {"numerator": 100}}});
    gateway.filters().insert(2, filter("fault.v3.HTTPFault", answer));
    for route in gateway.routes() {
        *route = json!({"match": route["match"], "route": {"cluster": "services", "rate_limits": [{"actions": [native::by_key()]}]}});
    }
    const OPTIONS: &str = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
    let mut services = cluster("services", ([127, 0, 0, 1], port).into());
    services["typed_extension_protocol_options"] =
        json!({OPTIONS: typed(OPTIONS, json!({"explicit_http_config": {"http2_protocol_options": {}}}))});
    gateway.bootstrap["static_resources"]["clusters"] = json!([services]);
    let mut case =
        gateway.case(name, clients, Checks { refuses_strangers: true, sends_quota_headers: false });
    case.expected = Expected { status: 200, body: "fault filter abort" };
    case.process_ids.push(server.id());
    case.servers.push(Box::new(server));
    case
}

type Counts = Arc<Mutex<HashMap<Vec<u8>, u64>>>;

pub(crate) fn serve(port: u16) {
    let counts: Counts =
        Arc::new(Mutex::new((0..CLIENTS).map(|number| (key(number).into_bytes(), 0)).collect()));
    tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap().block_on(async {
        let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.unwrap();
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let counts = counts.clone();
            tokio::spawn(async move {
                let Ok(mut connection) = h2::server::handshake(stream).await else { return };
                while let Some(Ok((call, reply))) = connection.accept().await {
                    tokio::spawn(answer(call, reply, counts.clone()));
                }
            });
        }
    });
}

async fn answer(
    mut call: Request<h2::RecvStream>,
    mut reply: h2::server::SendResponse<Bytes>,
    counts: Counts,
) -> Option<()> {
    let message = call.body_mut().data().await?.ok()?;
    call.body_mut().flow_control().release_capacity(message.len()).ok()?;
    let found = message.windows(KEY_BYTES).find(|window| window.starts_with(b"key-")).unwrap_or_default();
    // Each is a gRPC frame: a `CheckResponse` with a status, or a `RateLimitResponse` with a code.
    let frame: &[u8] = match (call.uri().path().ends_with("/Check"), counts.lock().unwrap().get_mut(found)) {
        (true, Some(_)) => &[0, 0, 0, 0, 2, 0x0a, 0],
        (true, None) => &[0, 0, 0, 0, 4, 0x0a, 2, 0x08, 16],
        (false, Some(count)) if *count < LIMIT => {
            *count += 1;
            &[0, 0, 0, 0, 2, 0x08, 1]
        }
        (false, _) => &[0, 0, 0, 0, 2, 0x08, 2],
    };
    let mut body = reply
        .send_response(Response::builder().header("content-type", "application/grpc").body(()).ok()?, false)
        .ok()?;
    body.send_data(Bytes::from_static(frame), false).ok()?;
    body.send_trailers(HeaderMap::from_iter([("grpc-status".parse().ok()?, 0.into())])).ok()
}
