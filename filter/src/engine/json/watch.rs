//! Follows pointers through a document as the lexer reads it, and copies the values that they lead to.

use std::rc::Rc;

use postern_shared::expr::MAX_POINTER_DEPTH;

use super::Found;
use super::lexer::{Listener, Place};
use super::pointer::{Pointer, fold};
use crate::engine::fault::{self, Fault};

/// These bound the keys of the objects on the pointers' ways, each of which is decoded and compared.
const MAX_KEYS: usize = 100_000;
const MAX_KEY_BYTES: usize = 4096;

#[derive(Debug)]
pub(super) struct Watches {
    watches: Vec<Watch>,
    /// The depth down to which something can matter now.
    depth: usize,
    /// How many bytes the earlier pieces had.
    offset: usize,
    /// The key that is being read, with its start in the document.
    key: Option<(usize, Vec<u8>)>,
    keys_compared: usize,
    /// For each depth, how many values it has had in its object or list.
    counts: [usize; MAX_POINTER_DEPTH + 2],
    max_bytes: usize,
    pub(super) kept_bytes: usize,
    pub(super) first_byte: Option<u8>,
    pub(super) end: Option<usize>,
}

#[derive(Debug)]
struct Watch {
    pointer: Rc<Pointer>,
    /// How many of its keys lead to where the lexer is.
    matched: usize,
    /// The most that ever have.
    furthest: usize,
    found: Option<Found>,
}

impl Watch {
    fn advance(&mut self) {
        self.matched += 1;
        self.furthest = self.matched;
    }
}

impl Watches {
    pub(super) fn new(pointers: &[Rc<Pointer>], max_bytes: usize) -> Self {
        let watch =
            |pointer: &Rc<Pointer>| Watch { pointer: pointer.clone(), matched: 0, furthest: 0, found: None };
        Self {
            watches: pointers.iter().map(watch).collect(),
            depth: 0,
            offset: 0,
            key: None,
            keys_compared: 0,
            counts: Default::default(),
            max_bytes,
            kept_bytes: 0,
            first_byte: None,
            end: None,
        }
    }

    pub(super) fn found(&self) -> impl Iterator<Item = (&Rc<Pointer>, Option<&Found>)> {
        self.watches.iter().map(|watch| (&watch.pointer, watch.found.as_ref()))
    }

    /// Copies what the piece has of the key and the values that go on in the next.
    pub(super) fn end_piece(&mut self, piece: &[u8]) -> Result<(), Fault> {
        self.copy_key(piece)?;
        self.copy_values(piece)?;
        self.offset = self.offset.checked_add(piece.len()).ok_or(fault::TOO_LARGE)?;
        Ok(())
    }

    fn copy_key(&mut self, piece: &[u8]) -> Result<(), Fault> {
        let Some((start, key)) = &mut self.key else { return Ok(()) };
        let rest = piece.get(start.saturating_sub(self.offset)..).unwrap_or_default();
        if key.len() + rest.len() > MAX_KEY_BYTES {
            return Err(fault::TOO_COMPLEX);
        }
        key.extend_from_slice(rest);
        Ok(())
    }

    /// `piece` may be the start of the one that is being read.
    fn copy_values(&mut self, piece: &[u8]) -> Result<(), Fault> {
        for found in
            self.watches.iter_mut().flat_map(|watch| &mut watch.found).filter(|found| !found.is_whole)
        {
            let rest = piece.get(found.start + found.text.len() - self.offset..).unwrap_or_default();
            self.kept_bytes += rest.len();
            if self.kept_bytes > self.max_bytes {
                return Err(fault::READ_TOO_LARGE);
            }
            found.text.extend_from_slice(rest);
        }
        Ok(())
    }

    fn update_depth(&mut self) {
        let depth = |watch: &Watch| (watch.matched + 1).min(watch.pointer.0.len());
        self.depth = self.watches.iter().map(depth).max().unwrap_or(0);
    }
}

impl Listener for Watches {
    fn depth(&self) -> usize {
        self.depth
    }

    fn start_key(&mut self, at: usize) {
        self.key = Some((self.offset + at, Vec::new()));
    }

    fn end_key(&mut self, piece: &[u8], at: usize, depth: usize) -> Result<(), Fault> {
        self.copy_key(piece.get(..at).unwrap_or_default())?;
        self.keys_compared += 1;
        let (_, text) =
            self.key.take().filter(|_| self.keys_compared <= MAX_KEYS).ok_or(fault::TOO_COMPLEX)?;
        let name: String = serde_json::from_slice(&text).map_err(|_| fault::NOT_JSON)?;
        let folded = fold(&name);
        for watch in self.watches.iter_mut().filter(|watch| watch.matched + 1 == depth) {
            if let Some(key) = watch.pointer.0.get(watch.matched).filter(|key| key.folded == folded) {
                if key.name != name || watch.furthest >= depth {
                    return Err(fault::AMBIGUOUS);
                }
                watch.advance();
            }
        }
        Ok(())
    }

    fn start_value(&mut self, piece: &[u8], at: usize, Place { depth, is_in_list, keys }: Place) {
        let Some([count, below]) = self.counts.get_mut(depth..depth + 2) else { return };
        let index = *count;
        (*count, *below) = (index + 1, 0);
        if depth == 0 {
            self.first_byte = piece.get(at).copied();
        }
        for watch in &mut self.watches {
            let wanted = watch.pointer.0.get(watch.matched).and_then(|key| key.index);
            if is_in_list && watch.matched + 1 == depth && wanted == Some(index) {
                watch.advance();
            }
            if watch.matched == depth && depth == watch.pointer.0.len() {
                watch.found =
                    Some(Found { start: self.offset + at, text: Vec::new(), is_whole: false, keys });
            }
        }
        self.update_depth();
    }

    fn end_value(&mut self, piece: &[u8], at: usize, Place { depth, keys, .. }: Place) -> Result<(), Fault> {
        if depth == 0 {
            self.end = Some(self.offset + at);
        }
        if self.watches.iter().all(|watch| watch.matched != depth) {
            return Ok(());
        }
        self.copy_values(piece.get(..at).unwrap_or_default())?;
        for watch in self.watches.iter_mut().filter(|watch| watch.matched == depth) {
            watch.matched = depth.saturating_sub(1);
            if let Some(found) = watch.found.as_mut().filter(|_| depth == watch.pointer.0.len()) {
                (found.is_whole, found.keys) = (true, keys.wrapping_sub(found.keys));
            }
        }
        self.update_depth();
        Ok(())
    }
}
