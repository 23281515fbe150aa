//! What a case expects of a verdict.

use std::collections::BTreeMap;

use postern_compiler::CompiledGateway;
use schemars::JsonSchema;
use serde::Deserialize;

use super::callbacks::{self, ExpectedCall};
use crate::explain::Explanation;

/// What is left out is not checked.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Expectation {
    /// The status that the client gets.
    status: u16,
    /// The route that takes the request, as `namespace/name`.
    route: Option<String>,
    /// The policy that refuses the request.
    refused_by: Option<String>,
    /// A part of the reason for the refusal.
    reason: Option<String>,
    /// A part of the body that the client gets.
    body: Option<String>,
    /// The names in the list of MCP tools that the client gets, if `reply` has one as JSON.
    tools: Option<Vec<String>>,
    /// The headers that policies set for the backend. Null stands for one that it does not get.
    #[serde(default)]
    request_headers: BTreeMap<String, Option<String>>,
    /// The headers that the client gets. Null stands for one that is absent.
    #[serde(default)]
    response_headers: BTreeMap<String, Option<String>>,
    /// The callbacks, by name. Null stands for one that is not made.
    #[serde(default)]
    callbacks: BTreeMap<String, Option<ExpectedCall>>,
}

impl Expectation {
    /// `sent` are the request's headers. The error is the first difference.
    pub(super) fn check(
        &self,
        sent: &[(String, String)],
        found: &Explanation,
        gateway: &CompiledGateway<'_>,
    ) -> Result<(), String> {
        let differs = |what: &str, expected: Option<&str>, found: Option<&str>| {
            Err(format!("{what} is {}, not {}", found.unwrap_or("absent"), expected.unwrap_or("absent")))
        };
        let same = |what: &str, expected: Option<&str>, found: Option<&str>| {
            if expected == found { Ok(()) } else { differs(what, expected, found) }
        };
        same("the status", Some(&self.status.to_string()), Some(&found.status.to_string()))?;
        for (what, expected, found) in [
            ("the route", &self.route, &found.route),
            ("the refusing policy", &self.refused_by, &found.refused_by),
        ] {
            expected.iter().try_for_each(|expected| same(what, Some(expected), found.as_deref()))?;
        }
        let body = found.body.as_ref().or(found.reason.as_ref());
        for (what, part, whole) in
            [("the reason", &self.reason, found.reason.as_ref()), ("the body", &self.body, body)]
        {
            if part.as_ref().is_some_and(|part| !whole.is_some_and(|whole| whole.contains(part))) {
                return differs(what, part.as_deref(), whole.map(String::as_str));
            }
        }
        if let Some(expected) = &self.tools {
            let found = found.body.as_deref().and_then(tool_names);
            same(
                "the list of tools",
                Some(&format!("{expected:?}")),
                found.map(|names| format!("{names:?}")).as_deref(),
            )?;
        }
        for (name, expected) in &self.request_headers {
            let edit = found.request_headers.iter().find(|(edited, _)| edited.eq_ignore_ascii_case(name));
            if edit.is_none()
                && expected.is_none()
                && !sent.iter().any(|(sent, _)| sent.eq_ignore_ascii_case(name))
            {
                continue;
            }
            let (_, value) = edit.ok_or_else(|| format!("no policy sets or removes {name}"))?;
            same(name, expected.as_deref(), value.as_deref())?;
        }
        callbacks::check(&self.callbacks, found, gateway)?;
        self.response_headers.iter().try_for_each(|(name, expected)| {
            let header = found.response_headers.iter().find(|(sent, _)| sent.eq_ignore_ascii_case(name));
            same(name, expected.as_deref(), header.map(|(_, value)| value.as_str()))
        })
    }
}

fn tool_names(body: &str) -> Option<Vec<String>> {
    let message: serde_json::Value = serde_json::from_str(body).ok()?;
    let tools = message.pointer("/result/tools")?.as_array()?;
    tools.iter().map(|tool| Some(tool["name"].as_str()?.to_owned())).collect()
}
