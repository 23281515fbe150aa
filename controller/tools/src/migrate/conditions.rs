//! Builds Postern's conditions. None of them can fail to evaluate, so each can be negated.

use std::net::IpAddr;

use postern_api::{Field, Problem};
use serde_json::{Value as Json, json};

/// Envoy's own filters match these as the client sent them. `request.url_path` is decoded, and `request.host` has no port.
pub(super) const TARGET: &str = "request.headers[':path']";
pub(super) const PATH: &str = "request.headers[':path'].split('?')[0]";
pub(super) const AUTHORITY: &str = "request.headers[':authority'].lowerAscii()";
/// An expression has a limit on its size, so a longer list becomes several.
const VALUES_IN_AN_EXPRESSION: usize = 24;

#[derive(Clone, PartialEq)]
pub(super) enum Condition {
    Cel(String),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Condition {
    pub(super) fn all(members: impl IntoIterator<Item = Self>) -> Self {
        let flat = members
            .into_iter()
            .flat_map(|member| if let Self::All(inner) = member { inner } else { vec![member] });
        <[Self; 1]>::try_from(flat.collect::<Vec<_>>()).map_or_else(Self::All, |[only]| only)
    }

    pub(super) fn any(members: impl IntoIterator<Item = Self>) -> Self {
        let flat = members
            .into_iter()
            .flat_map(|member| if let Self::Any(inner) = member { inner } else { vec![member] });
        <[Self; 1]>::try_from(flat.collect::<Vec<_>>()).map_or_else(Self::Any, |[only]| only)
    }

    pub(super) fn negated(self) -> Self {
        match self {
            Self::Cel(text) => Self::Cel(format!("!({text})")),
            Self::All(members) => Self::any(members.into_iter().map(Self::negated)),
            Self::Any(members) => Self::all(members.into_iter().map(Self::negated)),
        }
    }

    pub(super) fn negated_if(self, is_negated: bool) -> Self {
        if is_negated { self.negated() } else { self }
    }

    fn pattern(&self) -> Json {
        match self {
            Self::Cel(text) => json!({"predicate": text}),
            Self::All(members) if members.is_empty() => json!({"predicate": "true"}),
            Self::Any(members) if members.is_empty() => json!({"predicate": "false"}),
            Self::All(members) => json!({"all": members.iter().map(Self::pattern).collect::<Vec<_>>()}),
            Self::Any(members) => json!({"any": members.iter().map(Self::pattern).collect::<Vec<_>>()}),
        }
    }

    /// As a `when` has it.
    pub(super) fn list(&self) -> Vec<Json> {
        if let Self::All(members) = self {
            members.iter().map(Self::pattern).collect()
        } else {
            vec![self.pattern()]
        }
    }

    /// An authorization rule that requires this.
    pub(super) fn required(&self) -> Json {
        json!({"patternMatching": {"patterns": Some(self.list()).filter(|list| !list.is_empty()).unwrap_or_else(|| vec![self.pattern()])}})
    }

    /// Gives `rule` this as its `when`.
    pub(super) fn gating(&self, mut rule: Json) -> Json {
        if !self.list().is_empty() {
            rule["when"] = self.list().into();
        }
        rule
    }
}

/// A string as CEL writes it.
pub(super) fn quoted(text: &str) -> String {
    if text.chars().all(|c| matches!(c, ' '..='~') && !"'\\".contains(c)) {
        format!("'{text}'")
    } else {
        json!(text).to_string()
    }
}

/// What a text may be.
#[derive(Clone)]
pub(super) enum Matcher {
    Exact(String),
    Prefix(String),
    Suffix(String),
    /// It must match the whole text.
    Regex(String),
    NotEmpty,
    Anything,
}

fn test(value: &str, matchers: &[Matcher]) -> String {
    let exact: Vec<_> = matchers
        .iter()
        .filter_map(|it| if let Matcher::Exact(text) = it { Some(quoted(text)) } else { None })
        .collect();
    let mut tests = match exact.as_slice() {
        [] => Vec::new(),
        [only] => vec![format!("{value} == {only}")],
        several => vec![format!("{value} in [{}]", several.join(", "))],
    };
    tests.extend(matchers.iter().filter_map(|matcher| match matcher {
        Matcher::Exact(_) => None,
        Matcher::Prefix(start) => Some(format!("{value}.startsWith({})", quoted(start))),
        Matcher::Suffix(end) => Some(format!("{value}.endsWith({})", quoted(end))),
        Matcher::Regex(pattern) => Some(format!("{value}.matches({})", quoted(&format!("^(?:{pattern})$")))),
        Matcher::NotEmpty => Some(format!("{value} != ''")),
        Matcher::Anything => Some("true".to_owned()),
    }));
    if tests.len() > 1 { format!("({})", tests.join(" || ")) } else { tests.concat() }
}

fn any_of(matchers: &[Matcher], expression: impl Fn(&[Matcher]) -> String) -> Condition {
    Condition::any(matchers.chunks(VALUES_IN_AN_EXPRESSION).map(|some| Condition::Cel(expression(some))))
}

/// `value` is an expression that always gives a text.
pub(super) fn text_is(value: &str, matchers: &[Matcher]) -> Condition {
    any_of(matchers, |some| test(value, some))
}

/// A header's name as a key in CEL. Envoy keeps `Host` under another name.
fn key_in_envoy(name: &str) -> String {
    quoted(&if name.eq_ignore_ascii_case("host") {
        ":authority".to_owned()
    } else {
        name.to_ascii_lowercase()
    })
}

fn is_present(name: &str) -> String {
    format!("{} in request.headers", key_in_envoy(name))
}

pub(super) fn header(name: &str) -> String {
    format!("request.headers[{}]", key_in_envoy(name))
}

pub(super) fn header_is(name: &str, matchers: &[Matcher]) -> Condition {
    let is_present = is_present(name);
    any_of(matchers, |some| match some {
        [Matcher::Anything] => is_present.clone(),
        _ => format!("{is_present} && {}", test(&header(name), some)),
    })
}

/// Envoy's RBAC tries each value of a repeated header by itself.
pub(super) fn header_value_is(name: &str, matchers: &[Matcher]) -> Condition {
    any_of(matchers, |some| match some {
        [Matcher::Anything] => is_present(name),
        _ => format!("request.header_values[{}].exists(value, {})", key_in_envoy(name), test("value", some)),
    })
}

/// Returns an expression for a nested claim, and one that says whether the token has it.
pub(super) fn claim(path: &[&str]) -> (String, String) {
    let (mut value, mut guards) = ("auth.identity".to_owned(), Vec::new());
    for (depth, name) in path.iter().enumerate() {
        guards.extend((depth > 0).then(|| format!("type({value}) == map")));
        guards.push(format!("{} in {value}", quoted(name)));
        value += &format!("[{}]", quoted(name));
    }
    (value, guards.join(" && "))
}

/// Which of a claim's texts are compared.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    Text,
    List,
    TextOrList,
    /// A list's items, or a text's words.
    Words,
}

