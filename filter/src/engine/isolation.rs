//! Keeps callers to the routes of their own tenant, and of those that allow them.

use std::collections::HashMap;

use ipnet::IpNet;
use postern_shared::config::{self, Checks, Config, Rule, Tenant};
use postern_shared::expr::{Expression, Predicate, Scope, Source};

use super::exchange::View;
use super::load::{Gate, Parser, resolve};
use super::{Engine, LoadError, Outcome, Property, Refusal};

pub(super) struct Isolation {
    checks: Vec<Check>,
    tenants: Vec<Tenant>,
    /// A namespace's position in `tenants`. Any other namespace is a tenant of its own, with no name.
    members: HashMap<String, usize>,
}

struct Check {
    gate: Gate,
    identify: Vec<Identify>,
    allow: config::Allow,
    allow_when: Predicate,
    networks: Vec<IpNet>,
    reads_path: bool,
}

enum Identify {
    /// What a SPIFFE ID of the trust domain starts with.
    Mtls(String),
    Expression(Expression),
}

impl Isolation {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        let tenants = config.tenants.iter().enumerate();
        let members =
            tenants.flat_map(|(at, tenant)| tenant.namespaces.iter().map(move |name| (name.clone(), at)));
        Ok(Self {
            checks: config.isolation.iter().map(Check::load).collect::<Result<_, _>>()?,
            members: members.collect(),
            tenants: config.tenants.clone(),
        })
    }

    pub(super) fn reads_path(&self, checks: &Checks) -> bool {
        resolve(&self.checks, &checks.isolation).any(|(_, check)| check.reads_path)
    }

    pub(super) fn check<'e>(
        &'e self,
        engine: &'e Engine,
        checks: &Checks,
        view: &View<'_>,
        rule: Option<&Rule>,
        unverified_clients: bool,
    ) -> Result<(), Refusal<'e>> {
        for (policy, check) in resolve(&self.checks, &checks.isolation) {
            let policy = engine.policy(policy);
            if check.gate.applies(view) == Ok(false) {
                view.exchange.note("isolate", || format!("{policy} does not apply to this request"));
                continue;
            }
            let verdict = match rule {
                Some(rule) => self.judge(check, view, rule.namespace(), unverified_clients),
                None => Err("the route belongs to no known tenant"),
            };
            view.exchange.note("isolate", || match verdict {
                Ok(reason) => format!("{policy}: passed, because {reason}"),
                Err(reason) => format!("{policy}: refused, because {reason}"),
            });
            verdict.map_err(|reason| Refusal::new(Outcome::Isolated, reason).by(policy, None))?;
        }
        Ok(())
    }

    fn tenant(&self, namespace: &str) -> Option<&Tenant> {
        self.tenants.get(*self.members.get(namespace)?)
    }

    /// Why the caller may reach a route in `target`, or why not.
    fn judge(
        &self,
        check: &Check,
        view: &View<'_>,
        target: &str,
        unverified_clients: bool,
    ) -> Result<&'static str, &'static str> {
        let allows = check.allow_when.evaluate(view) == Ok(true);
        if allows
            && !check.networks.is_empty()
            && let Some(address) = view.exchange.source_ip()
            && check.networks.iter().any(|network| network.contains(&address))
        {
            return Ok("the caller's address is allowed");
        }
        let namespace = check.identify.iter().find_map(|source| source.namespace(view, unverified_clients));
        let namespace = namespace.ok_or("the caller could not be identified")?;
        view.exchange.note("isolate", || {
            format!("the caller is in the namespace {namespace}, and the route in {target}")
        });
        if namespace == target {
            return Ok("the caller is in the route's namespace");
        }
        if allows && check.allow.namespaces.contains(&namespace) {
            return Ok("the policy allows the caller's namespace");
        }
        match (self.tenant(&namespace), self.tenant(target)) {
            (Some(caller), Some(owner)) if caller.name == owner.name => {
                Ok("the caller is in the route's tenant")
            }
            (Some(caller), Some(owner)) if owner.allow_from.contains(&caller.name) => {
                Ok("the route's tenant allows the caller's")
            }
            (Some(caller), _) if allows && check.allow.tenants.contains(&caller.name) => {
                Ok("the policy allows the caller's tenant")
            }
            _ => Err("the caller belongs to another tenant"),
        }
    }
}

impl Check {
    fn load(check: &config::IsolationCheck) -> Result<Self, LoadError> {
        let mut parser = Parser::new(Scope::Auth);
        let identify = check.identify.iter().map(|source| match source {
            config::Identify::Mtls(trust_domain) => {
                Ok(Identify::Mtls(format!("spiffe://{trust_domain}/ns/")))
            }
            config::Identify::Expression(text) => {
                parser.expression(&Source::Cel(text.clone())).map(Identify::Expression)
            }
        });
        let networks =
            check.allow.cidrs.iter().map(|cidr| cidr.parse().map_err(|_| LoadError::Invalid("CIDR")));
        Ok(Self {
            identify: identify.collect::<Result<_, _>>()?,
            gate: parser.gate(&check.gate)?,
            allow: check.allow.clone(),
            allow_when: parser.predicate(&check.allow.when)?,
            networks: networks.collect::<Result<_, _>>()?,
            reads_path: parser.read_the_path(),
        })
    }
}

impl Identify {
    fn namespace(&self, view: &View<'_>, unverified_clients: bool) -> Option<String> {
        let namespace = match self {
            Self::Mtls(_) if unverified_clients => return None,
            Self::Mtls(prefix) => {
                let id = view.exchange.text(Property::PeerUriSan)?;
                let (namespace, account) = id.strip_prefix(prefix)?.split_once("/sa/")?;
                (!namespace.contains('/') && !account.is_empty()).then(|| namespace.to_owned())?
            }
            Self::Expression(expression) => expression.evaluate(view).ok()?.as_str()?.to_owned(),
        };
        (!namespace.is_empty()).then_some(namespace)
    }
}
