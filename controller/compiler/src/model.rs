//! The resources that Postern reads, and the one model that all their dialects are lowered to.

pub mod core;
pub mod dns;
pub mod envoy_filter;
pub mod extension_policy;
pub mod external;
pub mod gateway;
pub mod gateway_policy;
pub mod htpasswd;
pub mod istio;
pub mod jwks;
pub mod key_set;
pub mod pod;
pub mod policy;
pub mod rego;
pub mod route;
pub mod targets;
pub mod telemetry;
pub mod tenant;
pub mod tls;
pub mod web_address;

use postern_api::decode::Input;
use postern_api::kinds::{self, Kind};
use postern_api::spec::{AuthBody, IsolationBody, LimitBody, OidcPolicyBody, PlanBody};
use postern_api::{LabelSelector, Meta, ObjectKey, Origin, Problem, Severity, read_metadata};
use serde_json::Value as Json;

/// One resource, reduced to what Postern needs of it.
#[derive(Debug, PartialEq)]
pub struct Object {
    pub key: ObjectKey,
    pub api_version: String,
    pub meta: Meta,
    pub body: Body,
    /// What is wrong with it, whatever other objects there are.
    pub problems: Vec<Problem>,
}

#[derive(Debug, PartialEq)]
pub enum Body {
    Gateway(gateway::Gateway),
    GatewayClass(gateway::Class),
    ListenerSet(gateway::ListenerSet),
    ReferenceGrant(gateway::ReferenceGrant),
    Route(route::Route),
    VirtualService(istio::VirtualService),
    IstioGateway(istio::Gateway),
    RequestAuthentication(istio::RequestAuthentication),
    EnvoyFilter(envoy_filter::EnvoyFilter),
    ExtensionPolicy(extension_policy::ExtensionPolicy),
    Policy(policy::Policy),
    GatewayPolicy(gateway_policy::GatewayPolicy),
    CertManager(tls::CertManagerObject),
    /// One of Kuadrant's, for this hostname.
    DnsRecord(String),
    Tenant(tenant::Tenant),
    Pod(pod::Pod),
    /// This selects the pods whose incoming connections it restricts.
    NetworkPolicy(Option<LabelSelector>),
    Secret(core::Secret),
    KeySet(key_set::KeySet),
    ConfigMap(core::Entries),
    Service(core::Service),
    /// A Namespace, or an object that could not be read.
    None,
}

