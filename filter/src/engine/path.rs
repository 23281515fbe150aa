//! The ways in which a backend may read a path differently from the router.
//!
//! Envoy routes `//admin`, `/admin%2Fx` and `/admin;x` past an `/admin` rule, and many backends serve
//! them as `/admin`. Which of these steps a backend takes, and in what order, is unknown, so every
//! combination counts.

use std::borrow::Cow;

/// More readings than any honest path has.
const MAX_NORMALIZATIONS: usize = 48;

/// The path has more readings than are worth checking.
pub(super) struct TooAmbiguous;

/// This is true of nearly every path. Some others turn out to have one reading too.
pub(super) fn has_one_reading(path: &[u8]) -> bool {
    let mut previous = 0;
    path.iter().all(|byte| !is_ambiguous(std::mem::replace(&mut previous, *byte), *byte))
}

#[inline(always)]
fn is_ambiguous(previous: u8, byte: u8) -> bool {
    matches!((previous, byte), (_, b'%' | b';' | b'\\') | (b'/', b'/' | b'.'))
}

/// The part of `:path` before its query or its fragment, if that has one reading and the whole is ASCII.
#[inline(always)]
pub(super) fn plain_path(target: &[u8]) -> Option<&[u8]> {
    let mut previous = 0;
    for (position, byte) in target.iter().copied().enumerate() {
        if matches!(byte, b'?' | b'#') {
            let (path, rest) = target.split_at_checked(position)?;
            return rest.is_ascii().then_some(path);
        }
        if !byte.is_ascii() || is_ambiguous(previous, byte) {
            return None;
        }
        previous = byte;
    }
    Some(target)
}

/// Every reading of `path` other than itself. The last has had the most done to it.
pub(super) fn other_normalizations(path: &str) -> Result<Vec<String>, TooAmbiguous> {
    if has_one_reading(path.as_bytes()) {
        return Ok(Vec::new());
    }
    let steps: [fn(&str) -> String; 5] =
        [decode_ascii, |path| path.replace('\\', "/"), drop_parameters, merge_slashes, resolve_dots];
    let mut normalizations = vec![path.to_owned()];
    let mut next = 0;
    while let Some(found) = normalizations.get(next).map(|reading| steps.map(|step| step(reading))) {
        for reading in found {
            if !normalizations.contains(&reading) {
                normalizations.push(reading);
            }
        }
        if normalizations.len() > MAX_NORMALIZATIONS {
            return Err(TooAmbiguous);
        }
        next += 1;
    }
    Ok(normalizations.split_off(1))
}

/// Whether the dot segments of `rest` lead above where it starts, even if they come back.
pub(super) fn climbs(rest: &str) -> bool {
    let mut depth = 0_usize;
    for segment in rest.split('/') {
        match segment {
            ".." if depth == 0 => return true,
            ".." => depth -= 1,
            "" | "." => {}
            _ => depth += 1,
        }
    }
    false
}

/// Replaces each `%XX` by what `decode` pushes for its byte.
fn map_escapes(text: &str, decode: impl Fn(u8, &mut Vec<u8>)) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let mut decoded = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    while let [first, tail @ ..] = rest {
        rest = tail;
        if let (b'%', [high, low, after @ ..]) = (first, tail)
            && let (Some(high), Some(low)) = (digit(high), digit(low))
        {
            decode((high * 16 + low) as u8, &mut decoded);
            rest = after;
        } else {
            decoded.push(*first);
        }
    }
    decoded
}

pub(super) fn percent_decode(text: &str) -> Cow<'_, str> {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy()
}

/// Decodes what a route can spell without an escape, and puts the other escapes in upper case.
fn decode_ascii(path: &str) -> String {
    let decoded = map_escapes(path, |byte, decoded| match byte {
        b'!'..=b'~' if byte != b'?' && byte != b'#' => decoded.push(byte),
        _ => decoded.extend(format!("%{byte:02X}").bytes()),
    });
    String::from_utf8_lossy(&decoded).into_owned()
}

fn drop_parameters(path: &str) -> String {
    let segments: Vec<&str> =
        path.split('/').map(|segment| segment.split(';').next().unwrap_or(segment)).collect();
    segments.join("/")
}

fn merge_slashes(path: &str) -> String {
    let mut merged = String::with_capacity(path.len());
    for c in path.chars() {
        if c != '/' || !merged.ends_with('/') {
            merged.push(c);
        }
    }
    merged
}

fn resolve_dots(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/') {
        match segment {
            ".." if kept.len() > 1 => drop(kept.pop()),
            "." | ".." => {}
            name => kept.push(name),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        kept.push("");
    }
    kept.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::request::split_target;

    #[test]
    fn a_path_is_plain_only_if_the_pipeline_would_find_one_reading() {
        let characters = ["", "a", "/", ".", "%", ";", "\\", "?", "#", "é"];
        for number in 0..10_000 {
            let target = [1, 10, 100, 1_000].map(|unit| characters[number / unit % 10]).concat();
            let path = split_target(&target).0.as_bytes();
            let expected = (target.is_ascii() && has_one_reading(path)).then_some(path);
            assert_eq!(plain_path(target.as_bytes()), expected, "{target}");
        }
    }
}
