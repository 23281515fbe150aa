//! Rate limits: which buckets a request draws on.

mod calendar;
mod counters;
mod headers;
mod identity;
mod meter;
mod permits;
mod rate;
mod replies;
mod reservation;
mod saved;
mod saved_request;
mod slices;
mod sliding;
mod stores;
mod tiers;
mod tokens;

pub(super) use counters::Counters;
pub(super) use identity::KeptIdentity;
pub(super) use meter::Spending;
pub use meter::UsageTracker;
pub use permits::Permits;
pub use replies::ReplyCharges;
pub(super) use reservation::Reservation;
pub(super) use saved::SavedHit;
pub(super) use slices::Slices;
pub(super) use stores::Stores;

use std::hash::Hasher;
use std::rc::Rc;

use postern_shared::config::{self, Config, QuotaHeaders, Rule};
use postern_shared::expr::{Attribute, Expression, ParseError, Predicate, Read, Scope, Value};
use postern_shared::hub::MAX_LABEL_BYTES;
use siphasher::sip128::SipHasher13;
use smallvec::SmallVec;

use super::auth_context::AuthContext;
use super::body::BodyReads;
use super::bucket::Bucket;
use super::context::{EvalContext, RequestContext};
use super::load::{LoadError, resolve};
use super::parser::{Parser, Precondition};
use super::plan::Checks;
use super::policy_names::{PolicyName, PolicyNames};
use super::reply::Reply;
use super::tenants::{Target, Tenants};
use super::verdict::{Outcome, Refusal};
use super::wait::PendingLease;
use identity::feed;
use rate::{LoadedRate, whole_number};
use replies::SavedCondition;
use saved_request::SavedRequest;
use tiers::Tiers;
use tokens::{Price, TokenRules};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    BeforeAuth,
    AfterAuth,
}

pub(super) struct Limits {
    layers: Vec<Layer>,
    has_tiers: bool,
    /// For each declared tenant.
    shares: Vec<Option<Limit>>,
}

/// Whose policies and routes a request's buckets belong to.
#[derive(Clone, Copy)]
pub(super) struct Owners<'e> {
    pub(super) policies: &'e PolicyNames,
    pub(super) tenants: &'e Tenants,
    pub(super) target: Target<'e>,
}

struct Layer {
    gate: Precondition,
    overrides: bool,
    limits: Vec<Limit>,
    tiers: Option<Tiers>,
    has_limit_before_auth: bool,
    has_token_limit: bool,
    reads_path: bool,
    body_reads: BodyReads,
}

struct Limit {
    name: String,
    rates: Vec<LoadedRate>,
    when: Rc<Predicate>,
    /// What `when` reads, if it reads the response.
    read_before_reply: Option<Vec<Attribute>>,
    counters: Vec<Expression>,
    cost: Option<Expression>,
    /// It is present if the limit counts what replies use.
    tokens: Option<Box<TokenRules>>,
    shared_by_policy: bool,
    replica_only: bool,
    refuse_in_outage: bool,
    phase: Phase,
    quota_headers: QuotaHeaders,
    llm_errors: bool,
    /// Changes to its 429.
    limited: Option<Rc<Reply>>,
    /// For each counter, this says whether the hub may be told its value, because that cannot be a credential.
    shows_values: Vec<bool>,
    /// Has been fed what makes this limit itself: not its maximum, so that editing that keeps the count.
    identity: SipHasher13,
}

/// A bucket that a request draws on.
pub(super) struct Hit<'e> {
    policy: &'e PolicyName,
    limit: &'e Limit,
    /// It is absent if all of the policy's routes share the bucket.
    rule: Option<&'e Rule>,
    /// The counters' values, if the hub may be told any of them.
    values: Option<Rc<[Value]>>,
    bucket: Bucket,
    /// It is present if the response decides whether the request is charged.
    reply_condition: Option<Rc<SavedCondition>>,
    price: Option<Rc<Price>>,
}

