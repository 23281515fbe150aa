//! The resources that Postern reads, and the one model that all their dialects are lowered to.

pub(crate) mod core;
mod decode;
pub(crate) mod envoy_filter;
pub(crate) mod gateway;
pub(crate) mod istio;
pub(crate) mod kinds;
mod meta;
pub(crate) mod pod;
pub(crate) mod policy;
mod problem;
pub(crate) mod route;
pub(crate) mod spec;
pub(crate) mod tenant;

pub(crate) use decode::{Origin, decode_strictly};
pub(crate) use meta::{Generated, LabelSelector, Labels, Meta, ObjectKey, read as read_metadata};
pub(crate) use problem::{Field, Problem, Segment, Severity};

use serde_json::Value as Json;

use decode::Input;
use kinds::Kind;

/// One resource, reduced to what Postern needs of it.
#[derive(Debug, PartialEq)]
pub(crate) struct Object {
    pub(crate) key: ObjectKey,
    pub(crate) api_version: String,
    pub(crate) meta: Meta,
    pub(crate) body: Body,
    /// What is wrong with it, whatever other objects there are.
    pub(crate) problems: Vec<Problem>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Body {
    Gateway(gateway::Gateway),
    GatewayClass(gateway::Class),
    ListenerSet(gateway::ListenerSet),
    ReferenceGrant(gateway::ReferenceGrant),
    Route(route::Route),
    VirtualService(istio::VirtualService),
    IstioGateway(istio::Gateway),
    RequestAuthentication(istio::RequestAuthentication),
    EnvoyFilter(envoy_filter::EnvoyFilter),
    Policy(policy::Policy),
    Tenant(tenant::Tenant),
    Pod(pod::Pod),
    /// With the pods whose incoming connections it restricts.
    NetworkPolicy(Option<LabelSelector>),
    Secret(core::Secret),
    ConfigMap(core::Entries),
    Service(core::Service),
    /// A Namespace, or an object that could not be read.
    None,
}

impl Object {
    /// Fails only if the object has no usable name. Anything else that is wrong goes in its `problems`.
    pub(crate) fn read(kind: &'static Kind, json: &Json, origin: Origin) -> Result<Self, Problem> {
        let api_version = json["apiVersion"].as_str().unwrap_or_default();
        let (key, meta) = meta::read(kind, json, origin)?;
        let input =
            Input { json, origin, key: &key, version: api_version.rsplit('/').next().unwrap_or_default() };
        let mut problems = Vec::from_iter(input.check_top_level(kind).err());
        let body = (kind.read)(&input, &mut problems).unwrap_or_else(|problem| {
            problems.push(problem);
            Body::None
        });
        Ok(Self {
            meta: meta.trimmed_for(&body, json),
            key,
            api_version: api_version.to_owned(),
            body,
            problems,
        })
    }

    /// Orders objects as Gateway API breaks ties. One that was never applied counts as the newest.
    pub(crate) fn seniority(&self) -> impl Ord + use<'_> {
        (self.meta.created.unwrap_or(jiff::Timestamp::MAX), &self.key.namespace, &self.key.name, &self.key)
    }

    /// The Tenants that it was made for, by UID; none if it is a user's.
    pub(crate) fn owner_uids(&self) -> &[String] {
        self.meta.generated.as_ref().map_or(&[], |generated| &generated.owner_uids)
    }

    /// Whether the controller writes to its status.
    pub(crate) fn has_status(&self) -> bool {
        matches!(
            self.body,
            Body::Gateway(_)
                | Body::ListenerSet(_)
                | Body::Route(_)
                | Body::VirtualService(_)
                | Body::Policy(_)
        ) || *self.key.kind == kinds::TENANT
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.problems.iter().any(|problem| problem.severity != Severity::Warning)
    }
}
