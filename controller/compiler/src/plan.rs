//! Turns the rules that survived merging into a plan, and fills the config's tables as it goes.

mod admission;
mod bodies;
mod conditions;
mod programs;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use postern_api::{Field, ObjectKey, Problem, kinds};
use postern_shared::config::{
    self, ApiKeySet, AuthLayer, Checks, Config, Index, IsolationCheck, LimitLayer, Method, Plan, PolicyRef,
    Precondition, SigningKeySet, Tier,
};
use postern_shared::expr::{Attribute, Read};
use postern_shared::suggest;

use crate::api_keys::{Placement, PlannedKeys, Projection, Search, User};
use crate::attach::Attached;
use crate::budget::OverBudget;
use crate::context::Context;
use crate::findings::Findings;
use crate::interner::Interner;
use crate::merge::{Merged, Resolution};
use crate::model::Object;
use crate::model::policy::{AuthMethod, Content, Jwt, Rego, Rule, SigningKeys};
use admission::{Admissions, Closure};
use conditions::Patterns;

/// A policy may export thousands of names, and each comparison takes time.
const MAX_SUGGESTIONS: usize = 16;

pub(super) struct Planner<'c, 's> {
    context: &'c Context<'s>,
    gateway: &'s ObjectKey,
    over_budget_namespaces: &'c OverBudget,
    placement: &'c Placement<'s>,
    /// What the Gateway's logs, usage and metrics read.
    reported: &'c [Read],
    admissions: Admissions<'s>,
    plans: Interner<Plan>,
    policies: Interner<String>,
    auth: Interner<AuthLayer>,
    isolation: Interner<IsolationCheck>,
    limits: Interner<LimitLayer>,
    queries: Interner<Search<'s>>,
    projections: HashMap<Index, Projection>,
    /// For each set of keys, the policies that select it.
    key_users: HashMap<Index, BTreeMap<&'s ObjectKey, User<'s>>>,
    /// For each set of keys, the programs whose verdicts it has, by name.
    programs: HashMap<Index, BTreeMap<String, &'s Rego>>,
    /// Whether all those of a program on a set are known.
    are_known: HashMap<(Index, String), bool>,
    /// How many verdicts each namespace's programs have asked for.
    verdict_counts: HashMap<&'s str, usize>,
    signing_keys: Interner<SigningKeySet>,
}

struct Admitted<'s> {
    attached: Attached<'s>,
    auth: Option<AuthLayer>,
    limits: Option<LimitLayer>,
}

impl<'c, 's> Planner<'c, 's> {
    pub(super) fn new(
        context: &'c Context<'s>,
        gateway: &'s ObjectKey,
        over_budget_namespaces: &'c OverBudget,
        placement: &'c Placement<'s>,
        reported: &'c [Read],
    ) -> Self {
        Self {
            context,
            gateway,
            over_budget_namespaces,
            placement,
            reported,
            admissions: Admissions::default(),
            plans: Interner::default(),
            policies: Interner::default(),
            auth: Interner::default(),
            isolation: Interner::default(),
            limits: Interner::default(),
            queries: Interner::default(),
            projections: HashMap::new(),
            key_users: HashMap::new(),
            programs: HashMap::new(),
            are_known: HashMap::new(),
            verdict_counts: HashMap::new(),
            signing_keys: Interner::default(),
        }
    }

    /// `None` if nothing is to be checked.
    pub(super) fn plan(&mut self, resolution: &Resolution<'s>, findings: &mut Findings<'s>) -> Option<Index> {
        if resolution
            .policies
            .iter()
            .any(|merged| self.over_budget_namespaces.contains_key(&merged.attached.object.key.namespace))
        {
            return Some(self.over_budget());
        }
        let [enforce, dry_run] = [false, true].map(|dry_run| {
            let policies: Vec<_> = resolution
                .policies
                .iter()
                .filter(|merged| merged.attached.policy.dry_run == dry_run)
                .collect();
            self.checks(&policies, resolution, findings).unwrap_or_else(|Closure { policy, problem }| {
                if let Some(problem) = problem {
                    findings.add_closing(policy, problem);
                }
                Checks { closed_by: Some(self.policies.add(policy.key.path())), ..Checks::default() }
            })
        });
        self.project_identities(resolution);
        check_exported_names(resolution, findings);
        (!enforce.is_empty() || !dry_run.is_empty()).then(|| self.plans.add(Plan { enforce, dry_run }))
    }

