//! Envoy as the engine's host.

use std::borrow::Cow;
use std::cell::Cell;
use std::mem::MaybeUninit;

use postern_shared::config::Config;
use postern_shared::profile::{self, PropertyPaths, ProxyProfile};
use proxy_wasm::hostcalls;

use super::abi;
use crate::engine::{EnvoyRoute, Host, Property, Scratch, VersionedValue};

/// A version that no stored value has, which makes a write succeed only if the key is still absent.
const ABSENT_VERSION: u32 = u32::MAX;

thread_local! {
    /// One control plane runs a proxy, so all the configs on it have the same profile.
    pub(super) static PROFILE: Cell<&'static dyn ProxyProfile> = Cell::new(profile::of(&Config::default()));
    /// Every request needs this one of the profile's paths.
    static ROUTE_METADATA_PATH: Cell<&'static str> = const { Cell::new("") };
    /// A proxy's node does not change while it runs.
    static USES_PROXY_PROTOCOL: bool = !abi::is_absent(paths().proxy_protocol);
}

pub(super) fn set_profile(profile: &'static dyn ProxyProfile) {
    PROFILE.set(profile);
    ROUTE_METADATA_PATH.set(profile.property_paths().route_metadata);
}

fn paths() -> &'static PropertyPaths {
    PROFILE.get().property_paths()
}

#[inline(always)]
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
fn route_without_a_name() -> EnvoyRoute {
    if abi::is_absent("xds\0route_metadata") && abi::is_absent("xds\0cluster_name") {
        EnvoyRoute::Missing
    } else if paths().signs_of_control_plane.iter().any(|path| !abi::is_absent(path)) {
        // Every Gateway API route has a name there, so this is a route of another kind.
        EnvoyRoute::Named(Vec::new())
    } else {
        EnvoyRoute::Unnamed
    }
}

impl Host for Envoy {
    #[inline]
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
        self.route_name_in(&mut []).map_or_else(|route| route, |name| EnvoyRoute::Named(name.into_owned()))
    }

    #[inline(always)]
    fn route_name_in<'s>(&self, scratch: &'s mut Scratch) -> Result<Cow<'s, [u8]>, EnvoyRoute> {
        match abi::property_in("xds\0route_name", scratch) {
            Some(name) if !name.is_empty() => Ok(name),
            _ => Err(route_without_a_name()),
        }
    }

    #[inline(always)]
    fn read_in<'s>(&self, property: Option<Property>, scratch: &'s mut Scratch) -> Option<Cow<'s, [u8]>> {
        abi::property_in(property.map_or(ROUTE_METADATA_PATH.get(), path_of), scratch)
    }

    fn route_metadata(&self) -> Option<Vec<u8>> {
        abi::property(ROUTE_METADATA_PATH.get())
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
