//! How open a rule is to a caller with no credential, and what protects it.

pub mod diff;
mod limits;
pub mod tree;

use std::collections::BTreeMap;

use postern_compiler::CompiledGateway;
use postern_shared::config::{ApiKeySet, AuthLayer, Checks, Config, Match, Method, PolicyRef, Text};
use postern_shared::expr::{Attribute, Read};
use serde::Serialize;
use serde_json::{Value as Json, json};

use limits::Limits;

/// Least open first. Limits and dry runs count for nothing here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum ProtectionLevel {
    /// A policy is broken, so every request is refused.
    Closed,
    /// Every caller must be authenticated, or be known to isolation.
    Protected,
    /// Something can refuse a caller, but some requests need no credential.
    Conditional,
    Public,
}

impl ProtectionLevel {
    /// That of one of the topology's paths.
    pub fn of_path(gateway: &CompiledGateway<'_>, path: usize) -> Self {
        let config = &gateway.config;
        // The config leaves out the routes of a namespace that is far past its share.
        let Some(rule) = config.rules.get(gateway.paths[path].0 as usize) else { return Self::Closed };
        rule.plan.map_or(Self::Public, |plan| Self::of(config, &config.plans[plan as usize].enforce))
    }

    fn of(config: &Config, checks: &Checks) -> Self {
        let layers: Vec<&AuthLayer> =
            checks.auth.iter().map(|layer| &config.auth[layer.1 as usize]).collect();
        let always_authenticates =
            |layer: &&AuthLayer| layer.gate.when.is_empty() && !layer.authentication.is_empty();
        let vouching = layers.iter().position(|layer| layer.overrides && always_authenticates(layer));
        let offered = &layers[..vouching.map_or(layers.len(), |index| index + 1)];
        let auth_rules =
            || offered.iter().flat_map(|layer| layer.authentication.iter().map(move |rule| (layer, rule)));
        let unverified = || auth_rules().filter(|(_, rule)| !rule.method.verifies_a_credential());
        let admits_all = auth_rules().next().is_none()
            || unverified().any(|(layer, rule)| {
                rule.method == Method::Anonymous && rule.when.is_empty() && layer.gate.when.is_empty()
            });
        let isolates =
            checks.isolation.iter().any(|layer| config.isolation[layer.1 as usize].gate.when.is_empty());

        if checks.closed_by.is_some() {
            Self::Closed
        } else if isolates || (offered.iter().any(always_authenticates) && unverified().next().is_none()) {
            Self::Protected
        } else if admits_all
            && checks.isolation.is_empty()
            && layers.iter().all(|layer| layer.authorization.is_empty())
        {
            Self::Public
        } else {
            Self::Conditional
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Protected => "protected",
            Self::Conditional => "conditional",
            Self::Public => "public",
        }
    }
}

/// What is enforced on one of a topology's paths.
struct Protection {
    exposure: ProtectionLevel,
    /// Each rule and setting, by its policy and name, in a form that depends on nothing else in the config.
    parts: BTreeMap<String, Json>,
    /// For each part that takes API keys: what the path's policies read of them, by its path.
    key_fields: BTreeMap<String, BTreeMap<Vec<String>, Json>>,
    limits: Limits,
}

impl Protection {
    fn of(gateway: &CompiledGateway<'_>, path: usize) -> Self {
        let (config, none) = (&gateway.config, Checks::default());
        let plan = config.rules[gateway.paths[path].0 as usize].plan;
        let checks = plan.map_or(&none, |plan| &config.plans[plan as usize].enforce);
        let enforced = gateway.paths[path]
            .1
            .policies
            .iter()
            .filter(|merged| !merged.kept.is_empty() && !merged.attached.policy.dry_run);
        let mut reads: Vec<&Read> = Vec::new();
        for merged in enforced {
            reads.extend(&merged.attached.policy.reads);
            reads.extend(merged.kept.iter().filter_map(|rule| rule.rego()).flat_map(|rego| &rego.reads));
        }
        let rules = checks.auth.iter().flat_map(|layer| &config.auth[layer.1 as usize].authorization);
        let programs: Vec<&String> =
            rules.flat_map(|rule| &rule.precomputed).map(|precomputed| &precomputed.program).collect();
        let (mut parts, mut key_fields) = (BTreeMap::new(), BTreeMap::new());
        let mut add = |kind: &str, layers: &[PolicyRef], stated: &dyn Fn(usize) -> Json| {
            for PolicyRef(policy, layer) in layers {
                let policy = format!("{kind} {}", config.policies[*policy as usize]);
                for (name, part) in split(stated(*layer as usize)) {
                    let name = format!("{policy}: {name}");
                    if let Some(set) = part["method"]["apiKey"].as_u64() {
                        key_fields
                            .insert(name.clone(), as_read(&config.api_keys[set as usize], &reads, &programs));
                    }
                    parts.insert(name, with_keys(config, part));
                }
            }
        };
        add("auth", &checks.auth, &|position| json!(config.auth[position]));
        add("isolation", &checks.isolation, &|position| json!(config.isolation[position]));
        for layer in &checks.limits {
            let unit = config.limits[layer.1 as usize].limits.first().map_or("limits", limits::unit);
            add(unit, &[*layer], &|position| json!(config.limits[position]));
        }
        Self {
            exposure: ProtectionLevel::of(config, checks),
            parts,
            key_fields,
            limits: Limits::of(config, checks),
        }
    }