    /// The plan of every route that a cut closes.
    pub(super) fn over_budget(&mut self) -> Index {
        self.closed_by(format!("{}/(size budget)", self.gateway.namespace))
    }

    /// A plan that refuses every request in the name of `policy`.
    pub(super) fn closed_by(&mut self, policy: String) -> Index {
        let closed_by = Some(self.policies.add(policy));
        self.plans.add(Plan { enforce: Checks { closed_by, ..Checks::default() }, ..Plan::default() })
    }

    fn checks(
        &mut self,
        policies: &[&Merged<'s>],
        resolution: &Resolution<'s>,
        findings: &mut Findings<'s>,
    ) -> Result<Checks, Closure<'s>> {
        let Some(payer) = policies.last().map(|merged| merged.attached.object) else {
            return Ok(Checks::default());
        };
        let patterns = Patterns::new(policies);
        for (position, merged) in policies.iter().enumerate().filter(|(_, merged)| merged.is_in_force()) {
            admission::check_patterns(policies, position, &patterns)?;
            if self.context.broken_program(merged.attached.policy).is_some()
                || merged.kept.iter().any(|rule| rule.content == Content::Broken)
            {
                return Err(Closure { policy: merged.attached.object, problem: None });
            }
        }
        bodies::check(policies, &patterns, self.context.options.holds_headers)?;

        let limits_come_first =
            kuadrant_limits_come_first(policies.iter().flat_map(|merged| merged.kept.iter().copied()));
        // Nothing enters a table until all of the path's layers are admitted.
        let mut admitted = Vec::new();
        for merged in policies.iter().filter(|merged| merged.is_in_force()) {
            let owner = merged.attached.object;
            let bytes = patterns.expanded_bytes(merged) + admission::authority_bytes(self.context, merged)?;
            let auth = self.auth_layer(merged, &patterns, resolution, findings);
            let limits = limit_layer(merged, &patterns, limits_come_first);
            if let Some(layer) = &auth {
                self.admissions.admit(layer, bytes, owner, payer)?;
            }
            if let Some(layer) = &limits {
                self.admissions.admit(layer, bytes, owner, payer)?;
            }
            admitted.push(Admitted { attached: merged.attached, auth, limits });
        }
        let isolation = isolation_check(policies, findings);
        if let Some((attached, check)) = &isolation {
            let isolating =
                policies.iter().filter(|merged| merged.attached.object.key.kind == attached.object.key.kind);
            let bytes = isolating.map(|merged| patterns.expanded_bytes(merged)).sum();
            self.admissions.admit(check, bytes, attached.object, payer)?;
        }

        let mut checks = Checks::default();
        for Admitted { attached, auth, limits } in admitted {
            if let Some(layer) = auth {
                checks.auth.push(PolicyRef(self.name(attached), self.auth.add(layer)));
            }
            if let Some(layer) = limits {
                checks.limits.push(PolicyRef(self.name(attached), self.limits.add(layer)));
            }
        }
        if let Some((attached, check)) = isolation {
            checks.isolation.push(PolicyRef(self.name(attached), self.isolation.add(check)));
        }
        Ok(checks)
    }

    fn name(&mut self, attached: Attached<'_>) -> Index {
        self.policies.add(attached.object.key.path())
    }

