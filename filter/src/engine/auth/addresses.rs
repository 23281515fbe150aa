//! The `ip` rule. A list is searched by halves, so its length hardly counts.

use std::net::IpAddr;

use ipnet::IpNet;
use postern_shared::config::{AddressLists, AddressRanges};
use postern_shared::expr::ParseError;

pub(super) struct Lists {
    allow: Option<Vec<IpNet>>,
    deny: Vec<IpNet>,
}

impl Lists {
    pub(super) fn load(stated: &AddressLists) -> Result<Self, ParseError> {
        let ranges = |packed: &AddressRanges| {
            packed.ranges().ok_or_else(|| ParseError::new("a list of addresses is not in its packed form"))
        };
        Ok(Self { allow: stated.allow.as_ref().map(ranges).transpose()?, deny: ranges(&stated.deny)? })
    }

    /// A client whose address is not known could be any that is denied.
    pub(super) fn admit(&self, client: Option<IpAddr>) -> bool {
        client.is_some_and(|client| {
            self.allow.as_ref().is_none_or(|allow| has(allow, client)) && !has(&self.deny, client)
        })
    }
}

fn has(ranges: &[IpNet], address: IpAddr) -> bool {
    let after = ranges.partition_point(|range| range.addr() <= address);
    after.checked_sub(1).and_then(|last| ranges.get(last)).is_some_and(|range| range.contains(&address))
}
