//! Finds the numbers at some paths in JSON that comes in pieces. It keeps only the keys on the way there,
//! so neither a long text nor deep nesting takes memory. Documents may follow one another.

use std::rc::Rc;

use postern_shared::config::Usage;

const MAX_NUMBER_BYTES: usize = 32;

#[derive(Debug)]
pub(super) struct Scanner {
    pub(super) usage: Rc<Usage>,
    /// The most that each pointer has had. A stream reports running totals.
    found: Vec<Option<u64>>,
    place: Place,
}

#[derive(Debug, Default)]
struct Place {
    path: Vec<Step>,
    /// The levels past what any pointer can reach.
    deeper: usize,
    in_text: bool,
    escaped: bool,
    number: String,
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
    pub(super) fn new(usage: Rc<Usage>) -> Self {
        Self { found: vec![None; usage.pointers.len()], usage, place: Place::default() }
    }

    pub(super) fn total(&self) -> u64 {
        self.found.iter().flatten().fold(0, |sum, number| sum.saturating_add(*number))
    }

    /// A reply that was cut short may have had more to report.
    pub(super) fn has_found_enough(&self, is_complete: bool) -> bool {
        self.found.iter().all(Option::is_some) || (is_complete && self.found.iter().any(Option::is_some))
    }

    /// What comes next is a new document, even if the last was not JSON.
    pub(super) fn restart(&mut self) {
        self.place = Place::default();
    }

    pub(super) fn read(&mut self, bytes: &[u8]) {
        for byte in bytes.iter().copied() {
            if self.place.in_text {
                self.place.continue_text(byte);
            } else if matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E') {
                if self.place.number.len() < MAX_NUMBER_BYTES {
                    self.place.number.push(char::from(byte));
                }
            } else {
                self.end_number();
                self.place.punctuate(byte);
            }
        }
    }

    fn end_number(&mut self) {
        if self.place.number.is_empty() {
            return;
        }
        for (_, most) in
            self.usage.pointers.iter().zip(&mut self.found).filter(|(pointer, _)| self.place.is_at(pointer))
        {
            let number = self.place.number.parse::<f64>().ok().filter(|number| *number >= 0.0);
            *most = (*most).max(number.map(|number| number.ceil() as u64));
        }
        self.place.number.clear();
    }
}

impl Place {
    fn is_at(&self, pointer: &[String]) -> bool {
        let fits = |(step, name): (&Step, &String)| match step {
            Step::Index(index) => name.parse() == Ok(*index),
            Step::Key { key, .. } => key == name.as_bytes(),
        };
        self.deeper == 0 && self.path.len() == pointer.len() && self.path.iter().zip(pointer).all(fits)
    }

    fn step(&mut self) -> Option<&mut Step> {
        self.path.last_mut().filter(|_| self.deeper == 0)
    }

    fn continue_text(&mut self, byte: u8) {
        self.in_text = byte != b'"' || self.escaped;
        self.escaped = byte == b'\\' && !self.escaped;
        if self.in_text
            && let Some(Step::Key { key, is_whole: false }) = self.step()
            && key.len() <= Usage::MAX_KEY_BYTES
        {
            key.push(byte);
        }
    }

    fn punctuate(&mut self, byte: u8) {
        match byte {
            b'"' => self.in_text = true,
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