    fn auth_layer(
        &mut self,
        merged: &Merged<'s>,
        patterns: &Patterns<'_>,
        resolution: &Resolution<'s>,
        findings: &mut Findings<'s>,
    ) -> Option<AuthLayer> {
        let expand = |conditions| patterns.expand(conditions, merged);
        let callout =
            |stated: &'s config::Callout| config::Callout { when: expand(&stated.when), ..stated.clone() };
        let policy = merged.attached.policy;
        let mut layer = AuthLayer::default();
        let mut reads = resolution.policies.iter().flat_map(|merged| &merged.attached.policy.reads);
        let is_read = reads.any(|read| read.attribute == Attribute::Responses);
        let export = |export: &'s config::Export| config::Export {
            when: expand(&export.when),
            name: export.name.clone().filter(|_| is_read),
            priority: if is_read { export.priority } else { 0 },
            ..export.clone()
        };
        for rule in &merged.kept {
            if let Content::Authentication(stated) = &rule.content
                && stated.strips
                && !layer.strip.contains(&stated.credential)
            {
                layer.strip.push(stated.credential.clone());
            }
            match &rule.content {
                Content::Authentication(stated) => layer.authentication.push(config::Authentication {
                    name: rule.name.clone(),
                    method: self.method(&stated.method, merged.attached.object),
                    priority: stated.priority,
                    when: expand(&stated.when),
                    credential: stated.credential.clone(),
                    bare_challenge: stated.bare_challenge,
                    defaults: stated.defaults.clone(),
                    overrides: stated.overrides.clone(),
                }),
                Content::Authorization(stated, rego) => {
                    let mut rule = config::Authorization {
                        when: expand(&stated.when),
                        require: expand(&stated.require),
                        ..(**stated).clone()
                    };
                    if let Some(rego) = rego {
                        self.precompute(&mut rule, rego, merged.attached.object, resolution, findings);
                    }
                    layer.authorization.push(rule);
                }
                Content::Metadata(stated) => layer.metadata.push(callout(stated)),
                Content::Callback(stated) => layer.callbacks.push(callout(stated)),
                Content::Header(stated) => layer.headers.push(export(stated)),
                Content::SecretHeader(stated) => {
                    let home = merged.attached.object.key.namespace.as_str();
                    let own = self.context.tenants.peer_namespaces(home).unwrap_or_else(|| vec![home]);
                    let all: BTreeSet<&str> =
                        stated.namespaces.iter().map(String::as_str).chain(own).collect();
                    layer.secret_headers.push(config::SecretHeader {
                        when: expand(&stated.when),
                        namespaces: all.into_iter().map(str::to_owned).collect(),
                        ..(**stated).clone()
                    });
                }
                Content::Filter(stated) => layer.filters.push(export(stated)),
                Content::Unauthenticated(reply) => layer.unauthenticated = Some(reply.clone()),
                Content::Unauthorized(reply) => layer.unauthorized = Some(reply.clone()),
                Content::ProtectedResource(stated) => layer.protected_resource = Some(stated.clone()),
                Content::Subject(source) => layer.subject = Some(source.clone()),
                Content::Broken
                | Content::Pattern(_)
                | Content::Limit(..)
                | Content::Identify(_)
                | Content::Allow(_) => {}
            }
        }
        (layer != AuthLayer::default()).then(|| AuthLayer {
            gate: Precondition { when: expand(&policy.gate.when), ..policy.gate },
            overrides: policy.overrides,
            ..layer
        })
    }

    fn method(&mut self, method: &'s AuthMethod, policy: &'s Object) -> Method {
        let context = self.context;
        let search = |query| Search::new(&context.tenants, policy, query);
        match method {
            AuthMethod::Anonymous => Method::Anonymous,
            AuthMethod::Plain(source) => Method::Plain(source.clone()),
            AuthMethod::ApiKey(query) => Method::ApiKey(self.queries.add(search(query))),
            AuthMethod::Jwt(jwt) => self.jwt(jwt, policy),
            AuthMethod::X509(x509) => Method::X509 {
                source: x509.source.clone(),
                authorities: context.secrets.authorities(&search(&x509.authorities)),
            },
            AuthMethod::External(check) => Method::Outside(check.clone()),
            AuthMethod::Basic(check) => Method::Basic(check.clone()),
            AuthMethod::Hmac(hmac) => Method::Hmac(hmac.clone()),
            AuthMethod::Oidc(login) => Method::Oidc(Box::new(login.clone())),
        }
    }

    fn jwt(&mut self, jwt: &Jwt, policy: &Object) -> Method {
        let mut issuer = jwt.issuer.clone();
        let set = match &jwt.keys {
            SigningKeys::Inline(keys) => SigningKeySet { keys: keys.clone(), ..SigningKeySet::default() },
            SigningKeys::Fetched { origin, checks_issuer, .. } => {
                let set = self.context.signing_keys(self.gateway, policy, origin);
                if issuer.is_none() && *checks_issuer {
                    issuer.clone_from(&set.issuer);
                }
                set
            }
        };
        Method::Jwt {
            keys: self.signing_keys.add(set),
            issuer,
            audiences: jwt.audiences.clone(),
            optional_expiry: jwt.optional_expiry,
            other_audience_gets_403: jwt.other_audience_gets_403,
        }
    }

    /// Any policy on the path may read the identity that any other's keys give.
    fn project_identities(&mut self, resolution: &Resolution<'s>) {
        let in_force = || resolution.policies.iter().filter(|merged| !merged.kept.is_empty());
        let mut read = Projection::default();
        for attribute in in_force().flat_map(|merged| &merged.attached.policy.reads).chain(self.reported) {
            read.add(attribute);
        }
        for (owner, rule) in
            in_force().flat_map(|merged| merged.kept.iter().map(|rule| (merged.attached.object, rule)))
        {
            if let Some(query) = rule.auth_method().and_then(AuthMethod::key_secrets) {
                let search = Search::new(&self.context.tenants, owner, query);
                let set = self.queries.add(search);
                self.projections.entry(set).or_default().extend(&read);
                let user = || (owner, rule.field.key("apiKey").key("selector"));
                self.key_users.entry(set).or_default().entry(&owner.key).or_insert_with(user);
            }
        }
    }

    /// Returns what each of the config's sets of keys was made of.
    pub(super) fn finish(mut self, config: &mut Config) -> Vec<PlannedKeys<'s>> {
        let mut sets = Vec::new();
        for (search, position) in self.queries.into_table().into_iter().zip(0..) {
            let projection = self.projections.remove(&position).unwrap_or_default();
            let users = self.key_users.remove(&position).unwrap_or_default().into_values().collect();
            let mut planned = self.placement.plan(&self.context.secrets, search, &projection, users);
            if let Some(keys) = &mut planned.keys {
                keys.retain(|key| !self.over_budget_namespaces.contains_key(key.namespace()));
            }
            let keys = planned.keys.as_deref().unwrap_or_default();
            let programs = self.programs.remove(&position).into_iter().flatten();
            let verdicts =
                programs.map(|(name, rego)| (name.clone(), programs::marks(self.context, &name, rego, keys)));
            config.api_keys.push(ApiKeySet { verdicts: verdicts.collect(), ..planned.emit(&config.salt) });
            sets.push(planned);
        }
        config.plans = self.plans.into_table();
        config.policies = self.policies.into_table();
        config.auth = self.auth.into_table();
        config.isolation = self.isolation.into_table();
        config.limits = self.limits.into_table();
        config.signing_keys = self.signing_keys.into_table();
        sets
    }
}

