//! Lowers what a limit on tokens has beside its rates: where the usage is, what it costs, and what is reserved.

use postern_api::spec::{DataExtractionSpec, LimitSpec};
use postern_api::{Field, Problem};
use postern_shared::config::Usage;
use postern_shared::expr::parse_pointer;

use super::limit_values::{amount, refuse_reply};
use super::lowering::Lowering;

const DEFAULT_WHEN_MISSING: u32 = 100;
const MAX_POINTERS: usize = 8;

pub(super) type Pointers = Vec<Vec<String>>;

/// The policy's own places of the total, of which the first that has a number counts.
pub(super) fn extracted_totals(
    spec: Option<&DataExtractionSpec>,
    field: &Field,
) -> Result<Pointers, Problem> {
    let stated = spec.map_or(&[][..], |spec| &spec.response.total_tokens);
    pointers(stated, &field.key("response").key("totalTokens"))
}

pub(super) fn usage(
    spec: &LimitSpec,
    totals: &Pointers,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Usage, Problem> {
    let stated = spec.usage.clone().unwrap_or_default();
    let own = pointers(&stated.pointers, &field.key("usage").key("pointers"))?;
    let (reservation, reservation_field) = (spec.reservation.as_ref(), field.key("reservation"));
    if reservation.is_some_and(|reservation| reservation.ttl.is_some()) {
        let message = "`ttl` has no effect: a reservation is settled when its request ends, however it ends";
        lowering.problems.push(reservation_field.key("ttl").note(message));
    }
    let first_read = lowering.policy.reads.len();
    let reservation = reservation.and_then(|reservation| reservation.amount.as_ref());
    let reservation =
        reservation.map(|json| amount(&json.0, &reservation_field.key("amount"), lowering)).transpose()?;
    refuse_reply(&lowering.policy.reads[first_read..], &reservation_field)?;
    let cost = spec.cost.as_ref().map(|json| amount(&json.0, &field.key("cost"), lowering)).transpose()?;
    Ok(Usage {
        first_only: own.is_empty() && !totals.is_empty(),
        pointers: if own.is_empty() { totals.clone() } else { own },
        when_missing: stated.when_missing.unwrap_or(DEFAULT_WHEN_MISSING).into(),
        cost,
        reservation,
        asks_in_streams: stated.ask_in_streams.unwrap_or(true),
    })
}

fn pointers(stated: &[String], field: &Field) -> Result<Pointers, Problem> {
    if stated.len() > MAX_POINTERS {
        return Err(field
            .index(MAX_POINTERS)
            .invalid(format!("there can be at most {MAX_POINTERS} pointers")));
    }
    let parse = |(position, text): (usize, &String)| match parse_pointer(text) {
        Ok(keys) if keys.is_empty() => Err(field.index(position).invalid("this pointer is empty")),
        parsed => parsed.map_err(|error| field.index(position).unparsable(error)),
    };
    stated.iter().enumerate().map(parse).collect()
}
