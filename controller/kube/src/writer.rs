//! What every part that writes to the API server needs.

use std::sync::Arc;

use anyhow::Result;

use crate::admin::Metrics;
use crate::client::KubeClient;
use crate::leader::Election;

pub(crate) struct Writer<'a> {
    pub(crate) cluster: KubeClient,
    pub(crate) election: &'a Election,
    pub(crate) metrics: Arc<Metrics>,
}

impl Writer<'_> {
    /// A replica that was cut off may believe that it still leads, so it asks before it writes.
    pub(crate) async fn confirm_lease(&self) -> Result<()> {
        self.election.confirm(&self.cluster).await
    }
}
