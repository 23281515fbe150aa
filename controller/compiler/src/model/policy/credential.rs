//! Lowers the names of headers, and the place of a credential.

use postern_api::spec::CredentialsSpec;
use postern_api::{Field, Problem};
use postern_shared::config::Credential;

use super::Dialect;
use super::lowering::{Lowering, exactly_one, non_empty};

/// Setting one of these would change how the message is framed or routed.
const RESERVED_HEADERS: &[&str] =
    &["host", "content-length", "transfer-encoding", "connection", "keep-alive", "te", "upgrade"];

pub(super) fn credential(
    spec: &CredentialsSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Credential, Problem> {
    // In the order in which Authorino picks one.
    let places = [
        ("authorizationHeader", spec.authorization_header.is_some()),
        ("customHeader", spec.custom_header.is_some()),
        ("queryString", spec.query_string.is_some()),
        ("cookie", spec.cookie.is_some()),
        ("webSocketProtocol", spec.web_socket_protocol.is_some()),
    ];
    let stated: Vec<&str> =
        places.into_iter().filter(|(_, is_stated)| *is_stated).map(|(name, _)| name).collect();
    if let [used, ignored @ ..] = stated.as_slice() {
        for name in ignored {
            if lowering.policy.dialect == Dialect::Postern {
                return Err(exactly_one(
                    field,
                    "authorizationHeader, customHeader, queryString, cookie, webSocketProtocol",
                ));
            }
            let problem =
                field.key(name).warning(format!("beside `{used}`, this has no effect, as in Kuadrant"));
            lowering.problems.push(problem.hint("to accept both, write a rule for each place"));
        }
    }
    let printable = |text: &str, key: &str| match text.is_empty() || text.contains(char::is_control) {
        true => Err(field.key(key).invalid("the name is empty, or has control characters")),
        false => Ok(text.to_owned()),
    };
    match (&spec.authorization_header, &spec.custom_header, &spec.query_string, &spec.cookie) {
        (None, Some(header), ..) => {
            header_name(&header.name, &field.key("customHeader")).map(Credential::Header)
        }
        (None, None, Some(parameter), _) => printable(&parameter.name, "queryString").map(Credential::Query),
        (None, None, None, Some(cookie)) => printable(&cookie.name, "cookie").map(Credential::Cookie),
        (None, None, None, None) if let Some(entry) = &spec.web_socket_protocol => {
            match header_name(&entry.prefix, field) {
                Ok(_) => Ok(Credential::Subprotocol(entry.prefix.clone())),
                Err(_) => Err(field
                    .key("webSocketProtocol")
                    .invalid("a subprotocol's name cannot start with this")
                    .hint("use letters, digits, `.` and `-`")),
            }
        }
        (header, ..) => match header.as_ref().and_then(|header| non_empty(&header.prefix)) {
            Some(prefix) => printable(prefix.trim(), "authorizationHeader").map(Credential::Prefix),
            None => Ok(Credential::default()),
        },
    }
}

pub(super) fn header_name(name: &str, field: &Field) -> Result<String, Problem> {
    let lower_case = name.to_ascii_lowercase();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c)) {
        return Err(field
            .invalid(format!("{name:?} is not a header name"))
            .hint("use letters, digits and `-`"));
    }
    if RESERVED_HEADERS.contains(&lower_case.as_str()) {
        return Err(field
            .invalid(format!("a policy cannot use the header `{name}`"))
            .hint("choose a name of your own, such as x-user"));
    }
    Ok(lower_case)
}
