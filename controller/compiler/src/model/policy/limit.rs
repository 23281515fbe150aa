//! Lowers a RateLimitPolicy or a TokenRateLimitPolicy.

use postern_api::decode::{Unknown, decode};
use postern_api::spec::{
    Algorithm, Consistency, CounterSpec, LimitBody, LimitScope, LimitSpec, OnOutage, Pattern,
    QuotaHeadersSpec, SharedBy, UsageSpec,
};
use postern_api::{Field, Problem};
use postern_shared::config::{self, QuotaHeaders, Usage};
use postern_shared::expr::{Attribute, Read, Scope, Source};
use serde_json::Value as Json;

use super::lowering::{Lowering, exactly_one, non_empty};
use super::rates::{Rates, maximum};
use super::reply::reply;
use super::weight::NODE_BYTES;
use super::{Content, Dialect, LimitTiming, PolicyBody};

const DEFAULT_POINTER: &str = "/usage/total_tokens";
const DEFAULT_WHEN_MISSING: u32 = 100;
const MAX_POINTERS: usize = 8;

impl PolicyBody for LimitBody {
    const FAILS_CLOSED: bool = false;
    const WHEN_SCOPE: Scope = Scope::Limit;

    fn when(&self) -> &[Pattern] {
        &self.when
    }

    fn lower(&self, field: &Field, lowering: &mut Lowering<'_>) -> Result<(), Problem> {
        let (limited_field, field) = (field.key("response").key("limited"), field.key("limits"));
        if self.limits.is_empty() {
            return Err(field
                .invalid("the policy has no limits")
                .hint("add one with `rates: [{limit: 100, window: 1m}]`"));
        }
        let reads_of_when = lowering.policy.reads.len();
        refuse_response(&lowering.policy.reads, &lowering.policy.gate_field)?;
        let quota_headers = match self.response.as_ref().and_then(|response| response.quota_headers) {
            None | Some(QuotaHeadersSpec::Tightest) => QuotaHeaders::Tightest,
            Some(QuotaHeadersSpec::All) => QuotaHeaders::All,
            Some(QuotaHeadersSpec::Standard) => QuotaHeaders::Standard,
            Some(QuotaHeadersSpec::None) => QuotaHeaders::None,
        };
        for (name, json) in &self.limits {
            lowering.add("limit", name, field.key(name), |lowering, field| {
                limit(name, &json.0, field, reads_of_when, quota_headers, lowering)
            });
        }
        if let Some(spec) = self.response.as_ref().and_then(|response| response.limited.as_ref()) {
            // A mistake in the wording must not lift the limits.
            let first_read = lowering.policy.reads.len();
            let lowered = reply(spec, &limited_field, lowering);
            match refuse_response(&lowering.policy.reads[first_read..], &limited_field).and(lowered) {
                Ok(reply) => lowering.policy.limited = Some(reply),
                Err(problem) => lowering.problems.push(problem),
            }
            lowering.policy.gate_weight.bytes += lowering.weight.bytes;
        }
        Ok(())
    }
}