/// Most requests have no more than these, and so allocate nothing for them.
pub(super) type Hits<'e> = SmallVec<[Hit<'e>; 2]>;

impl<'e> Hit<'e> {
    pub(super) fn counts_tokens(&self) -> bool {
        self.limit.tokens.is_some()
    }

    pub(super) fn asks_for_usage(&self) -> bool {
        self.limit.asks_for_usage()
    }

    /// A later request is in another bucket.
    pub(super) fn period_end_ms(&self) -> u64 {
        self.bucket.period_end_ms
    }

    /// Whether the response, or the request's end, must be seen.
    fn outlasts_its_decision(&self) -> bool {
        self.reply_condition.is_some() || self.bucket.in_flight
    }

    fn pending_lease(&self) -> PendingLease {
        PendingLease { bucket: self.bucket, label: self.label() }
    }

    /// Slices are counted in requests, so they serve no limit with another unit.
    fn may_use_a_slice(&self) -> bool {
        self.limit.tokens.is_none() && self.limit.cost.is_none() && !self.outlasts_its_decision()
    }

    fn closed(&self, reason: &'static str) -> Refusal<'e> {
        Refusal::new(Outcome::Closed, reason).by(self.policy, Some(&self.limit.name))
    }

    /// What `postern limits` calls the bucket.
    fn label(&self) -> String {
        let mut label = String::with_capacity(MAX_LABEL_BYTES / 4);
        label.extend([&**self.policy, " ", &self.limit.name]);
        if let Some(rule) = self.rule.filter(|rule| !rule.route.is_empty()) {
            label.extend([" on ", &rule.route]);
        }
        for (value, is_shown) in
            self.values.iter().flat_map(|values| values.iter()).zip(&self.limit.shows_values)
        {
            label.extend([" [", &if *is_shown { value.text() } else { "hidden".into() }, "]"]);
        }
        label.truncate(label.floor_char_boundary(MAX_LABEL_BYTES));
        let is_plain = label.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        if is_plain { label } else { label.replace(char::is_control, "?") }
    }
}

impl Limits {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        let layers = config.limits.iter().map(|layer| {
            let mut parser = Parser::new(Scope::Limit);
            let mut wording = Parser::new(Scope::Limit);
            let limited = layer.limited.as_ref().map(|reply| Reply::load(reply, &mut wording));
            let limited = limited.transpose()?.map(Rc::new);
            let limits = layer.limits.iter().map(|limit| {
                Ok(Limit { limited: limited.clone(), ..Limit::load(limit, config, &mut parser)? })
            });
            let limits = limits.collect::<Result<_, ParseError>>()?;
            Ok(Layer {
                limits,
                tiers: Tiers::load(&layer.tiers)?,
                gate: parser.gate(&layer.gate)?,
                overrides: layer.overrides,
                has_limit_before_auth: layer.limits.iter().any(|limit| limit.before_auth),
                has_token_limit: layer.limits.iter().any(|limit| limit.usage.is_some()),
                reads_path: parser.read_the_path(),
                body_reads: BodyReads::of(parser.reads().iter().chain(wording.reads())),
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
            has_tiers: config.limits.iter().any(|layer| !layer.tiers.is_empty()),
            layers: layers.collect::<Result<_, ParseError>>()?,
            shares: shares.collect::<Result<_, _>>()?,
        })
    }

    fn share(&self, target: Target<'_>) -> Option<(usize, &Limit)> {
        let tenant = target.owner.tenant?;
        Some((tenant, self.shares.get(tenant)?.as_ref()?))
    }

    pub(super) fn has_share(&self, target: Target<'_>) -> bool {
        self.share(target).is_some()
    }

    pub(super) fn any_before_auth(&self, checks: &Checks) -> bool {
        resolve(&self.layers, &checks.limits).any(|(_, layer)| layer.has_limit_before_auth)
    }

    pub(super) fn any_counts_tokens(&self, checks: &Checks) -> bool {
        resolve(&self.layers, &checks.limits).any(|(_, layer)| layer.has_token_limit)
    }

    pub(super) fn any_asks_for_usage(&self, checks: &Checks) -> bool {
        resolve(&self.layers, &checks.limits).flat_map(|(_, layer)| &layer.limits).any(Limit::asks_for_usage)
    }

    pub(super) fn body_reads<'a>(&'a self, checks: &'a Checks) -> impl Iterator<Item = &'a BodyReads> {
        resolve(&self.layers, &checks.limits).flat_map(|(_, layer)| {
            layer.tiers.iter().map(|tiers| &tiers.body_reads).chain([&layer.body_reads])
        })
    }

    /// Lets limits read the caller's plan, if `checks` has a PlanPolicy.
    #[inline(always)]
    pub(super) fn assign_plan(
        &self,
        checks: &Checks,
        caller: &mut AuthContext,
        eval: EvalContext<'_>,
        normalizations: &[String],
    ) {
        if self.has_tiers
            && let Some(tiers) =
                resolve(&self.layers, &checks.limits).find_map(|(_, layer)| layer.tiers.as_ref())
        {
            tiers.assign(caller, eval, normalizations);
        }
    }

    /// Adds the request's hits on its route's tenant's share of the Gateway.
    pub(super) fn demand_share<'e>(
        &'e self,
        Owners { tenants, target, .. }: Owners<'e>,
        context: &RequestContext<'_>,
        hits: &mut Hits<'e>,
    ) {
        if let Some((tenant, share)) = self.share(target) {
            // A share has no expressions, so nothing reads the path.
            let (title, eval) = (tenants.title(tenant), EvalContext::new(context, ""));
            let identity = identity::on_route(share.identity, title, None);
            share.hit(identity, title, Target { rule: None, ..target }, &eval, hits);
        }
    }

