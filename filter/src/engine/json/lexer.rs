//! JSON's syntax, a byte at a time. It tells a listener where the shallow keys and values start and end.

use crate::engine::fault::{self, Fault};

const MAX_DEPTH: usize = 100;
/// Some editors start a file with it. A backend either skips it or fails.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Each position is in the piece that is being read. A depth is the number of objects and lists around a value.
pub(super) trait Listener {
    /// It hears of nothing that is deeper than this.
    fn depth(&self) -> usize;
    fn start_key(&mut self, at: usize);
    /// `at` is just after the closing quote.
    fn end_key(&mut self, piece: &[u8], at: usize, depth: usize) -> Result<(), Fault>;
    fn start_value(&mut self, piece: &[u8], at: usize, place: Place);
    fn end_value(&mut self, piece: &[u8], at: usize, place: Place) -> Result<(), Fault>;
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) depth: usize,
    pub(super) is_in_list: bool,
    /// How many keys the document has had so far.
    pub(super) keys: usize,
}

/// What comes next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Document,
    ByteOrderMark,
    Value,
    FirstItem,
    FirstKey,
    Key,
    Colon,
    AfterValue,
    Text,
    Escape,
    HexDigits,
    Word,
    AfterMinus,
    AfterZero,
    Whole,
    AfterPoint,
    Fraction,
    AfterE,
    AfterSign,
    Exponent,
}

#[derive(Debug)]
pub(super) struct Lexer {
    state: State,
    depth: usize,
    /// For each depth, whether its values are the items of a list.
    lists: [bool; MAX_DEPTH + 1],
    keys: usize,
    is_in_key: bool,
    /// What is left of `true`, `false`, `null` or the byte order mark.
    expected: &'static [u8],
    hex_digits_left: u8,
}

impl Default for Lexer {
    fn default() -> Self {
        let (state, lists) = (State::default(), [false; MAX_DEPTH + 1]);
        Self { state, depth: 0, lists, keys: 0, is_in_key: false, expected: &[], hex_digits_left: 0 }
    }
}

impl Lexer {
    #[inline(always)]
    fn is_in_list(&self) -> bool {
        self.lists.get(self.depth) == Some(&true)
    }

    fn place(&self) -> Place {
        Place { depth: self.depth, is_in_list: self.is_in_list(), keys: self.keys }
    }