pub(super) fn undefined_pattern(name: &str, field: &Field) -> Problem {
    field
        .invalid(format!("unknown pattern `{name}`"))
        .hint("define it under `patterns`, here or in a policy that merges with this one")
}

/// Kuadrant runs limits before auth unless one of them reads `auth`. A header that auth sets counts as
/// that too, since before auth it would be the client's own copy.
pub fn kuadrant_limits_come_first<'s>(rules: impl Iterator<Item = &'s Rule> + Clone) -> bool {
    let injected = rules.clone().filter_map(|rule| match &rule.content {
        Content::Header(export) => Some(export.key.as_str()),
        Content::SecretHeader(header) => Some(header.key.as_str()),
        _ => None,
    });
    let injected: HashSet<&str> = injected.collect();
    let needs_auth = |read: &Read| match &read.attribute {
        Attribute::Header(name) | Attribute::HeaderValues(name) => injected.contains(&**name),
        attribute => matches!(attribute, Attribute::Auth(_)),
    };
    !rules
        .clone()
        .any(|rule| matches!(&rule.content, Content::Limit(limit, timing) if limit.usage.is_none() && timing.reads.iter().any(needs_auth)))
}

fn limit_layer(merged: &Merged<'_>, patterns: &Patterns<'_>, limits_come_first: bool) -> Option<LimitLayer> {
    let limits = merged.kept.iter().filter_map(|rule| match &rule.content {
        Content::Limit(limit, timing) if limit.all_rates().next().is_some() || limit.in_flight.is_some() => {
            Some(config::Limit {
                before_auth: limit.before_auth || (timing.as_kuadrant && limits_come_first),
                when: patterns.expand(&limit.when, merged),
                ..(**limit).clone()
            })
        }
        _ => None,
    });
    let (limits, policy): (Vec<_>, _) = (limits.collect(), merged.attached.policy);
    (!limits.is_empty() || !policy.tiers.is_empty()).then(|| LimitLayer {
        gate: policy.gate.clone(),
        overrides: policy.overrides,
        limits,
        limited: policy.limited.clone(),
        tiers: policy.tiers.clone(),
    })
}