    /// A limit applies unless its conditions are plainly false under every reading of the path. One that needs a body
    /// which has not arrived is left out.
    pub(super) fn hits<'e>(
        &'e self,
        Owners { policies, tenants, target }: Owners<'e>,
        checks: &Checks,
        phase: Phase,
        eval: EvalContext<'_>,
        normalizations: &[String],
        kept_identity: Option<&KeptIdentity>,
    ) -> Hits<'e> {
        let mut hits = Hits::new();
        for (index, layer) in resolve(&self.layers, &checks.limits) {
            let whole_policy = || Target { rule: None, owner: tenants.of_policy(index) };
            let policy = policies.get(index);
            let others = normalizations.iter().rev().filter(|_| layer.reads_path).map(String::as_str);
            // The plainest reading first, so that respelling a path opens no new bucket.
            let views = others.chain([eval.path]).map(|path| EvalContext {
                path,
                overriding: layer.overrides,
                ..eval
            });
            for limit in layer.limits.iter().filter(|limit| limit.phase == phase) {
                let applies = |eval: &EvalContext<'_>| {
                    layer.gate.applies(eval) != Ok(false) && limit.when.evaluate(eval) != Ok(false)
                };
                let (asks, earlier) = (eval.context.body_asks(), hits.len());
                match views.clone().find(applies) {
                    Some(eval) => {
                        let target = if limit.shared_by_policy { whole_policy() } else { target };
                        let work_out = || identity::on_route(limit.identity, policy, target.rule);
                        let identity = match kept_identity {
                            Some(kept) => kept.get_or((index, std::ptr::from_ref(limit).addr()), work_out),
                            None => work_out(),
                        };
                        limit.hit(identity, policy, target, &eval, &mut hits);
                    }
                    None => eval
                        .context
                        .note("limit", || format!("\"{}\" of {policy}: skipped by its `when`", limit.name)),
                }
                if eval.context.body_asks() != asks {
                    hits.truncate(earlier);
                }
            }
        }
        hits
    }
}

