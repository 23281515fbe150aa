//! Limits across replicas of real Envoy, through real hubs and Valkey.

mod bodies;
mod console;
mod in_flight;
mod key_rotation;
mod kinds_of_limit;
mod logins;
mod logs;
mod other_services;
mod outages;
mod outside;
mod passwords;
mod paused_requests;
mod quota;
mod routes;
mod sdks;
mod sessions;
mod standing;
mod store_failures;
mod token_limits;
mod usage;
mod webhooks;

use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering};

use postern_tests::manifest::{GATEWAY, route, route_policy};
use postern_tests::{Folder, Hub, Run, Valkey, get};

const CONNECTIONS: usize = 12;

/// Three replicas. Each query is a bucket of its own.
struct Fleet {
    run: Run,
    hubs: Vec<Hub>,
    _folder: Folder,
}

/// The route `/<name>`, whose one limit has `more` beside its rate.
fn limited(name: &str, limit: usize, more: &str) -> String {
    let spec = format!(
        "limits: {{all: {{rates: [{{limit: {limit}, window: 1h}}], counters: [{{expression: request.query}}], {more}}}}}"
    );
    route(&format!("a/{name}")) + &route_policy("RateLimitPolicy", &format!("a/{name}"), &spec)
}

impl Fleet {
    /// With two hubs in front of `store`, or else with the hub that `postern run` has in it.
    fn start(manifests: &[String], store: Option<&Valkey>, workers: &str) -> Self {
        let folder = Folder::with(&[("gateway.yaml", GATEWAY), ("limits.yaml", &manifests.concat())]);
        let hubs: Vec<Hub> =
            store.into_iter().flat_map(|store| [(); 2].map(|()| Hub::start(Some(store)))).collect();
        let secret_file = hubs.first().map(Hub::secret_file);
        let mut arguments = vec!["-f", folder.path(), "--replicas", "3", "--workers", workers];
        arguments.extend(hubs.iter().flat_map(|hub| ["--hub", &hub.url]));
        arguments.extend(secret_file.iter().flat_map(|file| ["--secret-file", file]));
        Self { run: Run::start(&arguments), hubs, _folder: folder }
    }

    fn stat(&self, name: &str) -> u64 {
        self.run.admins().iter().map(|admin| admin.stat(&format!("postern.{name}"))).sum()
    }
}

/// Sends `count` requests over connections that are spread over `ports`, and says how many were admitted.
fn admitted(ports: &[u16], target: &str, count: usize) -> usize {
    let (sent, admitted) = (&AtomicUsize::new(0), &AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for port in ports.iter().cycle().take(CONNECTIONS) {
            scope.spawn(move || {
                let stream = TcpStream::connect(("127.0.0.1", *port)).unwrap();
                while sent.fetch_add(1, Ordering::Relaxed) < count {
                    let response = get(target).send_on(stream.try_clone().unwrap()).unwrap();
                    assert!([200, 429].contains(&response.status), "{response:?}");
                    admitted.fetch_add((response.status == 200).into(), Ordering::Relaxed);
                }
            });
        }
    });
    admitted.load(Ordering::Relaxed)
}
