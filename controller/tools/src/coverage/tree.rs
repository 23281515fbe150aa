//! Gateways, listeners, routes, rules and the policies in force, as a tree in several notations.

use std::collections::BTreeMap;

use postern_compiler::CompiledGateway;
use postern_compiler::merge::Merged;
use serde::Serialize;

use super::{Protection, ProtectionLevel, describe};

/// As JSON, this is a public format.
#[derive(Serialize)]
pub struct Node {
    label: String,
    /// A rule's.
    #[serde(skip_serializing_if = "Option::is_none")]
    exposure: Option<ProtectionLevel>,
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

    pub fn of_gateway(gateway: &CompiledGateway<'_>) -> Self {
        let topology = &gateway.topology;
        let mut routes = vec![BTreeMap::<_, Vec<_>>::new(); topology.listeners.len()];
        for (position, path) in topology.paths.iter().enumerate() {
            routes[path.listener].entry(&path.object.key).or_default().push(position);
        }
        let listeners = topology.listeners.iter().zip(routes).map(|(listener, routes)| {
            let spec = listener.spec;
            let routes = routes.into_iter().map(|(key, paths)| {
                Self::new(key.to_string(), paths.into_iter().map(|position| Self::of_rule(gateway, position)))
            });
            Self::new(
                format!("listener {}: {} {}:{}", listener.title(), spec.protocol, spec.hostname, spec.port),
                routes,
            )
        });
        Self::new(topology.gateway.key.to_string(), listeners)
    }

    fn of_rule(gateway: &CompiledGateway<'_>, position: usize) -> Self {
        let path = &gateway.topology.paths[position];
        let matches: Vec<_> = path.rule().matches.iter().map(describe).collect();
        let policies = gateway.paths[position]
            .1
            .policies
            .iter()
            .filter(|merged| merged.is_in_force())
            .map(Self::of_policy);
        let label = format!("{}: {}", path.route.section_name(path.index), matches.join(", "));
        Self { exposure: Some(Protection::of(gateway, position).exposure), ..Self::new(label, policies) }
    }

    fn of_policy(merged: &Merged<'_>) -> Self {
        let rules: Vec<_> = merged.kept.iter().map(|rule| rule.label()).collect();
        let mode = if merged.attached.policy.dry_run { " (dry run)" } else { "" };
        Self::new(format!("{}{mode}: {}", merged.attached.object.key, rules.join(", ")), [])
    }

    fn marked(&self) -> String {
        match self.exposure {
            Some(ProtectionLevel::Public) => format!("{}  [UNPROTECTED]", self.label),
            Some(exposure) => format!("{}  [{}]", self.label, exposure.name()),
            None => self.label.clone(),
        }
    }

    fn indent(&self, first: &str, rest: &str, out: &mut String) {
        *out += &format!("{first}{}\n", self.marked());
        for (position, child) in self.children.iter().enumerate() {
            let (branch, trunk) =
                if position + 1 == self.children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            child.indent(&format!("{rest}{branch}"), &format!("{rest}{trunk}"), out);
        }
    }
}

pub fn as_text(roots: &[Node]) -> String {
    let mut out = String::new();
    for root in roots.iter() {
        root.indent("", "", &mut out);
    }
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

pub fn as_dot(roots: &[Node]) -> String {
    let lines = numbered(roots).into_iter().enumerate().map(|(position, (node, parent))| {
        let label = node.marked().replace('\\', "\\\\").replace('"', "\\\"");
        let colour = if node.exposure == Some(ProtectionLevel::Public) { ", color=red" } else { "" };
        let edge = parent.map(|parent| format!(" n{parent} -> n{position};")).unwrap_or_default();
        format!("  n{position} [label=\"{label}\"{colour}];{edge}\n")
    });
    format!("digraph postern {{\n  rankdir=LR; node [shape=box];\n{}}}\n", lines.collect::<String>())
}

pub fn as_mermaid(roots: &[Node]) -> String {
    let escape = |c: char| if "\"#&<>`".contains(c) { format!("#{};", u32::from(c)) } else { c.to_string() };
    let lines = numbered(roots).into_iter().enumerate().map(|(position, (node, parent))| {
        let label: String = node.marked().chars().map(escape).collect();
        let class = if node.exposure == Some(ProtectionLevel::Public) { ":::unprotected" } else { "" };
        let edge = parent.map(|parent| format!("n{parent} --> ")).unwrap_or_default();
        format!("  {edge}n{position}[\"{label}\"]{class}\n")
    });
    format!("flowchart LR\n  classDef unprotected stroke:red\n{}", lines.collect::<String>())
}
