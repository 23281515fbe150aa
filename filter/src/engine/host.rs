//! All that the engine knows of the world outside a request's headers.

use std::mem::MaybeUninit;
use std::rc::Rc;

use postern_shared::expr::Value;
use postern_shared::hub::Answer;

/// Room on the caller's stack for a host's answer, which then needs no allocation.
pub type Scratch = [MaybeUninit<u8>];

/// The proxy, or a stand-in for it.
pub trait Host {
    /// Milliseconds since 1970. The clock may step back.
    fn now_ms(&self) -> u64;

    /// A finer clock, by which tenants' costly requests share the thread. Without it none waits for a turn.
    fn now_us(&self) -> Option<u64> {
        None
    }

    /// Both clocks, which a proxy reads in one call.
    fn now_ms_and_us(&self) -> (u64, Option<u64>) {
        (self.now_ms(), self.now_us())
    }

    /// Bytes that no client can guess.
    fn random(&self) -> [u8; 16];

    fn route(&self) -> EnvoyRoute;

    /// Returns the entry of that route's metadata that says what the route was made of.
    fn route_metadata(&self) -> Option<Vec<u8>> {
        None
    }

    /// Whether the proxy says that it takes a connection's addresses from a PROXY protocol header.
    fn uses_proxy_protocol(&self) -> bool {
        false
    }

    /// Text as it is, an integer as 8 little-endian bytes, a boolean as one byte.
    fn property(&self, property: Property) -> Option<Vec<u8>>;

    fn fact(&self, fact: Fact) -> Option<Vec<u8>> {
        fact.property().map_or_else(|| self.route_metadata(), |property| self.property(property))
    }

    /// Whether [`Self::fact`] would give `expected`. A proxy finds that out with no allocation.
    fn fact_is(&self, fact: Fact, expected: Option<&[u8]>) -> bool {
        self.fact(fact).as_deref() == expected
    }

    /// Puts the name of [`Self::route`] in `scratch`. The error is a route that has no name, or a longer one.
    fn route_name_in<'s>(&self, scratch: &'s mut Scratch) -> Result<&'s [u8], EnvoyRoute> {
        match self.route() {
            EnvoyRoute::Named(name) if let Some(room) = scratch.get_mut(..name.len()) => {
                Ok(room.write_copy_of_slice(&name))
            }
            other => Err(other),
        }
    }

    /// Reads memory that all workers share. Other plugins can write to it.
    fn load(&self, key: &str) -> VersionedValue;

    /// Writes `value` unless the key has changed since `version` was read.
    fn store(&self, key: &str, value: &[u8], version: Option<u32>) -> bool;

    /// Checks an RSA PKCS#1 or DER-encoded ECDSA signature against a DER public key.
    /// `None` if the host cannot, and the engine must.
    fn verify(&self, hash: &str, public_key: &[u8], signature: &[u8], text: &[u8]) -> Option<bool>;

    /// A secret that the host has itself, as `postern explain` does. `None`: it must come from the hub.
    fn secret(&self, _id: &str) -> Option<Rc<str>> {
        None
    }

    /// Makes an external check at once, as `postern explain` can. `None`: the request must wait for the hub.
    fn ask(&self, _check: &str, _arguments: &Value) -> Option<Answer<Value>> {
        None
    }
}

/// The route that Envoy picked before the filter ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum EnvoyRoute {
    /// None: Envoy answers 404.
    Missing,
    Named(Vec<u8>),
    /// The proxy does not name its routes, or there is no proxy.
    #[default]
    Unnamed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Property {
    Cluster,
    Protocol,
    SourceAddress,
    DestinationAddress,
    DestinationPort,
    Mtls,
    ServerName,
    TlsVersion,
    PeerSubject,
    PeerUriSan,
    PeerDnsSan,
    /// As `SourceAddress`, but it counts only with a port, which an address from a header lacks.
    PeerAddress,
    /// The SPIFFE ID that a waypoint took from its tunnel's certificate.
    PeerPrincipal,
    /// SHA-256 of the client's certificate, in hex.
    PeerDigest,
    /// The name of the filter chain that Envoy chose for the connection.
    FilterChain,
}

/// What binds a request to its rule, beside its headers and its route's name.
#[derive(Clone, Copy)]
pub enum Fact {
    RouteMetadata,
    Port,
    ServerName,
    Cluster,
    FilterChain,
}

impl Fact {
    /// They are in the order of their discriminants.
    pub const ALL: [Self; 5] =
        [Self::RouteMetadata, Self::Port, Self::ServerName, Self::Cluster, Self::FilterChain];

    /// `None` for the route's metadata, which is no [`Property`].
    pub fn property(self) -> Option<Property> {
        Some(match self {
            Self::RouteMetadata => return None,
            Self::Port => Property::DestinationPort,
            Self::ServerName => Property::ServerName,
            Self::Cluster => Property::Cluster,
            Self::FilterChain => Property::FilterChain,
        })
    }
}

/// A value in shared memory. A key that was never written has no version.
#[derive(Clone, Debug, Default)]
pub struct VersionedValue {
    pub value: Vec<u8>,
    pub version: Option<u32>,
}
