//! Rate limits: which buckets a request draws on.

mod bucket;
mod counters;
mod meter;
mod tab;

pub(super) use bucket::{Bucket, Level};
pub use meter::Meter;
pub(super) use tab::{Payment, Tab};

use std::hash::Hasher;
use std::rc::Rc;

use postern_shared::config::{self, Checks, Config, Rate, Usage};
use postern_shared::expr::{Attribute, Expression, ParseError, Predicate, Read, Scope, Value};
use postern_shared::hub::MAX_LABEL_BYTES;
use siphasher::sip128::{Hasher128, SipHasher13};

use super::exchange::View;
use super::load::{Gate, Parser, resolve};
use super::tenants::Target;
use super::{Engine, LoadError, Outcome, Refusal};
use counters::Counters;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    BeforeAuth,
    AfterAuth,
}

pub(super) struct Limits {
    layers: Vec<Layer>,
    /// For each declared tenant.
    shares: Vec<Option<Limit>>,
    counters: Counters,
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
    usage: Option<Rc<Usage>>,
    shared_by_policy: bool,
    replica_only: bool,
    refuse_in_outage: bool,
    phase: Phase,
    /// The hub may be told the counters' values, because they cannot be a credential.
    shows_values: bool,
    /// Has been fed what makes this limit itself: not its maximum, so that editing that keeps the count.
    identity: SipHasher13,
}

/// A bucket that a request draws on.
pub(super) struct Demand<'e> {
    policy: &'e str,
    limit: &'e Limit,
    route: &'e str,
    values: Vec<Value>,
    bucket: Bucket,
}

impl<'e> Demand<'e> {
    pub(super) fn counts_tokens(&self) -> bool {
        self.limit.usage.is_some()
    }

    fn closed(&self, reason: &'static str) -> Refusal<'e> {
        Refusal::new(Outcome::Closed, reason).by(self.policy, Some(&self.limit.name))
    }

    /// What `postern limits` calls the bucket.
    fn label(&self) -> String {
        let mut label = format!("{} {}", self.policy, self.limit.name);
        label.extend([" on ", self.route].into_iter().filter(|_| !self.route.is_empty()));
        self.values.iter().for_each(|value| label.extend([" [", &value.text(), "]"]));
        label.truncate(label.floor_char_boundary(MAX_LABEL_BYTES));
        label.replace(char::is_control, "?")
    }
}

impl Limits {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        let layers = config.limits.iter().map(|layer| {
            let mut parser = Parser::new(Scope::Limit);
            let limits = layer.limits.iter().map(|limit| Limit::load(limit, config, &mut parser));
            Ok(Layer {
                limits: limits.collect::<Result<_, _>>()?,
                gate: parser.gate(&layer.gate)?,
                overrides: layer.overrides,
                reads_path: parser.read_the_path(),
            })
        });
        let shares = config.tenants.iter().map(|tenant| {
            let share = config::Limit {
                name: "tenant share".to_owned(),
                rates: tenant.rates.clone(),
                ..config::Limit::default()
            };
            (!share.rates.is_empty())
                .then(|| Limit::load(&share, config, &mut Parser::new(Scope::Limit)))
                .transpose()
        });
        Ok(Self {
            layers: layers.collect::<Result<_, ParseError>>()?,
            shares: shares.collect::<Result<_, _>>()?,
            counters: Counters::new(),
        })
    }

    fn share(&self, target: Target<'_>) -> Option<(usize, &Limit)> {
        let tenant = target.owner.tenant?;
        Some((tenant, self.shares.get(tenant)?.as_ref()?))
    }

    pub(super) fn has_share(&self, target: Target<'_>) -> bool {
        self.share(target).is_some()
    }

