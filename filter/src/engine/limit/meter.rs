//! Charges token limits for a reply, as it streams past. Admitting the request has cost each bucket one token.

mod events;
mod scanner;

use std::rc::Rc;

use postern_shared::config::Usage;

use super::Stores;
use crate::engine::bucket::Bucket;
use crate::engine::host::Host;
use crate::engine::request::Request;
use events::Events;
use scanner::Scanner;

/// Of English text, roughly. Compression makes it about as much smaller.
const BYTES_PER_TOKEN: u64 = 4;

/// Give it the reply's head, then each chunk, and finish it however the stream ends.
#[derive(Debug)]
pub struct UsageTracker {
    token_charges: Vec<TokenCharge>,
    form: Form,
    /// No model has answered, so there is nothing to estimate.
    has_failed: bool,
    request_bytes: u64,
    reply_bytes: u64,
}

#[derive(Debug)]
enum Form {
    Json,
    Stream(Events),
    Compressed,
}

/// What one limit has been charged.
#[derive(Debug)]
struct TokenCharge {
    scanner: Scanner,
    buckets: Vec<ChargedBucket>,
    paid: u64,
}

impl UsageTracker {
    pub(super) fn new(request: &Request<'_>) -> Self {
        let length = request
            .values("content-length")
            .next()
            .and_then(|length| str::from_utf8(length).ok()?.parse().ok());
        Self {
            token_charges: Vec::new(),
            form: Form::Json,
            has_failed: false,
            request_bytes: length.unwrap_or(0),
            reply_bytes: 0,
        }
    }

    pub(super) fn token_charge(&mut self, usage: &Rc<Usage>, bucket: Bucket, is_leased: bool) {
        match self
            .token_charges
            .iter_mut()
            .find(|token_charge| Rc::ptr_eq(&token_charge.scanner.usage, usage))
        {
            Some(token_charge) => token_charge.buckets.push(ChargedBucket { bucket, is_leased }),
            None => self.token_charges.push(TokenCharge {
                scanner: Scanner::new(usage.clone()),
                buckets: vec![ChargedBucket { bucket, is_leased }],
                paid: bucket.cost,
            }),
        }
    }

    /// `header` gives a header of the reply, or nothing if it is absent.
    pub fn read_head(&mut self, header: impl Fn(&str) -> Vec<u8>) {
        self.has_failed = matches!(header(":status").first(), Some(b'3'..=b'5'));
        if !matches!(header("content-encoding").to_ascii_lowercase().as_slice(), b"" | b"identity") {
            self.form = Form::Compressed;
        } else if header("content-type").to_ascii_lowercase().starts_with(b"text/event-stream") {
            self.form = Form::Stream(Events::default());
        }
    }

    pub(in crate::engine) fn charge_chunk(&mut self, stores: Stores<'_>, host: &dyn Host, chunk: &[u8]) {
        self.reply_bytes = self.reply_bytes.saturating_add(chunk.len() as u64);
        let mut scan = |data: Option<&[u8]>| {
            for token_charge in &mut self.token_charges {
                match data {
                    Some(data) => token_charge.scanner.read(data),
                    None => token_charge.scanner.restart(),
                }
            }
        };
        match &mut self.form {
            Form::Json => scan(Some(chunk)),
            Form::Stream(events) => events.read(chunk, scan),
            Form::Compressed => {}
        }
        for token_charge in &mut self.token_charges {
            token_charge.raise_to(token_charge.scanner.total(), stores, host);
        }
    }

    pub(in crate::engine) fn charge_rest(mut self, stores: Stores<'_>, host: &dyn Host, is_complete: bool) {
        let of_reply = match &self.form {
            Form::Json => self.reply_bytes / BYTES_PER_TOKEN,
            Form::Stream(events) => events.count,
            Form::Compressed => self.reply_bytes,
        };
        let estimate = of_reply.saturating_add(self.request_bytes / BYTES_PER_TOKEN);
        for token_charge in self
            .token_charges
            .iter_mut()
            .filter(|token_charge| !self.has_failed && !token_charge.scanner.has_found_enough(is_complete))
        {
            token_charge.raise_to(estimate.max(token_charge.scanner.usage.when_missing), stores, host);
        }
    }
}

impl TokenCharge {
    fn raise_to(&mut self, total: u64, stores: Stores<'_>, host: &dyn Host) {
        let Some(due @ 1..) = total.checked_sub(self.paid) else { return };
        self.paid = total;
        for ChargedBucket { bucket, is_leased } in &self.buckets {
            match stores.hub.filter(|_| *is_leased) {
                Some(hub) => hub.owe(host, bucket, host.now_ms(), due),
                None => stores.counters.add(host, bucket, host.now_ms(), due),
            }
        }
    }
}

#[derive(Debug)]
struct ChargedBucket {
    bucket: Bucket,
    is_leased: bool,
}
