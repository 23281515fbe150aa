//! What a global limit costs light users, and how often it refuses wrongly, on three replicas. `make bench-limits`.

use std::net::TcpStream;
use std::time::{Duration, Instant};

use postern_tests::manifest::{GATEWAY, route, route_policy};
use postern_tests::{Folder, Hub, Run, Valkey, eventually, get, http_client};
use rustix::process::Signal;
use serde_json::json;

const SECONDS: u32 = 10;
const PER_SECOND: u32 = 450;
const REPLICAS: usize = 3;

fn limited(name: &str, rate: &str) -> String {
    let spec = format!("limits: {{all: {{rates: [{rate}], counters: [{{expression: request.query}}]}}}}");
    route(&format!("a/{name}")) + &route_policy("RateLimitPolicy", &format!("a/{name}"), &spec)
}

struct Client {
    connections: Vec<TcpStream>,
}

impl Client {
    fn of(run: &Run) -> Self {
        let connect = |port: &u16| TcpStream::connect(("127.0.0.1", *port)).unwrap();
        Self { connections: run.ports.iter().map(connect).collect() }
    }

    /// Returns the status, and how long it took.
    fn send(&self, replica: usize, target: &str) -> (u16, Duration) {
        let (stream, started) = (self.connections[replica].try_clone().unwrap(), Instant::now());
        (get(target).send_on(stream).unwrap().status, started.elapsed())
    }
}

/// Calls `send` at an even pace, with the numbers from 0. After a stall it still puts no more than that into a second.
fn paced(per_second: u32, mut send: impl FnMut(usize)) {
    let (started, mut ended) = (Instant::now(), Vec::<Instant>::new());
    for number in 0..SECONDS * per_second {
        let due = started + Duration::from_secs(number.into()) / per_second;
        let a_second_back = number.checked_sub(per_second).map(|earlier| ended[earlier as usize]);
        let due = a_second_back.map_or(due, |earlier| due.max(earlier + Duration::from_secs(1)));
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        send(number as usize);
        ended.push(Instant::now());
    }
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

fn stat(run: &Run, name: &str) -> u64 {
    run.admins().iter().map(|admin| admin.stat(&format!("postern.{name}"))).sum()
}

/// Each user calls once, and those requests alternate evenly with ones to a route with no limit.
fn light_users(run: &Run) {
    let (client, mut with, mut without) = (Client::of(run), Vec::new(), Vec::new());
    let before = [stat(run, "hub.calls.answered"), stat(run, "paused_requests")];
    let started = Instant::now();
    paced(2 * PER_SECOND, |number| {
        let (times, route) = if number % 2 == 0 { (&mut with, "light") } else { (&mut without, "open") };
        let (status, time) = client.send(number % REPLICAS, &format!("/{route}?{number}"));
        assert_eq!(status, 200);
        times.push(time);
    });
    // On a slow machine the client falls behind its pace.
    let seconds = started.elapsed().as_secs_f64();
    let (calls, waits) =
        (stat(run, "hub.calls.answered") - before[0], stat(run, "paused_requests") - before[1]);
    println!("light users: {waits} of {} requests in {seconds:.1} s waited", with.len());
    println!("light users: {:.2} calls a second for each replica", calls as f64 / seconds / REPLICAS as f64);
    let (with, without) = (median(with), median(without));
    println!(
        "light users: p50 {with:.3} ms, against {without:.3} ms with no limit: {:.2} times",
        with / without
    );
}

fn heavy_user(run: &Run) {
    let admitted = std::thread::scope(|scope| {
        scope.spawn(|| {
            let client = Client::of(run);
            paced(PER_SECOND, |user| {
                assert_eq!(client.send(user % REPLICAS, &format!("/light?b{user}")).0, 200)
            });
        });
        let (client, mut admitted) = (Client::of(run), 0);
        paced(30, |number| admitted += u32::from(client.send(number % REPLICAS, "/light?heavy").0 == 200));
        admitted
    });
    println!("a heavy user among them: {admitted} admitted, of a limit of 100");
}

fn uneven(run: &Run) {
    let (client, started, mut refused) = (Client::of(run), Instant::now(), 0);
    paced(PER_SECOND, |number| {
        let replica = [0, 0, 0, 0, 0, 0, 0, 0, 0, 1 + number / 10 % 2][number % 10];
        refused += u32::from(client.send(replica, "/uneven").0 != 200);
    });
    let (sent, seconds) = (SECONDS * PER_SECOND, started.elapsed().as_secs_f64());
    println!("90% of the limit, split 18:1:1: {refused} of {sent} in {seconds:.1} s refused");
}

fn failover() {
    let mut nodes = Valkey::cluster::<6>();
    let hub = Hub::start(Some(&nodes[0]));
    let (client, token) = (http_client().build().unwrap(), hub.token("infra/gw"));
    let ask = |digit: u8| json!({"bucket": format!("{digit:x}").repeat(32), "limit": 10, "windowMs": 60_000, "need": 1, "want": 1});
    let call = json!({"gateway": "infra/gw", "replica": "one", "sequence": 1, "asks": (0..16).map(ask).collect::<Vec<_>>()});
    let is_served = || {
        let request = client.post(format!("{}/v1/sync", hub.url)).bearer_auth(&token).body(call.to_string());
        request.send().unwrap().status().is_success().then_some(())
    };
    eventually("the store", is_served);
    nodes[0].process.stop(Signal::KILL);
    let is_promoted = |node: &Valkey| node.process.log().contains("Failover election won");
    eventually("the failover", || nodes[3..].iter().any(is_promoted).then_some(()));
    let promoted = Instant::now();
    eventually("the recovery", is_served);
    println!(
        "the node in the URL dies: every shard is served {:.2} s after the failover",
        promoted.elapsed().as_secs_f64()
    );
}

fn main() {
    let manifests = [
        GATEWAY,
        &route("a/open"),
        &limited("light", "{limit: 100, window: 1m}"),
        &limited("uneven", "{limit: 500, window: 1s}"),
    ];
    let (folder, valkey) = (Folder::with(&[("all.yaml", &manifests.concat())]), Valkey::start());
    for (title, store) in [("in memory", &[][..]), ("in Valkey", &["--store", &valkey.url])] {
        println!("\nWith the counts {title}");
        let replicas = REPLICAS.to_string();
        let run =
            Run::start(&[&["-f", folder.path(), "--replicas", &replicas, "--workers", "2"], store].concat());
        light_users(&run);
        heavy_user(&run);
        uneven(&run);
    }
    failover();
}
