//! The hub's port for Istio's mTLS, where a proxy's certificate proves its namespace.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use x509_parser::extensions::GeneralName;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);

/// The hub's side of the mesh's mTLS.
#[derive(Clone)]
pub struct MeshIdentity {
    /// It requires a client's certificate from the mesh's CA.
    pub tls: Arc<ServerConfig>,
    /// Such as `spiffe://cluster.local/ns/postern-system/sa/postern`.
    pub spiffe_id: String,
}

/// What the connection proves of the caller.
#[derive(Clone, Debug, Default)]
pub(crate) struct Peer {
    pub(crate) namespace: Option<String>,
}

/// The first URI in a certificate.
pub fn spiffe_id(certificate: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let names = &certificate.subject_alternative_name().ok()??.value.general_names;
    names
        .iter()
        .find_map(|name| if let GeneralName::URI(uri) = name { Some((*uri).to_owned()) } else { None })
}

/// Another trust domain can share the CA, and has namespaces of its own.
fn namespace_in_same_domain(own: &str, peer: &str) -> Option<String> {
    let ((domain, _), (peers_domain, path)) = (own.split_once("/ns/")?, peer.split_once("/ns/")?);
    path.split_once("/sa/").filter(|_| domain == peers_domain).map(|(namespace, _)| namespace.to_owned())
}

pub(crate) struct MtlsListener {
    pub(crate) listener: TcpListener,
    /// A renewed certificate serves the connections that come after it.
    pub(crate) identity: watch::Receiver<MeshIdentity>,
    /// Each is a task, so that a slow client holds up no other.
    pub(crate) handshakes: JoinSet<Option<(TlsStream<TcpStream>, Peer)>>,
}

async fn handshake(stream: TcpStream, identity: MeshIdentity) -> Option<(TlsStream<TcpStream>, Peer)> {
    stream.set_nodelay(true).ok();
    let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(identity.tls).accept(stream))
        .await
        .ok()?
        .ok()?;
    let peer = spiffe_id(stream.get_ref().1.peer_certificates()?.first()?);
    Some((
        stream,
        Peer { namespace: peer.and_then(|peer| namespace_in_same_domain(&identity.spiffe_id, &peer)) },
    ))
}

impl Listener for MtlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = Peer;

    async fn accept(&mut self) -> (Self::Io, Peer) {
        loop {
            tokio::select! {
                (stream, _) = Listener::accept(&mut self.listener) => {
                    self.handshakes.spawn(handshake(stream, self.identity.borrow().clone()));
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = ended {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<Peer> {
        Ok(Peer::default())
    }
}

impl Connected<IncomingStream<'_, MtlsListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, MtlsListener>) -> Self {
        stream.remote_addr().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_workload_of_the_hubs_own_trust_domain_has_a_namespace() {
        let namespace = |peer| namespace_in_same_domain("spiffe://a.test/ns/postern/sa/hub", peer);
        assert_eq!(namespace("spiffe://a.test/ns/infra/sa/gw").as_deref(), Some("infra"));
        for stranger in
            ["spiffe://b.test/ns/infra/sa/gw", "spiffe://a.test/ns/infra", "spiffe://a.test/x/ns/infra/sa/gw"]
        {
            assert_eq!(namespace(stranger), None, "{stranger}");
        }
    }
}
