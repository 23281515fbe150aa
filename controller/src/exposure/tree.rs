//! Gateways, listeners, routes, rules and the policies in force, as a tree in several notations.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Exposure, Protection, describe};
use crate::compile::CompiledGateway;
use crate::compile::merge::Merged;

/// As JSON, this is a public format.
#[derive(Serialize)]
pub(crate) struct Node {
    label: String,
    /// A rule's.
    #[serde(skip_serializing_if = "Option::is_none")]
    exposure: Option<Exposure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<Node>,
}

impl Node {
    fn new(label: String, children: impl IntoIterator<Item = Self>) -> Self {
        Self {
            label: label.replace(char::is_control, "?"),
            exposure: None,
            children: children.into_iter().collect(),
        }
    }

    pub(crate) fn of_gateway(gateway: &CompiledGateway<'_>) -> Self {
        let topology = &gateway.topology;
        let mut routes = vec![BTreeMap::<_, Vec<_>>::new(); topology.listeners.len()];
        for (at, path) in topology.paths.iter().enumerate() {
            routes[path.listener].entry(&path.object.key).or_default().push(at);
        }
        let listeners = topology.listeners.iter().zip(routes).map(|(listener, routes)| {
            let spec = listener.spec;
            let routes = routes.into_iter().map(|(key, paths)| {
                Self::new(key.to_string(), paths.into_iter().map(|at| Self::of_rule(gateway, at)))
            });
            Self::new(
                format!("listener {}: {} {}:{}", spec.name, spec.protocol, spec.hostname, spec.port),
                routes,
            )
        });
        Self::new(topology.gateway.key.to_string(), listeners)
    }

    fn of_rule(gateway: &CompiledGateway<'_>, at: usize) -> Self {
        let path = &gateway.topology.paths[at];
        let matches: Vec<_> = path.rule().matches.iter().map(describe).collect();
        let policies =
            gateway.paths[at].1.policies.iter().filter(|merged| merged.is_in_force()).map(Self::of_policy);
        let label = format!("{}: {}", path.route.section_name(path.index), matches.join(", "));
        Self { exposure: Some(Protection::of(gateway, at).exposure), ..Self::new(label, policies) }
    }

    fn of_policy(merged: &Merged<'_>) -> Self {
        let rules: Vec<_> = merged.kept.iter().map(|rule| rule.label()).collect();
        let mode = if merged.attached.policy.dry_run { " (dry run)" } else { "" };
        Self::new(format!("{}{mode}: {}", merged.attached.object.key, rules.join(", ")), [])
    }

    fn marked(&self) -> String {
        match self.exposure {
            Some(Exposure::Public) => format!("{}  [UNPROTECTED]", self.label),
            Some(exposure) => format!("{}  [{}]", self.label, exposure.name()),
            None => self.label.clone(),
        }
    }

    fn indent(&self, first: &str, rest: &str, out: &mut String) {
        *out += &format!("{first}{}\n", self.marked());
        for (at, child) in self.children.iter().enumerate() {
            let (branch, trunk) =
                if at + 1 == self.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            child.indent(&format!("{rest}{branch}"), &format!("{rest}{trunk}"), out);
        }
    }
}

pub(crate) fn as_text(roots: &[Node]) -> String {
    let mut out = String::new();
    roots.iter().for_each(|root| root.indent("", "", &mut out));
    out
}

/// Every node, with its parent's position.
fn numbered(roots: &[Node]) -> Vec<(&Node, Option<usize>)> {
    let mut nodes: Vec<_> = roots.iter().map(|root| (root, None)).collect();
    for parent in 0.. {
        let Some(&(node, _)) = nodes.get(parent) else { break };
        nodes.extend(node.children.iter().map(|child| (child, Some(parent))));
    }
    nodes
}

pub(crate) fn as_dot(roots: &[Node]) -> String {
    let lines = numbered(roots).into_iter().enumerate().map(|(at, (node, parent))| {
        let label = node.marked().replace('\\', "\\\\").replace('"', "\\\"");
        let colour = if node.exposure == Some(Exposure::Public) { ", color=red" } else { "" };
        let edge = parent.map(|parent| format!(" n{parent} -> n{at};")).unwrap_or_default();
        format!("  n{at} [label=\"{label}\"{colour}];{edge}\n")
    });
    format!("digraph postern {{\n  rankdir=LR; node [shape=box];\n{}}}\n", lines.collect::<String>())
}

pub(crate) fn as_mermaid(roots: &[Node]) -> String {
    let escape = |c: char| if "\"#&<>`".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() };
    let lines = numbered(roots).into_iter().enumerate().map(|(at, (node, parent))| {
        let label: String = node.marked().chars().map(escape).collect();
        let class = if node.exposure == Some(Exposure::Public) { ":::unprotected" } else { "" };
        let edge = parent.map(|parent| format!("n{parent} --> ")).unwrap_or_default();
        format!("  {edge}n{at}[\"{label}\"]{class}\n")
    });
    format!("flowchart LR\n  classDef unprotected stroke:red\n{}", lines.collect::<String>())
}
