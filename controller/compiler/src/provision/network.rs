//! NetworkPolicies that keep other tenants' pods from going round the gateway, or to a Tenant's own port on it.

use std::collections::{BTreeMap, BTreeSet};

use postern_api::{Field, Labels, ObjectKey, kinds};
use serde_json::{Value as Json, json};

use super::{NotReady, Provision, Provisions, namespace_selector};
use crate::condition::Condition;
use crate::findings::{Findings, some_of};
use crate::model::{Body, Object};
use crate::snapshot::Snapshot;
use crate::tenants::{ResolvedTenant, Tenants};
use crate::topology::{Topology, proxy_port};
use crate::wasm_plugin::{Attachment, is_subset};

const NAME: &str = "postern-tenant";
const DATAPLANE_LABEL: &str = "istio.io/dataplane-mode";
/// In ambient mode, Istio gives the kubelet's probes these source addresses, which no other traffic has.
const AMBIENT_PROBES: [&str; 2] = ["169.254.7.127/32", "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"];

/// The Tenants that listen on each port of one Gateway.
type Ports<'t, 's> = BTreeMap<u16, BTreeMap<&'s str, &'t ResolvedTenant<'s>>>;

pub(super) fn provide<'s>(
    snapshot: &'s Snapshot,
    tenants: &Tenants<'s>,
    provisions: &mut Provisions<'s>,
    findings: &mut Findings<'s>,
) {
    let mut gateways: BTreeMap<&ObjectKey, Ports<'_, 's>> = BTreeMap::new();
    for tenancy in tenants.all() {
        for listener in &tenancy.spec.listeners {
            gateways
                .entry(&listener.gateway)
                .or_default()
                .entry(listener.port)
                .or_default()
                .insert(&tenancy.object.key.name, tenancy);
        }
    }
    let mut kept_ports = BTreeMap::<&ObjectKey, Vec<Result<String, NotReady>>>::new();
    let with_tenants: Vec<&Object> = gateways.keys().filter_map(|key| snapshot.get(key)).collect();
    for gateway in with_tenants.iter().copied() {
        let (ports, pods) = (&gateways[&gateway.key], own_pods(snapshot, gateway, &with_tenants));
        for (tenant, outcome) in keep_ports(snapshot, tenants, gateway, pods, ports, provisions, findings) {
            kept_ports.entry(&tenant.key).or_default().push(outcome);
        }
    }
    for tenancy in tenants.all().filter(|tenancy| tenancy.spec.network_policy.is_some()) {
        // A Tenant that has a UID is in a cluster, where every namespace is known.
        let exists = |name: &&&str| {
            snapshot
                .get(&ObjectKey::new(&kinds::NAMESPACE, "", name))
                .map_or(tenancy.object.meta.uid.is_none(), |namespace| !namespace.meta.deleting)
        };
        let spec = json!({"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [{"from": callers(tenants, tenancy)}]});
        let closed = tenancy.members.iter().filter(exists).map(|namespace| {
            let key = ObjectKey::new(&kinds::NETWORK_POLICY, namespace, NAME);
            let provision = Provision::new(
                &key,
                Condition::NETWORK_POLICIES_READY,
                vec![tenancy.object],
                &Labels::new(),
                with_probes(snapshot, namespace, spec.clone()),
            );
            provisions.add(snapshot, key, provision).map(|()| (*namespace).to_owned())
        });
        let outcomes: Vec<_> =
            kept_ports.remove(&tenancy.object.key).into_iter().flatten().chain(closed).collect();
        let obstacles: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.clone().err()).collect();
        let success = format!(
            "closed to other tenants' pods: [{}]",
            some_of(outcomes.iter().flatten().collect::<Vec<_>>().iter())
        );
        provisions.conclude(tenancy.object, Condition::NETWORK_POLICIES_READY, &obstacles, success);
    }
}

fn with_probes(snapshot: &Snapshot, namespace: &str, mut spec: Json) -> Json {
    let namespace = snapshot.get(&ObjectKey::new(&kinds::NAMESPACE, "", namespace));
    let mode = namespace.and_then(|namespace| namespace.meta.labels.get(DATAPLANE_LABEL));
    if mode.is_some_and(|mode| mode == "ambient")
        && let Some(rules) = spec["ingress"].as_array_mut()
    {
        rules.push(json!({"from": AMBIENT_PROBES.map(|cidr| json!({"ipBlock": {"cidr": cidr}}))}));
    }
    spec
}

/// The labels of the Gateway's pods, if one selector has them all.
fn pods_of(snapshot: &Snapshot, gateway: &Object) -> Option<Labels> {
    let Body::Gateway(spec) = &gateway.body else { return None };
    let attachment = Attachment::of(snapshot, &gateway.key, spec);
    match (attachment.placements.as_slice(), attachment.gap) {
        ([only], None) => Some(only.target.labels(&gateway.key)),
        _ => None,
    }
}

/// The pods on which ports can be kept. Two Gateways' policies on the same pods would open each other's ports.
fn own_pods(snapshot: &Snapshot, gateway: &Object, with_tenants: &[&Object]) -> Result<Labels, NotReady> {
    let unsupported =
        |cause: String| ("Unsupported", format!("no port of {} can be kept, because {cause}", gateway.key));
    let pods = pods_of(snapshot, gateway)
        .ok_or_else(|| unsupported("its pods are not those of one Service's selector".to_owned()))?;
    for other in with_tenants {
        if other.key != gateway.key
            && other.key.namespace == gateway.key.namespace
            && pods_of(snapshot, other)
                .is_some_and(|theirs| is_subset(&theirs, &pods) || is_subset(&pods, &theirs))
        {
            return Err(unsupported(format!("it shares its pods with {}", other.key)));
        }
    }
    Ok(pods)
}

/// The policies would cut such a Tenant's routes off from their own gateway.
pub(crate) fn warn_of_shut_out<'s>(
    tenants: &Tenants<'s>,
    topology: &Topology<'s>,
    findings: &mut Findings<'s>,
) {
    let gateway = &topology.gateway.key;
    let routed: BTreeSet<&str> =
        topology.paths.iter().map(|path| path.object.key.namespace.as_str()).collect();
    for tenancy in routed.into_iter().filter_map(|namespace| tenants.of_namespace(namespace)) {
        if tenancy.spec.network_policy.is_some()
            && !admitted(tenants, tenancy).contains(gateway.namespace.as_str())
        {
            let problem = Field::of("spec.networkPolicy.sharedNamespaces")
                .warning(format!("{gateway} serves its routes, and may not connect to its pods"));
            findings.add(tenancy.object, problem.hint(format!("add {}", gateway.namespace)));
        }
    }
}

