//! Lowers the rates of a limit, of a plan, or of a Tenant.

use postern_api::spec::{Algorithm, LimitRateSpec, LimitSpec, MAX_LIMIT, RateSpec, Unit};
use postern_api::{Field, Problem};
use postern_shared::config::{Period, Rate, TimeZoneRules, VariableRate, Window};
use postern_shared::expr::{Attribute, Scope, Source, parse_duration};

use super::lowering::{Lowering, non_empty};
use super::time_zone;

/// A limit's rates, as the config has them.
pub(super) struct Rates {
    pub(super) plain: Vec<Rate>,
    pub(super) variable: Vec<VariableRate>,
    pub(super) time_zone: Option<TimeZoneRules>,
}

impl Rates {
    pub(super) fn lower(
        spec: &LimitSpec,
        field: &Field,
        lowering: &mut Lowering<'_>,
    ) -> Result<Self, Problem> {
        let of_rates = field.key("rates");
        let all = spec.rates.iter().enumerate();
        let all = all.map(|(position, rate)| variable_rate(rate, &of_rates.index(position), lowering));
        let mut all: Vec<VariableRate> = all.collect::<Result<_, _>>()?;
        all.sort_by_key(|rate| (rate.window, rate.limit));
        let clashes = |[a, b]: &&[VariableRate; 2]| {
            a.window == b.window && a.limit_from.is_some() | b.limit_from.is_some()
        };
        if let Some([rate, _]) = all.array_windows().find(clashes) {
            let message = format!("two rates have the window {}, and one has `limitFrom`", rate.window);
            return Err(of_rates.invalid(message).hint("put the other in a limit of its own"));
        }
        // Two rates with one window would share a bucket, so only the tighter stays.
        all.dedup_by_key(|rate| rate.window);

        if spec.algorithm == Some(Algorithm::Sliding)
            && all.iter().any(|rate| matches!(rate.window, Window::Calendar(_)))
        {
            let problem = field.key("algorithm").warning("a window that follows the calendar does not slide");
            lowering
                .problems
                .push(problem.hint("put it in a limit of its own, or write a length such as 30d"));
        }
        let of_zone = field.key("timeZone");
        let mut time_zone =
            non_empty(&spec.time_zone).map(|name| time_zone::rules(name, &of_zone)).transpose()?;
        if !all.iter().any(|rate| matches!(rate.window, Window::Calendar(_))) && time_zone.take().is_some() {
            let problem = of_zone.warning("no window follows the calendar, so this has no effect");
            lowering.problems.push(problem.hint("write a window as day, week, month or year"));
        }
        let zone_bytes = time_zone.as_ref().map_or(0, |rules| size_of_val(rules.exceptions.as_slice()));
        lowering.weigh(zone_bytes * all.len(), &of_zone)?;

        let mut rates = Self { plain: Vec::new(), variable: Vec::new(), time_zone };
        for rate in all {
            match (rate.window, &rate.limit_from) {
                (Window::Ms(window_ms), None) => rates.plain.push(Rate { limit: rate.limit, window_ms }),
                _ => rates.variable.push(rate),
            }
        }
        Ok(rates)
    }
}

fn variable_rate(
    spec: &LimitRateSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<VariableRate, Problem> {
    let LimitRateSpec { limit, duration, unit, .. } = *spec;
    let is_named = |period: &Period| spec.window.as_deref() == Some(period.name());
    let stated = match Period::ALL.into_iter().find(is_named) {
        Some(period) if duration.is_none() && unit.is_none() && !lowering.is_v1beta2() => VariableRate {
            limit: maximum(limit, &field.key("limit"))?,
            limit_from: None,
            window: Window::Calendar(period),
        },
        _ => {
            let plain = RateSpec { limit, window: spec.window.clone(), duration, unit };
            let with_periods = |problem: Problem| match problem.field == field.key("window") {
                true => problem.hint("write it like 10s, 1m or 1h30m, or as day, week, month or year"),
                false => problem,
            };
            rate(&plain, field, lowering.is_v1beta2()).map_err(with_periods)?.into()
        }
    };
    let limit_from =
        non_empty(&spec.limit_from).map(|text| limit_from(text, &field.key("limitFrom"), lowering));
    Ok(VariableRate { limit_from: limit_from.transpose()?, ..stated })
}

fn limit_from(text: &str, field: &Field, lowering: &mut Lowering<'_>) -> Result<Source, Problem> {
    let first_read = lowering.policy.reads.len();
    let source = lowering.source(Source::Cel(text.to_owned()), field, Scope::Limit)?;
    let mut reads = lowering.policy.reads[first_read..].iter();
    if reads.any(|read| {
        matches!(
            read.attribute,
            Attribute::Header(_) | Attribute::HeaderValues(_) | Attribute::Headers | Attribute::Query
        )
    }) {
        let problem = field.warning("it reads what the client sends, so a client may choose its own limit");
        lowering.problems.push(problem.hint("read a claim, or a key's label, under `auth.identity`"));
    }
    Ok(source)
}

pub(super) fn maximum(limit: i64, field: &Field) -> Result<u64, Problem> {
    if (0..=MAX_LIMIT).contains(&limit) {
        return Ok(limit.unsigned_abs());
    }
    Err(field.invalid(format!("{limit} is out of range")).hint("a limit is 0 or more, and under 2^53"))
}

/// Shortest window first. Two rates with one window would share a bucket, so only the tighter stays.
pub(in crate::model) fn tightest(mut rates: Vec<Rate>) -> Vec<Rate> {
    rates.sort_by_key(|rate| (rate.window_ms, rate.limit));
    rates.dedup_by_key(|rate| rate.window_ms);
    rates
}

pub(in crate::model) fn rate(spec: &RateSpec, field: &Field, is_v1beta2: bool) -> Result<Rate, Problem> {
    let limit = maximum(spec.limit, &field.key("limit"))?;
    let (window, key) = match (is_v1beta2, &spec.window, spec.duration, spec.unit) {
        (false, Some(window), None, None) => (window.clone(), "window"),
        (true, None, Some(count), Some(unit)) => {
            let suffix = match unit {
                Unit::Second => 's',
                Unit::Minute => 'm',
                Unit::Hour => 'h',
                Unit::Day => 'd',
            };
            (format!("{count}{suffix}"), "duration")
        }
        (false, ..) => {
            return Err(field
                .malformed("a rate has a `limit` and a `window`")
                .hint("`duration` and `unit` are v1beta2's; write `window: 1m`"));
        }
        (true, ..) => {
            return Err(field
                .malformed("in v1beta2 a rate has a `limit`, a `duration` and a `unit`")
                .hint("`window` came with v1"));
        }
    };
    match parse_duration(&window).map(|nanos| nanos / 1_000_000) {
        Some(window_ms @ 1..) => Ok(Rate { limit, window_ms: window_ms.unsigned_abs() }),
        _ => Err(field
            .key(key)
            .invalid(format!("`{window}` is not a length of time"))
            .hint("write it like 10s, 1m or 1h30m")),
    }
}
