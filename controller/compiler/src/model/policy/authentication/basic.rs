//! `basic`: a password that the hub checks against an htpasswd file.

use postern_api::Field;
use postern_api::spec::{BasicSpec, SecretEntry};
use postern_shared::config::ExternalCheck;

use crate::model::external::Service;
use crate::model::policy::external::Call;
use crate::model::policy::lowering::{Lowering, non_empty};

const DEFAULT_ENTRY: &str = ".htpasswd";
/// An answer is kept only for as long as the file is the same, so this does not delay a revocation.
const CACHE_MS: u64 = 7 * 24 * 3_600_000;

pub(super) fn lower(spec: &BasicSpec, field: Field, lowering: &mut Lowering<'_>) -> ExternalCheck {
    let reference = &spec.htpasswd_ref;
    let entry = SecretEntry {
        name: reference.name.clone(),
        key: non_empty(&reference.key).unwrap_or(DEFAULT_ENTRY).to_owned(),
    };
    let check = Call::new(field, None).finish(Service::Htpasswd(entry), None, true, lowering);
    ExternalCheck { cache_ms: CACHE_MS, ..check }
}
