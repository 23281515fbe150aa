//! Lowers Kuadrant's PlanPolicy: each plan is a tier, and a limit on the callers of that tier.

use postern_api::decode::{Unknown, decode};
use postern_api::spec::{Pattern, PlanBody, PlanLimitsSpec, PlanSpec};
use postern_api::{Field, Problem};
use postern_shared::config::{Limit, Rate, Tier};
use postern_shared::expr::Scope;
use serde_json::{Value as Json, json};

use super::lowering::Lowering;
use super::rates::{maximum, rate, tightest};
use super::{Content, LimitTiming, PolicyBody};

impl PolicyBody for PlanBody {
    const FAILS_CLOSED: bool = false;
    const WHEN_SCOPE: Scope = Scope::Limit;

    fn when(&self) -> &[Pattern] {
        &[]
    }

    fn lower(&self, field: &Field, lowering: &mut Lowering<'_>) -> Result<(), Problem> {
        let field = field.key("plans");
        if self.plans.is_empty() {
            return Err(field
                .invalid("the policy has no plans")
                .hint("add one with a `tier` and a `predicate`"));
        }
        for (position, json) in self.plans.iter().enumerate() {
            // Kuadrant makes a RateLimitPolicy of the same name, with a limit that has the tier's bare name.
            // Under that name, a request would be charged to one bucket twice.
            let name = format!("tier {}", json.0["tier"].as_str().unwrap_or_default());
            lowering.add("limit", &name, field.index(position), |lowering, field| {
                plan(&name, &json.0, field, lowering)
            });
        }
        Ok(())
    }
}

fn plan(name: &str, json: &Json, field: &Field, lowering: &mut Lowering<'_>) -> Result<Content, Problem> {
    let PlanSpec { tier, predicate, limits } = decode(json, field, Unknown::Refuse, &[])?;
    if tier.is_empty() || lowering.policy.tiers.iter().any(|earlier| earlier.name == tier) {
        return Err(field.key("tier").invalid("each plan needs a name of its own"));
    }
    let rates = rates(&limits.unwrap_or_default(), &field.key("limits"))?;
    let first_read = lowering.policy.reads.len();
    let mut condition = |predicate, scope| {
        lowering.condition(&Pattern { predicate: Some(predicate), ..Pattern::default() }, field, scope)
    };
    let is_a_member = condition(predicate, Scope::Auth)?;
    let is_on_it =
        condition(format!("auth.{}.{} == {}", Tier::EXPORT, Tier::FIELD, json!(tier)), Scope::Limit)?;
    lowering.policy.tiers.push(Tier { name: tier, when: vec![is_a_member] });
    let limit = Limit { name: name.to_owned(), rates, when: vec![is_on_it], ..Limit::default() };
    let reads = lowering.policy.reads[first_read..].to_vec();
    Ok(Content::Limit(Box::new(limit), LimitTiming { as_kuadrant: false, reads }))
}

/// As in Kuadrant, these windows have fixed lengths, and do not follow the calendar.
fn rates(limits: &PlanLimitsSpec, field: &Field) -> Result<Vec<Rate>, Problem> {
    let named = [
        ("daily", limits.daily, 24),
        ("weekly", limits.weekly, 168),
        ("monthly", limits.monthly, 730),
        ("yearly", limits.yearly, 8760),
    ];
    let named = named.into_iter().filter_map(|(key, limit, hours)| {
        Some(maximum(limit?, &field.key(key)).map(|limit| Rate { limit, window_ms: hours * 3_600_000 }))
    });
    let custom = limits.custom.iter().enumerate();
    let custom = custom.map(|(position, spec)| rate(spec, &field.key("custom").index(position), false));
    named.chain(custom).collect::<Result<_, _>>().map(tightest)
}
