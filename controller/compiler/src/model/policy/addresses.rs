//! Lowers lists of addresses.

use std::net::IpAddr;

use ipnet::IpNet;
use postern_api::spec::IpSpec;
use postern_api::{Field, Problem};
use postern_shared::config::{AddressLists, AddressRanges};

use super::lowering::Lowering;

/// An address alone is a range of one.
pub(super) fn range(text: &str, field: &Field) -> Result<IpNet, Problem> {
    let range = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    let invalid = |_| field.invalid(format!("`{text}` is not a CIDR")).hint("write it like 10.0.0.0/8");
    let range = range.map_err(invalid)?.trunc();
    // A client's address is never in IPv6's form for IPv4, so such a range would hold nobody.
    let as_ipv4 = |address: IpAddr| IpNet::new(address, range.prefix_len().checked_sub(96)?).ok();
    Ok(Some(range.addr().to_canonical())
        .filter(|address| *address != range.addr())
        .and_then(as_ipv4)
        .unwrap_or(range))
}

pub(super) fn lists(
    spec: &IpSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<AddressLists, Problem> {
    if spec.allow.is_none() && spec.deny.is_none() {
        return Err(field.invalid("the rule has no list").hint("give it `allow`, `deny` or both"));
    }
    if spec.allow.as_ref().is_some_and(Vec::is_empty) {
        let problem = field.key("allow").warning("the list is empty, so every client is refused");
        lowering.problems.push(problem.hint("leave `allow` out to admit all that `deny` does not list"));
    }
    let mut ranges = |stated: &Vec<String>, field: Field| {
        lowering.weigh(stated.len() * size_of::<IpNet>(), &field)?;
        let parsed =
            stated.iter().enumerate().map(|(position, text)| range(text.trim(), &field.index(position)));
        parsed.collect::<Result<_, _>>().map(AddressRanges::new)
    };
    Ok(AddressLists {
        allow: spec.allow.as_ref().map(|stated| ranges(stated, field.key("allow"))).transpose()?,
        deny: spec
            .deny
            .as_ref()
            .map(|stated| ranges(stated, field.key("deny")))
            .transpose()?
            .unwrap_or_default(),
    })
}
