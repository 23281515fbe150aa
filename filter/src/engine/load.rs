//! What loading a config can find wrong with it, and the pieces that every stage loads.

use postern_shared::config::{self, Config, Index, Method, Sourced, VERSION};
use postern_shared::expr::{Condition, EvalError, Expression, ParseError, Predicate, Read, Scope, Source};

use super::exchange::View;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the config has format version {0}, but this module ({release}) reads version {VERSION}", release = env!("CARGO_PKG_VERSION"))]
    Version(u32),
    #[error("this module ({release}) cannot read the config, which may be from a newer release: {0}", release = env!("CARGO_PKG_VERSION"))]
    Json(#[source] serde_json::Error),
    #[error("the config refers to an entry that `{0}` lacks")]
    Reference(&'static str),
    #[error("the config has an invalid {0}")]
    Invalid(&'static str),
    #[error("the config has an invalid expression: {0}")]
    Expression(#[from] ParseError),
}

/// After this, no look-up of an index can miss, so none can skip a check.
pub(super) fn check_references(config: &Config) -> Result<(), LoadError> {
    fn within<T>(
        name: &'static str,
        table: &[T],
        indexes: impl IntoIterator<Item = Index>,
    ) -> Result<(), LoadError> {
        indexes
            .into_iter()
            .all(|index| (index as usize) < table.len())
            .then_some(())
            .ok_or(LoadError::Reference(name))
    }
    fn layers<T>(
        config: &Config,
        name: &'static str,
        table: &[T],
        layers: &[Sourced],
    ) -> Result<(), LoadError> {
        within("policies", &config.policies, layers.iter().map(|layer| layer.0))?;
        within(name, table, layers.iter().map(|layer| layer.1))
    }

    within("plans", &config.plans, config.plan)?;
    within("plans", &config.plans, config.rules.iter().filter_map(|rule| rule.plan))?;
    within("cors", &config.cors, config.rules.iter().filter_map(|rule| rule.cors))?;
    for table in &config.tables {
        within("plans", &config.plans, table.listeners.iter().filter_map(|listener| listener.plan))?;
        let groups = || table.hosts.iter().flat_map(|host| &host.groups);
        within("listeners", &table.listeners, groups().map(|group| group.listener))?;
        let orders =
            table.hosts.iter().map(|host| &host.order).chain(groups().flat_map(|group| &group.order));
        for (rule, position) in orders.flatten() {
            let rule = config.rules.get(*rule as usize).ok_or(LoadError::Reference("rules"))?;
            within("matches", &rule.matches, [*position])?;
        }
    }
    for checks in config.plans.iter().flat_map(|plan| [&plan.enforce, &plan.dry_run]) {
        within("policies", &config.policies, checks.closed_by)?;
        layers(config, "auth", &config.auth, &checks.auth)?;
        layers(config, "isolation", &config.isolation, &checks.isolation)?;
        layers(config, "limits", &config.limits, &checks.limits)?;
    }
    config.auth.iter().flat_map(|layer| &layer.authentication).try_for_each(|rule| match rule.method {
        Method::ApiKey(keys) => within("apiKeys", &config.api_keys, [keys]),
        Method::Jwt { keys, .. } => within("signingKeys", &config.signing_keys, [keys]),
        Method::Anonymous | Method::Plain(_) | Method::X509 { .. } | Method::Outside(_) => Ok(()),
    })
}

/// The entries of `table` that `layers` refer to, each with the index of its policy.
pub(super) fn resolve<'a, T>(
    table: &'a [T],
    layers: &[Sourced],
) -> impl Iterator<Item = (Index, &'a T)> + Clone {
    layers.iter().filter_map(|Sourced(policy, index)| Some((*policy, table.get(*index as usize)?)))
}

/// Parses the expressions of one layer, and remembers what they read.
pub(super) struct Parser {
    scope: Scope,
    reads: Vec<Read>,
}

impl Parser {
    pub(super) fn new(scope: Scope) -> Self {
        Self { scope, reads: Vec::new() }
    }

    pub(super) fn gate(&mut self, gate: &config::Gate) -> Result<Gate, ParseError> {
        Ok(Gate { when: self.predicate(&gate.when)?, allow_preflight: gate.allow_preflight })
    }

    pub(super) fn predicate(&mut self, conditions: &[Condition]) -> Result<Predicate, ParseError> {
        Predicate::parse(conditions, self.scope, &mut self.reads)
    }

    pub(super) fn expression(&mut self, source: &Source) -> Result<Expression, ParseError> {
        Expression::parse(source, self.scope, &mut self.reads)
    }

    pub(super) fn optional(&mut self, source: Option<&Source>) -> Result<Option<Expression>, ParseError> {
        source.map(|source| self.expression(source)).transpose()
    }

    pub(super) fn named(
        &mut self,
        sources: &[(String, Source)],
    ) -> Result<Vec<(String, Expression)>, ParseError> {
        sources.iter().map(|(name, source)| Ok((name.clone(), self.expression(source)?))).collect()
    }

    pub(super) fn reads(&self) -> &[Read] {
        &self.reads
    }

    pub(super) fn read_the_path(&self) -> bool {
        self.reads.iter().any(|read| read.attribute.is_of_path())
    }
}

/// A parsed [`config::Gate`].
pub(super) struct Gate {
    when: Predicate,
    allow_preflight: bool,
}

impl Gate {
    /// An error never means that the policy is skipped.
    pub(super) fn applies(&self, view: &View<'_>) -> Result<bool, EvalError> {
        if self.allow_preflight && view.exchange.request.is_preflight() {
            Ok(false)
        } else {
            self.when.evaluate(view)
        }
    }
}
