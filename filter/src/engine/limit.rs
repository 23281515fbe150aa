//! Rate limits: which buckets a request draws on, and charging all of them or none.

mod table;

use std::hash::Hasher;

use postern_shared::config::{self, Checks, Config, Rate, Rule};
use postern_shared::expr::{Expression, ParseError, Predicate, Scope, Value};
use siphasher::sip128::{Hasher128, SipHasher13};

use super::exchange::{Exchange, View};
use super::load::{Gate, Parser, resolve};
use super::{Engine, LoadError, Outcome, Quota, Refusal};
use table::{Bucket, Level, Table, TakeError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    BeforeAuth,
    AfterAuth,
}

pub(super) struct Limits {
    layers: Vec<Layer>,
    table: Table,
}

struct Layer {
    gate: Gate,
    overrides: bool,
    limits: Vec<Limit>,
    reads_path: bool,
}

struct Limit {
    name: String,
    rates: Vec<Rate>,
    when: Predicate,
    counters: Vec<Expression>,
    cost: Option<Expression>,
    shared_by_policy: bool,
    phase: Phase,
    /// Has been fed what makes this limit itself: not its maximum, so that editing that keeps the count.
    identity: SipHasher13,
}

/// A bucket that a request draws on.
pub(super) struct Demand<'e> {
    policy: &'e str,
    limit: &'e str,
    bucket: Bucket,
}

/// What a request has been charged so far.
#[derive(Default)]
pub(super) struct Tab {
    charged: Vec<(Bucket, Level)>,
    refused: Option<Quota>,
    now_ms: u64,
    evictions: u32,
}

impl Tab {
    /// The bucket that refused, or else the one with least left.
    pub(super) fn quota(&self) -> Option<Quota> {
        let quotas = self.charged.iter().map(|(bucket, level)| quota(bucket, level, self.now_ms));
        self.refused.or_else(|| quotas.min_by_key(|quota| (quota.remaining, u64::MAX - quota.reset_seconds)))
    }

    pub(super) fn evictions(&self) -> u32 {
        self.evictions
    }
}

fn quota(bucket: &Bucket, level: &Level, now_ms: u64) -> Quota {
    // Another worker may have opened the window by a slightly later clock reading.
    let reset_ms = level.ends_ms.saturating_sub(now_ms).min(bucket.rate.window_ms);
    Quota {
        limit: bucket.rate.limit,
        remaining: bucket.rate.limit.saturating_sub(level.used),
        reset_seconds: reset_ms.div_ceil(1000).max(1),
    }
}

impl Limits {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        let layers = config.limits.iter().map(|layer| {
            let mut parser = Parser::new(Scope::Limit);
            Ok(Layer {
                gate: parser.gate(&layer.gate)?,
                overrides: layer.overrides,
                limits: layer
                    .limits
                    .iter()
                    .map(|limit| Limit::load(limit, &config.salt, &mut parser))
                    .collect::<Result<_, _>>()?,
                reads_path: parser.read_the_path(),
            })
        });
        Ok(Self { layers: layers.collect::<Result<_, ParseError>>()?, table: Table::default() })
    }

    /// A limit applies unless its conditions are plainly false under every reading of the path.
    pub(super) fn demands<'e>(
        &'e self,
        engine: &'e Engine,
        checks: &Checks,
        phase: Phase,
        view: View<'_>,
        readings: &[String],
        rule: Option<&Rule>,
    ) -> Vec<Demand<'e>> {
        let mut demands = Vec::new();
        for (policy, layer) in resolve(&self.layers, &checks.limits) {
            let policy = engine.policy(policy);
            let others = readings.iter().rev().filter(|_| layer.reads_path).map(String::as_str);
            // The plainest reading first, so that respelling a path opens no new bucket.
            let views =
                others.chain([view.path]).map(|path| View { path, overriding: layer.overrides, ..view });
            for limit in layer.limits.iter().filter(|limit| limit.phase == phase) {
                let applies = |view: &View<'_>| {
                    layer.gate.applies(view) != Ok(false) && limit.when.evaluate(view) != Ok(false)
                };
                match views.clone().find(applies) {
                    Some(view) => demands.extend(limit.buckets(policy, rule, &view).map(|bucket| Demand {
                        policy,
                        limit: &limit.name,
                        bucket,
                    })),
                    None => view
                        .exchange
                        .note("limit", || format!("\"{}\" of {policy}: skipped by its `when`", limit.name)),
                }
            }
        }
        demands
    }

    /// Charges every demand, or else gives back all that is on the tab.
    pub(super) fn charge<'e>(
        &self,
        exchange: &Exchange<'_>,
        demands: &[Demand<'e>],
        tab: &mut Tab,
    ) -> Result<(), Refusal<'e>> {
        if demands.is_empty() {
            return Ok(());
        }
        tab.now_ms = exchange.now_ms();
        self.take_all(exchange, demands, tab).inspect_err(|_| self.refund(exchange, tab))
    }

    fn take_all<'e>(
        &self,
        exchange: &Exchange<'_>,
        demands: &[Demand<'e>],
        tab: &mut Tab,
    ) -> Result<(), Refusal<'e>> {
        let (host, now_ms) = (exchange.host, tab.now_ms);
        // Looking first keeps a flood at one exhausted bucket from touching the others at all.
        let shards: Vec<_> =
            demands.iter().map(|demand| self.table.read(host, &demand.bucket, now_ms)).collect();
        let full =
            demands.iter().zip(&shards).filter(|(demand, shard)| !demand.bucket.has_room(&shard.level));
        if let Some((demand, shard)) = full.max_by_key(|(_, shard)| shard.level.ends_ms) {
            return Err(refuse(exchange, demand, &shard.level, tab));
        }
        for (demand, shard) in demands.iter().zip(shards) {
            let (level, evicted) = match self.table.take(host, &demand.bucket, now_ms, shard) {
                Ok(taken) => taken,
                Err(TakeError::Full(level)) => return Err(refuse(exchange, demand, &level, tab)),
                Err(TakeError::Contended) => {
                    return Err(Refusal::new(Outcome::Closed, "the limit could not be counted")
                        .by(demand.policy, Some(demand.limit)));
                }
            };
            exchange.note("limit", || demand.describe(&level));
            tab.evictions += u32::from(evicted);
            tab.charged.push((demand.bucket, level));
        }
        Ok(())
    }

    pub(super) fn refund(&self, exchange: &Exchange<'_>, tab: &mut Tab) {
        for (bucket, level) in tab.charged.drain(..) {
            self.table.give_back(exchange.host, &bucket, tab.now_ms, level.ends_ms);
        }
    }
}

