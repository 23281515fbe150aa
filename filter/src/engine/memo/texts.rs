//! A binding's texts, side by side within it.

use crate::engine::request::are_equal;

pub(in crate::engine) const MAX_BINDING_BYTES: usize = 512;

#[repr(C)]
pub(in crate::engine) struct Texts {
    used: u16,
    bytes: [u8; MAX_BINDING_BYTES],
}

/// Where one text is.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Span {
    start: u16,
    end: u16,
}

impl Texts {
    pub(in crate::engine) fn new() -> Self {
        Self { used: 0, bytes: [0; MAX_BINDING_BYTES] }
    }

    /// Absent if there is no room for it.
    pub(in crate::engine) fn add(&mut self, text: &[u8]) -> Option<Span> {
        let span = Span { start: self.used, end: self.used.checked_add(text.len().try_into().ok()?)? };
        self.bytes.get_mut(span.start.into()..span.end.into())?.copy_from_slice(text);
        self.used = span.end;
        Some(span)
    }

    /// Whether `span` is at `start`, and has `text`. The bytes can then be fetched before `span` has arrived.
    #[inline(always)]
    pub(in crate::engine) fn has_at(&self, start: usize, span: Span, text: &[u8]) -> bool {
        let end = start + text.len();
        (span.start.into(), span.end.into()) == (start, end)
            && self.bytes.get(start..end).is_some_and(|own| are_equal(own, text))
    }

    #[inline(always)]
    pub(in crate::engine) fn get(&self, span: Span) -> &[u8] {
        self.bytes.get(span.start.into()..span.end.into()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_kept_whole_or_not_at_all() {
        let mut texts = Texts::new();
        let first = texts.add(b"first").unwrap();
        assert!(texts.add(&[1; MAX_BINDING_BYTES - 4]).is_none() && texts.add(&vec![1; 1 << 16]).is_none());
        let rest = texts.add(&[2; MAX_BINDING_BYTES - 5]).unwrap();
        assert_eq!((texts.get(first), texts.get(rest)), (&b"first"[..], &[2; MAX_BINDING_BYTES - 5][..]));
    }
}
