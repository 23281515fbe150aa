//! `apiKey`: keys that Secrets and ApiKeySets hold.

use postern_api::spec::ApiKeySpec;
use postern_api::{Field, Problem};

use super::secrets::{SecretQuery, secrets};
use crate::model::core::API_KEY_ENTRY;
use crate::model::policy::lowering::Lowering;

pub(super) fn lower(
    spec: &ApiKeySpec,
    field: &Field,
    lowering: &Lowering<'_>,
) -> Result<SecretQuery, Problem> {
    let mut entries =
        if spec.entries.is_empty() { vec![API_KEY_ENTRY.to_owned()] } else { spec.entries.clone() };
    entries.sort();
    entries.dedup();
    let query = secrets(&spec.selector, spec.all_namespaces, spec.kuadrant_namespace, field, lowering)?;
    Ok(SecretQuery { entries, ..query })
}
