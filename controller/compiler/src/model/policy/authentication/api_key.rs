//! `apiKey`: keys that Secrets hold.

use postern_api::spec::ApiKeySpec;
use postern_api::{Field, Problem};

use super::secrets::{SecretQuery, secrets};
use crate::model::policy::lowering::Lowering;

pub(super) fn lower(
    spec: &ApiKeySpec,
    field: &Field,
    lowering: &Lowering<'_>,
) -> Result<SecretQuery, Problem> {
    secrets(&spec.selector, spec.all_namespaces, spec.kuadrant_namespace, field, lowering)
}