fn refuse<'e>(exchange: &Exchange<'_>, demand: &Demand<'e>, level: &Level, tab: &mut Tab) -> Refusal<'e> {
    exchange.note("limit", || format!("{}; no room for this request", demand.describe(level)));
    let quota = *tab.refused.insert(quota(&demand.bucket, level, tab.now_ms));
    let reason = format!("over the limit \"{}\" of {}", demand.limit, describe_rate(demand.bucket.rate));
    Refusal {
        headers: vec![("retry-after".to_owned(), quota.reset_seconds.to_string())],
        body: Some("Too Many Requests\n".to_owned()),
        ..Refusal::new(Outcome::Limited, reason).by(demand.policy, Some(demand.limit))
    }
}

fn describe_rate(Rate { limit, window_ms }: Rate) -> String {
    let units = [(3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) = units.into_iter().find(|(size, _)| window_ms % size == 0).unwrap_or((1, "ms"));
    format!("{limit} per {}{unit}", window_ms / size)
}

impl Demand<'_> {
    fn describe(&self, level: &Level) -> String {
        format!(
            "\"{}\" of {}: {} used of {}",
            self.limit,
            self.policy,
            level.used,
            describe_rate(self.bucket.rate)
        )
    }
}

/// Feeds `text` so that no two sequences of texts run together.
fn feed(hasher: &mut SipHasher13, text: &str) {
    hasher.write(text.as_bytes());
    hasher.write(&[0xff]);
}

impl Limit {
    fn load(limit: &config::Limit, salt: &str, parser: &mut Parser) -> Result<Self, ParseError> {
        let mut identity = SipHasher13::new();
        for part in [salt, &limit.name, &serde_json::to_string(&limit.counters).unwrap_or_default()] {
            feed(&mut identity, part);
        }
        Ok(Self {
            name: limit.name.clone(),
            rates: limit.rates.clone(),
            when: parser.predicate(&limit.when)?,
            counters: limit
                .counters
                .iter()
                .map(|counter| parser.expression(counter))
                .collect::<Result<_, _>>()?,
            cost: parser.optional(limit.cost.as_ref())?,
            shared_by_policy: limit.shared_by_policy,
            phase: if limit.before_auth { Phase::BeforeAuth } else { Phase::AfterAuth },
            identity,
        })
    }

    fn buckets(
        &self,
        policy: &str,
        rule: Option<&Rule>,
        view: &View<'_>,
    ) -> impl Iterator<Item = Bucket> + use<'_> {
        let mut scope = self.identity;
        feed(&mut scope, policy);
        let rule = rule.filter(|_| !self.shared_by_policy);
        feed(&mut scope, rule.map_or("", |rule| &rule.route));
        scope.write(&[u8::from(rule.is_some_and(|rule| rule.grpc))]);
        let identity = self.with_counters(scope, view).unwrap_or_else(|| {
            view.exchange.note("limit", || {
                format!("\"{}\" of {policy}: a counter has no value, so the shared bucket is used", self.name)
            });
            scope
        });
        let cost = self.cost.as_ref().and_then(|cost| whole_number(&cost.evaluate(view).ok()?)).unwrap_or(1);
        self.rates.iter().map(move |rate| {
            let mut identity = identity;
            identity.write(&rate.window_ms.to_le_bytes());
            Bucket { id: identity.finish128().as_bytes(), rate: *rate, cost }
        })
    }

    fn with_counters(&self, mut identity: SipHasher13, view: &View<'_>) -> Option<SipHasher13> {
        for counter in &self.counters {
            feed(&mut identity, &counter.evaluate(view).ok().filter(|value| !value.is_null())?.text());
        }
        Some(identity)
    }
}

/// Fractions round up. A negative cost would be a refund that the client writes for itself.
fn whole_number(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (number >= 0.0).then(|| number.ceil() as u64)
}
