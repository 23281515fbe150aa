//! Headers as proxy-wasm serializes them: a count, then the two sizes of each pair, then each name and value with a
//! zero after it.
#![allow(unsafe_code, reason = "a list that starts uninitialized")]

use std::mem::MaybeUninit;

/// Most requests have no more headers than this, and so allocate nothing for them.
const USUAL_COUNT: usize = 32;

type Header<'a> = (&'a [u8], &'a [u8]);

/// Where [`parse`] puts its list. A `SmallVec` would take a call for each header.
pub(super) struct Room<'a> {
    usual: [MaybeUninit<Header<'a>>; USUAL_COUNT],
    larger: Option<Box<[MaybeUninit<Header<'a>>]>>,
}

impl<'a> Room<'a> {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self { usual: [MaybeUninit::uninit(); USUAL_COUNT], larger: None }
    }

    #[inline(always)]
    fn with_length(&mut self, count: usize) -> &mut [MaybeUninit<Header<'a>>] {
        match self.usual.get_mut(..count) {
            Some(usual) => usual,
            None => self.larger.insert(Box::new_uninit_slice(count)),
        }
    }
}

#[inline(always)]
pub(super) fn parse<'a, 'r>(serialized: &'a [u8], room: &'r mut Room<'a>) -> Option<&'r [Header<'a>]> {
    let number = |bytes: &[u8; 4]| u32::from_le_bytes(*bytes) as usize;
    let (count, rest) = serialized.split_first_chunk()?;
    let (sizes, mut texts) = rest.split_at_checked(number(count).checked_mul(8)?)?;
    let mut next = |size: &[u8; 4]| {
        let (text, rest) = texts.split_at_checked(number(size))?;
        texts = rest.get(1..)?;
        Some(text)
    };
    let (sizes, _) = sizes.as_chunks().0.as_chunks();
    let headers = room.with_length(sizes.len());
    for (header, [name, value]) in headers.iter_mut().zip(sizes) {
        header.write((next(name)?, next(value)?));
    }
    // SAFETY: `headers` is as long as `sizes`, so the loop has written all of it.
    Some(unsafe { headers.assume_init_ref() })
}

pub(super) fn serialize(headers: &[(&str, &str)]) -> Vec<u8> {
    let texts = || headers.iter().flat_map(|(name, value)| [name, value]);
    let sizes = [headers.len()].into_iter().chain(texts().map(|text| text.len()));
    sizes
        .flat_map(|size| (size as u32).to_le_bytes())
        .chain(texts().flat_map(|text| text.bytes().chain([0])))
        .collect()
}
