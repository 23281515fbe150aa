//! Fields that all policy kinds share.

use std::borrow::Cow;

use postern_shared::expr::Operator;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

/// The object that the policy applies to, in the policy's own namespace.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// `gateway.networking.k8s.io`; `networking.istio.io` for a VirtualService or Istio's own Gateway; empty for a Service.
    pub group: Option<String>,
    /// Gateway, ListenerSet, HTTPRoute, GRPCRoute, VirtualService or Service.
    pub kind: TargetKind,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// One listener, server, port, rule or route, by name. Unnamed rules answer to rule-1, rule-2 and so on.
    pub section_name: Option<String>,
    #[schemars(skip)]
    pub namespace: Option<String>,
}

/// The most entries in `targetRefs`, and in `targetSelectors`.
pub const MAX_TARGETS: usize = 16;

/// The objects of one kind, in the policy's own namespace, that have some labels.
#[derive(Deserialize, JsonSchema)]
pub struct TargetSelector {
    /// As in `targetRef`.
    pub group: Option<String>,
    /// As in `targetRef`.
    pub kind: TargetKind,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub enum TargetKind {
    Gateway,
    ListenerSet,
    XListenerSet,
    #[serde(rename = "HTTPRoute")]
    HttpRoute,
    #[serde(rename = "GRPCRoute")]
    GrpcRoute,
    VirtualService,
    Service,
}

/// Enforce (the default), or DryRun: count and log what would be refused, and refuse nothing.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Enforce,
    DryRun,
}

/// How this policy meets more specific ones: as a whole (atomic, the default), or rule by rule (merge).
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    #[default]
    Atomic,
    Merge,
}

/// A condition: one of `predicate`, `selector` with `operator` and `value`, `patternRef`, `all` or `any`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pattern {
    /// A CEL expression that must be true.
    pub predicate: Option<String>,
    /// A path to the value to compare, such as auth.identity.group.
    pub selector: Option<String>,
    /// How to compare the selector's value.
    pub operator: Option<Operator>,
    /// The text to compare with.
    pub value: Option<String>,
    /// The name of an entry of `patterns`.
    pub pattern_ref: Option<String>,
    /// Conditions that must all hold.
    #[schemars(with = "Option<Vec<AnyObject>>")]
    pub all: Option<Vec<Pattern>>,
    /// Conditions of which one must hold.
    #[schemars(with = "Option<Vec<AnyObject>>")]
    pub any: Option<Vec<Pattern>>,
}

/// A value: `expression`, else `selector`, else `value`.
#[derive(Deserialize, JsonSchema)]
pub struct ValueSpec {
    /// A constant.
    #[serde(default, deserialize_with = "present")]
    #[schemars(with = "Option<AnyValue>", skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
    /// A path such as auth.identity.sub, or text with such paths in braces.
    pub selector: Option<String>,
    /// A CEL expression.
    pub expression: Option<String>,
}

/// Null is a constant too.
fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

/// Picks the rules of an HTTPRoute that have a match with all that one of these states.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RouteSelectorSpec {
    /// Only on these of the route's hostnames.
    pub hostnames: Vec<String>,
    /// As in an HTTPRoute. With none, every rule.
    #[schemars(with = "Vec<AnyObject>")]
    pub matches: Vec<AnyValue>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct AnyValue(pub Json);

/// A schema cannot be recursive, so nested conditions are checked by the controller alone.
struct AnyObject;

impl JsonSchema for AnyValue {
    fn schema_name() -> Cow<'static, str> {
        "AnyValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

impl JsonSchema for AnyObject {
    fn schema_name() -> Cow<'static, str> {
        "AnyObject".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}
