//! Edits the JSON messages of a reply: the whole of it, or each of its server-sent events as soon as that is complete.

mod events;
mod messages;

pub(super) use messages::rpc_error;

use postern_shared::expr::Value;

use super::buffers::Room;
use super::kept_request::KeptRequest;
use events::EventEnds;

/// A longer event cannot be the one with the usage, so it goes on unread.
const MAX_USAGE_EVENT_BYTES: usize = 64 << 10;
const MAX_TOOL_LIST_BYTES: usize = 4 << 20;
const UNREADABLE_LIST: &str = "the gateway cannot read the server's list of tools";

/// Give it the reply's head and then each chunk, and send on what it returns.
#[derive(Debug)]
pub struct ReplyEditor {
    /// Absent: it removes the event that has only the usage.
    listing: Option<Listing>,
    /// Absent: the reply is one message.
    events: Option<EventEnds>,
    /// The start of a message.
    pending: Vec<u8>,
    state: State,
    room: Room,
}

#[derive(Debug, PartialEq)]
enum State {
    Editing,
    Unreadable,
    /// The client has been told, and gets no more.
    Failed,
}

/// A request for an MCP server's tools, which is judged again as a call of each.
#[derive(Debug)]
pub(super) struct Listing {
    pub(super) kept: KeptRequest,
    pub(super) id: Value,
}

/// Says of each tool's name whether the caller may call it.
pub(super) type Judge<'a> = &'a dyn Fn(&Listing, &[Value]) -> Vec<bool>;

impl ReplyEditor {
    pub(super) fn hiding_usage(room: Room) -> Self {
        Self { listing: None, events: None, pending: Vec::new(), state: State::Editing, room }
    }

    pub(super) fn filtering_tools(listing: Listing, room: Room) -> Self {
        Self { listing: Some(listing), ..Self::hiding_usage(room) }
    }

    /// Says whether the reply is to be edited. It must then lose its `content-length` and `content-encoding`.
    pub fn read_head(&mut self, header: impl Fn(&str) -> Vec<u8>) -> bool {
        let is_stream = header("content-type").to_ascii_lowercase().starts_with(b"text/event-stream");
        let is_plain =
            matches!(header("content-encoding").to_ascii_lowercase().as_slice(), b"" | b"identity");
        self.events = is_stream.then(EventEnds::default);
        self.state = if is_plain { State::Editing } else { State::Unreadable };
        header(":status") == b"200" && (self.listing.is_some() || (is_stream && is_plain))
    }

    pub(super) fn edit_chunk(&mut self, mut chunk: &[u8], is_last: bool, judge: Judge<'_>) -> Vec<u8> {
        let mut output = Vec::new();
        while self.state == State::Editing && !chunk.is_empty() {
            let end = self.events.as_mut().and_then(|events| events.next(chunk));
            let (part, rest) = chunk.split_at_checked(end.unwrap_or(chunk.len())).unwrap_or((chunk, &[]));
            self.pending.extend_from_slice(part);
            chunk = rest;
            let most = if self.listing.is_some() { MAX_TOOL_LIST_BYTES } else { MAX_USAGE_EVENT_BYTES };
            let fits = self.pending.len() <= most && (end.is_some() || self.room.resize(self.pending.len()));
            match (fits, &self.listing) {
                (true, _) if end.is_some() => self.end_message(&mut output, judge),
                (true, _) => {}
                (false, Some(_)) => self.state = State::Unreadable,
                (false, None) => output.append(&mut self.pending),
            }
        }
        if is_last && self.state == State::Editing {
            self.end_message(&mut output, judge);
        }
        if let (State::Unreadable, Some(listing)) = (&self.state, &self.listing) {
            let error = rpc_error(&listing.id, UNREADABLE_LIST);
            output.extend(
                if self.events.is_some() { format!("data: {error}\n\n") } else { error }.into_bytes(),
            );
            (self.state, self.pending) = (State::Failed, Vec::new());
        }
        output
    }

    fn end_message(&mut self, output: &mut Vec<u8>, judge: Judge<'_>) {
        let message = std::mem::take(&mut self.pending);
        _ = self.room.resize(0);
        let Some(listing) = &self.listing else {
            if !messages::has_only_usage(&events::data(&message)) {
                output.extend(message);
            }
            return;
        };
        let is_event = self.events.is_some();
        let data = if is_event { events::data(&message) } else { message.clone() };
        match messages::with_allowed_tools(&data, &|names| judge(listing, names)) {
            Ok(None) => output.extend(message),
            Ok(Some(data)) if is_event => output.extend(events::with_data(&message, &data)),
            Ok(Some(data)) => output.extend(data.into_bytes()),
            Err(_) => self.state = State::Unreadable,
        }
    }
}
