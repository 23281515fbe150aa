//! A request's body, while a policy reads it or edits it.
//!
//! A body that awaits its verdict is kept in the VM, and not in Envoy's buffer. The router shares that buffer, and
//! sends what it has to the backend if it retries the headers.

use super::abi;
use crate::engine::{BodyReader, UsageAsker};

pub(super) struct RequestBody {
    /// These are the headers as the client sent them, serialized. Envoy has the edited ones.
    pub(super) headers: Vec<u8>,
    /// It is present until it wants no more.
    pub(super) reader: Option<Box<BodyReader>>,
    pub(super) asker: Option<Box<UsageAsker>>,
    pub(super) stage: Stage,
    pub(super) held: Vec<Vec<u8>>,
    /// This is how much the client has sent.
    pub(super) bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The verdict waits for more of the body.
    Reading,
    /// The verdict waits for something else.
    Waiting,
    Passed,
    /// The request has had its reply without passing.
    Dropped,
}

impl RequestBody {
    pub(super) fn new(
        headers: &[u8],
        reader: Option<Box<BodyReader>>,
        asker: Option<Box<UsageAsker>>,
    ) -> Self {
        let is_held = reader.as_ref().is_some_and(|reader| reader.holds_body());
        Self {
            headers: if reader.is_some() { headers.to_vec() } else { Vec::new() },
            stage: if is_held { Stage::Reading } else { Stage::Passed },
            reader,
            asker,
            held: Vec::new(),
            bytes: 0,
        }
    }

    pub(super) fn drop_rest(&mut self) {
        *self = Self { stage: Stage::Dropped, ..Self::new(&[], None, None) };
    }

    /// Takes the chunk that Envoy has. Returns the reader if that wants no more.
    pub(super) fn read(&mut self, size: usize, is_last: bool) -> Option<Box<BodyReader>> {
        self.bytes += size as u64;
        if self.reader.is_none() && self.asker.as_ref().is_none_or(|asker| asker.is_finished()) {
            return None;
        }
        let chunk = abi::request_body(size);
        let wants_more = self.reader.as_mut().is_some_and(|reader| reader.read(&chunk)) && !is_last;
        let edited = self.asker.as_mut().and_then(|asker| asker.edit(&chunk, is_last));
        if self.stage == Stage::Reading {
            abi::replace_request_body(size, &[]);
            self.held.push(edited.unwrap_or(chunk));
        } else if let Some(edited) = edited {
            abi::replace_request_body(size, &edited);
        }
        let mut reader = self.reader.take_if(|_| !wants_more)?;
        if self.asker.is_some() {
            reader.set_edited_length(is_last.then(|| self.held.iter().map(Vec::len).sum()));
        }
        Some(reader)
    }
}
