//! Checks a live install from outside, by reading what the user may read. It writes nothing.
//!
//! ```text
//! reader ─► install (versions, CRDs, controller) ─► gateway ─► plugins, hub, settings, filters ─► policies
//!           mesh (istiod's settings) ──────────────────┘
//! ```

mod envoy_gateway;
mod filters;
mod findings;
mod gateway;
mod hub;
mod install;
mod mesh;
mod plugins;
mod policies;
mod reader;
mod settings;
mod ways_round;

pub use findings::{Finding, Severity};

use anyhow::{Context as _, Result};

use postern_shared::config::ProxyKind;

use crate::client::{KubeClient, in_time};
use findings::{Check, Findings};
use reader::Reader;

pub struct Scope {
    /// Where the controller is. Absent: wherever its Deployment is found.
    pub controller_namespace: Option<String>,
    /// Absent: the controller's own setting.
    pub istio_namespace: Option<String>,
    /// Those whose Gateways and policies to check. Empty: all.
    pub namespaces: Vec<String>,
    /// Those that may be asked for an image, beside the controller's.
    pub registries: Vec<String>,
}

/// Fails only if the cluster cannot be reached.
pub async fn examine(scope: &Scope) -> Result<Vec<Finding>> {
    let cluster = KubeClient::connect().await?;
    let version = in_time(cluster.0.apiserver_version()).await.context("cannot reach the cluster")?;
    let findings = Findings::default();
    findings.ok(Check::Versions, "Kubernetes", format!("is {}", version.git_version));
    let reader = Reader::new(cluster, &scope.namespaces, &findings);

    install::check_crds(&reader).await;
    let controller = install::check_controller(&reader, scope).await;
    let root =
        scope.istio_namespace.as_deref().or(controller.flag("--istio-namespace")).unwrap_or("istio-system");
    let meshes = mesh::check(&reader, root).await;
    let hub = hub::check_service(&reader, &controller, &meshes).await;
    let policies = policies::read(&reader, &controller).await;

    let gateways = gateway::read_all(&reader, &policies, &meshes, root).await;
    for gateway in &gateways {
        if gateway.proxy == ProxyKind::EnvoyGateway {
            envoy_gateway::check(&reader, gateway, hub.is_some()).await;
            continue;
        }
        plugins::check(&reader, gateway).await;
        if let Some(hub) = &hub {
            hub.check_way_from(&reader, gateway).await;
        }
        settings::check(&findings, gateway);
        filters::check(&reader, gateway).await;
    }
    plugins::check_images(&reader, &controller, &gateways, &scope.registries).await;
    ways_round::check(&reader, &gateways, &policies, root).await;
    policies::check(&findings, &policies);
    Ok(findings.sorted())
}
