//! Decides which addresses a URL from a tenant's policy may lead to.

use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::LazyLock;

use ipnet::IpNet;
use postern_shared::hostname;

/// Loopback, link-local, private, shared, reserved and multicast ranges, and one cloud's metadata address.
const INTERNAL_V4: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 \
                           172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/3";

static INTERNAL: LazyLock<Vec<IpNet>> =
    LazyLock::new(|| INTERNAL_V4.split(' ').filter_map(|range| range.parse().ok()).collect());

/// An entry of the operator's allow-list.
#[derive(Clone, Debug)]
pub enum Allowed {
    Network(IpNet),
    /// A name or `*.suffix`, wherever it leads.
    Host(String),
}

impl FromStr for Allowed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        let is_name = || {
            !text.is_empty()
                && text
                    .trim_start_matches("*.")
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        match network {
            Ok(network) => Ok(Self::Network(network)),
            Err(_) if is_name() => Ok(Self::Host(text.to_ascii_lowercase())),
            Err(_) => Err("write a CIDR, an address, a hostname or *.suffix"),
        }
    }
}

/// `own` are the addresses of the Service that the URL names, if that is of the policy's own tenant.
pub(super) fn permits(allowed: &[Allowed], own: &[IpAddr], host: &str, address: IpAddr) -> bool {
    let address = address.to_canonical();
    let is_listed = allowed.iter().any(|entry| match entry {
        Allowed::Network(network) => network.contains(&address),
        Allowed::Host(pattern) => hostname::covers(pattern, host),
    });
    is_listed || own.contains(&address) || is_public(address)
}

fn is_public(address: IpAddr) -> bool {
    let IpAddr::V6(v6) = address else { return !INTERNAL.iter().any(|range| range.contains(&address)) };
    let embedded =
        |high: u16, low: u16| is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into());
    match v6.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside them, and Teredo to one that is hidden.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permitted(allowed: &[&str], own: &[&str], host: &str, address: &str) -> bool {
        let allowed: Vec<_> = allowed.iter().map(|entry| entry.parse().unwrap()).collect();
        permits(
            &allowed,
            &own.iter().map(|ip| ip.parse().unwrap()).collect::<Vec<_>>(),
            host,
            address.parse().unwrap(),
        )
    }

    #[test]
    fn internal_addresses_are_refused_in_every_spelling() {
        assert_eq!(INTERNAL.len(), INTERNAL_V4.split(' ').count());
        let internal = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.0.1 169.254.169.254 100.100.100.200 255.255.255.255 \
                        :: ::1 fe80::1 fd00:ec2::254 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a9fe:a9fe 2002:7f00:1:: 2001:0:1::1";
        for address in internal.split(' ') {
            assert!(!permitted(&[], &[], "idp.test", address), "{address}");
        }
        for address in ["198.51.100.7", "172.32.0.1", "2001:db8::1", "64:ff9b::c633:6407"] {
            assert!(permitted(&[], &[], "idp.test", address), "{address}");
        }
    }

    #[test]
    fn the_allow_list_and_the_tenants_own_service_open_only_what_they_name() {
        assert!(permitted(&["10.1.0.0/16"], &[], "idp.test", "::ffff:10.1.2.3"));
        assert!(!permitted(&["10.1.0.0/16"], &[], "idp.test", "10.2.2.3"));
        assert!(permitted(&["*.corp.test"], &[], "idp.corp.test", "10.2.2.3"));
        assert!(!permitted(&["*.corp.test"], &[], "idp.notcorp.test", "10.2.2.3"));
        assert!(permitted(&[], &["10.96.0.7"], "idp.a.svc", "10.96.0.7"));
        assert!(
            !permitted(&[], &["10.96.0.7"], "idp.a.svc", "10.96.0.1"),
            "the name has been pointed elsewhere"
        );
    }
}
