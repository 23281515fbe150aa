//! What one token limit has charged for one reply.

use std::rc::Rc;

use postern_shared::config::Usage;

use super::providers::Reported;
use super::scanner::Scanner;
use crate::engine::bucket::{Bucket, Payment};
use crate::engine::host::Host;
use crate::engine::limit::Stores;
use crate::engine::limit::tokens::{Price, Tokens};

#[derive(Debug)]
pub(super) struct Account {
    pub(super) usage: Rc<Usage>,
    price: Option<Rc<Price>>,
    /// The most that each of the limit's own pointers has had.
    found: Vec<Option<u64>>,
    /// One for each rate.
    pub(super) payments: Vec<Payment>,
    reserved: u64,
    paid: u64,
    /// What `paid` was last worked out from.
    counted: Option<Tokens>,
}

impl Account {
    pub(super) fn new(usage: Rc<Usage>, price: Option<Rc<Price>>, payment: Payment) -> Self {
        let (found, reserved) = (vec![None; usage.pointers.len()], payment.bucket.cost);
        Self { usage, price, found, payments: vec![payment], reserved, paid: reserved, counted: None }
    }

    pub(super) fn take(&mut self, scanner: &Scanner) {
        for (pointer, most) in self.usage.pointers.iter().zip(&mut self.found) {
            if scanner.is_at(pointer) {
                *most = (*most).max(scanner.count());
            }
        }
    }

    fn tokens(&self, reported: &Reported) -> Option<Tokens> {
        if self.usage.pointers.is_empty() {
            return reported.tokens();
        }
        let mut found = self.found.iter().flatten().copied();
        let total = if self.usage.first_only { found.next() } else { found.reduce(u64::saturating_add) }?;
        Some(Tokens { total, ..reported.tokens().unwrap_or(Tokens { output: total, ..Tokens::default() }) })
    }

    /// A reply that was cut short may have had more to report.
    fn has_all_numbers(&self, reported: &Reported) -> bool {
        match self.found.as_slice() {
            [] => reported.has_later_number,
            _ if self.usage.first_only => true,
            found => found.iter().all(Option::is_some),
        }
    }

    /// A price that has no value for these numbers must not make the reply free.
    fn cost(&self, tokens: Tokens) -> u64 {
        match &self.price {
            Some(price) => price.of(tokens).unwrap_or(tokens.total.max(self.reserved)),
            None => tokens.total,
        }
    }

    /// Charges what the reply has reported so far, if that is more than has been paid.
    pub(super) fn follow(&mut self, reported: &Reported, stores: Stores<'_>, host: &dyn Host) {
        if let Some(tokens) = self.tokens(reported).filter(|tokens| self.counted != Some(*tokens)) {
            self.counted = Some(tokens);
            self.settle(self.cost(tokens).max(self.paid), stores, host);
        }
    }

    pub(super) fn has_price(&self) -> bool {
        self.price.is_some()
    }

    /// Returns the tokens, and their cost. `estimate` is by the sizes of the request and the reply.
    pub(super) fn final_cost(&self, reported: &Reported, estimate: Tokens, is_complete: bool) -> (u64, u64) {
        let known = self.tokens(reported);
        if let Some(tokens) = known.filter(|_| is_complete || self.has_all_numbers(reported)) {
            return (tokens.total, self.cost(tokens));
        }
        let known = known.unwrap_or_default();
        let input = if known.input > 0 { known.input } else { estimate.input };
        let output = known.output.max(estimate.output);
        let total = input.saturating_add(output).max(known.total).max(self.usage.when_missing);
        (
            total,
            self.cost(Tokens { input, output: total - input, cached: known.cached, total }).max(self.paid),
        )
    }

    /// Charges or refunds the difference from what has been paid.
    pub(super) fn settle(&mut self, cost: u64, stores: Stores<'_>, host: &dyn Host) {
        let paid = std::mem::replace(&mut self.paid, cost);
        for payment in self.payments.iter().filter(|_| cost != paid) {
            let (bucket, now_ms) = (&payment.bucket, host.now_ms());
            match (cost.checked_sub(paid), stores.hub.filter(|_| payment.is_leased)) {
                (Some(due), Some(hub)) => hub.owe(host, bucket, now_ms, due),
                (Some(due), None) => stores.counters.add(host, bucket, now_ms, due),
                (None, _) => {
                    let refund = Payment { bucket: Bucket { cost: paid - cost, ..*bucket }, ..*payment };
                    stores.give_back(host, &refund, now_ms);
                }
            }
        }
    }
}
