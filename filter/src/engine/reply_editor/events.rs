//! Whole server-sent events.

const FIELD: &[u8] = b"data:";

/// Finds where each event of a stream ends.
#[derive(Debug, Default)]
pub(super) struct EventEnds {
    is_in_line: bool,
    is_in_event: bool,
    after_return: bool,
}

impl EventEnds {
    /// How much of `bytes` belongs to the current event, if that ends in them. A stray line break is an event too.
    pub(super) fn next(&mut self, bytes: &[u8]) -> Option<usize> {
        for (position, byte) in bytes.iter().enumerate() {
            let ends_a_return = std::mem::replace(&mut self.after_return, *byte == b'\r') && *byte == b'\n';
            if !is_break(byte) {
                (self.is_in_line, self.is_in_event) = (true, true);
            } else if !(std::mem::take(&mut self.is_in_line) || (ends_a_return && self.is_in_event)) {
                let has_feed = self.after_return && bytes.get(position + 1) == Some(&b'\n');
                self.after_return &= !has_feed;
                self.is_in_event = false;
                return Some(position + 1 + usize::from(has_feed));
            }
        }
        None
    }
}

fn is_break(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// The lines are run together, which JSON does not mind.
pub(super) fn data(event: &[u8]) -> Vec<u8> {
    event.split(is_break).filter_map(|line| line.strip_prefix(FIELD)).collect::<Vec<_>>().concat()
}

/// The event's other fields stay. `data` has no line break.
pub(super) fn with_data(event: &[u8], data: &str) -> Vec<u8> {
    let mut lines: Vec<&[u8]> =
        event.split(is_break).filter(|line| !line.is_empty() && !line.starts_with(FIELD)).collect();
    let data = format!("data: {data}\n\n");
    lines.push(data.as_bytes());
    lines.join(&b'\n')
}
