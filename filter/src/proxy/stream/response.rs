//! What is done with the response of a stream that has state: its headers, its charges and its edits.

use super::{Enforcing, StreamState};
use crate::engine::Quota;
use crate::proxy::envoy::Envoy;
use crate::proxy::{abi, report};

/// The most of a reply that is read at a time.
const PIECE_BYTES: usize = 64 * 1024;

pub(super) fn status() -> Option<u16> {
    str::from_utf8(&abi::response_header(":status")).ok()?.parse().ok()
}

#[inline(always)]
pub(in crate::proxy) fn set_quota_headers(quota: Quota) {
    for (name, value) in quota.headers() {
        abi::set_response_header(name, decimal(value, &mut [0; 20]));
    }
}

/// A library's is quicker while its code and its table are in the processor's cache, which here they never are.
#[inline(always)]
fn decimal(mut number: u64, digits: &mut [u8; 20]) -> &[u8] {
    let mut start = digits.len();
    for digit in digits.iter_mut().rev() {
        (*digit, number, start) = (b'0' + (number % 10) as u8, number / 10, start - 1);
        if number == 0 {
            break;
        }
    }
    digits.get(start..).unwrap_or_default()
}

impl StreamState {
    pub(in crate::proxy) fn read_response_head(&self, config: Enforcing<'_>, end_of_stream: bool) {
        self.count_reply(config, status);
        let body = self.body.borrow();
        if let Some(meter) = &mut *self.meter.borrow_mut() {
            meter.set_request_bytes(body.as_ref().map_or(0, |body| body.bytes));
            meter.read_head(abi::response_header);
        }
        let editor = self.reply_editor.take().or_else(|| body.as_ref()?.asker.as_ref()?.reply_editor());
        if let Some(mut editor) = editor.filter(|_| !end_of_stream)
            && editor.read_head(abi::response_header)
        {
            abi::remove_response_header("content-length");
            abi::remove_response_header("content-encoding");
            self.reply_editor.replace(Some(editor));
        }
        if end_of_stream {
            self.finish_meter(config, true);
        }
        for (name, value) in self.listed_quotas.take() {
            abi::set_response_header(&name, value.as_bytes());
        }
        let cookies = self.cookies.take();
        if !cookies.is_empty() {
            // A shared cache must not give one user's session to another.
            abi::add_response_header("cache-control", "private");
        }
        for (name, value) in cookies {
            abi::add_response_header(&name, &value);
        }
        if let Some(quota) = self.quota.get() {
            set_quota_headers(quota);
        }
    }

    /// Envoy's buffer has only the new chunk, since none is ever left there.
    pub(in crate::proxy) fn read_response_body(
        &self,
        config: Enforcing<'_>,
        size: usize,
        end_of_stream: bool,
    ) {
        let (mut meter, mut editor) = (self.meter.borrow_mut(), self.reply_editor.borrow_mut());
        if meter.is_none() && editor.is_none() {
            return;
        }
        let mut edited = Vec::new();
        for start in (0..size).step_by(PIECE_BYTES) {
            let piece = abi::response_body(start, PIECE_BYTES);
            if let Some(meter) = &mut *meter {
                meter.read_chunk(config.engine, &Envoy, &piece);
            }
            if let Some(editor) = &mut *editor {
                edited.extend(editor.edit(config.engine, &Envoy, &piece, false));
            }
        }
        if let Some(editor) = &mut *editor {
            edited.extend(editor.edit(config.engine, &Envoy, &[], end_of_stream));
            abi::replace_response_body(size, &edited);
        }
        drop(meter);
        if end_of_stream {
            self.finish_meter(config, true);
        }
    }

    /// Settles what the stream still owes, however it has ended.
    pub(in crate::proxy) fn end(&self, config: Enforcing<'_>) {
        self.count_reply(config, || None);
        self.finish_meter(config, false);
        self.permits.take().release(config.engine, &Envoy);
    }

    fn count_reply(&self, config: Enforcing<'_>, status: fn() -> Option<u16>) {
        let charges = self.reply_charges.take();
        if !charges.is_empty() {
            charges.settle(config.engine, &Envoy, status().unwrap_or(0));
        }
        if let Some(kept) = self.callbacks.take() {
            report::dropped_calls(config.engine.call_back(*kept, &Envoy, status().unwrap_or(0)));
        }
    }

    fn finish_meter(&self, config: Enforcing<'_>, is_complete: bool) {
        if let Some(mut meter) = self.meter.take() {
            meter.set_request_bytes(self.body.borrow().as_ref().map_or(0, |body| body.bytes));
            meter.finish(config.engine, &Envoy, is_complete);
        }
    }
}
