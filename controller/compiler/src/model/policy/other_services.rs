//! Lowers `spicedb`, `uma` and `wristband`.

use postern_api::Problem;
use postern_api::spec::{SpiceDbSpec, UmaSpec, WristbandSpec};
use postern_shared::config::ExternalCheck;
use postern_shared::expr::{Scope, Source};

use super::Dialect;
use super::external::{Call, web_address};
use super::lowering::Lowering;
use crate::model::external::{CLAIM_PREFIX, Service, Wristband};

const DEFAULT_WRISTBAND_SECONDS: u32 = 300;
const MAX_WRISTBAND_CACHE_MS: u64 = 3_600_000;
const MAX_SIGNING_KEYS: usize = 16;

impl Call {
    pub(super) fn spicedb(
        mut self,
        spec: &SpiceDbSpec,
        lowering: &mut Lowering<'_>,
    ) -> Result<ExternalCheck, Problem> {
        let field = self.field.clone();
        let (Some(subject), Some(resource), Some(permission)) =
            (&spec.subject, &spec.resource, &spec.permission)
        else {
            return Err(field.invalid("the check needs a `subject`, a `resource` and a `permission`"));
        };
        // gRPC's own form of an address may name the resolver.
        let address = spec.endpoint.trim().trim_start_matches("dns:///");
        let scheme = if spec.insecure { "http" } else { "https" };
        let url = web_address(&format!("{scheme}://{address}"), &field.key("endpoint"))
            .ok()
            .filter(|url| url.path() == "/" && !address.is_empty())
            .ok_or_else(|| {
                field
                    .key("endpoint")
                    .invalid("this is not a host and a port")
                    .hint("write spicedb.auth:50051")
            })?;
        for (name, object) in [("subject", subject), ("resource", resource)] {
            for (part, value) in [("kind", &object.kind), ("name", &object.name)] {
                self.add_value(&format!("{name}.{part}"), Some(value), &field.key(name).key(part), lowering)?;
            }
        }
        self.add_value("permission", Some(permission), &field.key("permission"), lowering)?;
        let service = Service::SpiceDb { url: url.into(), secret: spec.shared_secret_ref.clone() };
        Ok(self.finish(service, spec.timeout, true, lowering))
    }

    pub(super) fn uma(
        mut self,
        spec: &UmaSpec,
        lowering: &mut Lowering<'_>,
    ) -> Result<ExternalCheck, Problem> {
        let issuer = web_address(&spec.endpoint, &self.field.key("endpoint"))?.into();
        self.add_expression("uri", "request.path", lowering)?;
        Ok(self.finish(
            Service::Uma { issuer, secret: spec.credentials_ref.name.clone() },
            spec.timeout,
            true,
            lowering,
        ))
    }

    /// A worker reuses a token for the first half of its life, so the backend gets one with at least half left.
    pub(super) fn wristband(
        mut self,
        rule: &str,
        spec: &WristbandSpec,
        lowering: &mut Lowering<'_>,
    ) -> Result<ExternalCheck, Problem> {
        let field = self.field.clone();
        if spec.issuer.is_empty() {
            return Err(field.key("issuer").invalid("a wristband needs an issuer"));
        }
        if !(1..=MAX_SIGNING_KEYS).contains(&spec.signing_key_refs.len()) {
            return Err(field
                .key("signingKeyRefs")
                .invalid(format!("a wristband needs 1 to {MAX_SIGNING_KEYS} keys")));
        }
        // This is not noted as read, or all of an API key's annotations would be published in the config.
        self.add("identity", Source::Selector("auth.identity".to_owned()));
        for name in ["name", "namespace"] {
            lowering.source(
                Source::Selector(format!("auth.identity.metadata.{name}")),
                &field,
                Scope::Auth,
            )?;
        }
        for (name, source) in lowering.values(&spec.custom_claims, &field.key("customClaims"))? {
            self.add(&format!("{CLAIM_PREFIX}{name}"), source);
        }
        let seconds = spec.token_duration.unwrap_or(DEFAULT_WRISTBAND_SECONDS);
        let wristband = Wristband {
            name: format!("{}/{rule}", lowering.key.path()),
            issuer: spec.issuer.clone(),
            seconds,
            keys: spec.signing_key_refs.clone(),
            in_kuadrants_namespace: spec.kuadrant_namespace || lowering.policy.dialect == Dialect::KuadrantV1,
        };
        let check = self.finish(Service::Wristband(wristband), None, true, lowering);
        Ok(ExternalCheck { cache_ms: (u64::from(seconds) * 500).min(MAX_WRISTBAND_CACHE_MS), ..check })
    }
}