    /// Whether the keys of a part differ in something that both sides read.
    fn keys_differ(&self, other: &Self, part: &str) -> bool {
        let (Some(ours), Some(theirs)) = (self.key_fields.get(part), other.key_fields.get(part)) else {
            return false;
        };
        ours.iter().any(|(path, values)| theirs.get(path).is_some_and(|others| others != values))
    }
}

/// A layer's fields, and each named rule of those that are lists of them.
fn split(layer: Json) -> impl Iterator<Item = (String, Json)> {
    let fields = if let Json::Object(fields) = layer { fields } else { serde_json::Map::new() };
    fields.into_iter().flat_map(|(field, value)| {
        let named = |rule: &Json| {
            Some((format!("{field}.{}", rule["name"].as_str().or(rule["key"].as_str())?), rule.clone()))
        };
        let rules: Option<Vec<_>> = value.as_array().and_then(|rules| rules.iter().map(named).collect());
        rules.unwrap_or_else(|| vec![(field, value)])
    })
}

/// Puts sets of keys in the place of their positions.
fn with_keys(config: &Config, mut rule: Json) -> Json {
    let position = |index: &Json| index.as_u64().unwrap_or_default() as usize;
    if let Some(set) = rule.pointer_mut("/method/apiKey") {
        let keys = &config.api_keys[position(set)];
        *set = json!([keys.digests, keys.expiries]);
    } else if let Some(set) = rule.pointer_mut("/method/jwt/keys") {
        *set = json!(config.signing_keys[position(set)]);
    }
    rule
}

/// What `reads` and `programs` find for each key. A set is shared, so its other fields are other routes' business.
fn as_read(set: &ApiKeySet, reads: &[&Read], programs: &[&String]) -> BTreeMap<Vec<String>, Json> {
    let mut found = BTreeMap::new();
    for (program, verdicts) in set.verdicts.iter().filter(|(program, _)| programs.contains(&program)) {
        found.insert(vec![program.clone()], json!(verdicts));
    }
    for read in
        reads.iter().filter(|read| matches!(&read.attribute, Attribute::Auth(name) if &**name == "identity"))
    {
        for (path, values) in &set.fields {
            if path.iter().zip(&read.fields).all(|(one, other)| one == other) {
                // A field may be the whole of the labels, of which this reads one.
                let below =
                    read.fields.get(path.len()).filter(|_| path.len() == 2 && !path[1].starts_with("name"));
                let column: Vec<&Json> =
                    values.iter().map(|value| below.map_or(value, |name| &value[name])).collect();
                found.insert(path.iter().chain(below).cloned().collect(), json!(column));
            }
        }
    }
    found
}

/// Such as `POST /admin/* x-team=red`.
pub fn describe(stated: &Match) -> String {
    let text = |text: &Text| match text {
        Text::Exact(text) => text.clone(),
        Text::Prefix(prefix) => format!("{prefix}/*"),
        Text::StartsWith(start) => format!("{start}*"),
        Text::Regex(pattern) => format!("~{pattern}"),
    };
    let headers = stated.headers.iter().map(|(name, value)| format!("{name}={}", text(value)));
    let headers =
        headers.chain(stated.without_headers.iter().map(|(name, value)| format!("{name}!={}", text(value))));
    let query = stated.query.iter().map(|(name, value)| format!("?{name}={}", text(value)));
    let path = stated.path.as_ref().map_or("/*".to_owned(), text)
        + if stated.ignore_case { " (any case)" } else { "" };
    stated.method.iter().cloned().chain([path]).chain(headers).chain(query).collect::<Vec<_>>().join(" ")
}
