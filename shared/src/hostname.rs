//! Hostname patterns as Gateway API and Envoy read them: a name, `*.suffix` or `*`.

/// The pattern that covers every name.
pub const ANY: &str = "*";

/// Whether every name that `inner` stands for is also one of `outer`'s.
pub fn covers(outer: &str, inner: &str) -> bool {
    match outer.strip_prefix('*') {
        Some(suffix) => suffix.is_empty() || (inner.len() > suffix.len() && inner.ends_with(suffix)),
        None => outer == inner,
    }
}

/// The narrower of two patterns, if they overlap.
pub fn intersection<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    if covers(one, other) { Some(other) } else { covers(other, one).then_some(one) }
}

/// Every pattern that covers `pattern`, narrowest first.
pub fn covering(pattern: &str) -> impl Iterator<Item = String> {
    let suffixes = pattern.match_indices('.').filter_map(|(position, _)| pattern.get(position..));
    let wider = suffixes.chain([""]).map(|suffix| format!("*{suffix}")).filter(move |wider| wider != pattern);
    [pattern.to_owned()].into_iter().chain(wider)
}

/// The host of an `:authority`, without its port.
pub fn without_port(authority: &str) -> &str {
    match authority.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => host,
        _ => authority,
    }
}
