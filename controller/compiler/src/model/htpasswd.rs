//! Reads an htpasswd file.

/// With these, no hash takes much over a second.
const MAX_BCRYPT_COST: u32 = 14;
const MAX_SHA_ROUNDS: u32 = 1_000_000;

pub struct User<'a> {
    pub name: &'a str,
    pub hash: &'a str,
    /// It is absent if the kind is not supported, or the hash would take too long.
    pub kind: Option<HashKind>,
}

#[derive(Clone, Copy)]
pub enum HashKind {
    Bcrypt,
    Apr1,
    Sha1,
    Sha256Crypt,
    Sha512Crypt,
}

/// What follows a second colon is a comment.
pub fn users(file: &str) -> impl Iterator<Item = User<'_>> {
    let lines =
        file.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| {
        let (name, rest) = line.split_once(':')?;
        let hash = rest.split(':').next()?;
        Some(User { name, hash, kind: kind(hash) })
    })
}

fn kind(hash: &str) -> Option<HashKind> {
    let is_within = |number: &str, most| number.parse().is_ok_and(|number: u32| number <= most);
    let has_few_rounds =
        |part: &str| part.strip_prefix("rounds=").is_none_or(|rounds| is_within(rounds, MAX_SHA_ROUNDS));
    Some(match hash.split('$').collect::<Vec<_>>()[..] {
        ["", "2a" | "2b" | "2y", cost, _] if is_within(cost, MAX_BCRYPT_COST) => HashKind::Bcrypt,
        ["", "apr1", _, _] => HashKind::Apr1,
        ["", "5", first, ..] if has_few_rounds(first) => HashKind::Sha256Crypt,
        ["", "6", first, ..] if has_few_rounds(first) => HashKind::Sha512Crypt,
        [only] if only.starts_with("{SHA}") => HashKind::Sha1,
        _ => return None,
    })
}