fn limit(
    name: &str,
    json: &Json,
    field: &Field,
    reads_of_when: usize,
    quota_headers: QuotaHeaders,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    let spec: LimitSpec = decode(json, field, Unknown::Refuse, &[])?;
    let counts_tokens = lowering.key.kind.counts_tokens();
    let foreign = [
        ("usage", spec.usage.is_some() && !counts_tokens),
        ("inFlight", spec.in_flight.is_some() && counts_tokens),
        ("cost", spec.cost.is_some() && counts_tokens),
        ("beforeAuth", spec.before_auth.is_some() && counts_tokens),
    ];
    if let Some((name, _)) = foreign.into_iter().find(|(_, is_present)| *is_present) {
        return Err(field.key(name).invalid(format!("a {} has no `{name}`", lowering.key.kind.name)));
    }
    let selected = lowering.route_selectors(&spec.route_selectors, field)?;
    let default_sharing = if lowering.is_v1beta2() { SharedBy::Policy } else { SharedBy::Route };
    let first_read = lowering.policy.reads.len();
    let Rates { plain, variable, time_zone } = Rates::lower(&spec, field, lowering)?;
    let counters = spec
        .counters
        .iter()
        .enumerate()
        .map(|(position, json)| counter(&json.0, &field.key("counters").index(position), lowering));
    let counters = counters.collect::<Result<_, _>>()?;
    let cost = spec.cost.map(|json| cost(&json.0, &field.key("cost"), lowering)).transpose()?;
    refuse_response(&lowering.policy.reads[first_read..], field)?;
    let when = lowering.conditions(&spec.when, &field.key("when"), Scope::Limit)?;
    let counts_replies = reads_response(&lowering.policy.reads[first_read..]);
    if counts_replies && counts_tokens {
        return Err(field.key("when").invalid("a limit on tokens cannot read `response.code`"));
    }
    if counts_replies
        && spec.algorithm == Some(Algorithm::Sliding)
        && spec.consistency != Some(Consistency::Eventual)
    {
        let problem =
            field.key("algorithm").invalid("a sliding window that counts responses cannot be strict");
        return Err(problem.hint("add `consistency: Eventual`, or use a fixed window"));
    }
    if counts_replies && spec.in_flight.is_some() {
        let problem = field.key("inFlight").invalid("a request is in flight before `response.code` is known");
        return Err(problem.hint("put `inFlight` in a limit of its own"));
    }
    let mut limit = config::Limit {
        counters,
        name: name.to_owned(),
        rates: plain,
        variable_rates: variable,
        time_zone,
        in_flight: spec.in_flight.map(|most| maximum(most, &field.key("inFlight"))).transpose()?,
        when: selected.into_iter().chain(when).collect(),
        usage: counts_tokens
            .then(|| usage(spec.usage.unwrap_or_default(), &field.key("usage")))
            .transpose()?,
        cost,
        sliding: spec.algorithm == Some(Algorithm::Sliding),
        eventual: spec.consistency == Some(Consistency::Eventual),
        counts_replies,
        shared_by_policy: spec.shared_by.unwrap_or(default_sharing) == SharedBy::Policy,
        before_auth: spec.before_auth.unwrap_or(false),
        replica_only: spec.scope == Some(LimitScope::Replica),
        refuse_in_outage: spec.on_outage == Some(OnOutage::Refuse),
        quota_headers,
    };
    // Each limit keeps its own copy of what the policy's `when` reads.
    lowering.weigh(NODE_BYTES * reads_of_when, field)?;
    let reads = [&lowering.policy.reads[..reads_of_when], &lowering.policy.reads[first_read..]].concat();
    let reads_auth = reads.iter().any(|read| matches!(read.attribute, Attribute::Auth(_)));
    // It then counts Postern's own refusals too, and stops a client that guesses from learning that it was right.
    limit.before_auth |= counts_replies && !reads_auth && spec.before_auth.is_none();
    if limit.before_auth && reads_auth {
        let problem = field
            .key("beforeAuth")
            .invalid("the limit reads `auth`, which is not known before authentication");
        return Err(problem.hint("count by `source.ip`, or remove `beforeAuth`"));
    }
    let as_kuadrant =
        spec.before_auth.is_none() && !counts_tokens && lowering.policy.dialect == Dialect::KuadrantV1;
    Ok(Content::Limit(limit, LimitTiming { as_kuadrant, reads }))
}

fn reads_response(reads: &[Read]) -> bool {
    reads.iter().any(|read| read.attribute == Attribute::ResponseCode)
}

fn refuse_response(reads: &[Read], field: &Field) -> Result<(), Problem> {
    if reads_response(reads) {
        return Err(field.invalid("`response.code` can be read only by a limit's own `when`"));
    }
    Ok(())
}

fn counter(json: &Json, field: &Field, lowering: &mut Lowering<'_>) -> Result<Source, Problem> {
    if lowering.is_v1beta2() && !json.is_object() {
        return lowering.source(
            Source::Selector(decode(json, field, Unknown::Refuse, &[])?),
            field,
            Scope::Limit,
        );
    }
    if json.is_string() {
        return Err(field.malformed("expected a mapping, found text").hint("write `- expression: …`"));
    }
    let spec: CounterSpec = decode(json, field, Unknown::Refuse, &[])?;
    match (non_empty(&spec.expression), non_empty(&spec.selector)) {
        (Some(text), None) => {
            lowering.source(Source::Cel(text.to_owned()), &field.key("expression"), Scope::Limit)
        }
        (None, Some(text)) => {
            lowering.source(Source::Selector(text.to_owned()), &field.key("selector"), Scope::Limit)
        }
        _ => Err(exactly_one(field, "expression, selector")),
    }
}

fn usage(spec: UsageSpec, field: &Field) -> Result<Usage, Problem> {
    let stated = if spec.pointers.is_empty() { vec![DEFAULT_POINTER.to_owned()] } else { spec.pointers };
    let pointers = stated.iter().enumerate().map(|(position, text)| {
        let keys = text
            .strip_prefix('/')
            .map(|rest| rest.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")).collect());
        let fits = |keys: &Vec<String>| {
            position < MAX_POINTERS
                && keys.len() <= Usage::MAX_DEPTH
                && keys.iter().all(|key| key.len() <= Usage::MAX_KEY_BYTES)
        };
        let hint = format!(
            "write up to {MAX_POINTERS} like {DEFAULT_POINTER}, each of up to {} keys of {} bytes",
            Usage::MAX_DEPTH,
            Usage::MAX_KEY_BYTES
        );
        keys.filter(fits).ok_or_else(|| {
            field.key("pointers").index(position).invalid("this pointer cannot be used").hint(hint)
        })
    });
    Ok(Usage {
        pointers: pointers.collect::<Result<_, _>>()?,
        when_missing: spec.when_missing.unwrap_or(DEFAULT_WHEN_MISSING).into(),
    })
}

fn cost(json: &Json, field: &Field, lowering: &mut Lowering<'_>) -> Result<Source, Problem> {
    let text = match json {
        Json::Object(_) => return counter(json, field, lowering),
        Json::Number(_) => decode::<u32>(json, field, Unknown::Refuse, &[])?.to_string(),
        _ => decode(json, field, Unknown::Refuse, &[])?,
    };
    lowering.source(Source::Cel(text), field, Scope::Limit)
}
