//! The metrics that come of proxies' reports: for Gateways that count usage, or have a TelemetryPolicy.
//!
//! Clients choose many of the labels' values, so each tenant of a Gateway has a bound of its own on them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use postern_shared::hub::usage::{Key, OTHER_SUBJECTS, Report, Totals};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric as _};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;

const VALUES_OF_A_LABEL: usize = 200;
const SERIES_OF_A_TENANT: usize = 5_000;
/// A series that has not risen for this long makes room for others.
const IDLE: Duration = Duration::from_secs(3600);
const SWEEP_PERIOD: Duration = Duration::from_secs(60);
const FAMILIES: [(&str, &str); 3] = [
    ("usage_requests", "Requests, by their outcome"),
    ("usage_tokens", "Tokens that language models have reported"),
    ("usage_cost", "What those tokens have cost"),
];

type Labels = Vec<(String, String)>;

/// Clones share their counts. The key is a Gateway, and what stands for a tenant of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct UsageMetrics(Arc<Mutex<HashMap<(String, u64), Tenant>>>);

#[derive(Debug)]
struct Tenant {
    series: HashMap<Labels, (Totals, Instant)>,
    /// By label, and with when each was last seen.
    values: HashMap<String, HashMap<String, Instant>>,
    swept: Instant,
}

impl Tenant {
    fn new(now: Instant) -> Self {
        Self { series: HashMap::new(), values: HashMap::new(), swept: now }
    }

    fn sweep(&mut self, now: Instant) {
        if now < self.swept + SWEEP_PERIOD {
            return;
        }
        self.swept = now;
        self.series.retain(|_, (_, risen)| now < *risen + IDLE);
        self.values.retain(|_, values| {
            values.retain(|_, seen| now < *seen + IDLE);
            !values.is_empty()
        });
    }

    fn bounded<'a>(&mut self, label: &str, value: &'a str, now: Instant) -> &'a str {
        let values = self.values.entry(label.to_owned()).or_default();
        if values.len() >= VALUES_OF_A_LABEL && !values.contains_key(value) {
            return OTHER_SUBJECTS;
        }
        values.insert(value.to_owned(), now);
        value
    }

    fn add(&mut self, gateway: &str, key: &Key, totals: Totals, now: Instant) {
        self.sweep(now);
        let pair = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let fixed =
            [("gateway", gateway), ("route", &key.route), ("outcome", &key.outcome), ("rule", &key.rule)];
        let fixed: Labels = fixed.into_iter().filter(|(_, value)| !value.is_empty()).map(pair).collect();
        let own = [("subject", key.subject.as_str()), ("plan", &key.plan), ("model", &key.model)];
        let stated = key.labels.iter().map(|(name, value)| (name.as_str(), value.as_str()));

        let mut labels = fixed.clone();
        // A TelemetryPolicy's label takes the place of one that usage would add.
        for (name, value) in stated.chain(own.into_iter().filter(|_| key.day.is_some())) {
            if !value.is_empty() && labels.iter().all(|(known, _)| known != name) {
                labels.push(pair((name, self.bounded(name, value, now))));
            }
        }
        labels.sort();
        if self.series.len() >= SERIES_OF_A_TENANT && !self.series.contains_key(&labels) {
            labels = fixed;
            labels.sort();
        }
        let (sums, risen) = self.series.entry(labels).or_insert(([0; 3], now));
        *risen = now;
        for (sum, more) in sums.iter_mut().zip(totals) {
            *sum = sum.saturating_add(more);
        }
    }
}

impl UsageMetrics {
    pub(crate) fn count(&self, report: &Report) {
        let (mut tenants, now) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        for (key, totals) in &report.rows {
            let tenant =
                tenants.entry((report.gateway.clone(), key.owner)).or_insert_with(|| Tenant::new(now));
            tenant.add(&report.gateway, key, *totals, now);
        }
    }
}

impl Collector for UsageMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> std::fmt::Result {
        let (mut tenants, now) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        tenants.retain(|_, tenant| {
            tenant.sweep(now);
            !tenant.series.is_empty()
        });
        for (position, (name, help)) in FAMILIES.into_iter().enumerate() {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (labels, (totals, _)) in tenants.values().flat_map(|tenant| &tenant.series) {
                if totals[position] > 0 {
                    ConstCounter::new(totals[position]).encode(family.encode_family(labels)?)?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_past_the_bound_count_as_one_until_idle_ones_make_room() {
        let start = Instant::now();
        let mut tenant = Tenant::new(start);
        let key =
            |number: usize| Key { labels: vec![("user".to_owned(), number.to_string())], ..Key::default() };
        for number in 0..VALUES_OF_A_LABEL + 50 {
            tenant.add("a/b", &key(number), [1, 0, 0], start);
        }
        let count = |tenant: &Tenant, value: &str| {
            let series = tenant.series.iter().find(|(labels, _)| labels.iter().any(|(_, it)| it == value));
            series.map(|(_, (totals, _))| totals[0])
        };
        assert_eq!((tenant.series.len(), count(&tenant, OTHER_SUBJECTS)), (VALUES_OF_A_LABEL + 1, Some(50)));

        tenant.add("a/b", &key(9999), [1, 0, 0], start + IDLE);

        assert_eq!((tenant.series.len(), count(&tenant, "9999")), (1, Some(1)));
    }
}
