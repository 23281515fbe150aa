//! Istio's control planes: their versions and their settings.

use std::fmt::Display;

use postern_api::{LabelSelector, ObjectKey, kinds};
use serde_json::Value as Json;

use super::findings::{Check, Findings};
use super::install::{DEPLOYMENT, Version, image_tag};
use super::reader::{Reader, key_of, labels, text};
use crate::client::items;

pub(super) const REVISION_LABEL: &str = "istio.io/rev";
pub(super) const DEFAULT_REVISION: &str = "default";
const OLDEST: Version = Version { major: 1, minor: 27 };
const NEWEST: Version = Version { major: 1, minor: 31 };

/// One revision of istiod.
pub(super) struct Mesh {
    pub(super) revision: String,
    /// Null if it is not known.
    pub(super) config: Json,
    pub(super) config_key: ObjectKey,
    /// That of istiod's container. Absent if it is not known.
    environment: Option<Json>,
}

impl Mesh {
    /// Absent if it is not known.
    pub(super) fn switch(&self, variable: &str, default: bool) -> Option<bool> {
        let entry = items(self.environment.as_ref()?).find(|entry| entry["name"] == variable);
        let is_true = |value: &str| ["1", "t", "true"].contains(&value.to_ascii_lowercase().as_str());
        entry.map_or(Some(default), |entry| entry["value"].as_str().map(is_true))
    }

    /// Reports a namespace that istiod does not watch. True if there is none to report.
    pub(super) async fn check_discovery(
        &self,
        reader: &Reader<'_>,
        check: Check,
        name: &str,
        effect: &str,
    ) -> bool {
        let selectors: Vec<LabelSelector> =
            serde_json::from_value(self.config["discoverySelectors"].clone()).unwrap_or_default();
        let Some(first) = selectors.first() else { return true };
        let key = ObjectKey::new(&kinds::NAMESPACE, "", name);
        let Some(namespace) = reader.get(check, &key).await else { return true };
        let is_selected =
            selectors.iter().any(|selector| selector.matches(&labels(&namespace["metadata"]["labels"])));
        if !is_selected {
            let message = format!("is outside the `discoverySelectors` of {}, so {effect}", self.config_key);
            reader.findings.error(check, key, message, format!("label it to match one, such as {first}"));
        }
        is_selected
    }
}

pub(super) fn check_version(findings: &Findings, subject: impl Display, stated: &str) {
    let remedy = format!("run Istio {}.{} to {}.{}", OLDEST.major, OLDEST.minor, NEWEST.major, NEWEST.minor);
    match Version::parse(stated) {
        None => findings.skipped(Check::Versions, subject, "its image does not tell Istio's version", remedy),
        Some(version) if version < OLDEST => {
            findings.error(
                Check::Versions,
                subject,
                format!("runs Istio {stated}, which is too old"),
                remedy,
            );
        }
        Some(version) if version > NEWEST => {
            let message = format!("runs Istio {stated}, which is newer than any that Postern supports");
            findings.warning(Check::Versions, subject, message, remedy + ", or upgrade Postern");
        }
        Some(_) => findings.ok(Check::Versions, subject, format!("runs Istio {stated}")),
    }
}

/// There is always at least one, though nothing may be known of it.
pub(super) async fn check(reader: &Reader<'_>, root: &str) -> Vec<Mesh> {
    let deployments = reader.list(Check::Versions, &DEPLOYMENT, root, "app=istiod").await;
    if deployments.as_ref().is_some_and(Vec::is_empty) {
        let message =
            format!("has no Deployment in {root}, so its version and its environment are not checked");
        reader.findings.skipped(
            Check::Versions,
            "istiod",
            message,
            "name its namespace with --istio-namespace",
        );
    }
    let mut meshes = Vec::new();
    for deployment in deployments.iter().flatten() {
        let (marks, pod) = (&deployment["metadata"]["labels"], &deployment["spec"]["template"]["spec"]);
        let container = items(&pod["containers"])
            .find(|container| container["name"] == "discovery")
            .unwrap_or(&pod["containers"][0]);
        let tag = Some(image_tag(container)).filter(|tag| Version::parse(tag).is_some());
        let version = tag.unwrap_or(text(&marks["app.kubernetes.io/version"]));
        check_version(reader.findings, key_of(&DEPLOYMENT, deployment), version);
        let revision = marks[REVISION_LABEL].as_str().unwrap_or(DEFAULT_REVISION);
        meshes.push(read(reader, root, revision, Some(container["env"].clone())).await);
    }
    if meshes.is_empty() {
        meshes.push(read(reader, root, DEFAULT_REVISION, None).await);
    }
    meshes
}

async fn read(reader: &Reader<'_>, root: &str, revision: &str, environment: Option<Json>) -> Mesh {
    let name = if revision == DEFAULT_REVISION { "istio".to_owned() } else { format!("istio-{revision}") };
    let config_key = ObjectKey::new(&kinds::CONFIG_MAP, root, &name);
    let mut config = Json::Null;
    if let Some(map) = reader.get(Check::Settings, &config_key).await {
        match map["data"]["mesh"].as_str().map(serde_saphyr::from_str) {
            Some(Ok(parsed)) => config = parsed,
            _ => reader.findings.skipped(
                Check::Settings,
                &config_key,
                "has no `mesh` that can be read, so the mesh's settings are not checked",
                "name Istio's namespace with --istio-namespace",
            ),
        }
    }
    if let Some(stated) = config["rootNamespace"].as_str().filter(|stated| *stated != root) {
        let message = format!("makes {stated} the root namespace, and Postern takes {root} for it");
        reader.findings.warning(
            Check::Settings,
            &config_key,
            message,
            format!("set the chart's istioNamespace to {stated}"),
        );
    }
    Mesh { revision: revision.to_owned(), config, config_key, environment }
}
