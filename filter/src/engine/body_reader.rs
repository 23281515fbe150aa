//! Reads a request's body as it arrives, for the decision that is taken when it has ended.

use std::rc::Rc;

use super::body::{Body, BodyReads, MAX_READ_BYTES, check_declaration};
use super::buffers::Room;
use super::fault::{self, Fault};
use super::json::Scanner;
use super::request::Request;
use super::signed_body::SignedBody;
use super::wait::{Bound, Editing, Purpose, ReadBody, ResumeState};

/// This is as much as the large providers take, for prompts with images and documents.
pub(super) const MAX_BODY_BYTES: usize = 32 << 20;
const TIMEOUT_MS: u64 = 120_000;
/// Envoy stops reading a request when its reply is complete, and does not tell a filter that holds the reply.
const IDLE_TIMEOUT_AFTER_REPLY_MS: u64 = 1_000;
/// What keeping one more chunk takes beside its bytes.
const CHUNK_BYTES: usize = 64;

/// Give it each chunk until it wants no more, and then give it to
/// [`Engine::decide_with_body`](super::Engine::decide_with_body).
#[derive(Debug)]
pub struct BodyReader {
    purpose: Purpose,
    bound: Bound,
    /// Each is absent if its policies read nothing. A fault in a dry run's must not refuse the request.
    enforced: Option<Result<Scanner, Fault>>,
    dry_run: Option<Result<Scanner, Fault>>,
    pub(super) signed: Option<Result<SignedBody, Fault>>,
    bytes: usize,
    /// What the proxy keeps of the request until the verdict.
    held_bytes: usize,
    room: Room,
    since_ms: u64,
    /// Once the backend has replied, this has a time and how many bytes had been read by then.
    progress_after_reply: Option<(u64, usize)>,
    early_status: Option<u16>,
    editing: Editing,
    pub(super) resume_state: ResumeState,
    pub(super) early_edits: Option<Vec<(String, Option<String>)>>,
}

/// What a request's headers already show to be wrong with its body.
pub(super) fn check_headers(request: &Request<'_>) -> Result<(), Fault> {
    check_length(request).and_then(|()| check_declaration(request))
}

pub(super) fn check_length(request: &Request<'_>) -> Result<(), Fault> {
    let is_too_large = request.content_length().is_some_and(|length| length > MAX_BODY_BYTES as u64);
    if is_too_large { Err(fault::TOO_LARGE) } else { Ok(()) }
}

impl BodyReader {
    pub(super) fn new(
        purpose: Purpose,
        bound: Bound,
        [enforced, dry_run]: [&BodyReads; 2],
        request: &Request<'_>,
        room: Room,
        now_ms: u64,
    ) -> Self {
        let scanner = |reads: &BodyReads| {
            let start = || check_headers(request).map(|()| Scanner::new(&reads.pointers, MAX_READ_BYTES));
            (!reads.pointers.is_empty()).then(start)
        };
        Self {
            purpose,
            bound,
            enforced: scanner(enforced).filter(|_| purpose != Purpose::DryRun),
            dry_run: scanner(dry_run),
            signed: None,
            bytes: 0,
            held_bytes: request.bytes(),
            room,
            since_ms: now_ms,
            progress_after_reply: None,
            early_status: None,
            editing: Editing::None,
            resume_state: ResumeState::default(),
            early_edits: None,
        }
    }

    /// Whether the body must be kept from the backend until the next decision. Otherwise only a dry run reads it.
    pub fn holds_body(&self) -> bool {
        self.purpose != Purpose::DryRun
    }

    /// The edits with which the request's headers go on now. `None` if they are held too, or have passed.
    pub fn early_edits(&self) -> Option<&[(String, Option<String>)]> {
        self.early_edits.as_deref()
    }

