//! Picks the data out of server-sent events, wherever the chunks are cut, and keeps none of it.

const FIELD: &[u8] = b"data:";

#[derive(Debug, Default)]
pub(super) struct Events {
    /// Those that had data.
    pub(super) count: u64,
    line: Line,
    has_data: bool,
    after_return: bool,
}

#[derive(Debug, Default)]
enum Line {
    #[default]
    Empty,
    /// It has begun with this much of `FIELD`.
    Begun(usize),
    Other,
}

impl Events {
    /// `take` is given each piece of data, and `None` at the end of each event.
    pub(super) fn read(&mut self, chunk: &[u8], mut take: impl FnMut(Option<&[u8]>)) {
        let is_break = |byte: &u8| matches!(byte, b'\r' | b'\n');
        for piece in chunk.split_inclusive(is_break) {
            if std::mem::replace(&mut self.after_return, piece.ends_with(b"\r")) && piece == b"\n" {
                continue;
            }
            let (text, ends_line) = piece
                .split_last()
                .filter(|(last, _)| is_break(last))
                .map_or((piece, false), |(_, text)| (text, true));
            self.continue_line(text, &mut take);
            if ends_line && matches!(std::mem::take(&mut self.line), Line::Empty) {
                self.count += u64::from(std::mem::take(&mut self.has_data));
                take(None);
            }
        }
    }

    fn continue_line(&mut self, text: &[u8], take: &mut impl FnMut(Option<&[u8]>)) {
        let matched = match self.line {
            Line::Empty if !text.is_empty() => 0,
            Line::Begun(matched) => matched,
            Line::Empty | Line::Other => return,
        };
        let rest = FIELD.get(matched..).unwrap_or_default();
        self.line = match text.strip_prefix(rest) {
            Some(data) => {
                self.has_data = true;
                take(Some(data));
                Line::Begun(FIELD.len())
            }
            None if rest.starts_with(text) => Line::Begun(matched + text.len()),
            None => Line::Other,
        };
    }
}
