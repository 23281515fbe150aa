//! An HTTP/1.1 client that sends exactly the bytes that it is given, as an ordinary one will not.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::ffi::OsStrExt as _;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::{self, AddressFamily, SocketType};
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde_json::Value as Json;

use crate::Upload;

#[derive(Clone)]
pub struct Request {
    method: String,
    target: Vec<u8>,
    host: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
    source: Ipv4Addr,
    /// With the server name to ask for.
    tls: Option<(Arc<ClientConfig>, String)>,
}

pub fn get(target: impl AsRef<[u8]>) -> Request {
    Request {
        method: "GET".to_owned(),
        target: target.as_ref().to_vec(),
        host: "shop.example.com".to_owned(),
        headers: Vec::new(),
        body: Vec::new(),
        source: Ipv4Addr::LOCALHOST,
        tls: None,
    }
}

pub fn post(target: &str, json: &str) -> Request {
    get(target).method("POST").header("content-type", "application/json").body(json)
}

impl Request {
    pub fn method(self, method: &str) -> Self {
        Self { method: method.to_owned(), ..self }
    }

    pub fn host(self, host: &str) -> Self {
        Self { host: host.to_owned(), ..self }
    }

    pub fn header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.to_owned(), value.as_ref().to_vec()));
        self
    }

    pub fn body(self, body: &str) -> Self {
        Self { body: body.into(), ..self.header("content-length", body.len().to_string()) }
    }

    pub fn bearer(self, credential: &str) -> Self {
        self.header("authorization", format!("Bearer {credential}"))
    }

    /// From `127.0.0.<host>`.
    pub fn from(self, host: u8) -> Self {
        Self { source: [127, 0, 0, host].into(), ..self }
    }

    pub fn over_tls(self, config: Arc<ClientConfig>, server_name: &str) -> Self {
        Self { tls: Some((config, server_name.to_owned())), ..self }
    }

    #[track_caller]
    pub fn send(&self, port: u16) -> Response {
        self.try_send(port).unwrap()
    }

    /// Sends what it has, and leaves the rest of the body and the response to the caller.
    #[track_caller]
    pub fn open(&self, port: u16) -> Upload {
        self.open_to((Ipv4Addr::LOCALHOST, port).into())
    }

    #[track_caller]
    pub fn open_to(&self, address: SocketAddr) -> Upload {
        let stream = self.connect(address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Upload(stream).write(self.bytes())
    }

    pub fn try_send(&self, port: u16) -> io::Result<Response> {
        self.send_to((Ipv4Addr::LOCALHOST, port).into())
    }

    pub fn send_to(&self, address: SocketAddr) -> io::Result<Response> {
        self.send_on(self.connect(address)?)
    }

    fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket =
            net::socket_with(AddressFamily::INET, SocketType::STREAM, net::SocketFlags::CLOEXEC, None)?;
        if self.source != Ipv4Addr::LOCALHOST {
            net::bind(&socket, &SocketAddr::from((self.source, 0)))?;
        }
        net::connect(&socket, &address)?;
        Ok(socket.into())
    }

    /// With a PROXY protocol header before it.
    pub fn send_proxied(&self, address: SocketAddr, header: &str) -> io::Result<Response> {
        let mut stream = self.connect(address)?;
        stream.write_all(format!("{header}\r\n").as_bytes())?;
        self.send_on(stream)
    }

    /// Over TLS, by `openssl`, which sends a server name that is no DNS name where rustls will not.
    pub fn send_with_server_name(&self, address: SocketAddr, server_name: &[u8]) -> io::Result<Response> {
        let mut openssl = Command::new("openssl");
        openssl.args(["s_client", "-quiet", "-connect", &address.to_string(), "-servername"]);
        let output = crate::finish(
            openssl.arg(OsStr::from_bytes(server_name)),
            self.clone().header("connection", "close").bytes(),
        );
        Response::parse(output.stdout.as_bytes(), false).ok_or_else(|| io::Error::other(output.stderr))
    }

    pub fn send_on(&self, stream: TcpStream) -> io::Result<Response> {
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        match &self.tls {
            None => self.exchange(stream),
            Some((config, name)) => {
                let connection =
                    ClientConnection::new(config.clone(), name.clone().try_into().unwrap()).unwrap();
                self.exchange(StreamOwned::new(connection, stream))
            }
        }
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = [
            self.method.as_bytes(),
            b" ",
            &self.target,
            b" HTTP/1.1\r\nhost: ",
            self.host.as_bytes(),
            b"\r\n",
        ]
        .concat();
        for (name, value) in &self.headers {
            bytes.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
        bytes.extend(b"\r\n");
        bytes.extend(&self.body);
        bytes
    }

    fn exchange(&self, mut stream: impl Read + Write) -> io::Result<Response> {
        stream.write_all(&self.bytes())?;
        Response::read(stream, self.method == "HEAD")
    }
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: String,
}

impl Response {
    pub(crate) fn read(mut stream: impl Read, is_head: bool) -> io::Result<Self> {
        let (mut received, mut chunk) = (Vec::new(), [0; 8192]);
        loop {
            let length = stream.read(&mut chunk)?;
            received.extend(&chunk[..length]);
            match Self::parse(&received, is_head) {
                Some(response) => return Ok(response),
                None if length == 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                None => {}
            }
        }
    }

    /// `None` until all of it has come. A body without a length is left unread.
    fn parse(received: &[u8], is_head: bool) -> Option<Self> {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(body_start) = parsed.parse(received).unwrap() else { return None };
        let headers = parsed
            .headers
            .iter()
            .map(|it| (it.name.to_lowercase(), String::from_utf8_lossy(it.value).into_owned()));
        let response = Self { status: parsed.code?, headers: headers.collect(), body: String::new() };
        let length = response
            .header("content-length")
            .filter(|_| !is_head)
            .map_or(0, |length| length.parse().unwrap());
        Some(Self {
            body: String::from_utf8_lossy(received.get(body_start..body_start + length)?).into_owned(),
            ..response
        })
    }

    /// The names and values of the cookies that it sets.
    pub fn cookies(&self) -> Vec<(String, String)> {
        let lines = self.headers.iter().filter(|(name, _)| name == "set-cookie");
        let pairs = lines.filter_map(|(_, line)| line.split(';').next()?.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Repeated values are joined by ", ".
    pub fn header(&self, name: &str) -> Option<String> {
        let values: Vec<&str> =
            self.headers.iter().filter(|(key, _)| key == name).map(|(_, value)| value.as_str()).collect();
        (!values.is_empty()).then(|| values.join(", "))
    }

    #[track_caller]
    pub fn number(&self, name: &str) -> u64 {
        self.header(name).unwrap_or_else(|| panic!("no {name} in {self:?}")).parse().unwrap()
    }

    pub fn reason(&self) -> String {
        self.header("x-postern-reason").unwrap_or_default()
    }

    /// What the echo backend says that it received.
    #[track_caller]
    pub fn echo(&self) -> Json {
        assert_eq!(self.status, 200, "{self:?}");
        serde_json::from_str(&self.body).unwrap()
    }
}
