//! Reads JSON that comes in pieces, and keeps only the values at some pointers.
//!
//! A backend must find the same values. So the syntax is strict, and a key on a pointer's way may stand only once,
//! in the pointer's own spelling.

mod lexer;
mod pointer;
mod watch;

pub(super) use lexer::plain_text_length;
pub(super) use pointer::Pointer;

use std::rc::Rc;

use postern_shared::expr::Value;

use super::fault::{self, Fault};
use lexer::Lexer;
use watch::Watches;

#[derive(Debug)]
pub(super) struct Scanner {
    lexer: Lexer,
    watches: Watches,
    /// The start of a character that the last piece has cut.
    cut_character: Vec<u8>,
}

/// What the document has at one pointer.
#[derive(Debug)]
pub(super) struct Found {
    /// How many bytes of the document stand before it.
    pub(super) start: usize,
    pub(super) text: Vec<u8>,
    pub(super) is_whole: bool,
    /// In all of its objects.
    keys: usize,
}

impl Scanner {
    /// `max_bytes` is for all the values together.
    pub(super) fn new(pointers: &[Rc<Pointer>], max_bytes: usize) -> Self {
        Self {
            lexer: Lexer::default(),
            watches: Watches::new(pointers, max_bytes),
            cut_character: Vec::new(),
        }
    }

    /// After an error it must not be given more.
    pub(super) fn read(&mut self, piece: &[u8]) -> Result<(), Fault> {
        self.check_utf8(piece)?;
        self.lexer.read(piece, &mut self.watches)?;
        self.watches.end_piece(piece)
    }

    pub(super) fn finish(&mut self) -> Result<(), Fault> {
        // Only what follows a number shows that it has ended.
        self.read(b" ")?;
        self.end().map(drop).ok_or(fault::NOT_JSON)
    }

    /// How many bytes the document has up to the end of its value, once that has been read.
    pub(super) fn end(&self) -> Option<usize> {
        self.watches.end
    }

    /// The first byte of the document's value.
    pub(super) fn first_byte(&self) -> Option<u8> {
        self.watches.first_byte
    }

    pub(super) fn kept_bytes(&self) -> usize {
        self.watches.kept_bytes
    }

    /// In the order of the pointers.
    pub(super) fn found(&self) -> impl Iterator<Item = (&Rc<Pointer>, Option<&Found>)> {
        self.watches.found()
    }

    /// A lenient decoder could take a quote for a part of a broken character, and so read other keys.
    fn check_utf8(&mut self, mut piece: &[u8]) -> Result<(), Fault> {
        let unfinished = |bytes: &[u8]| match str::from_utf8(bytes) {
            Ok(_) => Ok(Vec::new()),
            Err(error) if error.error_len().is_none() => {
                Ok(bytes.get(error.valid_up_to()..).unwrap_or_default().to_vec())
            }
            Err(_) => Err(fault::NOT_JSON),
        };
        while !self.cut_character.is_empty() {
            let Some((byte, rest)) = piece.split_first() else { return Ok(()) };
            self.cut_character.push(*byte);
            (self.cut_character, piece) = (unfinished(&self.cut_character)?, rest);
        }
        self.cut_character = unfinished(piece)?;
        Ok(())
    }
}

impl Found {
    pub(super) fn value(&self) -> Result<Value, Fault> {
        let value = serde_json::from_slice(&self.text).map_err(|_| fault::NOT_JSON)?;
        if distinct_keys(&value) == self.keys { Ok(value) } else { Err(fault::AMBIGUOUS) }
    }
}

/// Keys of one object that a backend could take for the same count once.
fn distinct_keys(value: &Value) -> usize {
    match value {
        Value::List(items) => items.iter().map(distinct_keys).sum(),
        Value::Map(map) => {
            let folded = Value::map(map.keys().map(|key| (pointer::fold(key).into(), Value::Null)));
            let own = if let Value::Map(folded) = folded { folded.len() } else { 0 };
            own + map.values().map(distinct_keys).sum::<usize>()
        }
        _ => 0,
    }
}
