//! An HTTP server on loopback that plays a backend or another service, and remembers what it was sent.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::middleware::{Next, from_fn};
use serde_json::{Value as Json, json};

use crate::free_port;

pub struct Server {
    /// Without a slash at the end.
    pub url: String,
    received: Arc<Mutex<Vec<Received>>>,
    _runtime: tokio::runtime::Runtime,
}

#[derive(Clone, Debug)]
pub struct Received {
    /// `METHOD /path?query`.
    pub line: String,
    pub headers: HeaderMap,
    pub body: String,
}

impl Server {
    /// It answers 200 to everything.
    pub fn backend() -> Self {
        Self::start(Router::new().fallback(async || "ok"))
    }

    pub fn start(router: Router) -> Self {
        Self::on(free_port(), router)
    }

    pub fn on(port: u16, router: Router) -> Self {
        Self::at(([127, 0, 0, 1], port).into(), router)
    }

    /// It answers as `postern run`'s echo does: with its name, and the headers that it got.
    pub fn echo(address: SocketAddr, name: &str) -> Self {
        let name = name.to_owned();
        let answer = move |headers: HeaderMap| {
            let texts = headers
                .iter()
                .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())));
            std::future::ready(axum::Json(json!({"backend": name, "headers": Json::from_iter(texts)})))
        };
        Self::at(address, Router::new().fallback(answer))
    }

    fn at(address: SocketAddr, router: Router) -> Self {
        let received = Arc::<Mutex<Vec<Received>>>::default();
        let log = received.clone();
        let router = router.layer(from_fn(move |request: Request, next: Next| {
            let log = log.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
                let (line, text) =
                    (format!("{} {}", head.method, head.uri), String::from_utf8_lossy(&body).into_owned());
                log.lock().unwrap().push(Received { line, headers: head.headers.clone(), body: text });
                next.run(Request::from_parts(head, body.into())).await
            }
        }));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind(address)).unwrap();
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { url: format!("http://{address}"), received, _runtime: runtime }
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}
