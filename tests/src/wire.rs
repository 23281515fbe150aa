//! Both ends of a request whose bytes matter: a client that sends them in parts, and a backend that keeps each one.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::{Response, eventually};

const LAST_CHUNK: &[u8] = b"\r\n0\r\n\r\n";

/// A request whose head has been sent.
pub struct Upload(pub(crate) TcpStream);

impl Upload {
    /// A proxy that has refused the request may have stopped reading it.
    pub fn write(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.write_all(bytes.as_ref()).ok();
        self
    }

    /// In the chunked coding, where an empty one ends the body.
    pub fn chunk(self, text: &str) -> Self {
        self.write(format!("{:x}\r\n{text}\r\n", text.len()))
    }

    #[track_caller]
    pub fn response(self) -> Response {
        Response::read(self.0, false).unwrap()
    }
}

/// It answers when a request has ended, or at its head if that has `x-reply: early`: 405 to a `PUT`, and else 200.
pub struct ByteBackend {
    pub url: String,
    received: Arc<Mutex<Vec<u8>>>,
}

impl ByteBackend {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, received) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
        let log = Arc::clone(&received);
        std::thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let log = Arc::clone(&log);
                std::thread::spawn(move || serve(stream, &log));
            }
        });
        Self { url, received }
    }

    /// All that has come since this was last asked.
    pub fn take(&self) -> String {
        String::from_utf8(std::mem::take(&mut self.received.lock().unwrap())).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        eventually(text, || {
            String::from_utf8_lossy(&self.received.lock().unwrap()).contains(text).then_some(())
        });
    }
}

fn serve(mut stream: TcpStream, log: &Mutex<Vec<u8>>) {
    let (mut request, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
    while let Ok(length @ 1..) = stream.read(&mut buffer) {
        log.lock().unwrap().extend(&buffer[..length]);
        request.extend(&buffer[..length]);
        if is_due_a_reply(&request) {
            let status = if std::mem::take(&mut request).starts_with(b"PUT ") { 405 } else { 200 };
            write!(stream, "HTTP/1.1 {status} \r\ncontent-length: 6\r\n\r\nsecret").ok();
        }
    }
}

fn is_due_a_reply(received: &[u8]) -> bool {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    let Ok(httparse::Status::Complete(body_start)) = request.parse(received) else { return false };
    let header = |name| request.headers.iter().find(|header| header.name == name).map(|header| header.value);
    match (header("x-reply"), header("content-length"), header("transfer-encoding")) {
        (Some(b"early"), ..) | (_, None, None) => true,
        (_, Some(length), _) => {
            received.len() - body_start >= String::from_utf8_lossy(length).parse().unwrap()
        }
        (.., Some(_)) => received.ends_with(LAST_CHUNK),
    }
}
