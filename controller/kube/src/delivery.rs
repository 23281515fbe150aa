//! Puts each Gateway's config where its proxies load it. Each way of doing that is a [`DeliveryTarget`].

pub(crate) mod wasm_plugin;

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use postern_api::ObjectKey;
use postern_api::kinds::Kind;
use postern_compiler::snapshot::Snapshot;
use postern_compiler::wasm_plugin::Gap;
use postern_compiler::{Compilation, CompiledGateway};

use crate::image_watch::ImageWatch;
use crate::store::{Store, View};
use crate::writer::Writer;

pub(crate) trait DeliveryTarget {
    /// Returns the CRD that is missing, if nothing can be delivered to any kind of gateway without it.
    fn missing_kind(&self, view: &View) -> Option<&'static Kind>;

    /// Writes the Gateway's config, unless it is there already.
    async fn deliver(&self, context: &DeliveryContext<'_>, gateway: &CompiledGateway<'_>) -> Delivery;

    /// Takes back the configs of Gateways that are gone. Returns false if that must be tried again.
    async fn clean_up(
        &self,
        context: &DeliveryContext<'_>,
        deliveries: &BTreeMap<&ObjectKey, Delivery>,
    ) -> bool;

    /// Says whether that version of an object is the answer to one of this target's writes.
    fn has_written(&self, object: &ObjectKey, resource_version: u64) -> bool;
}

/// What one reconcile delivers with.
pub(crate) struct DeliveryContext<'a> {
    pub(crate) writer: &'a Writer<'a>,
    pub(crate) store: &'a Store,
    pub(crate) images: &'a ImageWatch,
    pub(crate) view: &'a View,
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) istio_namespace: &'a String,
    /// The revisions that each gateway's proxies report.
    pub(crate) proxy_revisions: &'a BTreeMap<ObjectKey, BTreeSet<String>>,
}

const CONCURRENT_WRITES: usize = 4;

pub(super) struct Delivery {
    pub(super) state: State,
    /// The revision that a proxy reports once it has this config.
    pub(super) revision: Option<String>,
    pub(super) warnings: Vec<String>,
    pub(super) gap: Option<Gap>,
    /// The first check of the image has not ended.
    pub(super) awaits_image: bool,
    /// What to look at if no proxy reports to the hub.
    pub(super) silence_hint: String,
    needs_retry: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum State {
    /// The config has been written, or there is nothing to write.
    Written,
    MissingCrd(&'static Kind),
    TurnedOff,
    /// The plugin changed under the write, which is tried again at once.
    Raced,
    Failed {
        error: String,
        /// An earlier config is still there.
        has_config: bool,
    },
}

pub(crate) struct Deliveries<'s> {
    pub(crate) by_gateway: BTreeMap<&'s ObjectKey, Delivery>,
    pub(crate) needs_retry: bool,
}

pub(crate) async fn deliver_all<'s>(
    target: &impl DeliveryTarget,
    context: &DeliveryContext<'_>,
    compilation: &Compilation<'s>,
) -> Deliveries<'s> {
    let deliveries = futures::stream::iter(&compilation.gateways)
        .map(async |(key, gateway)| (*key, target.deliver(context, gateway).await));
    let by_gateway: BTreeMap<_, _> = deliveries.buffer_unordered(CONCURRENT_WRITES).collect().await;
    let is_clean = target.clean_up(context, &by_gateway).await;
    Deliveries {
        needs_retry: !is_clean || by_gateway.values().any(|delivery| delivery.needs_retry),
        by_gateway,
    }
}
