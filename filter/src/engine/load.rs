//! What loading a config can find wrong with it, and the look-ups of its tables.

use postern_shared::config::{Config, Index, KeyTable, PolicyRef, VERSION};
use postern_shared::expr::ParseError;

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
        layers: &[PolicyRef],
    ) -> Result<(), LoadError> {
        within("policies", &config.policies, layers.iter().map(|layer| layer.0))?;
        within(name, table, layers.iter().map(|layer| layer.1))
    }

    within("plans", &config.plans, config.plan)?;
    within("plans", &config.plans, config.rules.iter().filter_map(|rule| rule.plan))?;
    within("cors", &config.cors, config.rules.iter().filter_map(|rule| rule.cors))?;
    for table in &config.tables {
        within("plans", &config.plans, table.listeners.iter().filter_map(|listener| listener.plan))?;
        within("rules", &config.rules, table.listeners.iter().filter_map(|listener| listener.rule))?;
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
    for rule in config.auth.iter().flat_map(|layer| &layer.authentication) {
        match rule.method.key_table() {
            Some(KeyTable::ApiKeys(set)) => within("apiKeys", &config.api_keys, [set])?,
            Some(KeyTable::SigningKeys(set)) => within("signingKeys", &config.signing_keys, [set])?,
            None => {}
        }
    }
    Ok(())
}

/// The entries of `table` that `layers` refer to, each with the index of its policy.
pub(super) fn resolve<'a, T>(
    table: &'a [T],
    layers: &[PolicyRef],
) -> impl Iterator<Item = (Index, &'a T)> + Clone {
    layers.iter().filter_map(|PolicyRef(policy, index)| Some((*policy, table.get(*index as usize)?)))
}
