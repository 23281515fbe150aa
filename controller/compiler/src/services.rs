//! Gives the hub its side of a Gateway's external checks, and says what will keep them from working.

use std::collections::{HashMap, HashSet};

use postern_api::ObjectKey;
use postern_shared::config::{CertificateSource, Config};

use crate::context::Context;
use crate::findings::{Findings, some_of};
use crate::merge::Resolution;
use crate::model::external::{self, CLIENT_KEYS, Entry, SIGNING_KEY_ENTRY};
use crate::model::gateway::CERTIFICATE_HEADERS;
use crate::model::policy::{AuthMethod, Service};
use crate::model::{Object, htpasswd};
use crate::signing_keys::own_addresses;

pub(super) fn of_gateway<'a, 's: 'a>(
    context: &Context<'s>,
    config: &Config,
    granted_secrets: &HashSet<&str>,
    resolutions: impl Iterator<Item = &'a Resolution<'s>>,
    findings: &mut Findings<'s>,
) -> Vec<(String, Entry)> {
    let policies =
        resolutions.flat_map(|resolution| &resolution.policies).filter(|merged| merged.is_in_force());
    let policies: HashMap<&ObjectKey, _> =
        policies.map(|merged| (&merged.attached.object.key, merged.attached)).collect();
    let wristbands = config.auth.iter().flat_map(|layer| layer.wristbands()).map(|check| check.id.as_str());
    let secrets: HashSet<&str> = config.secrets().chain(wristbands).collect();
    let checks: HashMap<&str, bool> = config
        .external_checks()
        // A check that also stands for a secret is there only if that is granted.
        .filter(|check| !secrets.contains(check.id.as_str()))
        .map(|check| (check.id.as_str(), check.confidential))
        .chain(secrets.intersection(granted_secrets).map(|id| (*id, true)))
        .collect();
    let mut entries = Vec::new();
    for attached in policies.into_values() {
        for service in &attached.policy.services {
            let Some(confidential) = checks.get(service.id.as_str()) else { continue };
            warn_of_the_way(context, config, attached.object, service, *confidential, findings);
            entries.push((service.id.clone(), entry(context, attached.object, service, findings)));
        }
        for rule in &attached.policy.rules {
            if let Some(AuthMethod::X509(x509)) = rule.auth_method()
                && matches!(x509.source, CertificateSource::ClientCert(_) | CertificateSource::Expression(_))
                && config.trusted_certificate_headers.is_empty()
            {
                let problem = rule.field.key("x509").warning("a client could write this header itself, so it counts only if it has the connection's own certificate");
                findings.add(attached.object, problem.hint(format!("if a proxy in front always overwrites it, name it in the Gateway's annotation {CERTIFICATE_HEADERS}")));
            }
        }
    }
    entries
}

fn warn_of_the_way<'s>(
    context: &Context<'s>,
    config: &Config,
    policy: &'s Object,
    service: &Service,
    confidential: bool,
    findings: &mut Findings<'s>,
) {
    let is_a_secret = service.definition.service.needs_proof();
    let problem = match context.options.hub.as_ref().zip(config.hub.as_ref()) {
        // Only the controller knows that there will be none.
        None if context.options.hub_has_pods => {
            service.field.warning("this needs the hub, so it fails").hint("set the chart's hub.enabled")
        }
        Some((_, hub)) if confidential && !hub.confidential => service
            .field
            .warning("this may carry a credential, and the way to the hub is not encrypted, so it fails")
            .hint("the chart's hub.mtls needs a certificate from istiod; elsewhere, give --hub an https URL"),
        Some((address, hub))
            if is_a_secret && hub.token.is_some() && address.mtls_cluster.as_ref() != Some(&hub.cluster) =>
        {
            let problem =
                service.field.warning("the proxies cannot prove to the hub who they are, so this fails");
            problem.hint("use the chart's hub.mtls, in place of hub.meshTls")
        }
        _ => return,
    };
    findings.add(policy, problem);
}

fn entry<'s>(
    context: &Context<'s>,
    policy: &'s Object,
    service: &Service,
    findings: &mut Findings<'s>,
) -> Entry {
    let (snapshot, definition) = (context.snapshot, service.definition.clone());
    // Whoever can sign with a shared key can speak for every policy that uses it, so a Tenant's policy cannot.
    let is_shared = matches!(&definition.service, external::Service::Wristband(it) if it.in_kuadrants_namespace)
        && context.tenants.peer_namespaces(&policy.key.namespace).is_none();
    let shared_namespace = is_shared.then(|| context.options.kuadrant_namespace.clone());
    let mut secret = |(name, key): (&str, &str)| {
        let mut namespaces = [&policy.key.namespace].into_iter().chain(&shared_namespace);
        let value = namespaces.find_map(|namespace| snapshot.secret_entry(namespace, name, key));
        if key == SIGNING_KEY_ENTRY && value.is_some_and(|pem| !pem.contains("PRIVATE KEY-----")) {
            let message = format!("the Secret {name} has no private key in PEM, so there is no wristband");
            findings.add(
                policy,
                service
                    .field
                    .warning(message)
                    .hint("make one with `openssl ecparam -name prime256v1 -genkey -noout`"),
            );
        }
        let is_of_login =
            matches!(definition.service, external::Service::Login(..) | external::Service::SessionKeys(_));
        // A public client has no secret.
        if value.is_none() && !(is_of_login && key == CLIENT_KEYS[1]) {
            let message =
                format!("there is no Secret {name} with `{key}` in {}, so this fails", policy.key.namespace);
            findings.add(policy, service.field.warning(message));
        }
        if let (external::Service::Htpasswd(_), Some(file)) = (&definition.service, value) {
            let unusable: Vec<&str> =
                htpasswd::users(file).filter(|user| user.kind.is_none()).map(|user| user.name).collect();
            if !unusable.is_empty() {
                let message = format!(
                    "these users cannot log in, since their hashes are too weak or too slow: {}",
                    some_of(unusable.iter())
                );
                findings.add(
                    policy,
                    service.field.warning(message).hint("set their passwords again with `htpasswd -B`"),
                );
            }
        }
        Some(((name.to_owned(), key.to_owned()), value?.clone()))
    };
    let urls = definition.service.urls().into_iter().filter_map(|url| url.parse().ok());
    Entry {
        own_addresses: urls.flat_map(|url| own_addresses(snapshot, &context.tenants, policy, &url)).collect(),
        secrets: snapshot
            .is_from_files
            .then(|| definition.service.secrets().into_iter().filter_map(&mut secret).collect()),
        shared_namespace,
        definition,
    }
}
