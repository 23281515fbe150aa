//! Authentication rules that accept what Envoy's own JWT filter does. Both Istio and Envoy Gateway use that.

use std::collections::BTreeMap;

use postern_api::{Field, Problem};
use serde_json::{Map, Value as Json, json};

use super::conditions::{Condition, Matcher, claim, header, header_is, quoted};
use super::plan::no_equal;

/// Where a request has a credential.
#[derive(Clone, PartialEq)]
pub(super) enum Place {
    /// In `Authorization`, after this word.
    Scheme(String),
    Header(String),
    Query(String),
    Cookie(String),
}

impl Place {
    pub(super) fn defaults() -> Vec<Self> {
        vec![Self::Scheme("Bearer".to_owned()), Self::Query("access_token".to_owned())]
    }

    pub(super) fn in_header(name: &str, prefix: &str, field: &Field) -> Result<Self, Problem> {
        let scheme = prefix.strip_suffix(' ').filter(|word| !word.is_empty() && !word.contains(' '));
        match scheme {
            _ if prefix.is_empty() => Ok(Self::Header(name.to_ascii_lowercase())),
            Some(scheme) if name.eq_ignore_ascii_case("authorization") => Ok(Self::Scheme(scheme.to_owned())),
            _ => Err(no_equal(field, "a prefix can be only a word and a space, in Authorization")),
        }
    }

    /// Whether Envoy would find something there.
    pub(super) fn is_used(&self) -> Condition {
        let has = |value: &str, pattern: String| format!("{value}.matches({})", quoted(&pattern));
        match self {
            Self::Scheme(scheme) => Condition::Cel(format!(
                "'authorization' in request.headers && {}.contains({})",
                header("authorization"),
                quoted(&format!("{scheme} "))
            )),
            Self::Header(name) => header_is(name, &[Matcher::Anything]),
            Self::Query(name) => {
                Condition::Cel(has("request.query", format!("(^|&){}(=|&|$)", regex_lite::escape(name))))
            }
            Self::Cookie(name) => Condition::Cel(format!(
                "'cookie' in request.headers && {}",
                has(&header("cookie"), format!("(^|[;,] *){}=[^;]", regex_lite::escape(name)))
            )),
        }
    }

    /// An expression for the token, if a header has nothing else. It needs [`Self::is_used`].
    fn token(&self) -> Option<String> {
        match self {
            Self::Scheme(scheme) => {
                Some(format!("{}.substring({})", header("authorization"), scheme.chars().count() + 1))
            }
            Self::Header(name) => Some(header(name)),
            Self::Query(_) | Self::Cookie(_) => None,
        }
    }

    /// Whether two places that are in use have the same token, as when a login proxy copies a cookie to a header.
    fn agrees_with(&self, other: &Self) -> Option<Condition> {
        let text = match (self, other) {
            (Self::Cookie(name), place) | (place, Self::Cookie(name)) => {
                let (start, token) = (quoted(&format!("{name}=")), place.token()?);
                let cookies = format!("{}.replace(',', ';').split(';')", header("cookie"));
                format!("{cookies}.all(it, !it.trim().startsWith({start}) || it.trim() == {start} + {token})")
            }
            _ => format!("{} == {}", self.token()?, other.token()?),
        };
        Some(Condition::Cel(text))
    }

    pub(super) fn credentials(&self, strips: bool) -> Json {
        let mut json = match self {
            Self::Scheme(prefix) => json!({"authorizationHeader": {"prefix": prefix}}),
            Self::Header(name) => json!({"customHeader": {"name": name}}),
            Self::Query(name) => json!({"queryString": {"name": name}}),
            Self::Cookie(name) => json!({"cookie": {"name": name}}),
        };
        if strips {
            json["strip"] = json!(true);
        }
        json
    }

    /// The name of the rule that looks there.
    pub(super) fn rule_name(&self, start: &str) -> String {
        match self {
            Self::Scheme(name) | Self::Header(name) => format!("{start}-{}", name.to_ascii_lowercase()),
            Self::Query(name) => format!("{start}-query-{name}"),
            Self::Cookie(name) => format!("{start}-cookie-{name}"),
        }
    }
}

