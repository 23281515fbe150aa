//! The Secrets in which a method looks for keys or CAs.

use postern_api::{Field, LabelSelector, Problem};

use crate::model::policy::Dialect;
use crate::model::policy::lowering::Lowering;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SecretQuery {
    pub selector: LabelSelector,
    pub within: SecretScope,
    /// The entries of a Secret that hold API keys, in order of their names.
    pub entries: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SecretScope {
    Namespace(String),
    /// Where Kuadrant is installed.
    Kuadrant,
    Cluster,
}

pub(super) fn secrets(
    selector: &LabelSelector,
    all_namespaces: bool,
    kuadrant_namespace: bool,
    field: &Field,
    lowering: &Lowering<'_>,
) -> Result<SecretQuery, Problem> {
    selector.check(&field.key("selector"))?;
    let within = match (all_namespaces, kuadrant_namespace || lowering.policy.dialect == Dialect::KuadrantV1)
    {
        (true, _) => SecretScope::Cluster,
        (false, true) => SecretScope::Kuadrant,
        (false, false) => SecretScope::Namespace(lowering.key.namespace.clone()),
    };
    Ok(SecretQuery { selector: selector.clone(), within, entries: Vec::new() })
}
