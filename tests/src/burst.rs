//! Many requests at once, as HTTP/2 streams of a few connections.

use std::collections::BTreeMap;

use axum::http::Request;
use h2::client::ResponseFuture;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

/// Under the most that Envoy allows a connection.
const STREAMS_PER_CONNECTION: usize = 500;

/// Dropping it closes the connections, as a client that hangs up does.
pub struct Burst {
    responses: Vec<ResponseFuture>,
    runtime: Runtime,
}

impl Burst {
    /// Each request is a path with its query, and a bearer token. A connection's requests leave together.
    pub fn send(port: u16, requests: impl IntoIterator<Item = (String, String)>) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (requests, mut responses) = (Vec::from_iter(requests), Vec::new());
        for of_connection in requests.chunks(STREAMS_PER_CONNECTION) {
            let stream = runtime.block_on(TcpStream::connect(("127.0.0.1", port))).unwrap();
            stream.set_nodelay(true).unwrap();
            let (mut sender, connection) = runtime.block_on(h2::client::handshake(stream)).unwrap();
            for (target, token) in of_connection {
                let request = Request::get(format!("http://shop.example.com{target}"))
                    .header("authorization", format!("Bearer {token}"));
                responses.push(sender.send_request(request.body(()).unwrap(), true).unwrap().0);
            }
            runtime.spawn(connection);
        }
        Self { responses, runtime }
    }

    /// Waits for every response, and counts each status.
    pub fn statuses(self) -> BTreeMap<u16, usize> {
        let tasks = self.responses.into_iter().map(|response| {
            // Each is a task, since a body that nobody reads would hold up its connection.
            self.runtime.spawn(async {
                let (head, mut body) = response.await.unwrap().into_parts();
                while let Some(Ok(chunk)) = body.data().await {
                    body.flow_control().release_capacity(chunk.len()).unwrap();
                }
                head.status.as_u16()
            })
        });
        let mut counts = BTreeMap::new();
        for task in tasks.collect::<Vec<_>>() {
            *counts.entry(self.runtime.block_on(task).unwrap()).or_default() += 1;
        }
        counts
    }
}
