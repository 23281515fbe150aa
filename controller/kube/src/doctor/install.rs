//! The CRDs, and the controller.

use std::time::Duration;

use postern_api::kinds::{self, Kind};
use postern_api::{ObjectKey, crds};
use serde_json::Value as Json;
use tokio::time::{Instant, sleep};

use super::Scope;
use super::findings::Check;
use super::reader::{Reader, key_of, text};
use crate::client::items;
use crate::leader::LEASE_NAME;
use crate::source::Source;

pub(super) static DEPLOYMENT: Kind = kinds::kind("apps", "Deployment", &["v1"]);

const USUAL_NAMESPACE: &str = "postern-system";
const SELECTOR: &str = "app.kubernetes.io/name=postern";
const APPLY_CRDS: &str = "postern crds | kubectl apply --server-side --force-conflicts -f -";
const OLDEST_GATEWAY_API: Version = Version { major: 1, minor: 1 };
const LONGEST_LEASE_WAIT_SECONDS: u64 = 30;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    pub(super) major: u32,
    pub(super) minor: u32,
}

impl Version {
    /// From such as `v1.2.0` or `1.30-distroless`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim_start_matches('v').split(['.', '-']).map(str::parse);
        Some(Self { major: numbers.next()?.ok()?, minor: numbers.next()?.ok()? })
    }
}

/// Empty if the image has none.
pub(super) fn image_tag(container: &Json) -> &str {
    let name = text(&container["image"]).split('@').next().unwrap_or_default();
    name.rsplit('/').next().and_then(|last| last.split_once(':')).map_or("", |(_, tag)| tag)
}

pub(super) struct Controller {
    pub(super) namespace: String,
    /// Absent if its Deployment is not known.
    pub(super) arguments: Option<Vec<String>>,
}

impl Controller {
    pub(super) fn flag(&self, name: &str) -> Option<&str> {
        let mut arguments = self.arguments.iter().flatten();
        while let Some(argument) = arguments.next() {
            match argument.strip_prefix(name) {
                Some("") => return Some(arguments.next().map_or("", String::as_str)),
                Some(rest) if rest.starts_with('=') => return Some(&rest[1..]),
                _ => {}
            }
        }
        None
    }
}

pub(super) async fn check_crds(reader: &Reader<'_>) {
    let has = async |kind: &Kind| {
        let key = ObjectKey::new(&kinds::DEFINITION, "", &kind.resource_name());
        reader.try_get(&key).await.is_ok_and(|crd| !crd.is_null())
    };
    // Istio's own Gateways need no Gateway API, and Envoy Gateway needs no Istio.
    let needs_gateway_api = has(&kinds::GATEWAY).await || !has(&kinds::ISTIO_GATEWAY).await;
    let needs_istio = !has(&kinds::EXTENSION_POLICY).await;
    let is_needed = |kind: &&Kind| {
        kind.group == kinds::GROUP
            || (needs_gateway_api && [&kinds::GATEWAY, &kinds::HTTP_ROUTE].contains(kind))
            || (needs_istio && **kind == kinds::WASM_PLUGIN)
    };
    let mut are_all_right = true;
    for kind in kinds::watched().filter(is_needed) {
        let key = ObjectKey::new(&kinds::DEFINITION, "", &kind.resource_name());
        let Some(crd) = reader.get(Check::Crds, &key).await else { return };
        let remedy = match kind.group {
            kinds::GROUP => APPLY_CRDS,
            kinds::GATEWAY_API => "install the CRDs of Gateway API 1.1 or later",
            _ => "install Istio's CRDs",
        };
        let missing_fields = crds::missing_fields(kind, &crd);
        let fault = match Source::all(kind).served_version(Some(&crd)) {
            Err(fault) => Some(fault),
            Ok(None) => Some("is not installed".to_owned()),
            Ok(Some(_)) if missing_fields.is_empty() => None,
            Ok(Some(_)) => {
                Some(format!("is older than this program, and drops {}", missing_fields.join(", ")))
            }
        };
        if let Some(fault) = fault {
            are_all_right = false;
            reader.findings.error(Check::Crds, &key, fault, remedy);
        }
        let bundle = text(&crd["metadata"]["annotations"]["gateway.networking.k8s.io/bundle-version"]);
        match Version::parse(bundle) {
            Some(version) if version < OLDEST_GATEWAY_API => {
                reader.findings.error(
                    Check::Versions,
                    "Gateway API",
                    format!("is {bundle}, which is too old"),
                    remedy,
                );
            }
            Some(_) => reader.findings.ok(Check::Versions, "Gateway API", format!("is {bundle}")),
            None => {}
        }
    }
    if are_all_right {
        reader.findings.ok(Check::Crds, "CRDs", "Postern's, Gateway API's and WasmPlugin's are installed");
    }
}

