//! A cert-manager Certificate for each Secret of the listeners that have a TLSPolicy.

use std::collections::BTreeMap;

use postern_api::{Field, ObjectKey, kinds};
use postern_shared::hostname;
use serde_json::json;

use super::hostnames::{Site, sites};
use super::{NotReady, Provision, Provisions};
use crate::condition::not_installed;
use crate::findings::Findings;
use crate::model::gateway::Reference;
use crate::model::gateway_policy::Settings;
use crate::model::tls::{CertManagerObject, Tls};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::tenants::Tenants;
use crate::topology::Topology;

/// Two Certificates for one Secret would overwrite each other for ever, so listeners that share one share the other.
struct Shared<'a, 's> {
    key: ObjectKey,
    /// The first has named the Certificate.
    sites: Vec<&'a Site<'a, 's>>,
}

pub(super) fn provide<'s>(
    snapshot: &'s Snapshot,
    tenants: &Tenants<'s>,
    topologies: &[&Topology<'s>],
    provisions: &mut Provisions<'s>,
    findings: &mut Findings<'s>,
) {
    let (sites, mut outcomes) =
        sites(snapshot, [&kinds::TLS_POLICY, &kinds::KUADRANT_TLS_POLICY], topologies);
    let mut by_secret: BTreeMap<ObjectKey, Shared<'_, 's>> = BTreeMap::new();
    for site in &sites {
        for (position, reference) in site.listener.spec.tls.certificate_refs.iter().enumerate() {
            if site.hostname() == hostname::ANY {
                findings.add(
                    site.policy,
                    Field::of("spec")
                        .warning(format!("{} has no hostname, so it gets no certificate", site.title())),
                );
                continue;
            }
            let joined = secret_of(snapshot, tenants, provisions, site, reference).and_then(|secret| {
                let name = site.object_name()
                    + &if position > 0 { format!("-{}", position + 1) } else { String::new() };
                let key = ObjectKey::fitted(&kinds::CERTIFICATE, &secret.namespace, name);
                by_secret.entry(secret).or_insert(Shared { key, sites: Vec::new() }).join(site)
            });
            if let Err(obstacle) = joined {
                site.obstruct(obstacle, &mut outcomes, findings);
            }
        }
    }

    for (secret, shared) in &by_secret {
        let Some(Settings::Tls(tls)) = shared.sites[0].settings else {
            provisions.kept.insert(shared.key.clone());
            continue;
        };
        let result = shared
            .provide(snapshot, secret, tls, provisions)
            .and_then(|()| find_issuer(snapshot, tls, secret));
        for site in &shared.sites {
            match &result {
                Err(obstacle) => site.obstruct(obstacle.clone(), &mut outcomes, findings),
                Ok(issuer) => {
                    let waits = issuer.and_then(|issuer| not_ready(snapshot, &issuer.key, "IssuerNotReady"));
                    let outcome = outcomes.of(site);
                    outcome
                        .obstacles
                        .extend(waits.or_else(|| not_ready(snapshot, &shared.key, "CertificateNotReady")));
                    outcome.provided.push(shared.key.clone());
                }
            }
        }
    }
    outcomes.conclude(provisions, "its target has no listener with a hostname and a `certificateRefs`");
}

