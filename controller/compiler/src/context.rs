//! What is worked out once for all Gateways.

use std::cell::RefCell;

use crate::api_keys::{KeyTables, Secrets};
use crate::attach::Attachments;
use crate::model::rego::Consulted;
use crate::options::Options;
use crate::snapshot::Snapshot;
use crate::tenants::Tenants;

pub(crate) struct Context<'s> {
    pub(crate) snapshot: &'s Snapshot,
    pub(crate) attachments: Attachments<'s>,
    pub(crate) secrets: Secrets<'s>,
    pub(crate) tenants: Tenants<'s>,
    pub(crate) options: Options,
    pub(crate) key_tables: RefCell<KeyTables>,
    pub(crate) consulted: RefCell<Consulted>,
}
