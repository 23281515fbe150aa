//! Charges token limits for a reply, as it streams past. Admitting the request has cost each bucket one token.

mod events;
mod scanner;

use std::rc::Rc;

use postern_shared::config::Usage;

use super::Bucket;
use crate::engine::{Engine, Host, Request};
use events::Events;
use scanner::Scanner;

/// Of English text, roughly. Compression makes it about as much smaller.
const BYTES_PER_TOKEN: u64 = 4;

/// Give it the reply's head, then each chunk, and finish it however the stream ends.
#[derive(Debug)]
pub struct Meter {
    bills: Vec<Bill>,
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
struct Bill {
    scanner: Scanner,
    /// Each with whether it is leased.
    buckets: Vec<(Bucket, bool)>,
    paid: u64,
}

impl Meter {
    pub(super) fn new(request: &Request<'_>) -> Self {
        let length = request
            .values("content-length")
            .next()
            .and_then(|length| str::from_utf8(length).ok()?.parse().ok());
        Self {
            bills: Vec::new(),
            form: Form::Json,
            has_failed: false,
            request_bytes: length.unwrap_or(0),
            reply_bytes: 0,
        }
    }

    pub(super) fn bill(&mut self, usage: &Rc<Usage>, bucket: Bucket, is_leased: bool) {
        match self.bills.iter_mut().find(|bill| Rc::ptr_eq(&bill.scanner.usage, usage)) {
            Some(bill) => bill.buckets.push((bucket, is_leased)),
            None => self.bills.push(Bill {
                scanner: Scanner::new(usage.clone()),
                buckets: vec![(bucket, is_leased)],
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

    /// Usage is charged as soon as it is seen, and so before the client has it and can send another request.
    pub fn read_chunk(&mut self, engine: &Engine, host: &dyn Host, chunk: &[u8]) {
        self.reply_bytes = self.reply_bytes.saturating_add(chunk.len() as u64);
        let mut scan = |data: Option<&[u8]>| {
            self.bills.iter_mut().for_each(|bill| match data {
                Some(data) => bill.scanner.read(data),
                None => bill.scanner.restart(),
            });
        };
        match &mut self.form {
            Form::Json => scan(Some(chunk)),
            Form::Stream(events) => events.read(chunk, scan),
            Form::Compressed => {}
        }
        self.bills.iter_mut().for_each(|bill| bill.raise_to(bill.scanner.total(), engine, host));
    }

    /// `is_complete` is false if the client has left, or the stream was reset.
    pub fn finish(mut self, engine: &Engine, host: &dyn Host, is_complete: bool) {
        let of_reply = match &self.form {
            Form::Json => self.reply_bytes / BYTES_PER_TOKEN,
            Form::Stream(events) => events.count,
            Form::Compressed => self.reply_bytes,
        };
        let estimate = of_reply.saturating_add(self.request_bytes / BYTES_PER_TOKEN);
        for bill in self
            .bills
            .iter_mut()
            .filter(|bill| !self.has_failed && !bill.scanner.has_found_enough(is_complete))
        {
            bill.raise_to(estimate.max(bill.scanner.usage.when_missing), engine, host);
        }
    }
}

impl Bill {
    fn raise_to(&mut self, total: u64, engine: &Engine, host: &dyn Host) {
        let Some(due @ 1..) = total.checked_sub(self.paid) else { return };
        self.paid = total;
        for (bucket, is_leased) in &self.buckets {
            match engine.hub.as_ref().filter(|_| *is_leased) {
                Some(hub) => hub.owe(host, bucket, host.now_ms(), due),
                None => engine.limits.counters.add(host, bucket, host.now_ms(), due),
            }
        }
    }
}