pub(super) fn claim_is(path: &[&str], shape: Shape, matchers: &[Matcher]) -> Condition {
    let (value, is_present) = claim(path);
    let texts = match shape {
        Shape::Text => {
            return any_of(matchers, |some| {
                format!("{is_present} && type({value}) == string && {}", test(&value, some))
            });
        }
        Shape::List => format!("type({value}) == list && {value}"),
        Shape::TextOrList => format!("(type({value}) == list ? {value} : [{value}])"),
        Shape::Words => {
            format!("(type({value}) == list ? {value} : type({value}) == string ? {value}.split(' ') : [])")
        }
    };
    any_of(matchers, |some| {
        format!("{is_present} && {texts}.exists(item, type(item) == string && {})", test("item", some))
    })
}

/// `address` is an attribute. Each range is a CIDR or one address.
pub(super) fn address_is_in(address: &str, ranges: &[String], field: &Field) -> Result<Condition, Problem> {
    let mut tests = Vec::new();
    for text in ranges {
        let range = text.parse::<ipnet::IpNet>().or_else(|_| text.parse::<IpAddr>().map(Into::into));
        let range = range.map_err(|_| field.invalid(format!("`{text}` is not an address or a CIDR")))?;
        tests.push(format!("cidr('{}').containsIP({address})", range.trunc()));
    }
    Ok(Condition::any(tests.chunks(VALUES_IN_AN_EXPRESSION).map(|some| Condition::Cel(some.join(" || ")))))
}
