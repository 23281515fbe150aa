//! TLSPolicy, DNSPolicy and TelemetryPolicy. They judge no request, so an error in one closes nothing.

use postern_api::decode::{Input, Unknown, decode};
use postern_api::kinds::{self, Kind};
use postern_api::{Field, Problem, Severity};
use serde::de::DeserializeOwned;

use super::targets::{self, Targets};
use super::{Body, dns, telemetry, tls};

#[derive(Debug, PartialEq)]
pub struct GatewayPolicy {
    pub targets: Targets,
    /// This is absent if the policy is invalid.
    pub settings: Option<Settings>,
}

#[derive(Debug, PartialEq)]
pub enum Settings {
    Tls(tls::Tls),
    Dns(dns::Dns),
    Telemetry(telemetry::Telemetry),
}

const LISTENER_OWNERS: [&Kind; 3] = [&kinds::GATEWAY, &kinds::LISTENER_SET, &kinds::X_LISTENER_SET];

pub(super) fn read_tls(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    Ok(read(input, problems, &LISTENER_OWNERS, |body, _| tls::lower(body).map(Settings::Tls)))
}

pub(super) fn read_dns(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    Ok(read(input, problems, &LISTENER_OWNERS, |body, problems| {
        dns::lower(body, problems).map(Settings::Dns)
    }))
}

pub(super) fn read_telemetry(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    Ok(read(input, problems, &[&kinds::GATEWAY], |body, problems| {
        telemetry::lower(body, problems).map(Settings::Telemetry)
    }))
}

fn read<B: DeserializeOwned>(
    input: &Input<'_>,
    problems: &mut Vec<Problem>,
    allowed: &[&Kind],
    lower: impl FnOnce(B, &mut Vec<Problem>) -> Result<Settings, Problem>,
) -> Body {
    let (spec, namespace) = (&input.json["spec"], &input.key.namespace);
    let targets = Targets::apparent(spec, namespace);
    // Kuadrant's CRD may be newer than Postern.
    let is_checked = input.origin == postern_api::Origin::Cluster && input.key.kind.is_kuadrants();
    let settings = targets::check(spec, namespace).and_then(|()| {
        if let Some(kind) = targets.kinds().find(|kind| !allowed.contains(kind)) {
            let message = format!("a {} cannot target a {}", input.key.kind.name, kind.name);
            return Err(Field::of("spec").invalid(message).hint("target a Gateway"));
        }
        let unknown = if is_checked { Unknown::Ignore } else { Unknown::Refuse };
        lower(decode(spec, &Field::of("spec"), unknown, &targets::KEYS)?, problems)
    });
    // What is malformed stops a command, lest a route be left open. That cannot come of these.
    let settings =
        settings.map_err(|problem| problems.push(Problem { severity: Severity::Invalid, ..problem }));
    Body::GatewayPolicy(GatewayPolicy { targets, settings: settings.ok() })
}