/// One issuer's tokens.
#[derive(Clone)]
pub(super) struct Provider {
    pub(super) name: String,
    /// Postern's `jwt`, with where the keys are.
    pub(super) keys: Json,
    pub(super) issuer: Option<String>,
    pub(super) audiences: Vec<String>,
    pub(super) places: Vec<Place>,
    pub(super) strips: bool,
    /// Each header's name, and the claim that it gets, with dots between nested names.
    pub(super) headers: Vec<(String, String)>,
    pub(super) field: Field,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Requirement {
    ValidToken,
    /// A request with no token passes, and one with a bad token does not.
    ValidOrNone,
    Nothing,
}

/// The property of an identity that names the provider which has verified it.
const PROVIDER: &str = "jwt_provider";

/// Whether that provider has verified the caller's token. It needs [`Tokens::marks_providers`].
pub(super) fn is_from(provider: &str) -> Condition {
    let (value, is_present) = claim(&[PROVIDER]);
    Condition::Cel(format!("{is_present} && {value} == {}", quoted(provider)))
}

pub(super) struct Tokens<'a> {
    pub(super) providers: &'a [Provider],
    pub(super) requirement: Requirement,
    /// The requests whose tokens are not looked at.
    pub(super) exempt: Option<Condition>,
    pub(super) marks_providers: bool,
}

impl Tokens<'_> {
    /// Sets `authentication` and `response` in a policy's `rules`.
    pub(super) fn write(mut self, rules: &mut Json) -> Result<(), Problem> {
        let headers = self.headers()?;
        if !headers.is_empty() {
            rules["response"] = json!({"success": {"headers": headers}});
        }
        rules["authentication"] = self.authentication().into();
        Ok(())
    }

    /// Envoy verifies every token that it finds, and Postern stops at the first that is good. So that a bad one cannot
    /// pass beside a good one, a request with tokens in two places is refused, unless they are the same.
    fn authentication(&self) -> Map<String, Json> {
        let mut places: Vec<&Place> = Vec::new();
        for place in self.providers.iter().flat_map(|provider| &provider.places) {
            places.extend(Some(place).filter(|place| !places.contains(place)));
        }
        let overlap = |one: &Place, other: &Place| matches!((one, other), (Place::Scheme(_), Place::Header(name)) if name == "authorization");
        let mut rules = Map::new();
        for provider in self.providers {
            for place in &provider.places {
                let mut jwt = provider.keys.clone();
                jwt["requireExpiry"] = json!(false);
                if let Some(issuer) = &provider.issuer {
                    jwt["issuer"] = json!(issuer);
                }
                if !provider.audiences.is_empty() {
                    jwt["audiences"] = json!(provider.audiences);
                    jwt["otherAudienceCode"] = json!(403);
                }
                let strips = provider.strips && !matches!(place, Place::Cookie(_));
                let mut rule = json!({"jwt": jwt, "credentials": place.credentials(strips)});
                if self.marks_providers {
                    rule["overrides"] = json!({PROVIDER: {"value": provider.name}});
                }
                let others = places
                    .iter()
                    .filter(|other| **other != place && !overlap(place, other) && !overlap(other, place));
                let is_alone = others.filter(|_| self.requirement != Requirement::Nothing).map(|other| {
                    Condition::any([other.is_used().negated()].into_iter().chain(place.agrees_with(other)))
                });
                let is_checked = self.exempt.clone().map(Condition::negated);
                let when = Condition::all([place.is_used()].into_iter().chain(is_alone).chain(is_checked));
                rules.insert(place.rule_name(&provider.name), when.gating(rule));
            }
        }
        let has_none = Condition::all(places.iter().map(|place| place.is_used().negated()));
        let anonymous = match self.requirement {
            Requirement::ValidToken => None,
            Requirement::ValidOrNone => {
                Some(Condition::any([has_none].into_iter().chain(self.exempt.clone())))
            }
            Requirement::Nothing => Some(Condition::all([])),
        };
        rules.extend(anonymous.map(|when| ("no-token".to_owned(), when.gating(json!({"anonymous": {}})))));
        rules
    }

    fn headers(&mut self) -> Result<Map<String, Json>, Problem> {
        let mut by_name: BTreeMap<String, (&str, Vec<&Provider>)> = BTreeMap::new();
        for provider in self.providers {
            for (name, claim) in &provider.headers {
                let (first, providers) =
                    by_name.entry(name.to_ascii_lowercase()).or_insert((claim, Vec::new()));
                if first != claim {
                    return Err(no_equal(
                        &provider.field,
                        &format!(
                            "the header {name} would have one claim of some tokens and another of others"
                        ),
                    ));
                }
                providers.push(provider);
            }
        }
        let mut headers = Map::new();
        for (name, (path, providers)) in by_name {
            let (value, is_present) = claim(&path.split('.').collect::<Vec<_>>());
            let is_of_some = providers.len() < self.providers.len();
            self.marks_providers |= is_of_some;
            let is_theirs =
                is_of_some.then(|| Condition::any(providers.iter().map(|provider| is_from(&provider.name))));
            let when = Condition::all([Condition::Cel(is_present)].into_iter().chain(is_theirs));
            headers.insert(name, when.gating(json!({"plain": {"expression": value}})));
        }
        Ok(headers)
    }
}
