//! An HTTP server on loopback that plays a backend or another service, and remembers what it was sent.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};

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
    pub headers: axum::http::HeaderMap,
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
        let listener = runtime.block_on(tokio::net::TcpListener::bind(("127.0.0.1", port))).unwrap();
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { url: format!("http://127.0.0.1:{port}"), received, _runtime: runtime }
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}
