//! Turns final verdicts, and what replies have used, into the rows that the hub is told of.

use postern_shared::config::Index;
use postern_shared::hub::usage::{self, Key, Totals};

use super::attribution::{Attribution, short_line};
use super::decision::Decision;
use super::host::Host;
use super::hub::HubClient;
use super::limit::Spending;
use super::loaded::LoadedConfig;
use super::verdict::Outcome;

#[derive(Clone, Copy)]
pub(super) struct Accounting<'a> {
    pub(super) config: &'a LoadedConfig,
    pub(super) hub: &'a HubClient,
    pub(super) host: &'a dyn Host,
}

impl Accounting<'_> {
    /// `requests` is 0 for a dry run's later decision on a request that has been counted.
    #[inline(never)]
    pub(super) fn decision(self, decision: &mut Decision<'_>, requests: u64) {
        let attribution = decision.attribution.as_deref();
        if let Some((bucket, reset_seconds)) = attribution.and_then(|it| it.full_bucket.as_ref()) {
            self.hub.count_full_bucket(bucket, *reset_seconds);
        }
        let outcome = decision.outcome();
        // A request that is bound to nothing has no route, or has one of another Gateway's.
        let is_ours = decision.rule.or(decision.plan).is_some() || decision.refusal.is_some();
        let is_counted = is_ours && !matches!(outcome, Outcome::Answered | Outcome::NoRoute);
        let Some(mut key) = self.key(decision.rule, attribution, outcome).filter(|_| is_counted) else {
            return;
        };
        match (&decision.refusal, &mut decision.meter) {
            (Some(refusal), _) => {
                key.rule = refusal.check.unwrap_or_default().to_owned();
                if key.day.is_some() {
                    self.hub.sample_refusal(usage::Refusal {
                        time_ms: self.host.now_ms(),
                        status: refusal.status.into(),
                        route: key.route.clone(),
                        subject: key.subject.clone(),
                        policy: refusal.policy.unwrap_or_default().to_owned(),
                        rule: key.rule.clone(),
                        reason: short_line(refusal.cause()),
                    });
                }
            }
            // The request is counted with its tokens, since only its reply may name the model.
            (None, Some(meter)) => return meter.count_under(key, requests),
            (None, None) => {}
        }
        self.count(key, [requests, 0, 0]);
    }

    #[inline(never)]
    pub(super) fn pass(self, rule: Index, attribution: Option<&Attribution>) {
        if let Some(key) = self.key(Some(rule), attribution, Outcome::Allowed) {
            self.count(key, [1, 0, 0]);
        }
    }

    pub(super) fn spending(self, Spending { key, totals }: Spending) {
        self.count(key, totals);
    }

    /// `None` if the Gateway counts nothing. Metrics alone are of the requests that have a policy.
    fn key(self, rule: Option<Index>, attribution: Option<&Attribution>, outcome: Outcome) -> Option<Key> {
        let reports = &self.config.reports;
        if !reports.usage && (reports.labels.is_empty() || attribution.is_none()) {
            return None;
        }
        let Attribution { subject, plan, model, labels, .. } = attribution.cloned().unwrap_or_default();
        let target = self.config.target(rule);
        Some(Key {
            day: reports.usage.then(|| self.hub.today(self.host)),
            owner: target.owner.tag,
            route: target.rule.map(|rule| rule.route.clone()).unwrap_or_default(),
            subject: subject.filter(|_| reports.usage).unwrap_or_default(),
            plan,
            model,
            outcome: outcome.name().to_owned(),
            rule: String::new(),
            labels,
        })
    }

    fn count(self, mut key: Key, totals: Totals) {
        for (name, expression) in &self.config.reports.labels {
            if expression.is_none() && !key.model.is_empty() {
                key.labels.push((name.clone(), key.model.clone()));
            }
        }
        if totals != [0; 3] {
            self.hub.count_usage(key, totals);
        }
    }
}
