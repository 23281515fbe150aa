//! Charges token limits for a reply, as it streams past. Admitting the request has cost each its reservation.

mod account;
mod events;
mod providers;
mod scanner;

use std::rc::Rc;

use postern_shared::config::Usage;
use postern_shared::hub::usage::{Key, Totals};

use super::Stores;
use super::tokens::{Price, Tokens};
use crate::engine::attribution::short_line;
use crate::engine::bucket::Payment;
use crate::engine::host::Host;
use crate::engine::request::Request;
use account::Account;
use events::Events;
use providers::Reported;
use scanner::Scanner;

/// Of English text, roughly. Compression makes it about as much smaller.
const BYTES_PER_TOKEN: u64 = 4;

/// Give it the reply's head, then each chunk, and finish it however the stream ends.
#[derive(Debug, Default)]
pub struct UsageTracker {
    accounts: Vec<Account>,
    form: Form,
    scanner: Scanner,
    reported: Reported,
    /// No model has answered, so the reply costs nothing.
    has_failed: bool,
    request_bytes: u64,
    reply_bytes: u64,
    /// It is present if the Gateway counts usage.
    spending: Option<Spending>,
}

/// What a request and its reply come to.
#[derive(Debug)]
pub(in crate::engine) struct Spending {
    pub(in crate::engine) key: Key,
    pub(in crate::engine) totals: Totals,
}

#[derive(Debug, Default)]
enum Form {
    #[default]
    Json,
    Stream(Events),
    Compressed,
}

impl UsageTracker {
    pub(super) fn new(request: &Request<'_>) -> Self {
        Self { request_bytes: request.content_length().unwrap_or(0), ..Self::default() }
    }

    pub(super) fn add(&mut self, usage: &Rc<Usage>, price: Option<Rc<Price>>, payment: Payment) {
        match self.accounts.iter_mut().find(|account| Rc::ptr_eq(&account.usage, usage)) {
            Some(account) => account.payments.push(payment),
            None => self.accounts.push(Account::new(usage.clone(), price, payment)),
        }
    }

    pub(in crate::engine) fn count_under(&mut self, key: Key, requests: u64) {
        self.spending = Some(Spending { key, totals: [requests, 0, 0] });
    }

    /// One for the limits of two decisions on the same request.
    pub fn join(first: Option<Box<Self>>, second: Option<Box<Self>>) -> Option<Box<Self>> {
        first.into_iter().chain(second).reduce(|mut joined, mut other| {
            joined.accounts.append(&mut other.accounts);
            joined
        })
    }

    /// For a request whose headers did not state its length. An estimate goes by this.
    pub fn set_request_bytes(&mut self, bytes: u64) {
        self.request_bytes = self.request_bytes.max(bytes);
    }

    /// `header` gives a header of the reply, or nothing if it is absent.
    pub fn read_head(&mut self, header: impl Fn(&str) -> Vec<u8>) {
        self.has_failed = matches!(header(":status").first(), Some(b'3'..=b'5'));
        if !matches!(header("content-encoding").to_ascii_lowercase().as_slice(), b"" | b"identity") {
            self.form = Form::Compressed;
        } else if header("content-type").to_ascii_lowercase().starts_with(b"text/event-stream") {
            self.form = Form::Stream(Events::default());
        }
        self.reported.read_head(&header);
    }

    pub(in crate::engine) fn charge_chunk(&mut self, stores: Stores<'_>, host: &dyn Host, chunk: &[u8]) {
        if self.has_failed {
            return;
        }
        self.reply_bytes = self.reply_bytes.saturating_add(chunk.len() as u64);
        let mut take = |scanner: &Scanner| {
            if let Some(keys) = scanner.keys() {
                self.reported.take(&keys, || scanner.count());
            }
            for account in &mut self.accounts {
                account.take(scanner);
            }
        };
        match &mut self.form {
            Form::Json => self.scanner.read(chunk, &mut take),
            Form::Stream(events) => events.read(chunk, |data| match data {
                Some(data) => self.scanner.read(data, &mut take),
                // What comes next is a new document, even if the last was not JSON.
                None => self.scanner.begin_document(),
            }),
            Form::Compressed => {}
        }
        for account in &mut self.accounts {
            account.follow(&self.reported, stores, host);
        }
    }

    pub(in crate::engine) fn charge_rest(
        mut self,
        stores: Stores<'_>,
        host: &dyn Host,
        is_complete: bool,
    ) -> Option<Spending> {
        let output = match &self.form {
            Form::Json => self.reply_bytes / BYTES_PER_TOKEN,
            Form::Stream(events) => events.count,
            Form::Compressed => self.reply_bytes,
        };
        let estimate = Tokens { input: self.request_bytes / BYTES_PER_TOKEN, output, ..Tokens::default() };
        let (mut tokens, mut price) = (None, None);
        for account in &mut self.accounts {
            let (used, cost) = if self.has_failed {
                (0, 0)
            } else {
                account.final_cost(&self.reported, estimate, is_complete)
            };
            account.settle(cost, stores, host);
            (tokens, price) = (tokens.or(Some(used)), price.or(account.has_price().then_some(cost)));
        }
        let Spending { mut key, totals: [requests, ..] } = self.spending?;
        if key.model.is_empty() {
            key.model = short_line(&String::from_utf8_lossy(self.scanner.model()));
        }
        Some(Spending { key, totals: [requests, tokens.unwrap_or(0), price.unwrap_or(0)] })
    }
}
