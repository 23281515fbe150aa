//! Warns of what makes a browser's login unsafe, or keeps it from finishing.

use std::collections::HashSet;

use postern_api::Field;
use postern_shared::config::{Login, ProxyKind, Text};
use postern_shared::hostname;

use crate::findings::Findings;
use crate::gateway::CompiledGateway;
use crate::model::policy::AuthMethod;
use crate::topology::{AttachedRule, Topology};

pub(crate) fn check<'s>(gateway: &CompiledGateway<'s>, findings: &mut Findings<'s>) {
    let (topology, mut seen) = (&gateway.topology, HashSet::new());
    for (path, (_, resolution)) in topology.paths.iter().zip(&gateway.paths) {
        for merged in &resolution.policies {
            for rule in &merged.kept {
                let Some(AuthMethod::Oidc(login)) = rule.auth_method() else { continue };
                if seen.insert((&login.cookie, path.listener, &path.object.key)) {
                    for problem in problems(topology, path, login, &rule.field) {
                        findings.add(merged.attached.object, problem);
                    }
                }
            }
        }
    }
}

fn problems(
    topology: &Topology<'_>,
    path: &AttachedRule<'_>,
    login: &Login,
    field: &Field,
) -> Vec<postern_api::Problem> {
    let (listener, mut problems) = (topology.listeners[path.listener], Vec::new());
    if !listener.spec.is_tls() {
        let message = format!(
            "the listener `{}` is plain HTTP, so whoever sees its traffic can take a session's cookie",
            listener.title()
        );
        problems.push(field.warning(message).hint("use an HTTPS listener, unless a proxy in front ends TLS"));
    }
    let callback_host = login.redirect_url.as_deref().and_then(|url| url::Url::parse(url).ok());
    if let Some(host) = callback_host.as_ref().and_then(url::Url::host_str)
        && !(hostname::covers(&listener.spec.hostname, host)
            && path.hostnames().iter().any(|name| hostname::covers(name, host)))
    {
        let message = format!(
            "{} does not have the callback's hostname {host}, so a login that starts there cannot finish",
            path.object.key
        );
        problems.push(
            field
                .warning(message)
                .hint("a login's cookies belong to one hostname; give only the callback's path"),
        );
    }
    // There the filter runs only for a request that has a route.
    let needs_routes = topology.proxy == ProxyKind::EnvoyGateway;
    for own in [&login.callback_path, &login.logout_path]
        .into_iter()
        .filter(|own| needs_routes && !has_route(topology, path, own))
    {
        let problem = field.warning(format!(
            "on Envoy Gateway {own} needs a route, and {} has none for it",
            path.object.key
        ));
        problems.push(problem.hint(format!("add a rule that matches {own}")));
    }
    problems
}

/// Whether a rule on the hostnames of `guarded` takes a browser's request for `own`.
fn has_route(topology: &Topology<'_>, guarded: &AttachedRule<'_>, own: &str) -> bool {
    let is_beside = |path: &&AttachedRule<'_>| {
        path.listener == guarded.listener && path.hostnames() == guarded.hostnames()
    };
    topology.paths.iter().filter(is_beside).flat_map(|path| &path.rule().matches).any(|stated| {
        let takes_path = match &stated.path {
            None => true,
            Some(Text::Exact(path)) => path == own,
            Some(Text::Prefix(prefix)) => {
                own.strip_prefix(prefix.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
            Some(Text::StartsWith(start)) => own.starts_with(start.as_str()),
            Some(Text::Regex(pattern)) => {
                regex_lite::Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|regex| regex.is_match(own))
            }
        };
        takes_path
            && stated.headers.is_empty()
            && stated.query.is_empty()
            && stated.method.as_deref().is_none_or(|method| method == "GET")
    })
}
