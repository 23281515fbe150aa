//! Makes a request for a stream of completions ask for its usage, which OpenAI's API otherwise leaves out.
//!
//! The body is edited as it passes. If it cannot be read it goes on as it is, and the reply costs an estimate.

use std::rc::Rc;

use serde_json::{Map, Value as Json};

use super::body::check_declaration;
use super::buffers::Room;
use super::json::{Found, Pointer, Scanner};
use super::path::percent_decode;
use super::reply_editor::ReplyEditor;
use super::request::Request;

const MAX_OPTIONS_BYTES: usize = 1024;
const INCLUDE_USAGE: &str = "include_usage";
const NEW_OPTIONS: &[u8] = br#","stream_options":{"include_usage":true}"#;

/// Give it each chunk of the request's body, and send on what it returns.
#[derive(Debug)]
pub struct UsageAsker {
    /// It is absent once there is nothing more to edit.
    scanner: Option<Scanner>,
    /// The start of options that go on in the next chunk.
    withheld: Vec<u8>,
    /// How many of the client's bytes have been sent on.
    sent: usize,
    has_asked: bool,
    room: Room,
}

/// What to do with the bytes that have not been sent on. Positions are in the whole body.
enum Edit {
    None,
    WithholdFrom(usize),
    Replace { start: usize, length: usize, text: Vec<u8> },
}

impl UsageAsker {
    pub(super) fn is_for(request: &Request<'_>, path: &str) -> bool {
        percent_decode(path).trim_end_matches('/').ends_with("/completions")
            && check_declaration(request).is_ok()
    }

    pub(super) fn new(room: Room) -> Self {
        let pointers = ["stream", "stream_options"].map(|key| Rc::new(Pointer::new(&[key])));
        let scanner = Some(Scanner::new(&pointers, MAX_OPTIONS_BYTES));
        Self { scanner, withheld: Vec::new(), sent: 0, has_asked: false, room }
    }

    /// Whether the rest of the body goes on as it is.
    pub fn is_finished(&self) -> bool {
        self.scanner.is_none()
    }

    /// `None` if the chunk goes on as it is.
    pub fn edit(&mut self, chunk: &[u8], is_last: bool) -> Option<Vec<u8>> {
        let scanner = self.scanner.as_mut()?;
        let is_readable = scanner.read(chunk).is_ok();
        let edit = if is_readable { next_edit(scanner) } else { Edit::None };
        if !is_readable || matches!(edit, Edit::Replace { .. }) {
            self.scanner = None;
        }
        if matches!(edit, Edit::None) && self.withheld.is_empty() {
            self.sent += chunk.len();
            return None;
        }
        let mut bytes = [&std::mem::take(&mut self.withheld), chunk].concat();
        match edit {
            Edit::WithholdFrom(start) if !is_last => {
                self.withheld = bytes.split_off(start.saturating_sub(self.sent).min(bytes.len()));
            }
            // Null options may have gone on before `stream` was known.
            Edit::Replace { start, length, text } if start >= self.sent => {
                let (before, rest) = bytes.split_at_checked(start - self.sent)?;
                bytes = [before, &text, rest.get(length..)?].concat();
                self.has_asked = true;
            }
            _ => {}
        }
        self.sent += bytes.len();
        Some(bytes)
    }

    /// A client that has not asked for the usage does not expect the event that has it, so this removes it.
    pub fn reply_editor(&self) -> Option<Box<ReplyEditor>> {
        self.has_asked.then(|| Box::new(ReplyEditor::hiding_usage(self.room.another())))
    }
}

fn next_edit(scanner: &Scanner) -> Edit {
    let mut found = scanner.found().map(|(_, found)| found);
    let (stream, options) = (found.next().flatten(), found.next().flatten());
    let streams = stream.filter(|stream| stream.is_whole).map(|stream| stream.text == b"true");
    match (options, scanner.end()) {
        _ if streams == Some(false) => Edit::None,
        (Some(options), _) if !options.is_whole => Edit::WithholdFrom(options.start),
        (Some(options), _) => with_usage(options, streams.is_some()).map_or(Edit::None, |text| {
            Edit::Replace { start: options.start, length: options.text.len(), text }
        }),
        (None, Some(end)) if streams.is_some() => {
            Edit::Replace { start: end - 1, length: 0, text: NEW_OPTIONS.to_vec() }
        }
        (None, _) => Edit::None,
    }
}

/// `None` if they ask already, or must stay as they are: a request that is no stream may have no options.
fn with_usage(options: &Found, streams: bool) -> Option<Vec<u8>> {
    let mut options = match serde_json::from_slice(&options.text).ok()? {
        Json::Object(options) => options,
        Json::Null if streams => Map::new(),
        _ => return None,
    };
    let before = options.insert(INCLUDE_USAGE.to_owned(), true.into());
    (before != Some(true.into())).then(|| Json::Object(options).to_string().into_bytes())
}