/// The policy that identifies callers decides when the check applies; the other's `when` limits only its `allow`.
fn isolation_check<'s>(
    policies: &[&Merged<'s>],
    findings: &mut Findings<'s>,
) -> Option<(Attached<'s>, IsolationCheck)> {
    let contents =
        || policies.iter().flat_map(|merged| merged.kept.iter().map(|rule| (merged.attached, &rule.content)));
    let identify = contents().find_map(|(by, content)| {
        if let Content::Identify(sources) = content { Some((by, sources)) } else { None }
    });
    let allow = contents()
        .find_map(|(by, content)| if let Content::Allow(allow) = content { Some((by, allow)) } else { None });
    let owner = identify.map(|(by, _)| by).or(allow.map(|(by, _)| by))?;
    let check = IsolationCheck {
        gate: owner.policy.gate.clone(),
        identify: identify.map(|(_, sources)| sources.clone()).unwrap_or_default(),
        allow: allow.map_or_else(config::Allow::default, |(by, allow)| config::Allow {
            when: if by.object.key == owner.object.key { Vec::new() } else { by.policy.gate.when.clone() },
            ..allow.clone()
        }),
    };
    if check.identify.is_empty() && check.allow.cidrs.is_empty() {
        let problem =
            Field::of("spec").warning("no policy says how to identify callers here, so all are refused");
        findings.add(
            owner.object,
            problem.hint("add `identify`, or inherit it from a policy with `strategy: merge`"),
        );
    }
    Some((owner, check))
}

/// A limit that reads what nothing on the path exports puts everyone in one bucket.
fn check_exported_names<'s>(resolution: &Resolution<'s>, findings: &mut Findings<'s>) {
    let rules = || {
        resolution
            .policies
            .iter()
            .flat_map(|merged| merged.kept.iter().map(|rule| (merged.attached.object, *rule)))
    };
    let exported = rules().filter_map(|(object, rule)| match &rule.content {
        Content::Limit(..) if *object.key.kind == kinds::KUADRANT_PLAN_POLICY => Some(Tier::EXPORT),
        Content::Filter(export) => Some(export.key.as_str()),
        Content::Authentication(..) | Content::Authorization(..) | Content::Broken => Some("identity"),
        _ => None,
    });
    let exported: BTreeSet<&str> = exported.collect();
    for (object, rule) in rules() {
        let Content::Limit(_, timing) = &rule.content else { continue };
        for read in &timing.reads {
            let Attribute::Auth(name) = &read.attribute else { continue };
            if !exported.contains(&**name) {
                let message = format!(
                    "on some routes no AuthPolicy provides `auth.{name}`, so there the limit treats all callers as one"
                );
                let hint = suggest::closest(name, exported.iter().copied().take(MAX_SUGGESTIONS))
                    .map(|close| format!("did you mean `auth.{close}`?"));
                findings.add(object, Problem { hint, ..rule.field.warning(message) });
            }
        }
    }
}
