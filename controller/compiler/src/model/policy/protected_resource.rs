//! Lowers what tells an OAuth client where to get a token.

use std::collections::{BTreeMap, BTreeSet};

use postern_api::spec::{AuthenticationSpec, ProtectedResourceSpec};
use postern_api::{Field, Problem};
use postern_shared::config::ProtectedResource;
use url::Position;

use super::lowering::{Lowering, non_empty};
use crate::model::web_address::parse_url;

pub(super) fn protected_resource(
    spec: &ProtectedResourceSpec,
    authentication: &BTreeMap<String, AuthenticationSpec>,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<ProtectedResource, Problem> {
    let of_rules = authentication.values().filter_map(|rule| non_empty(&rule.jwt.as_ref()?.issuer_url));
    let issuers: Vec<String> = match spec.authorization_servers.as_slice() {
        [] => of_rules.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect(),
        stated => stated.to_vec(),
    };
    let servers = field.key("authorizationServers");
    if issuers.is_empty() {
        let hint = "list their URLs here, or give a `jwt` rule of this policy an `issuerUrl`";
        return Err(servers.invalid("no server is known to issue the tokens").hint(hint));
    }
    for issuer in &issuers {
        parse_url(issuer).map_err(|error| servers.invalid(error.to_string()))?;
    }
    let is_scope = |scope: &String| {
        !scope.is_empty()
            && scope.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\'))
    };
    if let Some(position) = spec.scopes.iter().position(|scope| !is_scope(scope)) {
        return Err(field
            .key("scopes")
            .index(position)
            .invalid("a scope is one word, with no quote or backslash"));
    }
    lowering.weigh(issuers.iter().chain(&spec.scopes).chain(&spec.resource).map(String::len).sum(), field)?;
    let resource = non_empty(&spec.resource).map(|text| origin_and_path(text, &field.key("resource")));
    Ok(ProtectedResource { resource: resource.transpose()?, issuers, scopes: spec.scopes.clone() })
}

fn origin_and_path(text: &str, field: &Field) -> Result<(String, String), Problem> {
    let url = parse_url(text).map_err(|error| field.invalid(error.to_string()))?;
    if url.query().is_some() || url.fragment().is_some() {
        return Err(field.invalid("a resource's URL has no query or fragment"));
    }
    let path = if url.path() == "/" { "" } else { url.path() };
    Ok((url[..Position::BeforePath].to_owned(), path.to_owned()))
}
