//! Limits whose `when` reads the response's status. A request must find room in them, and is charged when it is answered.

use std::cell::Cell;
use std::rc::Rc;

use postern_shared::expr::{Attribute, Environment, EvalError, Predicate, Read, Value};

use super::Stores;
use crate::engine::bucket::Bucket;
use crate::engine::context::EvalContext;
use crate::engine::host::Host;

/// For all of one response's conditions. Past it they cannot be evaluated, so the response counts.
const MAX_STEPS: usize = 50_000;

/// A `when`, and what it reads of a request, since the request is gone when the response comes.
pub(super) struct SavedCondition {
    when: Rc<Predicate>,
    values: Vec<(Attribute, Result<Option<Value>, EvalError>)>,
}

impl SavedCondition {
    pub(super) fn attributes(reads: &[Read]) -> Vec<Attribute> {
        let mut attributes: Vec<_> = reads.iter().flat_map(|read| read.attribute.forms()).collect();
        attributes.dedup();
        attributes
    }

    pub(super) fn new(when: &Rc<Predicate>, attributes: &[Attribute], eval: &EvalContext<'_>) -> Self {
        let values = attributes.iter().map(|attribute| (attribute.clone(), eval.attribute(attribute)));
        Self { when: when.clone(), values: values.collect() }
    }
}

/// What a request will be charged, depending on its response.
#[derive(Default)]
pub struct ReplyCharges(Vec<ReplyCharge>);

pub(super) struct ReplyCharge {
    pub(super) condition: Rc<SavedCondition>,
    pub(super) bucket: Bucket,
    /// It is present if the hub counts the bucket.
    pub(super) label: Option<String>,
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

    pub(in crate::engine) fn append(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
    }

    pub(in crate::engine) fn charge(self, stores: Stores<'_>, host: &dyn Host, status: u16) {
        let (steps, now_ms) = (Cell::new(0), host.now_ms());
        for ReplyCharge { condition, bucket, label } in self.0 {
            if condition.when.evaluate(&Answered { condition: &condition, status, steps: &steps })
                == Ok(false)
            {
                continue;
            }
            match stores.hub.zip(label) {
                Some((hub, label)) => {
                    hub.owe(host, &bucket, now_ms, bucket.cost);
                    hub.report_later(host, &bucket, label, now_ms);
                }
                None => stores.counters.add(host, &bucket, now_ms, bucket.cost),
            }
        }
    }
}

struct Answered<'a> {
    condition: &'a SavedCondition,
    status: u16,
    steps: &'a Cell<usize>,
}

impl Environment for Answered<'_> {
    fn attribute(&self, attribute: &Attribute) -> Result<Option<Value>, EvalError> {
        if *attribute == Attribute::ResponseCode {
            return Ok(Some(Value::Int(self.status.into())));
        }
        self.spend(self.condition.values.len())?;
        let saved = self.condition.values.iter().find(|(saved, _)| saved == attribute);
        saved.map_or(Err(EvalError::NoSuchKey), |(_, value)| value.clone())
    }

    fn spend(&self, steps: usize) -> Result<(), EvalError> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() > MAX_STEPS { Err(EvalError::TooCostly) } else { Ok(()) }
    }
}