fn callers(tenants: &Tenants<'_>, tenancy: &ResolvedTenant<'_>) -> Json {
    json!([{"namespaceSelector": namespace_selector(admitted(tenants, tenancy))}])
}

/// Its own pods, those of the Tenants that it allows, and those of its shared namespaces.
fn admitted<'s>(tenants: &Tenants<'s>, tenancy: &ResolvedTenant<'s>) -> BTreeSet<&'s str> {
    let allowed = tenancy.spec.allow_from.iter().filter_map(|name| tenants.get(name));
    let shared =
        tenancy.spec.network_policy.iter().flat_map(|policy| &policy.shared_namespaces).map(String::as_str);
    allowed.chain([tenancy]).flat_map(|tenant| tenant.members.iter().copied()).chain(shared).collect()
}

/// Provides the policy on a Gateway's pods, and says for each port that it keeps whose that is.
fn keep_ports<'s>(
    snapshot: &'s Snapshot,
    tenants: &Tenants<'s>,
    gateway: &'s Object,
    pods: Result<Labels, NotReady>,
    ports: &Ports<'_, 's>,
    provisions: &mut Provisions<'s>,
    findings: &mut Findings<'s>,
) -> Vec<(&'s Object, Result<String, NotReady>)> {
    let Body::Gateway(spec) = &gateway.body else { return Vec::new() };
    // Not others' ListenerSets: whoever can make one could otherwise open a port.
    let is_own = |port: u16, listening: usize| {
        listening == 1 && spec.listeners.iter().all(|listener| listener.port != port)
    };
    let own = ports.iter().filter(|(port, listening)| is_own(**port, listening.len()));
    let own = own.flat_map(|(port, listening)| listening.values().map(|tenancy| (*port, *tenancy)));
    let kept: Vec<_> = own.filter(|(_, tenancy)| tenancy.spec.network_policy.is_some()).collect();
    if kept.is_empty() {
        return Vec::new();
    }
    let pods = match pods {
        Ok(pods) => pods,
        Err(obstacle) => {
            return kept.iter().map(|(_, tenancy)| (tenancy.object, Err(obstacle.clone()))).collect();
        }
    };
    let proxy_ports: Vec<u16> =
        kept.iter().map(|(port, _)| proxy_port(snapshot, gateway, spec, *port, findings)).collect();
    let rule = |((_, tenancy), port): (&(u16, &ResolvedTenant<'_>), &u16)| json!({"ports": [{"protocol": "TCP", "port": port}], "from": callers(tenants, tenancy)});
    let mut ingress: Vec<_> = kept.iter().zip(&proxy_ports).map(rule).collect();
    let owners: BTreeMap<_, _> =
        kept.iter().map(|(_, tenancy)| (&tenancy.object.key, tenancy.object)).collect();
    // Policies add up, so opening the other ports would undo what the operator has closed.
    match users_policy_on(snapshot, &gateway.key.namespace, &pods) {
        None => ingress.push(json!({"ports": all_ports_but(proxy_ports)})),
        Some(theirs) => {
            let message = format!(
                "{} also selects the pods of {}; if it opens this Tenant's port, others can connect",
                theirs.key, gateway.key
            );
            for tenant in owners.values() {
                findings.add(tenant, Field::of("spec.networkPolicy").warning(&message));
            }
        }
    }
    let key = ObjectKey::fitted(
        &kinds::NETWORK_POLICY,
        &gateway.key.namespace,
        format!("postern-ports-{}", gateway.key.name),
    );
    let policy =
        json!({"podSelector": {"matchLabels": pods}, "policyTypes": ["Ingress"], "ingress": ingress});
    let provision = Provision::new(
        &key,
        Condition::NETWORK_POLICIES_READY,
        owners.into_values().collect(),
        &Labels::new(),
        policy,
    );
    let outcome = provisions.add(snapshot, key, provision);
    kept.iter()
        .map(|(port, tenancy)| {
            (tenancy.object, outcome.clone().map(|()| format!("port {port} of {}", gateway.key)))
        })
        .collect()
}

fn users_policy_on<'s>(snapshot: &'s Snapshot, namespace: &'s str, pods: &Labels) -> Option<&'s Object> {
    snapshot.in_namespace(&kinds::NETWORK_POLICY, namespace).find(|object| {
        object.meta.generated.is_none()
            && matches!(&object.body, Body::NetworkPolicy(Some(selector)) if selector.matches(pods))
    })
}

fn all_ports_but(mut closed: Vec<u16>) -> Vec<Json> {
    closed.sort_unstable();
    let bounds: Vec<u32> = [0].into_iter().chain(closed.into_iter().map(u32::from)).chain([65_536]).collect();
    let gaps = bounds.windows(2).filter(|pair| pair[1] - pair[0] > 1);
    let ranges = gaps.map(|pair| json!({"protocol": "TCP", "port": pair[0] + 1, "endPort": pair[1] - 1}));
    ranges.chain(["UDP", "SCTP"].map(|protocol| json!({"protocol": protocol}))).collect()
}
