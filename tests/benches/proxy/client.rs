//! The load: HTTP/1.1 connections on loopback, each with one request under way at all times.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

pub(crate) const CLIENTS: usize = 8;
/// What the backend answers. A route that answers by itself sends no body.
pub(crate) const BACKEND_BODY: &str = "ok";
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// The requests of one connection, which it sends in turn.
#[derive(Clone)]
pub(crate) struct Client(pub(crate) Vec<String>);

pub(crate) fn request(host: &str, target: &str, credential: Option<&str>) -> String {
    let authorization = credential.map(|credential| format!("authorization: Bearer {credential}\r\n"));
    format!(
        "GET {target} HTTP/1.1\r\nhost: {host}\r\nuser-agent: bench\r\n{}\r\n",
        authorization.unwrap_or_default()
    )
}

/// How every reply of a case must start and end.
pub(crate) struct Expected {
    pub(crate) status: u16,
    pub(crate) body: &'static str,
}

struct Connection {
    stream: TcpStream,
    client: Client,
    sent: usize,
    last_sent: Instant,
}

pub(crate) struct Load {
    connections: Vec<Connection>,
    start: String,
    end: String,
    reply: Vec<u8>,
}

impl Connection {
    fn send(&mut self) {
        let Client(requests) = &self.client;
        self.last_sent = Instant::now();
        self.stream.write_all(requests[self.sent % requests.len()].as_bytes()).unwrap();
        self.sent += 1;
    }
}

impl Load {
    pub(crate) fn connect(port: u16, clients: &[Client], expected: &Expected) -> Self {
        let connect = |client: &Client| {
            let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
            stream.set_nodelay(true).unwrap();
            stream.set_read_timeout(Some(REPLY_TIMEOUT)).unwrap();
            Connection { stream, client: client.clone(), sent: 0, last_sent: Instant::now() }
        };
        Self {
            connections: clients.iter().map(connect).collect(),
            start: format!("HTTP/1.1 {} ", expected.status),
            end: format!("\r\n\r\n{}", expected.body),
            reply: vec![0; 4096],
        }
    }

    /// Sends `each` requests on every connection, and returns how long each reply took.
    pub(crate) fn send(&mut self, each: usize) -> Vec<Duration> {
        let mut latencies = Vec::with_capacity(each * self.connections.len());
        for turn in 0..=each {
            for position in 0..self.connections.len() {
                if turn > 0 {
                    self.receive(position);
                    latencies.push(self.connections[position].last_sent.elapsed());
                }
                if turn < each {
                    self.connections[position].send();
                }
            }
        }
        latencies
    }

    /// Whether one more request gets the three quota headers.
    pub(crate) fn gets_quota_headers(&mut self) -> bool {
        self.connections[0].send();
        let reply = String::from_utf8_lossy(self.receive(0));
        ["limit", "remaining", "reset"].iter().all(|name| reply.contains(&format!("x-ratelimit-{name}: ")))
    }

    fn receive(&mut self, position: usize) -> &[u8] {
        let mut length = 0;
        while !self.reply[..length].ends_with(self.end.as_bytes()) {
            let count = self.connections[position].stream.read(&mut self.reply[length..]).unwrap();
            length += count;
            let reply = &self.reply[..length];
            assert!(
                count > 0 && reply.starts_with(self.start.as_bytes()),
                "{}",
                String::from_utf8_lossy(reply)
            );
        }
        &self.reply[..length]
    }
}