    /// Says whether it wants more.
    pub fn read(&mut self, chunk: &[u8]) -> bool {
        self.bytes = self.bytes.saturating_add(chunk.len());
        if self.bytes > MAX_BODY_BYTES {
            self.fail(fault::TOO_LARGE);
        }
        let mut kept_bytes = 0;
        for state in [&mut self.enforced, &mut self.dry_run].into_iter().flatten() {
            if let Ok(scanner) = state {
                match scanner.read(chunk) {
                    Ok(()) => kept_bytes += scanner.kept_bytes(),
                    Err(fault) => *state = Err(fault),
                }
            }
        }
        if let Some(Ok(signed)) = &mut self.signed {
            signed.read(chunk);
            kept_bytes += signed.kept_bytes();
        }
        if self.holds_body() {
            self.held_bytes += chunk.len() + CHUNK_BYTES;
        }
        if !self.room.resize(self.held_bytes + kept_bytes) {
            self.refuse(fault::NO_ROOM);
        }
        match if self.holds_body() { &self.enforced } else { &self.dry_run } {
            Some(Ok(_)) => true,
            // A signed body need not be JSON, unless a rule is known to read it as that.
            Some(Err(_)) => self.purpose != Purpose::Verdict && matches!(self.signed, Some(Ok(_))),
            None => self.bytes <= MAX_BODY_BYTES,
        }
    }

    /// Call this if a [`UsageAsker`](super::UsageAsker) has the body too. Its new length is known once it has ended.
    pub fn set_edited_length(&mut self, length: Option<usize>) {
        self.editing = length.map_or(Editing::Unfinished, |length| Editing::Finished { length });
    }

    /// Call this if the backend replies to the headers alone.
    pub fn note_reply(&mut self, status: u16, now_ms: u64) {
        self.early_status = Some(status);
        self.progress_after_reply = Some((now_ms, self.bytes));
    }

    /// Call this in place of the last chunk.
    pub fn read_trailers(&mut self) {
        if self.holds_body() {
            self.refuse(fault::TRAILERS);
        }
    }

    /// Says whether the body has taken too long. It then wants no more.
    pub fn expire(&mut self, now_ms: u64) -> bool {
        let fault = match self.progress_after_reply {
            _ if !self.holds_body() => None,
            _ if now_ms.abs_diff(self.since_ms) > TIMEOUT_MS => Some(fault::TOO_SLOW),
            Some((since_ms, bytes)) if bytes == self.bytes => {
                (now_ms.abs_diff(since_ms) > IDLE_TIMEOUT_AFTER_REPLY_MS).then_some(fault::EARLY_REPLY)
            }
            Some(_) => {
                self.progress_after_reply = Some((now_ms, self.bytes));
                None
            }
            None => None,
        };
        fault.map(|fault| self.refuse(fault)).is_some()
    }

    fn fail(&mut self, fault: Fault) {
        if let Some(state) = &mut self.signed {
            *state = Err(fault);
        }
        for state in [&mut self.enforced, &mut self.dry_run].into_iter().flatten() {
            *state = Err(fault);
        }
    }

    /// The request cannot go on, even if no policy turns out to read its body.
    fn refuse(&mut self, fault: Fault) {
        self.fail(fault);
        if self.holds_body() {
            (self.purpose, self.enforced) = (Purpose::Verdict, Some(Err(fault)));
        }
    }

    pub(super) fn finish(self) -> ResumeState {
        let body = |state: Option<Result<Scanner, Fault>>| match state {
            Some(Ok(scanner)) if self.bytes > 0 => Body::of(scanner),
            Some(Err(fault)) => Err(fault),
            _ => Ok(Body::default()),
        };
        let (enforced, dry_run) = (body(self.enforced), body(self.dry_run));
        let read = ReadBody {
            purpose: self.purpose,
            bound: self.bound,
            enforced,
            dry_run,
            signed: self.signed,
            editing: self.editing,
            early_status: self.early_status,
            _room: self.room,
        };
        ResumeState { body: Some(Rc::new(read)), ..self.resume_state }
    }
}
