//! Counts a file's values without parsing it, so that one with far too many is refused before it fills memory.
//! The count is rough, and the parser has the exact limit.

/// Whether YAML or JSON has more than `limit` values, keys included.
pub(super) fn exceeds(text: &str, limit: usize) -> bool {
    // A value takes at least a byte.
    if text.len() <= limit {
        return false;
    }
    let mut scanner = Scanner { text: text.as_bytes(), ..Scanner::default() };
    while scanner.position < text.len() && scanner.values <= limit {
        scanner.token();
    }
    scanner.values > limit
}

#[derive(Default)]
struct Scanner<'a> {
    text: &'a [u8],
    position: usize,
    values: usize,
    /// How many `[` and `{` are open.
    brackets: usize,
    /// Of the current line.
    indent: usize,
    /// A `- ` stands before this on its line, so a key here starts a mapping.
    is_in_item: bool,
}

impl Scanner<'_> {
    fn token(&mut self) {
        let byte = self.text[self.position];
        self.position += 1;
        match byte {
            b'\n' => (self.indent, self.is_in_item) = (self.spaces(), false),
            b' ' | b'\t' | b'\r' | b',' => {}
            b'#' => self.skip_until(|byte| byte == b'\n'),
            b'&' | b'!' => self.skip_until(|byte| byte.is_ascii_whitespace()),
            b'[' | b'{' => (self.brackets, self.values) = (self.brackets + 1, self.values + 1),
            b']' | b'}' => self.brackets = self.brackets.saturating_sub(1),
            b':' if self.brackets > 0 => {}
            b'-' | b':' if self.is_space(self.position) => {
                // A collection or a null with no sign of its own starts here.
                let ends_line = matches!(self.text.get(self.position), Some(b'\n' | b'\r'));
                self.values += usize::from(self.is_in_item) + usize::from(ends_line);
                self.is_in_item = byte == b'-';
            }
            _ => {
                self.values += 1;
                match byte {
                    b'"' | b'\'' => self.skip_quoted(byte),
                    b'|' | b'>' => self.skip_block(),
                    _ => self.skip_plain(),
                }
            }
        }
    }

    fn is_space(&self, position: usize) -> bool {
        self.text.get(position).is_none_or(u8::is_ascii_whitespace)
    }

    fn spaces(&self) -> usize {
        self.text[self.position..].iter().take_while(|byte| **byte == b' ').count()
    }

    fn skip_until(&mut self, ends: impl Fn(u8) -> bool) {
        while self.position < self.text.len() && !ends(self.text[self.position]) {
            self.position += 1;
        }
    }

    fn skip_quoted(&mut self, quote: u8) {
        while let Some(&byte) = self.text.get(self.position) {
            self.position += 1;
            let is_doubled = quote == b'\'' && byte == quote && self.text.get(self.position) == Some(&quote);
            if is_doubled || (quote == b'"' && byte == b'\\') {
                self.position += 1;
            } else if byte == quote {
                break;
            }
        }
    }

    /// Up to the end of the last line that is empty, or is indented further than this one.
    fn skip_block(&mut self) {
        loop {
            self.skip_until(|byte| byte == b'\n');
            if self.position == self.text.len() {
                return;
            }
            self.position += 1;
            let spaces = self.spaces();
            if spaces <= self.indent && !self.is_space(self.position + spaces) {
                self.position -= 1;
                return;
            }
        }
    }

    fn skip_plain(&mut self) {
        while let Some(&byte) = self.text.get(self.position) {
            match byte {
                b'\n' => return,
                b':' if self.is_space(self.position + 1) => return,
                b'#' if self.is_space(self.position - 1) => return,
                b',' | b']' | b'}' if self.brackets > 0 => return,
                _ => self.position += 1,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::exceeds;

    #[test]
    fn values_are_counted_and_the_insides_of_texts_are_not() {
        for (text, values) in [
            ("[1,2, [3], {a: b}]", 8),
            (r#"{"a":"x,y\",[z","b":[null,1]}"#, 7),
            ("list:\n- a: 1\n  b: 2\n- x, y, z\n-\n", 9),
            ("a: 'it''s, [1, 2]' # [1, 2, 3]\nb: http://x/y,z\n", 4),
            ("a: |\n  [1, 2, 3]\n\n  - b: c\nd: &e [f]\n", 5),
        ] {
            assert!(exceeds(text, values - 1) && !exceeds(text, values), "{text}");
        }
    }
}