/// The Secret that the listener's certificate may be written to.
fn secret_of<'s>(
    snapshot: &Snapshot,
    tenants: &Tenants<'s>,
    provisions: &Provisions<'s>,
    site: &Site<'_, 's>,
    reference: &Reference,
) -> Result<ObjectKey, NotReady> {
    if reference.kind.as_deref().is_some_and(|kind| kind != kinds::SECRET.name) {
        return Err((
            "InvalidListener",
            format!("{} keeps its certificate in something other than a Secret", site.title()),
        ));
    }
    site.check_hostname(tenants, provisions)?;
    let own = site.tenant(tenants, provisions);
    // The key of a wildcard is good for every name under it.
    let mut enclosed =
        tenants.owned_hostnames().iter().filter(|(pattern, _)| hostname::covers(site.hostname(), pattern));
    if (own.is_some() || site.is_a_guest())
        && let Some((pattern, owner)) = enclosed.find(|(_, owner)| own.is_none_or(|own| own.key != owner.key))
    {
        return Err((
            "HostnameRefused",
            format!(
                "{} of {} covers {pattern}, which belongs to {}",
                site.hostname(),
                site.title(),
                owner.key
            ),
        ));
    }

    let owner = &site.listener.owner.key;
    let secret = ObjectKey::new(
        &kinds::SECRET,
        reference.namespace.as_ref().unwrap_or(&owner.namespace),
        &reference.name,
    );
    // Whoever may write a Tenant has chosen the Secrets of its listeners.
    if secret.namespace == owner.namespace || site.made_for(provisions).is_some() {
        return Ok(secret);
    }
    let grants = |object: &Object| matches!(&object.body, Body::ReferenceGrant(grant) if grant.grants_secret(owner, &secret.name));
    // A grant is to read a Secret, and must not let a tenant overwrite one that others use.
    if (own.is_some() || site.is_a_guest()) && !tenants.are_together(&owner.namespace, &secret.namespace) {
        Err(("RefNotPermitted", format!("{secret} of {} is outside that listener's tenant", site.title())))
    } else if snapshot.in_namespace(&kinds::REFERENCE_GRANT, &secret.namespace).any(grants) {
        Ok(secret)
    } else {
        Err(("RefNotPermitted", format!("no ReferenceGrant lets {owner} use {secret}")))
    }
}

impl<'a, 's> Shared<'a, 's> {
    fn join(&mut self, site: &'a Site<'a, 's>) -> Result<(), NotReady> {
        let origin = |site: &Site<'_, 's>| (&site.policy.key, &site.listener.owner.key.namespace);
        if let Some(first) = self.sites.first().filter(|first| origin(first) != origin(site)) {
            return Err(("Conflicted", format!("{} has the Secret of {}", site.title(), first.title())));
        }
        self.sites.push(site);
        Ok(())
    }

    fn provide(
        &self,
        snapshot: &Snapshot,
        secret: &ObjectKey,
        tls: &Tls,
        provisions: &mut Provisions<'s>,
    ) -> Result<(), NotReady> {
        if snapshot.missing_kinds.contains(&kinds::CERTIFICATE) {
            return Err(("MissingDependency", not_installed(&kinds::CERTIFICATE)));
        }
        let is_a_rival = |object: &&Object| {
            object.meta.generated.is_none()
                && matches!(&object.body, Body::CertManager(it) if it.secret.as_ref() == Some(&secret.name))
        };
        if let Some(rival) = snapshot.in_namespace(&kinds::CERTIFICATE, &secret.namespace).find(is_a_rival) {
            let message = format!(
                "{} is not Postern's, and has {secret}; once it is deleted, Postern makes its own",
                rival.key
            );
            return Err(("Conflicted", message));
        }
        let mut names = Vec::from_iter(self.sites.iter().map(|site| site.hostname()));
        names.sort_unstable();
        names.dedup();
        let mut spec = tls.certificate.clone();
        (spec["secretName"], spec["dnsNames"]) = (json!(secret.name), json!(names));
        provisions.add(
            snapshot,
            self.key.clone(),
            Provision::for_policy(&self.key, self.sites[0].policy, spec),
        )
    }
}

/// `None` for an external issuer.
fn find_issuer<'s>(
    snapshot: &'s Snapshot,
    tls: &Tls,
    secret: &ObjectKey,
) -> Result<Option<&'s Object>, NotReady> {
    let Some((kind, name)) = &tls.issuer else { return Ok(None) };
    let key = ObjectKey::new(kind, if kind.namespaced { &secret.namespace } else { "" }, name);
    snapshot.get(&key).map(Some).ok_or_else(|| ("IssuerNotFound", format!("{key} was not found")))
}

fn not_ready(snapshot: &Snapshot, key: &ObjectKey, reason: &'static str) -> Option<NotReady> {
    match snapshot.get(key).map(|object| &object.body) {
        Some(Body::CertManager(CertManagerObject { ready: Some((true, _)), .. })) => None,
        Some(Body::CertManager(CertManagerObject { ready: Some((false, cause)), .. })) => {
            Some((reason, format!("{key} is not ready: {cause}")))
        }
        _ => Some((reason, format!("{key} has no Ready condition yet"))),
    }
}
