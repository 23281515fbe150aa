//! Finds the numbers in JSON that comes in pieces. It keeps only the keys on the way to each, so neither a long text
//! nor deep nesting takes memory. Documents may follow one another.

use postern_shared::config::Usage;
use smallvec::SmallVec;

use crate::engine::json::plain_text_length;

const MAX_NUMBER_BYTES: usize = 32;
const MAX_MODEL_BYTES: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Scanner {
    path: Vec<Step>,
    /// The levels past what any pointer can reach.
    deeper: usize,
    in_text: bool,
    escaped: bool,
    number: String,
    /// The first name of a model that the reply has given.
    model: Vec<u8>,
    in_model: bool,
}

#[derive(Debug)]
enum Step {
    Index(usize),
    Key {
        key: Vec<u8>,
        /// Once the key is whole, its value is being read.
        is_whole: bool,
    },
}

impl Scanner {
    /// `take` is called at the end of each number.
    pub(super) fn read(&mut self, bytes: &[u8], take: &mut impl FnMut(&Self)) {
        let mut at = 0;
        while let Some(&byte) = bytes.get(at) {
            at += 1;
            if self.in_text {
                self.continue_text(byte);
                if self.in_text && !self.escaped && !self.in_model && !self.is_in_key() {
                    at += plain_text_length(bytes.get(at..).unwrap_or_default());
                }
            } else if matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E') {
                if self.number.len() < MAX_NUMBER_BYTES {
                    self.number.push(char::from(byte));
                }
            } else {
                if !self.number.is_empty() && self.deeper == 0 {
                    take(self);
                }
                self.number.clear();
                self.punctuate(byte);
            }
        }
    }

    pub(super) fn begin_document(&mut self) {
        *self = Self { model: std::mem::take(&mut self.model), ..Self::default() };
    }

    pub(super) fn model(&self) -> &[u8] {
        &self.model
    }

    fn is_at_model(&mut self) -> bool {
        !self.is_in_key()
            && self.deeper == 0
            && matches!(
                self.keys().as_deref(),
                Some([b"model" | b"modelVersion"] | [b"message" | b"response", b"model"])
            )
    }

    /// The number that has just ended, rounded up. `None` if it is negative.
    pub(super) fn count(&self) -> Option<u64> {
        self.number.parse::<f64>().ok().filter(|number| *number >= 0.0).map(|number| number.ceil() as u64)
    }

    pub(super) fn is_at(&self, pointer: &[String]) -> bool {
        let fits = |(step, name): (&Step, &String)| match step {
            Step::Index(index) => name.parse() == Ok(*index),
            Step::Key { key, .. } => key == name.as_bytes(),
        };
        self.path.len() == pointer.len() && self.path.iter().zip(pointer).all(fits)
    }

    /// The way to the number. `None` if it leads through a list, other than one of documents.
    pub(super) fn keys(&self) -> Option<SmallVec<[&[u8]; 4]>> {
        let steps = if let [Step::Index(_), rest @ ..] = self.path.as_slice() { rest } else { &self.path };
        if matches!(steps.last(), Some(Step::Index(_))) {
            return None;
        }
        steps
            .iter()
            .map(|step| if let Step::Key { key, .. } = step { Some(key.as_slice()) } else { None })
            .collect()
    }

    fn step(&mut self) -> Option<&mut Step> {
        self.path.last_mut().filter(|_| self.deeper == 0)
    }

    fn is_in_key(&mut self) -> bool {
        matches!(self.step(), Some(Step::Key { is_whole: false, .. }))
    }

    fn continue_text(&mut self, byte: u8) {
        self.in_text = byte != b'"' || self.escaped;
        self.escaped = byte == b'\\' && !self.escaped;
        self.in_model &= self.in_text && self.model.len() < MAX_MODEL_BYTES;
        if self.in_model && !self.escaped {
            self.model.push(byte);
        }
        if self.in_text
            && let Some(Step::Key { key, is_whole: false }) = self.step()
            && key.len() <= Usage::MAX_KEY_BYTES
        {
            key.push(byte);
        }
    }

    fn punctuate(&mut self, byte: u8) {
        match byte {
            b'"' => (self.in_text, self.in_model) = (true, self.model.is_empty() && self.is_at_model()),
            b'{' | b'[' if self.path.len() == Usage::MAX_DEPTH => self.deeper = self.deeper.saturating_add(1),
            b'{' => self.path.push(Step::Key { key: Vec::new(), is_whole: false }),
            b'[' => self.path.push(Step::Index(0)),
            b'}' | b']' if self.deeper > 0 => self.deeper -= 1,
            b'}' | b']' => drop(self.path.pop()),
            _ => match (byte, self.step()) {
                (b':', Some(Step::Key { is_whole, .. })) => *is_whole = true,
                (b',', Some(Step::Key { key, is_whole })) => {
                    key.clear();
                    *is_whole = false;
                }
                (b',', Some(Step::Index(index))) => *index = index.saturating_add(1),
                _ => {}
            },
        }
    }
}
