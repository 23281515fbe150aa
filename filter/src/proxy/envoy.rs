//! Envoy as the engine's host.

use std::cell::Cell;
use std::time::UNIX_EPOCH;

use postern_shared::config::Config;
use postern_shared::profile::{self, PropertyPaths, ProxyProfile};
use proxy_wasm::hostcalls;

use super::abi;
use crate::engine::{EnvoyRoute, Host, Property, VersionedValue};

/// A version that no stored value has, which makes a write succeed only if the key is still absent.
const ABSENT_VERSION: u32 = u32::MAX;

thread_local! {
    /// One control plane runs a proxy, so all the configs on it have the same profile.
    pub(super) static PROFILE: Cell<&'static dyn ProxyProfile> = Cell::new(profile::of(&Config::default()));
    /// A proxy's node does not change while it runs.
    static USES_PROXY_PROTOCOL: bool = !abi::is_absent(paths().proxy_protocol);
}

fn paths() -> &'static PropertyPaths {
    PROFILE.get().property_paths()
}

pub(super) struct Envoy;

impl Envoy {
    pub(super) fn now_microseconds(&self) -> u64 {
        let now = hostcalls::get_current_time().ok().and_then(|now| now.duration_since(UNIX_EPOCH).ok());
        now.map_or(0, |now| now.as_secs() * 1_000_000 + u64::from(now.subsec_micros()))
    }
}

impl Host for Envoy {
    fn now_ms(&self) -> u64 {
        self.now_microseconds() / 1000
    }

    fn now_us(&self) -> Option<u64> {
        Some(self.now_microseconds())
    }

    fn random(&self) -> [u8; 16] {
        abi::random()
    }

    fn route(&self) -> EnvoyRoute {
        let name = abi::property("xds\0route_name").unwrap_or_default();
        if !name.is_empty() {
            EnvoyRoute::Named(name)
        } else if abi::is_absent("xds\0route_metadata") && abi::is_absent("xds\0cluster_name") {
            EnvoyRoute::Missing
        } else if paths().signs_of_control_plane.iter().any(|path| !abi::is_absent(path)) {
            // Every Gateway API route has a name there, so this is a route of another kind.
            EnvoyRoute::Named(name)
        } else {
            EnvoyRoute::Unnamed
        }
    }

    fn route_metadata(&self) -> Option<Vec<u8>> {
        abi::property(paths().route_metadata)
    }

    fn uses_proxy_protocol(&self) -> bool {
        USES_PROXY_PROTOCOL.with(|answer| *answer)
    }

    fn property(&self, property: Property) -> Option<Vec<u8>> {
        abi::property(match property {
            Property::Cluster => "xds\0cluster_name",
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
        })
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
        let reply = hostcalls::call_foreign_function("verify_signature", Some(&arguments)).ok()?;
        // The call succeeds for a wrong signature too. Field 1, `result`, comes first and only if true.
        Some(reply.is_some_and(|reply| reply.starts_with(&[1 << 3, 1])))
    }
}
