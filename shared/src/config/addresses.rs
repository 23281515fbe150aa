//! Lists of addresses, in a form that keeps 100,000 ranges within a config's budget.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::is_default;

/// A client passes if its address is in `allow` and not in `deny`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AddressLists {
    /// Absent: every address.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Option<AddressRanges>,
    #[serde(skip_serializing_if = "is_default")]
    pub deny: AddressRanges,
}

/// Ranges in ascending order, none of which overlap. Each family's are in unpadded base64: for each range a byte
/// with the length of its prefix, and then the bytes that the prefix covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AddressRanges {
    #[serde(skip_serializing_if = "is_default")]
    v4: String,
    #[serde(skip_serializing_if = "is_default")]
    v6: String,
}

impl AddressRanges {
    pub fn new(ranges: Vec<IpNet>) -> Self {
        let (mut v4, mut v6) = (Vec::new(), Vec::new());
        for range in IpNet::aggregate(&ranges) {
            let (packed, address) = match range.network() {
                IpAddr::V4(address) => (&mut v4, address.octets().to_vec()),
                IpAddr::V6(address) => (&mut v6, address.octets().to_vec()),
            };
            packed.push(range.prefix_len());
            packed.extend(address.into_iter().take(range.prefix_len().div_ceil(8).into()));
        }
        Self { v4: STANDARD_NO_PAD.encode(v4), v6: STANDARD_NO_PAD.encode(v6) }
    }

    /// `None` if they are not in the form that [`Self::new`] gives.
    pub fn ranges(&self) -> Option<Vec<IpNet>> {
        let mut ranges = Vec::new();
        unpack(&self.v4, |octets| Ipv4Addr::from_octets(octets).into(), &mut ranges)?;
        unpack(&self.v6, |octets| Ipv6Addr::from_octets(octets).into(), &mut ranges)?;
        ranges.is_sorted_by(|one, next| one.broadcast() < next.network()).then_some(ranges)
    }
}

fn unpack<const BYTES: usize>(
    text: &str,
    address: fn([u8; BYTES]) -> IpAddr,
    ranges: &mut Vec<IpNet>,
) -> Option<()> {
    let packed = STANDARD_NO_PAD.decode(text).ok()?;
    let mut rest = packed.as_slice();
    while let Some((bits, after)) = rest.split_first() {
        let (prefix, after) = after.split_at_checked(bits.div_ceil(8).into())?;
        let mut octets = [0; BYTES];
        octets.get_mut(..prefix.len())?.copy_from_slice(prefix);
        ranges.push(IpNet::new(address(octets), *bits).ok()?.trunc());
        rest = after;
    }
    Some(())
}
