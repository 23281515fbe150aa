//! A DNSPolicy's settings, as far as external-dns can express them.

use std::net::IpAddr;

use ipnet::IpNet;
use postern_api::decode::Input;
use postern_api::spec::{DnsBody, LoadBalancingSpec};
use postern_api::{Field, Problem};

use super::Body;

const DEFAULT_WEIGHT: u32 = 120;
const MAX_WEIGHT: u32 = 255;
const CONTINENTS: [&str; 7] = ["AF", "AN", "AS", "EU", "NA", "OC", "SA"];
/// No country has these codes, so they stand for continents without the prefix too.
const BARE_CONTINENTS: [&str; 3] = ["AN", "EU", "OC"];
pub const COUNTRY_PROPERTY: &str = "aws/geolocation-country-code";

#[derive(Debug, PartialEq)]
pub struct Dns {
    excluded: Vec<String>,
    pub balancing: Option<Balancing>,
}

#[derive(Debug, PartialEq)]
pub struct Balancing {
    pub weight: u32,
    pub region: Option<Region>,
}

#[derive(Debug, PartialEq)]
pub struct Region {
    /// It can be a label of a hostname.
    pub name: String,
    /// How external-dns names it to the provider.
    pub properties: Vec<(&'static str, String)>,
    pub is_default: bool,
}

impl Dns {
    pub fn excludes(&self, address: &str) -> bool {
        let is_in = |range: &str| {
            range
                .parse::<IpNet>()
                .ok()
                .zip(address.parse::<IpAddr>().ok())
                .is_some_and(|(range, ip)| range.contains(&ip))
        };
        self.excluded.iter().any(|stated| stated.eq_ignore_ascii_case(address) || is_in(stated))
    }
}

pub(super) fn lower(body: DnsBody, problems: &mut Vec<Problem>) -> Result<Dns, Problem> {
    let spec = Field::of("spec");
    if let Some(position) =
        body.exclude_addresses.iter().position(|text| text.contains('/') && text.parse::<IpNet>().is_err())
    {
        return Err(spec
            .key("excludeAddresses")
            .index(position)
            .invalid("this is not a CIDR")
            .hint("write it like 10.0.0.0/8"));
    }
    let not_carried_over = [
        (
            "healthCheck",
            body.health_check.is_some(),
            "external-dns checks no health, so an address that fails keeps its record",
            "use the provider's own health checks, or `excludeAddresses`",
        ),
        (
            "providerRefs",
            !body.provider_refs.is_empty(),
            "Postern speaks to no DNS provider, so these credentials are not used",
            "give them to external-dns",
        ),
        (
            "delegate",
            body.delegate,
            "the records are written in this cluster, and not in a primary one",
            "run external-dns here",
        ),
    ];
    for (key, _, message, hint) in not_carried_over.into_iter().filter(|(_, is_stated, ..)| *is_stated) {
        problems.push(spec.key(key).warning(message).hint(hint));
    }
    let balancing =
        body.load_balancing.and_then(|stated| balancing(&stated, &spec.key("loadBalancing"), problems));
    Ok(Dns { excluded: body.exclude_addresses, balancing })
}

fn balancing(stated: &LoadBalancingSpec, field: &Field, problems: &mut Vec<Problem>) -> Option<Balancing> {
    let geo = stated.geo.as_ref().map(|geo| &geo.0);
    if stated.weighted.is_some() || geo.is_some_and(|geo| geo.is_object()) {
        let problem = field.warning(
            "in this form the weights and regions are labels of clusters, so the records are plain ones",
        );
        problems.push(problem.hint("write `weight`, `geo` and `defaultGeo`, as in kuadrant.io/v1"));
        return None;
    }
    let weight = stated.weight.unwrap_or(DEFAULT_WEIGHT);
    if weight > MAX_WEIGHT {
        problems.push(
            field.key("weight").warning(format!("Route 53 has no weight over {MAX_WEIGHT}, so that is used")),
        );
    }
    let region = geo.and_then(|geo| {
        let code = geo.as_str().unwrap_or_default().to_ascii_uppercase();
        let Some(properties) = region_properties(&code) else {
            let problem = field
                .key("geo")
                .warning(format!("external-dns cannot express the region {geo}, so only the weight is used"));
            problems.push(problem.hint(
                "it has regions only for Route 53: a continent such as GEO-EU, or a country such as US",
            ));
            return None;
        };
        Some(Region { name: code.to_ascii_lowercase(), properties, is_default: stated.default_geo })
    });
    Some(Balancing { weight: weight.min(MAX_WEIGHT), region })
}

fn region_properties(code: &str) -> Option<Vec<(&'static str, String)>> {
    let is_a_code = |text: &str| text.len() == 2 && text.bytes().all(|byte| byte.is_ascii_uppercase());
    let continent = |name: &str| vec![("aws/geolocation-continent-code", name.to_owned())];
    match code.split_once('-') {
        Some(("GEO", name)) if CONTINENTS.contains(&name) => Some(continent(name)),
        None if BARE_CONTINENTS.contains(&code) => Some(continent(code)),
        None if is_a_code(code) => Some(vec![(COUNTRY_PROPERTY, code.to_owned())]),
        Some((country @ "US", state)) if is_a_code(state) => Some(vec![
            (COUNTRY_PROPERTY, country.to_owned()),
            ("aws/geolocation-subdivision-code", state.to_owned()),
        ]),
        _ => None,
    }
}

pub(super) fn read_kuadrant_record(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    Ok(Body::DnsRecord(input.json["spec"]["rootHost"].as_str().unwrap_or_default().to_ascii_lowercase()))
}