type Reader = fn(&Input<'_>, &mut Vec<Problem>) -> Result<Body, Problem>;

/// Of a kind that is not listed here, only the metadata is read.
static READERS: [(&Kind, Reader); 37] = [
    (&kinds::TLS_POLICY, gateway_policy::read_tls),
    (&kinds::DNS_POLICY, gateway_policy::read_dns),
    (&kinds::KUADRANT_TLS_POLICY, gateway_policy::read_tls),
    (&kinds::KUADRANT_DNS_POLICY, gateway_policy::read_dns),
    (&kinds::KUADRANT_TELEMETRY_POLICY, gateway_policy::read_telemetry),
    (&kinds::KUADRANT_DNS_RECORD, dns::read_kuadrant_record),
    (&kinds::CERTIFICATE, tls::read_object),
    (&kinds::ISSUER, tls::read_object),
    (&kinds::CLUSTER_ISSUER, tls::read_object),
    (&kinds::API_KEY_SET, key_set::read),
    (&kinds::EXTENSION_POLICY, extension_policy::read),
    (&kinds::GATEWAY, gateway::read_gateway),
    (&kinds::GATEWAY_CLASS, gateway::read_class),
    (&kinds::LISTENER_SET, gateway::read_listener_set),
    (&kinds::X_LISTENER_SET, gateway::read_listener_set),
    (&kinds::REFERENCE_GRANT, gateway::read_grant),
    (&kinds::HTTP_ROUTE, route::read_http),
    (&kinds::GRPC_ROUTE, route::read_grpc),
    (&kinds::SERVICE, core::read_service),
    (&kinds::SECRET, core::read_secret),
    (&kinds::CONFIG_MAP, core::read_config_map),
    (&kinds::NETWORK_POLICY, core::read_network_policy),
    (&kinds::POD, pod::read),
    (&kinds::TENANT, tenant::read),
    (&kinds::AUTH_POLICY, policy::read::<AuthBody>),
    (&kinds::RATE_LIMIT_POLICY, policy::read::<LimitBody>),
    (&kinds::TOKEN_POLICY, policy::read::<LimitBody>),
    (&kinds::ISOLATION_POLICY, policy::read::<IsolationBody>),
    (&kinds::KUADRANT_AUTH_POLICY, policy::read::<AuthBody>),
    (&kinds::KUADRANT_RATE_LIMIT_POLICY, policy::read::<LimitBody>),
    (&kinds::KUADRANT_TOKEN_POLICY, policy::read::<LimitBody>),
    (&kinds::KUADRANT_PLAN_POLICY, policy::read::<PlanBody>),
    (&kinds::KUADRANT_OIDC_POLICY, policy::read::<OidcPolicyBody>),
    (&kinds::VIRTUAL_SERVICE, istio::read_virtual_service),
    (&kinds::ISTIO_GATEWAY, istio::read_gateway),
    (&kinds::REQUEST_AUTHENTICATION, istio::read_request_authentication),
    (&kinds::ENVOY_FILTER, |input, _| Ok(Body::EnvoyFilter(envoy_filter::EnvoyFilter::read(input.json)))),
];

fn read_body(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    match READERS.iter().find(|(kind, _)| *kind == input.key.kind) {
        Some((_, read)) => read(input, problems),
        None => Ok(Body::None),
    }
}

impl Object {
    /// Fails only if the object has no usable name. Anything else that is wrong goes in its `problems`.
    pub fn read(kind: &'static Kind, json: &Json, origin: Origin) -> Result<Self, Problem> {
        let api_version = json["apiVersion"].as_str().unwrap_or_default();
        let (key, mut meta) = read_metadata(kind, json, origin)?;
        let input =
            Input { json, origin, key: &key, version: api_version.rsplit('/').next().unwrap_or_default() };
        let mut problems = Vec::from_iter(input.check_top_level(kind).err());
        let body = read_body(&input, &mut problems).unwrap_or_else(|problem| {
            problems.push(problem);
            Body::None
        });
        // Only a Secret's annotations are read later, and some of those hold a copy of its data.
        let is_secret = matches!(body, Body::Secret(_));
        meta.annotations.retain(|name, value| is_secret && !core::is_copy_of_secret(name, value, json));
        Ok(Self { meta, key, api_version: api_version.to_owned(), body, problems })
    }

    /// Orders objects as Gateway API breaks ties. One that was never applied counts as the newest.
    pub fn precedence(&self) -> impl Ord + use<'_> {
        (self.meta.created.unwrap_or(jiff::Timestamp::MAX), &self.key.namespace, &self.key.name, &self.key)
    }

    /// The Tenants that it was made for, by UID; none if it is a user's.
    pub fn owner_uids(&self) -> &[String] {
        self.meta.generated.as_ref().map_or(&[], |generated| &generated.owner_uids)
    }

    /// Whether the controller writes to its status.
    pub fn has_status(&self) -> bool {
        matches!(
            self.body,
            Body::Gateway(_)
                | Body::ListenerSet(_)
                | Body::Route(_)
                | Body::VirtualService(_)
                | Body::IstioGateway(_)
                | Body::Policy(_)
                | Body::GatewayPolicy(_)
        ) || [&kinds::TENANT, &kinds::API_KEY_SET].contains(&self.key.kind)
    }

    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(|problem| problem.severity != Severity::Warning)
    }
}
