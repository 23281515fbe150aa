//! Keeps callers to the routes of their own tenant, and of those that allow them.

mod identify;

use ipnet::IpNet;
use postern_shared::config::{self, Config, ProxyProtocol};
use postern_shared::expr::{Predicate, Scope};

use super::context::EvalContext;
use super::load::{LoadError, resolve};
use super::parser::{Parser, Precondition};
use super::plan::Checks;
use super::pods::Pods;
use super::policy_names::PolicyNames;
use super::step::StepResult;
use super::tenants::{Target, Tenants};
use super::verdict::{Outcome, Refusal};
use identify::Identify;

pub(super) struct Isolation(Vec<Check>);

/// What the checks need to know beside the request itself.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'e> {
    pub(super) policies: &'e PolicyNames,
    pub(super) tenants: &'e Tenants,
    pub(super) pods: &'e Pods,
    pub(super) proxy_protocol: ProxyProtocol,
    pub(super) target: Target<'e>,
    /// The listener accepts client certificates that it could not verify.
    pub(super) unverified_clients: bool,
}

struct Check {
    gate: Precondition,
    identify: Vec<Identify>,
    allow: config::Allow,
    allow_when: Predicate,
    networks: Vec<IpNet>,
    reads_path: bool,
}

fn isolated(reason: &'static str) -> Refusal<'static> {
    Refusal::new(Outcome::Isolated, reason)
}

impl Isolation {
    pub(super) fn load(config: &Config) -> Result<Self, LoadError> {
        config.isolation.iter().map(Check::load).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn reads_path(&self, checks: &Checks) -> bool {
        resolve(&self.0, &checks.isolation).any(|(_, check)| check.reads_path)
    }

    pub(super) fn check<'e>(
        &'e self,
        inputs: Inputs<'e>,
        checks: &Checks,
        eval: &EvalContext<'_>,
    ) -> StepResult<'e> {
        for (policy, check) in resolve(&self.0, &checks.isolation) {
            let policy = inputs.policies.get(policy);
            if check.gate.applies(eval) == Ok(false) {
                eval.context.note("isolate", || format!("{policy} does not apply to this request"));
                continue;
            }
            let verdict = check.judge(inputs, eval);
            eval.context.note("isolate", || match &verdict {
                Ok(reason) => format!("{policy}: passed, because {reason}"),
                Err(stop) => format!("{policy}: refused, because {}", stop.refusal().reason),
            });
            verdict.map_err(|stop| stop.by(policy, None))?;
        }
        Ok(())
    }
}

impl Check {
    fn load(check: &config::IsolationCheck) -> Result<Self, LoadError> {
        let mut parser = Parser::new(Scope::Auth);
        let networks =
            check.allow.cidrs.iter().map(|cidr| cidr.parse().map_err(|_| LoadError::Invalid("CIDR")));
        Ok(Self {
            identify: check
                .identify
                .iter()
                .map(|source| Identify::load(source, &mut parser))
                .collect::<Result<_, _>>()?,
            gate: parser.gate(&check.gate)?,
            allow: check.allow.clone(),
            allow_when: parser.predicate(&check.allow.when)?,
            networks: networks.collect::<Result<_, _>>()?,
            reads_path: parser.read_the_path(),
        })
    }

    /// Returns the reason why the caller may reach the target.
    fn judge(&self, inputs: Inputs<'_>, eval: &EvalContext<'_>) -> StepResult<'static, &'static str> {
        let target = inputs.target;
        let home = target.rule.ok_or_else(|| isolated("the route belongs to no known tenant"))?.namespace();
        let allows = self.allow_when.evaluate(eval) == Ok(true);
        if allows
            && !self.networks.is_empty()
            && let Some(address) = eval.context.source_ip()
            && self.networks.iter().any(|network| network.contains(&address))
        {
            return Ok("the caller's address is allowed");
        }
        let mut sources = self.identify.iter();
        let namespace = sources.find_map(|source| source.namespace(inputs, eval).transpose());
        let namespace = &*namespace.ok_or_else(|| isolated(identify::UNIDENTIFIED))??;
        let tenants = (inputs.tenants.of_namespace(namespace), inputs.tenants.get(target.owner.tenant));
        eval.context.note("isolate", || {
            let of = |tenant: Option<&config::Tenant>| {
                tenant.map(|tenant| format!(" (Tenant {})", tenant.name)).unwrap_or_default()
            };
            format!(
                "the caller is in the namespace {namespace}{}, and the route in {home}{}",
                of(tenants.0),
                of(tenants.1)
            )
        });
        match tenants {
            _ if namespace == home => Ok("the caller is in the route's namespace"),
            _ if allows && self.allow.namespaces.iter().any(|allowed| allowed == namespace) => {
                Ok("the policy allows the caller's namespace")
            }
            (Some(caller), Some(owner)) if caller.name == owner.name => {
                Ok("the caller is in the route's tenant")
            }
            (Some(caller), Some(owner)) if owner.allow_from.contains(&caller.name) => {
                Ok("the route's tenant allows the caller's")
            }
            (Some(caller), _) if allows && self.allow.tenants.contains(&caller.name) => {
                Ok("the policy allows the caller's tenant")
            }
            _ => Err(isolated("the caller belongs to another tenant").into()),
        }
    }
}
