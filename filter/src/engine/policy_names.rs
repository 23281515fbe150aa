//! What refusals and labels call the policies.

use std::fmt::{self, Display, Formatter};
use std::ops::Deref;

use postern_shared::config::Index;

/// The name of an index that the config lacks.
pub(super) static NO_NAME: PolicyName = PolicyName(String::new());

/// Few requests need the text. Unlike a `&str`, a reference to this is made without reading any memory.
#[derive(PartialEq, Eq)]
pub(super) struct PolicyName(pub(super) String);

/// Each is `namespace/name`, at its index in the config.
pub(super) struct PolicyNames(Vec<PolicyName>);

impl Deref for PolicyName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Display for PolicyName {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str(self)
    }
}

impl PolicyNames {
    pub(super) fn new(names: Vec<String>) -> Self {
        Self(names.into_iter().map(PolicyName).collect())
    }

    pub(super) fn get(&self, index: Index) -> &PolicyName {
        self.0.get(index as usize).unwrap_or(&NO_NAME)
    }
}
