//! The edits that no expression may see: credentials that are removed, and headers whose values are secret.

use std::rc::Rc;

use postern_shared::config::{Credential, SecretHeader};

use super::credential::{SUBPROTOCOL_HEADER, header_of, subprotocols};
use crate::engine::auth_context::Edits;
use crate::engine::context::RequestContext;
use crate::engine::path::percent_decode;
use crate::engine::request::{header_value, split_target};
use crate::engine::secrets::{Secrets, Unavailable};
use crate::engine::step::{StepResult, Stop};
use crate::engine::verdict::{Outcome, Refusal};
use crate::engine::wait::Awaited;

/// What `postern explain` shows in a secret's place.
const HIDDEN: &str = "(from a Secret)";

/// Removes every copy of the credential, valid or not, from the request as `edits` have left it.
#[inline(never)]
pub(super) fn strip(place: &Credential, context: &RequestContext<'_>, edits: &mut Edits) {
    let request = context.request.edited(edits);
    let edit = match place {
        Credential::Header(name) => request.values(name).next().map(|_| (name.as_str(), None)),
        Credential::Prefix(scheme) => {
            let has_scheme = |value: &[u8]| {
                let (start, rest) = value.split_at_checked(scheme.len()).unwrap_or_default();
                start.eq_ignore_ascii_case(scheme.as_bytes())
                    && rest.first().is_some_and(u8::is_ascii_whitespace)
            };
            // Envoy joins a repeated header's values with commas.
            let mut values =
                request.values("authorization").flat_map(|value| value.split(|byte| *byte == b','));
            values.any(|value| has_scheme(value.trim_ascii())).then_some(("authorization", None))
        }
        Credential::Query(name) => {
            context.mark_request_read();
            let target = request.pseudo(":path").unwrap_or_default();
            without_parameter(target, name).map(|target| (":path", Some(target)))
        }
        Credential::Cookie(name) => return strip_cookies(&|sent| sent == name.as_bytes(), context, edits),
        Credential::Subprotocol(prefix) => {
            context.mark_request_read();
            let (removed, kept): (Vec<&[u8]>, Vec<&[u8]>) =
                subprotocols(&request).partition(|entry| entry.starts_with(prefix.as_bytes()));
            let rest =
                (!kept.is_empty()).then(|| String::from_utf8_lossy(&kept.join(&b", "[..])).into_owned());
            (!removed.is_empty()).then_some((SUBPROTOCOL_HEADER, rest))
        }
    };
    if let Some((name, value)) = edit {
        set(edits, name, value);
    }
}

fn set(edits: &mut Edits, name: &str, value: Option<String>) {
    edits.retain(|(edited, _)| edited != name);
    edits.push((name.to_owned(), value));
}

/// `None` if the target does not have it.
fn without_parameter(target: &str, name: &str) -> Option<String> {
    let (path, query) = split_target(target);
    let is_named = |pair: &&str| percent_decode(pair.split('=').next().unwrap_or_default()) == *name;
    let (removed, kept): (Vec<&str>, Vec<&str>) = query?.split('&').partition(is_named);
    (!removed.is_empty())
        .then(|| if kept.is_empty() { path.to_owned() } else { format!("{path}?{}", kept.join("&")) })
}

/// Removes the cookies whose names `is_named` holds for.
pub(super) fn strip_cookies(
    is_named: &dyn Fn(&[u8]) -> bool,
    context: &RequestContext<'_>,
    edits: &mut Edits,
) {
    context.mark_request_read();
    let mut cookies = context.request.edited(edits).cookies();
    let count = cookies.len();
    cookies.retain(|cookie| {
        !is_named(cookie.split(|byte| *byte == b'=').next().unwrap_or_default().trim_ascii())
    });
    if cookies.len() < count {
        let rest =
            (!cookies.is_empty()).then(|| String::from_utf8_lossy(&cookies.join(&b"; "[..])).into_owned());
        set(edits, "cookie", rest);
    }
}

/// Puts a token in the place of whatever the client has sent there. The compiler names no other places.
pub(super) fn set_credential(
    place: &Credential,
    token: &str,
    context: &RequestContext<'_>,
    edits: &mut Edits,
) {
    strip(place, context, edits);
    let value = match place {
        Credential::Prefix(scheme) => [scheme, " ", token].concat(),
        Credential::Header(_) => token.to_owned(),
        Credential::Cookie(name) => {
            let (own, mut cookies) = ([name, "=", token].concat(), context.request.edited(edits).cookies());
            cookies.push(own.as_bytes());
            String::from_utf8_lossy(&cookies.join(&b"; "[..])).into_owned()
        }
        Credential::Query(_) | Credential::Subprotocol(_) => return,
    };
    set(edits, header_of(place), header_value(value.into()));
}

/// `namespace` is that of the request's route, if the config has the route.
#[inline(never)]
pub(in crate::engine) fn set_secret_headers(
    headers: &[Rc<SecretHeader>],
    namespace: Option<&str>,
    secrets: &Secrets,
    context: &RequestContext<'_>,
    edits: &mut Edits,
) -> StepResult<'static> {
    let closed = |reason| Stop::from(Refusal::new(Outcome::Closed, reason));
    for header in headers {
        if !header.namespaces.iter().any(|allowed| Some(allowed.as_str()) == namespace) {
            context.note("headers", || {
                format!("the Secret of {} is not for this route's namespace", header.key)
            });
            continue;
        }
        let secret = match secrets.get(&header.secret) {
            _ if context.is_explained() => HIDDEN.into(),
            Ok(secret) => secret,
            Err(Unavailable::Pending(id)) => return Err(Stop::until(Awaited::Secret(id))),
            Err(Unavailable::Failed(reason)) => return Err(closed(reason)),
        };
        let value = header_value([&header.prefix, &*secret].concat().into());
        let value =
            value.ok_or_else(|| closed("the Secret of a header for the backend has control characters"))?;
        set(edits, &header.key, Some(value));
    }
    Ok(())
}