pub(super) async fn check_controller(reader: &Reader<'_>, scope: &Scope) -> Controller {
    let stated = scope.controller_namespace.as_deref();
    let mut controller =
        Controller { namespace: stated.unwrap_or(USUAL_NAMESPACE).to_owned(), arguments: None };
    let deployments = match reader.try_list(&DEPLOYMENT, stated.unwrap_or_default(), SELECTOR).await {
        Ok(found) => Some(found),
        Err(_) => reader.list(Check::Controller, &DEPLOYMENT, &controller.namespace, SELECTOR).await,
    };
    match deployments.as_deref() {
        None => {}
        Some([]) => reader.findings.skipped(
            Check::Controller,
            "The controller",
            format!("no Deployment has the label {SELECTOR}, so its version, image and hub are not checked"),
            "install the chart, or name its namespace with --controller-namespace",
        ),
        Some([deployment, others @ ..]) => {
            let key = key_of(&DEPLOYMENT, deployment);
            if let Some(other) = others.first() {
                let message = format!("is one of several, with {}", key_of(&DEPLOYMENT, other));
                let remedy = "keep one install, since two overwrite each other's configs";
                reader.findings.warning(Check::Controller, &key, message, remedy);
            }
            let container = &deployment["spec"]["template"]["spec"]["containers"][0];
            check_version(reader, &key, image_tag(container));
            controller.arguments =
                Some(items(&container["args"]).map(|argument| text(argument).to_owned()).collect());
            controller.namespace = controller.flag("--namespace").unwrap_or(&key.namespace).to_owned();
        }
    }
    check_lease(reader, &ObjectKey::new(&kinds::LEASE, &controller.namespace, LEASE_NAME)).await;
    controller
}

fn check_version(reader: &Reader<'_>, deployment: &ObjectKey, tag: &str) {
    let own = env!("CARGO_PKG_VERSION");
    if Version::parse(tag).is_some_and(|version| Some(version) != Version::parse(own)) {
        let message = format!("runs Postern {tag}, and this program is {own}, so some findings may be wrong");
        reader.findings.warning(Check::Versions, deployment, message, "use the program of the same release");
    } else {
        reader.findings.ok(Check::Versions, deployment, format!("runs the image tagged \"{tag}\""));
    }
}

/// Waits for a renewal, because this machine's clock may differ from the leader's.
async fn check_lease(reader: &Reader<'_>, key: &ObjectKey) {
    let Some(first) = reader.get(Check::Controller, key).await else { return };
    let seconds = first["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0);
    let deadline = Instant::now() + Duration::from_secs(seconds.clamp(1, LONGEST_LEASE_WAIT_SECONDS));
    while Instant::now() < deadline {
        sleep(Duration::from_millis(200)).await;
        let Some(lease) = reader.get(Check::Controller, key).await else { return };
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        if lease["spec"] != first["spec"] && !holder.is_empty() {
            return reader.findings.ok(Check::Controller, key, format!("is held by {holder}"));
        }
    }
    if seconds > LONGEST_LEASE_WAIT_SECONDS {
        let message = format!("lasts {seconds} s, which is too long to wait for a renewal");
        return reader.findings.skipped(Check::Controller, key, message, "look at the metric postern_leader");
    }
    reader.findings.error(
        Check::Controller,
        key,
        "no replica renews it, so edits and revocations are not published",
        format!(
            "look at the controller's pods and logs in {}, or give --controller-namespace",
            key.namespace
        ),
    );
}