    /// Adds the request's demands on its route's tenant's share of the Gateway.
    pub(super) fn demand_share<'e>(
        &'e self,
        engine: &'e Engine,
        target: Target<'_>,
        view: &View<'_>,
        demands: &mut Vec<Demand<'e>>,
    ) {
        if let Some((tenant, share)) = self.share(target) {
            share.demand(engine.tenants.title(tenant), Target { rule: None, ..target }, view, demands);
        }
    }

    /// A limit applies unless its conditions are plainly false under every reading of the path.
    pub(super) fn demands<'e>(
        &'e self,
        engine: &'e Engine,
        checks: &Checks,
        phase: Phase,
        view: View<'_>,
        readings: &[String],
        target: Target<'e>,
    ) -> Vec<Demand<'e>> {
        let mut demands = Vec::new();
        for (policy, layer) in resolve(&self.layers, &checks.limits) {
            let whole_policy = Target { rule: None, owner: engine.tenants.of_policy(policy) };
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
                    Some(view) if limit.shared_by_policy => {
                        limit.demand(policy, whole_policy, &view, &mut demands)
                    }
                    Some(view) => limit.demand(policy, target, &view, &mut demands),
                    None => view
                        .exchange
                        .note("limit", || format!("\"{}\" of {policy}: skipped by its `when`", limit.name)),
                }
            }
        }
        demands
    }
}

/// Feeds `text` so that no two sequences of texts run together.
fn feed(hasher: &mut SipHasher13, text: &str) {
    hasher.write(text.as_bytes());
    hasher.write(&[0xff]);
}

fn is_showable(read: &Read) -> bool {
    match read.attribute {
        Attribute::Auth(_) => !read.fields.is_empty(),
        Attribute::SourceIp
        | Attribute::SourceAddress
        | Attribute::Method
        | Attribute::Host
        | Attribute::PeerUriSan => true,
        _ => false,
    }
}

impl Limit {
    fn load(limit: &config::Limit, config: &Config, parser: &mut Parser) -> Result<Self, ParseError> {
        let mut identity = SipHasher13::new();
        for part in [&config.salt, &limit.name, &serde_json::to_string(&limit.counters).unwrap_or_default()] {
            feed(&mut identity, part);
        }
        if limit.usage.is_some() {
            identity.write(b"\xfftokens");
        }
        let first_read = parser.reads().len();
        Ok(Self {
            counters: limit
                .counters
                .iter()
                .map(|counter| parser.expression(counter))
                .collect::<Result<_, _>>()?,
            shows_values: config.hub.is_some() && parser.reads().iter().skip(first_read).all(is_showable),
            name: limit.name.clone(),
            rates: limit.rates.clone(),
            when: parser.predicate(&limit.when)?,
            cost: parser.optional(limit.cost.as_ref())?,
            usage: limit.usage.clone().map(Rc::new),
            shared_by_policy: limit.shared_by_policy,
            replica_only: limit.replica_only,
            refuse_in_outage: limit.refuse_in_outage,
            phase: if limit.before_auth { Phase::BeforeAuth } else { Phase::AfterAuth },
            identity,
        })
    }

    /// Adds a demand for each rate.
    fn demand<'e>(
        &'e self,
        policy: &'e str,
        Target { rule, owner }: Target<'e>,
        view: &View<'_>,
        demands: &mut Vec<Demand<'e>>,
    ) {
        let route = rule.map_or("", |rule| &rule.route);
        let mut identity = self.identity;
        feed(&mut identity, policy);
        feed(&mut identity, route);
        identity.write(&[u8::from(rule.is_some_and(|rule| rule.grpc))]);

        let values: Option<Vec<Value>> = self
            .counters
            .iter()
            .map(|counter| counter.evaluate(view).ok().filter(|value| !value.is_null()))
            .collect();
        let mut values = values.unwrap_or_else(|| {
            view.exchange.note("limit", || {
                format!("\"{}\" of {policy}: a counter has no value, so the shared bucket is used", self.name)
            });
            Vec::new()
        });
        values.iter().for_each(|value| feed(&mut identity, &value.text()));
        values.retain(|_| self.shows_values);
        let cost = self.cost.as_ref().and_then(|cost| whole_number(&cost.evaluate(view).ok()?)).unwrap_or(1);
        demands.extend(self.rates.iter().map(|rate| {
            let mut identity = identity;
            identity.write(&rate.window_ms.to_le_bytes());
            Demand {
                policy,
                limit: self,
                route,
                values: values.clone(),
                bucket: Bucket { id: identity.finish128().as_bytes(), owner: owner.tag, rate: *rate, cost },
            }
        }));
    }
}

/// Fractions round up. A negative cost would be a refund that the client writes for itself.
fn whole_number(value: &Value) -> Option<u64> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    (number >= 0.0).then(|| number.ceil() as u64)
}
