//! Which traffic gains, loses or changes protection between two sets of manifests.
//!
//! Rules are not compared by name: a new route can take a protected one's traffic, and a deleted one's falls to
//! the next. So a sample request is made of each match of either side, and is routed on both.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::Result;
use postern_compiler::{Compilation, CompiledGateway};
use postern_shared::config::{Match, Text};
use serde::Serialize;
use url::Url;

use super::limits::LimitChange;
use super::{Protection, ProtectionLevel, describe};
use crate::explain::{SimulatedRequest, Simulator};

/// Stands for a wildcard's label.
const ANY_LABEL: &str = "any-name";

/// As JSON, this is a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    gateway: String,
    port: u16,
    host: String,
    r#match: String,
    change: &'static str,
    /// Requests that needed a credential, or that were refused without one, no longer do.
    pub opens: bool,
    before: Option<State>,
    after: Option<State>,
    /// Each starts with `+`, `-` or `~`.
    details: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    limits: Vec<LimitChange>,
}

#[derive(Serialize)]
struct State {
    route: String,
    exposure: ProtectionLevel,
}

/// A port, a virtual host, and the description of a match.
type Traffic = (u16, String, String);

/// What one side does with some traffic.
struct Treatment {
    route: String,
    protection: Protection,
    /// Whether the sample, which has no credential, is refused; absent without a sample.
    refuses: Option<bool>,
}

struct Side<'a> {
    gateway: &'a CompiledGateway<'a>,
    simulator: Simulator<'a>,
    /// Each has the first path that states it.
    traffic: BTreeMap<Traffic, (&'a Match, usize)>,
}

pub fn changes<'a>(before: &'a Compilation<'a>, after: &'a Compilation<'a>) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for key in before.gateways.keys().chain(after.gateways.keys()).collect::<BTreeSet<_>>() {
        let side =
            |compilation: &'a Compilation<'a>| compilation.gateways.get(key).map(Side::new).transpose();
        let mut sides = [side(before)?, side(after)?];
        let all: BTreeMap<_, _> = sides.iter().flatten().flat_map(|side| side.traffic.clone()).collect();
        for (traffic, (stated, _)) in all {
            let treatments = sides.each_mut().map(|side| side.as_mut()?.treatment(&traffic, stated));
            changes.extend(Change::between(key.path(), traffic, treatments));
        }
    }
    Ok(changes)
}

impl<'a> Side<'a> {
    fn new(gateway: &'a CompiledGateway<'a>) -> Result<Self> {
        let mut traffic = BTreeMap::new();
        for table in &gateway.topology.tables {
            for (host, entry) in
                table.hosts.iter().flat_map(|(host, entries)| entries.iter().map(move |entry| (host, entry)))
            {
                let stated = gateway.topology.matched(*entry);
                let (port, host) = table
                    .service
                    .as_deref()
                    .map_or((table.port, *host), |service| (table.proxy_port, service));
                traffic.entry((port, host.to_owned(), describe(stated))).or_insert((stated, entry.path));
            }
        }
        Ok(Self { gateway, simulator: Simulator::new(gateway)?, traffic })
    }

    fn treatment(&mut self, traffic: &Traffic, stated: &Match) -> Option<Treatment> {
        let verdict = sample(traffic, stated).and_then(|question| self.simulator.explain(&question).ok());
        // A match that this side has is judged by its own rule, even if another takes the sample.
        let path = self
            .traffic
            .get(traffic)
            .map(|(_, path)| *path)
            .or(verdict.as_ref().and_then(|explanation| explanation.path))?;
        let verdict = verdict.filter(|verdict| verdict.path == Some(path));
        let place = &self.gateway.topology.paths[path];
        Some(Treatment {
            route: format!("{} ({})", place.object.key, place.route.section_name(place.index)),
            protection: Protection::of(self.gateway, path),
            refuses: verdict.map(|verdict| !["allowed", "limited"].contains(&verdict.outcome)),
        })
    }
}

