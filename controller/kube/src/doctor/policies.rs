//! Whether the proxies have each policy, by the status that the controller has given it.

use std::collections::BTreeMap;

use postern_api::Origin;
use postern_api::{ObjectKey, kinds};
use postern_compiler::model::Object;
use postern_compiler::some_of;
use postern_compiler::status::Condition;
use serde_json::Value as Json;

use super::findings::{Check, Findings, Severity};
use super::install::Controller;
use super::reader::{Reader, key_of, text};
use crate::client::items;
use crate::desired::{RECONCILING, SERVED};

pub(super) struct Policy {
    key: ObjectKey,
    json: Json,
}

impl Policy {
    /// Those that its status names, and its target if that is one.
    pub(super) fn gateways(&self) -> Vec<ObjectKey> {
        let ancestors = items(&self.json["status"]["ancestors"]).map(|entry| &entry["ancestorRef"]);
        let references = ancestors.chain([&self.json["spec"]["targetRef"]]);
        let key = |reference: &Json| {
            let namespace = reference["namespace"].as_str().unwrap_or(&self.key.namespace);
            // Only an ancestor has a namespace. A Service that is a mere target may be on a waypoint.
            let kind = match (text(&reference["kind"]), text(&reference["group"])) {
                ("Gateway", group) if group != kinds::ISTIO_NETWORKING => &kinds::GATEWAY,
                ("Service", _) if reference["namespace"].is_string() => &kinds::SERVICE,
                _ => return None,
            };
            Some(ObjectKey::new(kind, namespace, text(&reference["name"])))
        };
        references.filter_map(key).collect()
    }

    pub(super) fn object(&self) -> Option<Object> {
        Object::read(self.key.kind, &self.json, Origin::Cluster).ok()
    }

    /// Null unless the status has it for this generation.
    fn condition(&self, name: &str) -> &Json {
        let is_it = |entry: &&Json| {
            entry["type"] == name && entry["observedGeneration"] == self.json["metadata"]["generation"]
        };
        items(&self.json["status"]["conditions"]).find(is_it).unwrap_or(&Json::Null)
    }

    fn verdict(&self) -> Verdict<'_> {
        let (accepted, enforced) = (self.condition(Condition::ACCEPTED), self.condition(Condition::ENFORCED));
        let verdict = |severity, check, message, remedy| Verdict { severity, check, message, remedy };
        if accepted.is_null() {
            let message = "the controller has given no status to this generation";
            return verdict(
                Severity::Warning,
                Check::Config,
                message,
                "see whether the controller runs, and try again",
            );
        }
        if accepted["status"] != "True" {
            let remedy = "mend the policy or its target; `postern check` points to the line";
            return verdict(Severity::Error, Check::Config, text(&accepted["message"]), remedy);
        }
        let message = text(&enforced["message"]);
        match text(&enforced["reason"]) {
            "Enforced" if message.ends_with(SERVED) => verdict(
                Severity::Ok,
                Check::Config,
                "the proxies reach the hub, and all of them serve this generation",
                "",
            ),
            "Enforced" => verdict(
                Severity::Skipped,
                Check::Config,
                "the config is written, but no proxy tells the hub what it serves",
                "turn the hub on, and see that the Gateway is Programmed",
            ),
            Condition::NO_PROXY_REPORTING => verdict(
                Severity::Error,
                Check::Hub,
                message,
                "mend the findings on the image and the hub, and read the gateway's log",
            ),
            RECONCILING => verdict(
                Severity::Warning,
                Check::Config,
                message,
                "try again; if it lasts, read the gateway's log",
            ),
            "DryRun" => verdict(
                Severity::Warning,
                Check::Config,
                message,
                "remove `mode: DryRun` when it should refuse",
            ),
            "Overridden" | "Unknown" => verdict(
                Severity::Warning,
                Check::Config,
                message,
                "`postern topology` shows what is in force on each route",
            ),
            _ => verdict(Severity::Error, Check::Config, message, "mend what the message names"),
        }
    }
}

struct Verdict<'a> {
    severity: Severity,
    check: Check,
    message: &'a str,
    remedy: &'a str,
}

pub(super) async fn read(reader: &Reader<'_>, controller: &Controller) -> Vec<Policy> {
    let takes_kuadrant = controller.flag("--kuadrant").is_some();
    let mut policies = Vec::new();
    for kind in kinds::watched().filter(|kind| kind.name.ends_with("Policy")) {
        if kind.group == kinds::GROUP || (takes_kuadrant && kind.group.ends_with(kinds::KUADRANT)) {
            let listed = reader.list_in_scope(Check::Config, kind).await;
            policies.extend(listed.into_iter().map(|json| Policy { key: key_of(kind, &json), json }));
        }
    }
    policies
}

/// Policies that are told the same share a finding, since there may be thousands.
pub(super) fn check(findings: &Findings, policies: &[Policy]) {
    let mut groups: BTreeMap<&str, (Verdict<'_>, Vec<&ObjectKey>)> = BTreeMap::new();
    for policy in policies {
        let warning = policy.condition(Condition::WARNING)["message"].as_str().map(|message| Verdict {
            severity: Severity::Warning,
            check: Check::Config,
            message,
            remedy: "mend what the policy's warning names",
        });
        for verdict in [policy.verdict()].into_iter().chain(warning) {
            groups.entry(verdict.message).or_insert((verdict, Vec::new())).1.push(&policy.key);
        }
    }
    for (Verdict { severity, check, message, remedy }, keys) in groups.into_values() {
        let subject = some_of(keys.iter());
        if severity == Severity::Ok {
            findings.ok(check, subject, message);
        } else {
            findings.add(severity, check, subject, message, remedy);
        }
    }
}
