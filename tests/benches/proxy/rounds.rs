//! Measures the sides of a comparison in one Envoy, in many short rounds.

use std::any::Any;
use std::collections::BTreeMap;
use std::time::Instant;

use postern_tests::{PlainEnvoy, cpu_time, get, setting};
use serde_json::{Value as Json, json};

use crate::client::{Client, Expected, Load};

pub(crate) const REQUESTS_PER_CLIENT: usize = 125;
/// Where code and data land in memory differs from one start of Envoy to the next, and moves a ratio by up to 0.1.
const DEFAULT_STARTS: u64 = 7;
/// For each start.
const DEFAULT_ROUNDS: u64 = 21;
const LEAST_WARM_UP_ROUNDS: usize = 4;

/// One side of a comparison: a listener, and the traffic that it gets.
pub(crate) struct Case {
    pub(crate) name: &'static str,
    /// It is null for an Envoy that something else has started.
    pub(crate) bootstrap: Json,
    pub(crate) port: u16,
    pub(crate) clients: Vec<Client>,
    pub(crate) expected: Expected,
    /// Whether `/orders` must refuse a request that has no credential, and whether replies have quota headers.
    pub(crate) checks: Checks,
    /// The processes beside the shared Envoy whose CPU counts.
    pub(crate) process_ids: Vec<u32>,
    pub(crate) servers: Vec<Box<dyn Any>>,
}

/// These make sure that no side is cheap by doing less.
#[derive(Clone, Copy, Default)]
pub(crate) struct Checks {
    pub(crate) refuses_strangers: bool,
    pub(crate) sends_quota_headers: bool,
}

/// Times are in microseconds.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) cpu: f64,
    pub(crate) p50: f64,
    pub(crate) p99: f64,
    pub(crate) per_second: f64,
}

impl Case {
    /// Checks the case, and sends each of its requests at least once.
    pub(crate) fn warm_up(&self) -> Load {
        if self.checks.refuses_strangers {
            let status = get("/orders").send(self.port).status;
            assert!([401, 403].contains(&status), "{}: {status}", self.name);
        }
        let mut load = Load::connect(self.port, &self.clients, &self.expected);
        load.send(self.clients[0].0.len().max(LEAST_WARM_UP_ROUNDS * REQUESTS_PER_CLIENT));
        assert_eq!(load.gets_quota_headers(), self.checks.sends_quota_headers, "{}", self.name);
        load
    }

    fn round(&self, load: &mut Load, envoy: Option<u32>) -> Sample {
        let cpu = || self.process_ids.iter().chain(&envoy).map(|id| cpu_time(*id).as_secs_f64()).sum::<f64>();
        let (before, started) = (cpu(), Instant::now());
        let latencies = load.send(REQUESTS_PER_CLIENT);
        let (taken, count) = (started.elapsed(), latencies.len() as f64);
        let latencies = Spread::of(latencies.iter().map(|latency| latency.as_secs_f64() * 1e6));
        Sample {
            cpu: (cpu() - before) * 1e6 / count,
            p50: latencies.at(50),
            p99: latencies.at(99),
            per_second: count / taken.as_secs_f64(),
        }
    }
}

/// One bootstrap with the listeners and the clusters of all the cases.
pub(crate) fn joint_bootstrap(cases: &[Case]) -> Json {
    let all = |kind: &str| {
        let lists = cases.iter().filter_map(|case| case.bootstrap["static_resources"][kind].as_array());
        let by_name: BTreeMap<_, _> = lists.flatten().map(|it| (it["name"].to_string(), it)).collect();
        by_name.into_values().collect::<Vec<_>>()
    };
    let mut bootstrap = cases[0].bootstrap.clone();
    bootstrap["static_resources"] = json!({"listeners": all("listeners"), "clusters": all("clusters")});
    bootstrap
}

/// Sorted values.
pub(crate) struct Spread(Vec<f64>);

impl Spread {
    pub(crate) fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub(crate) fn at(&self, percent: usize) -> f64 {
        self.0[(self.0.len() - 1) * percent / 100]
    }

    /// The median, and the quartiles.
    pub(crate) fn text(&self, decimals: usize) -> String {
        format!("{:.decimals$} ({:.decimals$}–{:.decimals$})", self.at(50), self.at(25), self.at(75))
    }
}

pub(crate) struct Results {
    pub(crate) names: Vec<&'static str>,
    rounds: Vec<Round>,
}

type Round = BTreeMap<&'static str, Sample>;

impl Results {
    pub(crate) fn measure(cases: &[Case], workers: u16) -> Self {
        let rounds =
            (0..setting("STARTS", DEFAULT_STARTS)).flat_map(|_| Self::rounds_of_one_start(cases, workers));
        Self { names: cases.iter().map(|case| case.name).collect(), rounds: rounds.collect() }
    }

    /// Each round has every case, so that the machine's drift falls on all alike. The order is random, because in a
    /// fixed one a case's place moves its time by about 2%.
    fn rounds_of_one_start(cases: &[Case], workers: u16) -> Vec<Round> {
        let is_shared = !cases[0].bootstrap.is_null();
        let envoy = is_shared.then(|| PlainEnvoy::with_workers(joint_bootstrap(cases), workers));
        let envoy_id = envoy.as_ref().map(|envoy| envoy.process.id());
        let mut order = Vec::from_iter(cases);
        fastrand::shuffle(&mut order);
        let mut order: Vec<_> = order.into_iter().map(|case| (case, case.warm_up())).collect();
        let rounds = (0..setting("ROUNDS", DEFAULT_ROUNDS)).map(|_| {
            fastrand::shuffle(&mut order);
            order.iter_mut().map(|(case, load)| (case.name, case.round(load, envoy_id))).collect()
        });
        rounds.collect()
    }

    /// A figure that is worked out within each round.
    pub(crate) fn paired(&self, figure: impl Fn(&dyn Fn(&str) -> Sample) -> f64) -> Spread {
        Spread::of(self.rounds.iter().map(|round| figure(&|name| round[name])))
    }
}
