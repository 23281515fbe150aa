//! A rule's matches: as Istio gives them to Envoy, and as the filter can try them.

use postern_api::{Field, Problem};
use postern_shared::config::{Accuracy, Match, Text};
use postern_shared::expr::whole_regex;
use serde::Deserialize;

use super::re2;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct HttpMatch {
    path: PathMatch,
    method: Option<String>,
    headers: Vec<NamedMatch>,
    query_params: Vec<NamedMatch>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PathMatch {
    r#type: PathType,
    value: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
enum PathType {
    Exact,
    #[default]
    PathPrefix,
    RegularExpression,
}

#[derive(Deserialize)]
struct NamedMatch {
    #[serde(default)]
    r#type: TextType,
    name: String,
    value: String,
}

#[derive(Clone, Copy, Default, Deserialize)]
enum TextType {
    #[default]
    Exact,
    RegularExpression,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct GrpcMatch {
    method: MethodMatch,
    headers: Vec<NamedMatch>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MethodMatch {
    r#type: TextType,
    service: Option<String>,
    method: Option<String>,
}

pub(super) fn http_match(stated: HttpMatch) -> Match {
    let value = stated.path.value.unwrap_or_else(|| "/".to_owned());
    let path = match stated.path.r#type {
        PathType::Exact => Text::Exact(value),
        PathType::PathPrefix => Text::Prefix(value.strip_suffix('/').unwrap_or(&value).to_owned()),
        PathType::RegularExpression => Text::Regex(value),
    };
    Match {
        path: Some(path),
        method: stated.method,
        headers: headers(stated.headers),
        query: named(stated.query_params),
        ..Match::default()
    }
}

pub(super) fn grpc_match(stated: GrpcMatch) -> Match {
    let path = match (stated.method.r#type, stated.method.service, stated.method.method) {
        (_, None, None) => None,
        (_, None, Some(method)) => Some(Text::Regex(format!("/[^/]+/{method}"))),
        (TextType::Exact, Some(service), None) => Some(Text::Prefix(format!("/{service}"))),
        (TextType::Exact, Some(service), Some(method)) => Some(Text::Exact(format!("/{service}/{method}"))),
        (TextType::RegularExpression, Some(service), method) => {
            Some(Text::Regex(format!("/{service}/{}", method.as_deref().unwrap_or(".+"))))
        }
    };
    Match { path, headers: headers(stated.headers), ..Match::default() }
}

/// Any request may fit it, so that a route that Envoy has never looks absent.
pub(super) fn unreadable_match() -> Match {
    Match { accuracy: Accuracy::Partial, ..Match::default() }
}

/// The match as the filter is to try it.
pub(super) fn for_the_filter(stated: &Match, field: &Field, problems: &mut Vec<Problem>) -> Match {
    if let Err(problem) = check(stated, field) {
        problems.push(problem);
        return unreadable_match();
    }
    readable_part(stated, field, problems)
}

/// What cannot be read is left out, and the match says so.
pub(in crate::model) fn readable_part(stated: &Match, field: &Field, problems: &mut Vec<Problem>) -> Match {
    let mut accuracy = stated.accuracy;
    let mut translate = |text: &Text| {
        let Text::Regex(pattern) = text else { return Some(text.clone()) };
        let translation = re2::translate(pattern);
        if let Err(error) = whole_regex(&translation.pattern) {
            problems.push(if regex_syntax::parse(&translation.pattern).is_ok() {
                let problem = field.warning(format!("Postern cannot try this regex: {}", error.message));
                problem.hint("the rule keeps its policies, but `explain` and `test` take any text to fit")
            } else {
                field.malformed(error.message).hint("the syntax is RE2's")
            });
            accuracy = Accuracy::Partial;
            return None;
        }
        accuracy = accuracy.max(translation.accuracy);
        (translation.accuracy != Accuracy::Partial).then_some(Text::Regex(translation.pattern))
    };
    let path = stated.path.as_ref().and_then(&mut translate);
    let mut translate_all = |named: &[(String, Text)]| {
        let readable = named.iter().filter_map(|(name, text)| {
            Some((name.clone(), if text.means_present() { text.clone() } else { translate(text)? }))
        });
        readable.collect()
    };
    let [headers, without_headers, query] =
        [&stated.headers, &stated.without_headers, &stated.query].map(|named| translate_all(named));
    let (name, method) = (stated.name.clone(), stated.method.clone());
    Match { name, path, ignore_case: stated.ignore_case, method, headers, without_headers, query, accuracy }
}

fn check(stated: &Match, field: &Field) -> Result<(), Problem> {
    if let Some(Text::Exact(path) | Text::Prefix(path)) = &stated.path
        && (!path.is_empty() && !path.starts_with('/') || path.contains(['?', '#']) || path.contains("//"))
    {
        let problem = field.key("path").malformed(format!("`{path}` is not a path"));
        return Err(problem.hint("a path starts with /, and has no ?, # or //"));
    }
    if stated.method.as_ref().is_some_and(|method| !method.chars().all(|c| c.is_ascii_uppercase())) {
        return Err(field.key("method").malformed("unknown method").hint("write one method, in capitals"));
    }
    Ok(())
}

/// Istio needs both of two names that differ only in case.
fn headers(stated: Vec<NamedMatch>) -> Vec<(String, Text)> {
    named(stated).into_iter().map(|(name, text)| (name.to_ascii_lowercase(), text)).collect()
}

/// Of several matches on one name, only the first counts.
fn named(stated: Vec<NamedMatch>) -> Vec<(String, Text)> {
    let mut lowered: Vec<(String, Text)> = Vec::new();
    for NamedMatch { r#type, name, value } in stated {
        if lowered.iter().all(|(earlier, _)| *earlier != name) {
            lowered.push((
                name,
                if matches!(r#type, TextType::Exact) { Text::Exact(value) } else { Text::Regex(value) },
            ));
        }
    }
    lowered
}
