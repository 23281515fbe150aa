//! What is worked out once for all Gateways.

use std::cell::RefCell;

use crate::api_keys::{KeyTables, Secrets};
use crate::attach::Attachments;
use crate::findings::Findings;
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

impl<'s> Context<'s> {
    pub(crate) fn new(
        snapshot: &'s Snapshot,
        options: &Options,
        key_tables: KeyTables,
        findings: &mut Findings<'s>,
    ) -> Self {
        let tenants = Tenants::new(snapshot, findings);
        Self {
            snapshot,
            attachments: Attachments::new(snapshot, findings),
            secrets: Secrets::new(snapshot, &tenants, options, findings),
            tenants,
            options: options.clone(),
            key_tables: RefCell::new(key_tables),
            consulted: RefCell::default(),
        }
    }
}
