//! Lowers a RateLimitPolicy or a TokenRateLimitPolicy.

use postern_api::decode::{Unknown, decode};
use postern_api::spec::{
    Algorithm, Consistency, ErrorFormat, LimitBody, LimitScope, LimitSpec, OnOutage, Pattern,
    QuotaHeadersSpec, SharedBy,
};
use postern_api::{Field, Problem};
use postern_shared::config::{self, QuotaHeaders};
use postern_shared::expr::{Attribute, Scope};
use serde_json::Value as Json;

use super::limit_values::{amount, counter, reads_response, refuse_reply, refuse_usage};
use super::lowering::Lowering;
use super::rates::{Rates, maximum};
use super::reply::reply;
use super::usage::{self, Pointers};
use super::weight::NODE_BYTES;
use super::{Content, Dialect, LimitTiming, PolicyBody};

/// What a policy says of all its limits.
struct Common {
    /// How many of the policy's reads are those of its `when`.
    reads_of_when: usize,
    quota_headers: QuotaHeaders,
    llm_errors: bool,
    totals: Pointers,
}

impl PolicyBody for LimitBody {
    const FAILS_CLOSED: bool = false;
    const WHEN_SCOPE: Scope = Scope::Limit;

    fn when(&self) -> &[Pattern] {
        &self.when
    }

    fn lower(&self, field: &Field, lowering: &mut Lowering<'_>) -> Result<(), Problem> {
        let extraction = field.key("dataExtraction");
        if self.data_extraction.is_some() && !lowering.key.kind.counts_tokens() {
            return Err(extraction.invalid(format!("a {} has no `dataExtraction`", lowering.key.kind.name)));
        }
        let (limited_field, field) = (field.key("response").key("limited"), field.key("limits"));
        if self.limits.is_empty() {
            return Err(field
                .invalid("the policy has no limits")
                .hint("add one with `rates: [{limit: 100, window: 1m}]`"));
        }
        refuse_reply(&lowering.policy.reads, &lowering.policy.gate_field)?;
        let quota_headers = match self.response.as_ref().and_then(|response| response.quota_headers) {
            None | Some(QuotaHeadersSpec::Tightest) => QuotaHeaders::Tightest,
            Some(QuotaHeadersSpec::All) => QuotaHeaders::All,
            Some(QuotaHeadersSpec::Standard) => QuotaHeaders::Standard,
            Some(QuotaHeadersSpec::None) => QuotaHeaders::None,
        };
        let common = Common {
            reads_of_when: lowering.policy.reads.len(),
            quota_headers,
            llm_errors: self.response.as_ref().and_then(|response| response.error_format)
                == Some(ErrorFormat::Llm),
            // A mistake in a pointer must not lift the limits.
            totals: usage::extracted_totals(self.data_extraction.as_ref(), &extraction)
                .map_err(|problem| lowering.problems.push(problem))
                .unwrap_or_default(),
        };
        for (name, json) in &self.limits {
            lowering.add("limit", name, field.key(name), |lowering, field| {
                limit(name, &json.0, field, &common, lowering)
            });
        }
        if let Some(spec) = self.response.as_ref().and_then(|response| response.limited.as_ref()) {
            // A mistake in the wording must not lift the limits.
            let first_read = lowering.policy.reads.len();
            let lowered = reply(spec, &limited_field, lowering);
            match refuse_reply(&lowering.policy.reads[first_read..], &limited_field).and(lowered) {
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
    &Common { reads_of_when, quota_headers, llm_errors, ref totals }: &Common,
    lowering: &mut Lowering<'_>,
) -> Result<Content, Problem> {
    let spec: LimitSpec = decode(json, field, Unknown::Refuse, &[])?;
    let counts_tokens = lowering.key.kind.counts_tokens();
    let foreign = [
        ("usage", spec.usage.is_some() && !counts_tokens),
        ("inFlight", spec.in_flight.is_some() && counts_tokens),
        ("reservation", spec.reservation.is_some() && !counts_tokens),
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
    let cost = spec.cost.as_ref().filter(|_| !counts_tokens);
    let cost = cost.map(|json| amount(&json.0, &field.key("cost"), lowering)).transpose()?;
    refuse_reply(&lowering.policy.reads[first_read..], field)?;
    let when = lowering.conditions(&spec.when, &field.key("when"), Scope::Limit)?;
    refuse_usage(&lowering.policy.reads[first_read..], &field.key("when"))?;
    let usage = counts_tokens.then(|| usage::usage(&spec, totals, field, lowering)).transpose()?;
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
        usage,
        cost,
        sliding: spec.algorithm == Some(Algorithm::Sliding),
        eventual: spec.consistency == Some(Consistency::Eventual),
        counts_replies,
        shared_by_policy: spec.shared_by.unwrap_or(default_sharing) == SharedBy::Policy,
        before_auth: spec.before_auth.unwrap_or(false),
        replica_only: spec.scope == Some(LimitScope::Replica),
        refuse_in_outage: spec.on_outage == Some(OnOutage::Refuse),
        quota_headers,
        llm_errors,
    };
    // Each limit keeps its own copy of what the policy's `when` reads.
    lowering.weigh(NODE_BYTES * reads_of_when, field)?;
    let reads = [&lowering.policy.reads[..reads_of_when], &lowering.policy.reads[first_read..]].concat();
    let reads_auth = reads.iter().any(|read| matches!(read.attribute, Attribute::Auth(_)));
    let reads_body = reads.iter().any(|read| read.attribute.is_of_body());
    if limit.before_auth && reads_body {
        let problem =
            field.key("beforeAuth").invalid("the limit reads the body, which is read after authentication");
        return Err(problem.hint("remove `beforeAuth`"));
    }
    let may_come_first = spec.before_auth.is_none() && !reads_body;
    // It then counts Postern's own refusals too, and stops a client that guesses from learning that it was right.
    limit.before_auth |= counts_replies && !reads_auth && may_come_first;
    if limit.before_auth && reads_auth {
        let problem = field
            .key("beforeAuth")
            .invalid("the limit reads `auth`, which is not known before authentication");
        return Err(problem.hint("count by `source.ip`, or remove `beforeAuth`"));
    }
    let as_kuadrant = may_come_first && !counts_tokens && lowering.policy.dialect == Dialect::KuadrantV1;
    Ok(Content::Limit(Box::new(limit), LimitTiming { as_kuadrant, reads }))
}
