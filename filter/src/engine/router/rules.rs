//! The config's rules, with their matches and backends.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use postern_shared::config::{Checks, Config, Index, Rule};
use postern_shared::profile::{Cluster, ProxyProfile};

use super::matcher::{Entry, Fit, Matcher, Probe};
use crate::engine::load::LoadError;

pub(super) struct Rules {
    rules: Vec<LoadedRule>,
    /// The enforced checks of each plan.
    plans: Vec<Checks>,
    no_checks: Checks,
    /// For each backend's host, the plans that guard a rule that leads there.
    guards_of_backends: HashMap<String, BTreeSet<Index>>,
}

pub(super) struct LoadedRule {
    /// Without its matches.
    pub(super) rule: Rule,
    envoy_name: String,
    matchers: Vec<Rc<Matcher>>,
    /// Envoy's name for each match. It is empty if all have the rule's.
    match_names: Vec<String>,
    /// Absent: they are not known.
    pub(super) backends: Option<Vec<Backend>>,
    /// The rule's plan, if it enforces anything.
    pub(super) enforced_plan: Option<Index>,
    /// Another rule guards one of its backends in a way that this one does not.
    pub(super) shares_a_guarded_backend: bool,
}

pub(super) struct Backend {
    host: String,
    /// Absent: any.
    port: Option<u16>,
}

impl Backend {
    fn of(rule: &Rule) -> Result<Option<Vec<Self>>, LoadError> {
        let Some(stated) = &rule.to else {
            let services =
                rule.backends.iter().map(|service| Self { host: format!("{service}.svc"), port: None });
            return Ok((!rule.backends.is_empty()).then(|| services.collect()));
        };
        let parse = |backend: &String| {
            let (host, port) = backend.rsplit_once(':')?;
            let (namespace, name) = rule.route.split_once('/')?;
            let host = match host {
                "" => format!("{name}.{namespace}.svc"),
                _ if host.contains('.') => host.to_owned(),
                _ => format!("{host}.{namespace}.svc"),
            };
            Some(Self { host, port: if port.is_empty() { None } else { Some(port.parse().ok()?) } })
        };
        stated.iter().map(parse).collect::<Option<_>>().map(Some).ok_or(LoadError::Invalid("backend"))
    }

    pub(super) fn is(&self, cluster: Cluster<'_>) -> bool {
        self.host == cluster.host && self.port.is_none_or(|port| port == cluster.port)
    }
}

impl Rules {
    /// Takes the rules out of `config`.
    pub(super) fn load(config: &mut Config, profile: &dyn ProxyProfile) -> Result<Self, LoadError> {
        let mut loaded = Self {
            rules: Vec::with_capacity(config.rules.len()),
            plans: config.plans.iter().map(|plan| plan.enforce.clone()).collect(),
            no_checks: Checks::default(),
            guards_of_backends: HashMap::new(),
        };
        for mut rule in std::mem::take(&mut config.rules) {
            let backends = Backend::of(&rule)?;
            if let Some(plan) = rule.plan.filter(|_| loaded.checks(rule.plan).guards_access()) {
                for backend in backends.iter().flatten() {
                    loaded.guards_of_backends.entry(backend.host.clone()).or_default().insert(plan);
                }
            }
            let envoy_name = profile.route_name(&rule);
            let mut match_names = Vec::new();
            if rule.matches.iter().any(|stated| stated.name.is_some()) {
                match_names.extend(rule.matches.iter().map(|stated| stated.envoy_name(&envoy_name)));
            }
            let matchers =
                std::mem::take(&mut rule.matches).into_iter().map(|stated| Matcher::new(stated).map(Rc::new));
            (rule.to, rule.backends) = (None, Vec::new());
            loaded.rules.push(LoadedRule {
                envoy_name,
                match_names,
                matchers: matchers.collect::<Result<_, _>>()?,
                backends,
                enforced_plan: rule.plan.filter(|_| !loaded.checks(rule.plan).is_empty()),
                shares_a_guarded_backend: false,
                rule,
            });
        }
        let shares = |loaded_rule: &LoadedRule| {
            loaded_rule
                .backends
                .iter()
                .flatten()
                .any(|backend| loaded.is_guarded_otherwise(&backend.host, loaded_rule.rule.plan))
        };
        let sharing: Vec<bool> = loaded.rules.iter().map(shares).collect();
        for (rule, shares) in loaded.rules.iter_mut().zip(sharing) {
            rule.shares_a_guarded_backend = shares;
        }
        Ok(loaded)
    }

    pub(super) fn get(&self, index: Index) -> Option<&LoadedRule> {
        self.rules.get(index as usize)
    }

    pub(super) fn checks(&self, plan: Option<Index>) -> &Checks {
        plan.and_then(|plan| self.plans.get(plan as usize)).unwrap_or(&self.no_checks)
    }

    /// Whether some rule guards the backend `host` in a way that `plan` does not.
    pub(super) fn is_guarded_otherwise(&self, host: &str, plan: Option<Index>) -> bool {
        let mut guards = self.guards_of_backends.get(host).into_iter().flatten();
        guards.any(|guard| !self.checks(plan).includes_guards_of(self.checks(Some(*guard))))
    }

    pub(super) fn matcher(&self, (rule, position): Entry) -> Option<&Rc<Matcher>> {
        self.get(rule)?.matchers.get(position as usize)
    }

    pub(super) fn fit(&self, entry: Entry, probe: Probe<'_>) -> Fit {
        let Some(matcher) = self.matcher(entry) else { return Fit::No };
        let fit = matcher.fit(probe);
        if let Some(tried) = probe.tried {
            tried.borrow_mut().add(matcher, fit);
        }
        fit
    }

    pub(super) fn name(&self, (rule, position): Entry) -> &[u8] {
        let Some(loaded) = self.get(rule) else { return &[] };
        loaded.match_names.get(position as usize).unwrap_or(&loaded.envoy_name).as_bytes()
    }

    /// The enforced checks of a rule.
    pub(super) fn checks_of(&self, rule: Index) -> &Checks {
        self.checks(self.get(rule).and_then(|loaded| loaded.rule.plan))
    }
}