fn is_showable(read: &Read) -> bool {
    match read.attribute {
        Attribute::Auth(_) => !read.fields.is_empty(),
        Attribute::SourceIp
        | Attribute::SourceAddress
        | Attribute::Method
        | Attribute::Host
        | Attribute::Model
        | Attribute::McpMethod
        | Attribute::McpTool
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
        let when = Rc::new(parser.predicate(&limit.when)?);
        let read_before_reply = limit
            .counts_replies
            .then(|| SavedRequest::attributes(parser.reads().get(first_read..).unwrap_or_default()));
        let (mut counters, mut shows_values) = (Vec::new(), Vec::new());
        for counter in &limit.counters {
            let first_read = parser.reads().len();
            counters.push(parser.expression(counter)?);
            shows_values
                .push(config.hub.is_some() && parser.reads().iter().skip(first_read).all(is_showable));
        }
        Ok(Self {
            counters,
            shows_values,
            name: limit.name.clone(),
            rates: limit
                .all_rates()
                .map(|rate| LoadedRate::load(&rate, limit, parser))
                .chain(limit.in_flight.map(LoadedRate::in_flight).map(Ok))
                .collect::<Result<_, _>>()?,
            when,
            read_before_reply,
            cost: parser.optional(limit.cost.as_ref())?,
            tokens: limit
                .usage
                .as_ref()
                .map(|usage| TokenRules::load(usage, parser).map(Box::new))
                .transpose()?,
            shared_by_policy: limit.shared_by_policy,
            replica_only: limit.replica_only,
            refuse_in_outage: limit.refuse_in_outage,
            phase: if limit.before_auth { Phase::BeforeAuth } else { Phase::AfterAuth },
            quota_headers: limit.quota_headers,
            llm_errors: limit.llm_errors,
            limited: None,
            identity,
        })
    }

    fn asks_for_usage(&self) -> bool {
        self.tokens.as_ref().is_some_and(|tokens| tokens.usage.asks_in_streams)
    }

    /// Whether the three headers of the tightest bucket may be about this limit.
    fn shows_quota(&self) -> bool {
        matches!(self.quota_headers, QuotaHeaders::Tightest | QuotaHeaders::All)
    }

    /// Whether the client is told of each of its buckets.
    fn lists_quota(&self) -> bool {
        matches!(self.quota_headers, QuotaHeaders::All | QuotaHeaders::Standard)
    }

    /// Adds a hit for each rate. `identity` has been fed all up to the route.
    fn hit<'e>(
        &'e self,
        mut identity: SipHasher13,
        policy: &'e PolicyName,
        Target { rule, owner }: Target<'e>,
        eval: &EvalContext<'_>,
        hits: &mut Hits<'e>,
    ) {
        let values: Option<Vec<Value>> = self
            .counters
            .iter()
            .map(|counter| counter.evaluate(eval).ok().filter(|value| !value.is_null()))
            .collect();
        let values = values.unwrap_or_else(|| {
            eval.context.note("limit", || {
                format!("\"{}\" of {policy}: a counter has no value, so the shared bucket is used", self.name)
            });
            Vec::new()
        });
        for value in values.iter() {
            feed(&mut identity, &value.text());
        }
        let values = (self.shows_values.contains(&true) && !values.is_empty()).then(|| Rc::from(values));
        let (cost, price) = match &self.tokens {
            Some(tokens) => (tokens.reservation(eval), tokens.price(eval)),
            None => (
                self.cost.as_ref().and_then(|cost| whole_number(&cost.evaluate(eval).ok()?)).unwrap_or(1),
                None,
            ),
        };
        let reply_condition = self.read_before_reply.as_ref().map(|attributes| {
            Rc::new(SavedCondition { when: self.when.clone(), request: SavedRequest::new(attributes, eval) })
        });
        hits.extend(self.rates.iter().map(|rate| Hit {
            policy,
            limit: self,
            rule,
            values: values.clone(),
            bucket: rate.bucket(identity, owner.tag, cost, eval),
            reply_condition: reply_condition.clone(),
            price: price.clone(),
        }));
    }
}
