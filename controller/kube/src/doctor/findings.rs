//! What the checks have found.

use std::cell::RefCell;
use std::fmt::{self, Display};

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Check {
    Versions,
    Crds,
    Controller,
    Plugin,
    Image,
    Hub,
    Config,
    Settings,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Ok,
    /// It could not be checked.
    Skipped,
    Warning,
    Error,
}

/// As JSON, this is a public format.
#[derive(Clone, PartialEq, Serialize)]
pub struct Finding {
    check: Check,
    pub status: Severity,
    /// What it is about, such as `Gateway infra/gw`.
    subject: String,
    message: String,
    /// Absent only if all is well.
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

impl Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |json: serde_json::Value| json.as_str().unwrap_or_default().to_owned();
        let (status, check) = (word(serde_json::json!(self.status)), word(serde_json::json!(self.check)));
        // Tenants write some of this text, which must not be able to steer a terminal.
        let plain = |text: &str| text.replace(char::is_control, " ");
        writeln!(formatter, "{status:<8} {check:<11} {}: {}", plain(&self.subject), plain(&self.message))?;
        self.remedy.iter().try_for_each(|remedy| writeln!(formatter, "{:<20} remedy: {}", "", plain(remedy)))
    }
}

#[derive(Default)]
pub(super) struct Findings(RefCell<Vec<Finding>>);

impl Findings {
    pub(super) fn ok(&self, check: Check, subject: impl Display, message: impl Display) {
        let (subject, message) = (subject.to_string(), message.to_string());
        self.keep(Finding { check, status: Severity::Ok, subject, message, remedy: None });
    }

    pub(super) fn skipped(
        &self,
        check: Check,
        subject: impl Display,
        message: impl Display,
        remedy: impl Display,
    ) {
        self.add(Severity::Skipped, check, subject, message, remedy);
    }

    pub(super) fn warning(
        &self,
        check: Check,
        subject: impl Display,
        message: impl Display,
        remedy: impl Display,
    ) {
        self.add(Severity::Warning, check, subject, message, remedy);
    }

    pub(super) fn error(
        &self,
        check: Check,
        subject: impl Display,
        message: impl Display,
        remedy: impl Display,
    ) {
        self.add(Severity::Error, check, subject, message, remedy);
    }

    pub(super) fn add(
        &self,
        status: Severity,
        check: Check,
        subject: impl Display,
        message: impl Display,
        remedy: impl Display,
    ) {
        let (subject, message) = (subject.to_string(), message.to_string());
        self.keep(Finding { check, status, subject, message, remedy: Some(remedy.to_string()) });
    }

    /// What is found for several Gateways is said once.
    fn keep(&self, finding: Finding) {
        let mut all = self.0.borrow_mut();
        if !all.contains(&finding) {
            all.push(finding);
        }
    }

    pub(super) fn sorted(&self) -> Vec<Finding> {
        let mut all = self.0.take();
        all.sort_by_key(|finding| finding.check);
        all
    }
}
