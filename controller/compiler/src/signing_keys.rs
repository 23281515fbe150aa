//! Which keys must be fetched, and which a policy gets.

use std::collections::BTreeMap;
use std::net::IpAddr;

use postern_api::{ObjectKey, kinds};
use postern_shared::config::{STALE_KEYS_LAST_SECONDS, SigningKeySet};
use url::Url;

use crate::context::Context;
use crate::findings::Findings;
use crate::model::jwks::{KeyOrigin, KeyRequest};
use crate::model::policy::{AuthMethod, Dialect, Rule, SigningKeys};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::tenants::Tenants;

fn fetching_rules(snapshot: &Snapshot) -> impl Iterator<Item = (&Object, &Rule, &KeyOrigin, u32)> {
    snapshot.policies().flat_map(|(object, policy)| {
        policy.rules.iter().filter_map(move |rule| {
            let AuthMethod::Jwt(jwt) = rule.auth_method()? else { return None };
            let SigningKeys::Fetched { origin, refresh_seconds, .. } = &jwt.keys else { return None };
            Some((object, rule, origin, *refresh_seconds))
        })
    })
}

/// Two policies share a fetch unless the URL names a Service that is only one of them's own.
fn request(snapshot: &Snapshot, tenants: &Tenants<'_>, policy: &Object, origin: &KeyOrigin) -> KeyRequest {
    KeyRequest {
        origin: origin.clone(),
        own_addresses: own_addresses(snapshot, tenants, policy, origin.url()),
    }
}

/// The cluster IPs of the Service that `url` names, if that is of the policy's own tenant.
pub(super) fn own_addresses(
    snapshot: &Snapshot,
    tenants: &Tenants<'_>,
    policy: &Object,
    url: &Url,
) -> Vec<IpAddr> {
    let mut labels = url.host_str().unwrap_or_default().split('.');
    let named = labels
        .next()
        .zip(labels.next())
        .filter(|(_, namespace)| tenants.are_together(namespace, &policy.key.namespace));
    match named.and_then(|(name, namespace)| snapshot.get(&ObjectKey::new(&kinds::SERVICE, namespace, name)))
    {
        Some(Object { body: Body::Service(service), .. }) => {
            service.cluster_ips.iter().filter_map(|ip| ip.parse().ok()).collect()
        }
        _ => Vec::new(),
    }
}

/// Returns each set of keys to fetch, with the shortest refresh period in seconds that a policy asks for.
pub fn key_requests(snapshot: &Snapshot) -> BTreeMap<KeyRequest, u32> {
    let tenants = Tenants::new(snapshot, &mut Findings::default());
    let mut requests = BTreeMap::new();
    for (policy, _, origin, period) in fetching_rules(snapshot) {
        let shortest = requests.entry(request(snapshot, &tenants, policy, origin)).or_insert(period);
        *shortest = period.min(*shortest);
    }
    requests
}

/// Kuadrant's dialects do not check a token's `iss`, so nothing else ties the keys to the issuer that was meant.
fn needs_same_issuer(policy: &Object) -> bool {
    matches!(&policy.body, Body::Policy(spec) if spec.dialect != Dialect::Postern)
}

impl<'s> Context<'s> {
    pub(super) fn signing_keys(
        &self,
        gateway: &ObjectKey,
        policy: &Object,
        origin: &KeyOrigin,
    ) -> SigningKeySet {
        let set = self.known_keys(gateway, policy, origin);
        if needs_same_issuer(policy)
            && set.issuer.as_ref().is_some_and(|issuer| origin.disagrees_with(issuer))
        {
            // With no origin either, so that a proxy cannot get the keys from the hub.
            return SigningKeySet::default();
        }
        set
    }

    /// Until a fetch succeeds, the keys are those that `gateway` was last given. Never another Gateway's,
    /// whose owner could have planted them.
    fn known_keys(&self, gateway: &ObjectKey, policy: &Object, origin: &KeyOrigin) -> SigningKeySet {
        let state = self.snapshot.signing_keys.get(&request(self.snapshot, &self.tenants, policy, origin));
        let (origin, failing_since) = (Some(origin.digest()), state.and_then(|state| state.failing_since));
        let mut published = self.snapshot.published_keys.get(gateway).into_iter().flatten();
        let published = published.find(|set| set.origin == origin && !set.keys.is_empty());
        // Each replica notices an outage at its own moment, and the first to have said so stands.
        let stale_since = published.and_then(|set| set.stale_since);
        match (state.filter(|state| !state.set.keys.is_empty()), published) {
            (Some(state), _) => SigningKeySet {
                origin,
                issuer: state.set.issuer.clone(),
                keys: state.set.keys.clone(),
                stale_since: failing_since.map(|since| stale_since.unwrap_or(since)),
            },
            (None, Some(published)) => {
                SigningKeySet { stale_since: stale_since.or(failing_since), ..published.clone() }
            }
            (None, None) => SigningKeySet { origin, ..SigningKeySet::default() },
        }
    }

    /// Reports what fetching found, and returns the policies whose first fetch has not ended.
    pub(super) fn check_signing_keys(&self, findings: &mut Findings<'s>) -> Vec<&'s ObjectKey> {
        let mut waiting = Vec::new();
        for (policy, rule, origin, _) in fetching_rules(self.snapshot) {
            let Some(state) =
                self.snapshot.signing_keys.get(&request(self.snapshot, &self.tenants, policy, origin))
            else {
                waiting.push(&policy.key);
                continue;
            };
            let field = rule.field.key("jwt");
            for reason in &state.set.skipped {
                findings.add(policy, field.warning(reason));
            }
            if let Some(issuer) = state.set.issuer.as_ref().filter(|issuer| origin.disagrees_with(issuer)) {
                let message = format!(
                    "the discovery document names another issuer, \"{:.200}\"",
                    issuer.escape_debug().to_string()
                );
                let field = field.key("issuerUrl");
                let problem = if needs_same_issuer(policy) {
                    field
                        .invalid(message + ", so its keys are not used")
                        .hint("name that issuer, or give `jwksUrl`")
                } else {
                    field.warning(message).hint("name that issuer, or give `jwksUrl` and `issuer`")
                };
                findings.add(policy, problem);
            }
            if let Some(failure) = &state.failure {
                let hint = format!(
                    "the last good keys serve for {} hours; without any, tokens get 503",
                    STALE_KEYS_LAST_SECONDS / 3600
                );
                findings.add(
                    policy,
                    field.warning(format!("the signing keys cannot be fetched: {failure}")).hint(hint),
                );
            }
        }
        waiting
    }
}