    /// This is one loop with no calls for what is deep, since it runs over every byte of a body.
    pub(super) fn read(&mut self, piece: &[u8], listener: &mut impl Listener) -> Result<(), Fault> {
        let (mut state, mut at, mut heard) = (self.state, 0, listener.depth());
        macro_rules! end_value {
            () => {{
                if self.depth <= heard {
                    listener.end_value(piece, at, self.place())?;
                    heard = listener.depth();
                }
                State::AfterValue
            }};
        }
        while let Some(&byte) = piece.get(at) {
            at += 1;
            state = match (state, byte) {
                (State::Text, b'"') if self.is_in_key => {
                    if self.depth <= heard {
                        listener.end_key(piece, at, self.depth)?;
                        heard = listener.depth();
                    }
                    State::Colon
                }
                (State::Text, b'"') => end_value!(),
                (State::Text, b'\\') => State::Escape,
                (State::Text, b' '..) => {
                    at += plain_text_length(piece.get(at..).unwrap_or_default());
                    State::Text
                }
                (State::Escape, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => State::Text,
                (State::Escape, b'u') => {
                    self.hex_digits_left = 4;
                    State::HexDigits
                }
                (State::HexDigits, b'0'..=b'9' | b'a'..=b'f' | b'A'..=b'F') => {
                    self.hex_digits_left -= 1;
                    if self.hex_digits_left == 0 { State::Text } else { State::HexDigits }
                }

                (State::AfterMinus, b'0') => State::AfterZero,
                (State::AfterMinus | State::Whole, b'0'..=b'9') => skip_digits(piece, &mut at, State::Whole),
                (State::AfterZero | State::Whole, b'.') => State::AfterPoint,
                (State::AfterPoint | State::Fraction, b'0'..=b'9') => {
                    skip_digits(piece, &mut at, State::Fraction)
                }
                (State::AfterZero | State::Whole | State::Fraction, b'e' | b'E') => State::AfterE,
                (State::AfterE, b'+' | b'-') => State::AfterSign,
                (State::AfterE | State::AfterSign | State::Exponent, b'0'..=b'9') => State::Exponent,
                (State::AfterZero | State::Whole | State::Fraction | State::Exponent, _) => {
                    at -= 1;
                    end_value!()
                }

                (State::Word | State::ByteOrderMark, _) => {
                    self.expected = self.expected.strip_prefix(&[byte]).ok_or(fault::NOT_JSON)?;
                    match (self.expected, state) {
                        ([], State::Word) => end_value!(),
                        ([], _) => State::Value,
                        _ => state,
                    }
                }
                (State::Document, _) => {
                    (at, self.expected) = (at - 1, BYTE_ORDER_MARK);
                    if Some(&byte) == BYTE_ORDER_MARK.first() { State::ByteOrderMark } else { State::Value }
                }

                (
                    State::Value
                    | State::FirstItem
                    | State::FirstKey
                    | State::Key
                    | State::Colon
                    | State::AfterValue,
                    b' ' | b'\n' | b'\r' | b'\t',
                ) => state,
                (State::FirstKey | State::Key, b'"') => {
                    if self.depth <= heard {
                        listener.start_key(at - 1);
                    }
                    (self.is_in_key, self.keys) = (true, self.keys.wrapping_add(1));
                    State::Text
                }
                (State::Colon, b':') => State::Value,
                (State::AfterValue, b',') if self.is_in_list() => State::Value,
                (State::AfterValue, b',') if self.depth > 0 => State::Key,
                (State::AfterValue | State::FirstItem, b']')
                | (State::AfterValue | State::FirstKey, b'}')
                    if self.depth > 0 && self.is_in_list() == (byte == b']') =>
                {
                    self.depth -= 1;
                    end_value!()
                }
                (State::Value | State::FirstItem, _) => {
                    if self.depth <= heard {
                        listener.start_value(piece, at - 1, self.place());
                        heard = listener.depth();
                    }
                    self.start_value(byte)?
                }
                _ => return Err(fault::NOT_JSON),
            };
        }
        self.state = state;
        Ok(())
    }

    #[inline(always)]
    fn start_value(&mut self, byte: u8) -> Result<State, Fault> {
        self.is_in_key = false;
        self.expected = match byte {
            b'"' => return Ok(State::Text),
            b'1'..=b'9' => return Ok(State::Whole),
            b'0' => return Ok(State::AfterZero),
            b'-' => return Ok(State::AfterMinus),
            b'[' | b'{' => {
                self.depth += 1;
                *self.lists.get_mut(self.depth).ok_or(fault::TOO_COMPLEX)? = byte == b'[';
                return Ok(if byte == b'[' { State::FirstItem } else { State::FirstKey });
            }
            b't' => b"rue",
            b'f' => b"alse",
            b'n' => b"ull",
            _ => return Err(fault::NOT_JSON),
        };
        Ok(State::Word)
    }
}

#[inline(always)]
fn skip_digits(piece: &[u8], at: &mut usize, state: State) -> State {
    while let Some(b'0'..=b'9') = piece.get(*at) {
        *at += 1;
    }
    state
}

/// How many bytes at the start are no quote, backslash or control character. It may stop up to seven short of the end.
///
/// Most of a prompt is such text, so it takes eight bytes at a time.
#[inline(always)]
pub(in crate::engine) fn plain_text_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // The lowest byte that this marks is the first that is under `bound`.
    let under = |word: u64, bound: u64| word.wrapping_sub(ONES * bound) & !word & (ONES << 7);
    let mut length = 0;
    for word in bytes.as_chunks().0 {
        let word = u64::from_le_bytes(*word);
        let marks = under(word, 0x20)
            | under(word ^ (ONES * u64::from(b'"')), 1)
            | under(word ^ (ONES * u64::from(b'\\')), 1);
        if marks != 0 {
            return length + marks.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length
}
