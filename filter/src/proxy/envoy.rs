//! Envoy as the engine's host.

use std::borrow::Cow;
use std::cell::Cell;
use std::mem::MaybeUninit;

use postern_shared::config::Config;
use postern_shared::profile::{self, PropertyPaths, ProxyProfile};
use proxy_wasm::hostcalls;

use super::abi;
use super::vm_local::VmLocal;
use crate::engine::{EnvoyRoute, Fact, Host, Property, Scratch, VersionedValue, are_equal};

/// A version that no stored value has, which makes a write succeed only if the key is still absent.
const ABSENT_VERSION: u32 = u32::MAX;
const ROUTE_NAME: &str = "xds\0route_name";
/// Room on the stack for a property. A longer one is allocated.
const PROPERTY_BYTES: usize = 192;

thread_local! {
    /// One control plane runs a proxy, so all the configs on it have the same profile.
    pub(super) static PROFILE: Cell<&'static dyn ProxyProfile> = Cell::new(profile::of(&Config::default()));
    /// A proxy's node does not change while it runs.
    static USES_PROXY_PROTOCOL: bool = !abi::is_absent(paths().proxy_protocol);
}

/// In the order of [`Fact::ALL`]. Every request needs some, and a table is quicker than a `match`.
static FACT_PATHS: VmLocal<Cell<[&str; Fact::ALL.len()]>> = VmLocal(Cell::new([""; Fact::ALL.len()]));

pub(super) fn set_profile(profile: &'static dyn ProxyProfile) {
    PROFILE.set(profile);
    FACT_PATHS.set(Fact::ALL.map(|fact| fact.property().map_or(paths().route_metadata, path_of)));
}

fn paths() -> &'static PropertyPaths {
    PROFILE.get().property_paths()
}

fn path_of(property: Property) -> &'static str {
    match property {
        Property::Cluster => "xds\0cluster_name",
        Property::FilterChain => "xds\0filter_chain_name",
        Property::Protocol => "request\0protocol",
        Property::SourceAddress | Property::PeerAddress => "source\0address",
        Property::DestinationAddress => "destination\0address",
        Property::DestinationPort => "destination\0port",
        Property::Mtls => "connection\0mtls",
        Property::ServerName => "connection\0requested_server_name",
        Property::TlsVersion => "connection\0tls_version",
        Property::PeerSubject => "connection\0subject_peer_certificate",
        Property::PeerUriSan => "connection\0uri_san_peer_certificate",
        Property::PeerDnsSan => "connection\0dns_san_peer_certificate",
        Property::PeerDigest => "connection\0sha256_peer_certificate_digest",
        Property::PeerPrincipal => paths().peer_principal,
    }
}

pub(super) struct Envoy;

impl Envoy {
    pub(super) fn now_microseconds(&self) -> u64 {
        abi::now_nanoseconds() / 1000
    }
}

#[inline(never)]
fn route_with(name: Option<Cow<'_, [u8]>>) -> EnvoyRoute {
    if let Some(name) = name.filter(|name| !name.is_empty()) {
        EnvoyRoute::Named(name.into_owned())
    } else if abi::is_absent("xds\0route_metadata") && abi::is_absent("xds\0cluster_name") {
        EnvoyRoute::Missing
    } else if paths().signs_of_control_plane.iter().any(|path| !abi::is_absent(path)) {
        // Every Gateway API route has a name there, so this is a route of another kind.
        EnvoyRoute::Named(Vec::new())
    } else {
        EnvoyRoute::Unnamed
    }
}

impl Host for Envoy {
    #[inline(always)]
    fn now_ms(&self) -> u64 {
        self.now_microseconds() / 1000
    }

    fn now_us(&self) -> Option<u64> {
        Some(self.now_microseconds())
    }

    fn now_ms_and_us(&self) -> (u64, Option<u64>) {
        let now_us = self.now_microseconds();
        (now_us / 1000, Some(now_us))
    }

    fn random(&self) -> [u8; 16] {
        abi::random()
    }

    fn route(&self) -> EnvoyRoute {
        route_with(abi::property_in(ROUTE_NAME, &mut []))
    }

    #[inline(always)]
    fn route_name_in<'s>(&self, scratch: &'s mut Scratch) -> Result<&'s [u8], EnvoyRoute> {
        match abi::property_in(ROUTE_NAME, scratch) {
            Some(Cow::Borrowed(name)) if !name.is_empty() => Ok(name),
            other => Err(route_with(other)),
        }
    }

    #[inline(always)]
    fn fact_is(&self, fact: Fact, expected: Option<&[u8]>) -> bool {
        let Some(path) = FACT_PATHS.as_array_of_cells().get(fact as usize) else { return false };
        match (abi::property_in(path.get(), &mut [MaybeUninit::uninit(); PROPERTY_BYTES]), expected) {
            (Some(value), Some(expected)) => are_equal(&value, expected),
            (value, expected) => value.is_none() && expected.is_none(),
        }
    }

    fn route_metadata(&self) -> Option<Vec<u8>> {
        abi::property(paths().route_metadata)
    }

    fn uses_proxy_protocol(&self) -> bool {
        USES_PROXY_PROTOCOL.with(|answer| *answer)
    }

    fn property(&self, property: Property) -> Option<Vec<u8>> {
        abi::property(path_of(property))
    }

    fn load(&self, key: &str) -> VersionedValue {
        let (value, version) = hostcalls::get_shared_data(key).unwrap_or_default();
        VersionedValue { value: value.unwrap_or_default(), version }
    }

    fn store(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        hostcalls::set_shared_data(key, Some(value), version.or(Some(ABSENT_VERSION))).is_ok()
    }

    fn verify(&self, hash: &str, public_key: &[u8], signature: &[u8], text: &[u8]) -> Option<bool> {
        // Protobuf: fields 1 to 4 of `VerifySignatureArguments`, each with a length.
        let mut arguments = Vec::with_capacity(public_key.len() + signature.len() + text.len() + 32);
        for (field, bytes) in (1_u8..).zip([hash.as_bytes(), public_key, signature, text]) {
            arguments.push(field << 3 | 2);
            let mut length = bytes.len();
            while length >= 0x80 {
                arguments.push(length as u8 | 0x80);
                length >>= 7;
            }
            arguments.push(length as u8);
            arguments.extend_from_slice(bytes);
        }
        let mut scratch = [MaybeUninit::uninit(); 16];
        let reply = abi::call_foreign_function("verify_signature", &arguments, &mut scratch)?;
        // The call succeeds for a wrong signature too. Field 1, `result`, comes first and only if true.
        Some(reply.first_chunk() == Some(&[1 << 3, 1]))
    }
}