/// Of a regular expression, only the constant start is used, so the sample may not fit it.
fn sample((port, host, _): &Traffic, stated: &Match) -> Option<SimulatedRequest> {
    let example = |text: &Text| match text {
        Text::Exact(text) | Text::StartsWith(text) => text.clone(),
        Text::Prefix(prefix) => format!("{prefix}/"),
        Text::Regex(pattern) => {
            pattern.trim_start_matches('^').chars().take_while(|c| !r".[]()|*+?{}\$".contains(*c)).collect()
        }
    };
    let mut url = Url::parse(&format!("http://{}:{port}", host.replace('*', ANY_LABEL))).ok()?;
    url.set_path(&stated.path.as_ref().map(example).unwrap_or_default());
    let query: Vec<_> =
        stated.query.iter().map(|(name, value)| format!("{name}={}", example(value))).collect();
    url.set_query(Some(query.join("&").as_str()).filter(|query| !query.is_empty()));
    let plain = SimulatedRequest::get(url);
    Some(SimulatedRequest {
        method: stated.method.clone().unwrap_or(plain.method),
        headers: stated
            .headers
            .iter()
            .filter(|(name, _)| !name.starts_with(':'))
            .map(|(name, value)| (name.clone(), example(value)))
            .collect(),
        ..plain
    })
}

impl Change {
    fn between(
        gateway: String,
        (port, host, stated): Traffic,
        [before, after]: [Option<Treatment>; 2],
    ) -> Option<Self> {
        let (mut opens, mut details, mut limits) = (false, Vec::new(), Vec::new());
        let change = match (&before, &after) {
            (None, None) => return None,
            (None, Some(_)) => "added",
            (Some(_), None) => "removed",
            (Some(before), Some(after)) => {
                let (old, new) = (&before.protection, &after.protection);
                opens = new.exposure > old.exposure.max(ProtectionLevel::Protected)
                    || (before.refuses, after.refuses) == (Some(true), Some(false));
                details = differences(old, new);
                // A closed route passes nothing, so it has lost no limit.
                if new.exposure != ProtectionLevel::Closed {
                    limits = old.limits.changes(&new.limits);
                }
                match new.exposure {
                    _ if opens => "loses",
                    _ if old.exposure == new.exposure && details.is_empty() => return None,
                    ProtectionLevel::Closed => "closes",
                    exposure if exposure < old.exposure => "gains",
                    _ => "changes",
                }
            }
        };
        let state =
            |treatment: Treatment| State { route: treatment.route, exposure: treatment.protection.exposure };
        Some(Self {
            gateway,
            port,
            host,
            r#match: stated,
            change,
            opens,
            before: before.map(state),
            after: after.map(state),
            details,
            limits,
        })
    }

    pub fn loses_a_limit(&self) -> bool {
        self.limits.iter().any(|limit| limit.lost)
    }
}

fn differences(old: &Protection, new: &Protection) -> Vec<String> {
    let names: BTreeSet<_> = old.parts.keys().chain(new.parts.keys()).collect();
    let line = |name: &String| match (old.parts.get(name), new.parts.get(name)) {
        (None, _) => Some(format!("+ {name}")),
        (_, None) => Some(format!("- {name}")),
        (before, after) => (before != after || old.keys_differ(new, name)).then(|| format!("~ {name}")),
    };
    names.into_iter().filter_map(line).collect()
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { change, gateway, host, port, r#match, .. } = self;
        writeln!(out, "{change:<8} {host}:{port} {match} on {gateway}")?;
        for (side, state) in [("before", &self.before), ("after", &self.after)] {
            state.iter().try_for_each(|state| {
                writeln!(out, "  {side:<7}{}, {}", state.exposure.name(), state.route)
            })?;
        }
        for line in &self.details {
            match self.limits.iter().find(|limit| limit.part == line[2..]) {
                Some(numbers) => writeln!(out, "  {line} ({numbers})")?,
                None => writeln!(out, "  {line}")?,
            }
        }
        Ok(())
    }
}
