//! Limits whose `when` reads the response's status.
//!
//! A request is charged when it passes, and refunded if its response does not count. Where that cannot be done, it
//! must only find room, and is charged when it is answered.

use std::cell::Cell;
use std::rc::Rc;

use postern_shared::config::Rate;
use postern_shared::expr::{Attribute, Predicate, Value};

use super::Stores;
use super::saved_request::{Answered, SavedRequest};
use crate::engine::bucket::{Bucket, Payment};
use crate::engine::host::Host;
use crate::engine::in_flight::Counted;

/// A `when`, and what it reads of a request.
pub(super) struct SavedCondition {
    pub(super) when: Rc<Predicate>,
    pub(super) request: SavedRequest,
}

/// What a request will be charged, depending on its response.
#[derive(Default)]
pub struct ReplyCharges(Vec<ReplyCharge>);

pub(super) struct ReplyCharge {
    pub(super) condition: Rc<SavedCondition>,
    pub(super) settlement: Settlement,
}

pub(super) enum Settlement {
    /// It is refunded unless the response counts. Other requests may wait for that, if it `is_awaited`.
    Paid { payment: Payment, is_awaited: bool },
    /// The label is present if the hub counts the bucket.
    Unpaid { bucket: Bucket, label: Option<String> },
}

impl Settlement {
    /// Counts the request among the bucket's unanswered ones, which have no limit of their own.
    pub(super) fn paid(stores: Stores<'_>, host: &dyn Host, payment: Payment, now_ms: u64) -> Self {
        let unanswered = Bucket { rate: Rate { limit: u64::MAX, ..payment.bucket.rate }, ..payment.bucket };
        Self::Paid {
            payment,
            is_awaited: stores.in_flight.enter(host, &unanswered, Counted::Locally, now_ms),
        }
    }
}

/// The saved values may hold a credential.
impl std::fmt::Debug for ReplyCharges {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("ReplyCharges")
    }
}

impl ReplyCharges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn push(&mut self, charge: ReplyCharge) {
        self.0.push(charge);
    }

    /// Takes over the charges of another decision on the same request.
    pub fn append(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
    }

    pub(in crate::engine) fn charge(self, stores: Stores<'_>, host: &dyn Host, status: u16) {
        let (steps, now_ms) = (Cell::new(0), host.now_ms());
        let response = |attribute: &Attribute| {
            (*attribute == Attribute::ResponseCode).then(|| Value::Int(status.into()))
        };
        for ReplyCharge { condition, settlement } in self.0 {
            let answered = Answered { request: &condition.request, response: &response, steps: &steps };
            let counts = condition.when.evaluate(&answered) != Ok(false);
            match settlement {
                Settlement::Paid { payment, is_awaited } => {
                    if !counts {
                        stores.give_back(host, &payment, now_ms);
                    }
                    if is_awaited {
                        stores.in_flight.leave(host, &payment.bucket.id, now_ms);
                    }
                }
                Settlement::Unpaid { .. } if !counts => {}
                Settlement::Unpaid { bucket, label } => match stores.hub.zip(label) {
                    Some((hub, label)) => {
                        hub.owe(host, &bucket, now_ms, bucket.cost);
                        hub.report_later(host, &bucket, label, now_ms);
                    }
                    None => stores.counters.add(host, &bucket, now_ms, bucket.cost),
                },
            }
        }
    }
}
