//! An OAuth protected resource's metadata, and the challenge that leads a client to it (RFC 9728).

use postern_shared::config::ProtectedResource;
use postern_shared::expr::Value;

use super::request::Request;
use super::verdict::{Outcome, Refusal};

/// It stands between a resource's origin and its path.
const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

/// The path of the resource that the request asks about, if it asks for metadata.
pub(super) fn described_path<'a>(request: &Request<'_>, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(WELL_KNOWN).filter(|_| request.pseudo(":method") == Some("GET"))?;
    if rest.is_empty() { Some("/") } else { rest.starts_with('/').then_some(rest) }
}

/// The origin and the path.
fn location(stated: &ProtectedResource, request: &Request<'_>, path: &str) -> (String, String) {
    stated.resource.clone().unwrap_or_else(|| {
        let [scheme, authority] =
            [":scheme", ":authority"].map(|name| request.pseudo(name).unwrap_or_default());
        (format!("{scheme}://{authority}"), if path == "/" { "" } else { path }.to_owned())
    })
}

pub(super) fn metadata(stated: &ProtectedResource, request: &Request<'_>, path: &str) -> Refusal<'static> {
    let (origin, path) = location(stated, request, path);
    let list = |items: &[String]| Value::List(items.iter().map(|item| item.as_str().into()).collect());
    let scopes = (!stated.scopes.is_empty()).then(|| ("scopes_supported".into(), list(&stated.scopes)));
    let fields = [
        ("resource".into(), (origin + &path).into()),
        ("authorization_servers".into(), list(&stated.issuers)),
        ("bearer_methods_supported".into(), list(&["header".to_owned()])),
    ];
    let mut answer = Refusal::new(Outcome::Answered, "this is the protected resource's metadata");
    answer.set_json_body(Value::map(fields.into_iter().chain(scopes)).text().into_owned());
    // It is public, and clients in browsers need it.
    answer.headers.push(("access-control-allow-origin".to_owned(), "*".to_owned()));
    answer
}

pub(super) fn add_to_challenges(
    stated: &ProtectedResource,
    request: &Request<'_>,
    path: &str,
    refusal: &mut Refusal<'_>,
) {
    let (origin, path) = location(stated, request, path);
    let url = format!("{origin}{WELL_KNOWN}{path}").replace('\\', "%5C").replace('"', "%22");
    for (name, challenge) in &mut refusal.headers {
        if name == "www-authenticate"
            && challenge.starts_with("Bearer ")
            && !challenge.contains("resource_metadata")
        {
            challenge.extend([", resource_metadata=\"", &url, "\""]);
            if !stated.scopes.is_empty() {
                challenge.extend([", scope=\"", &stated.scopes.join(" "), "\""]);
            }
        }
    }
}
