//! Writes that have succeeded, but that the watch has not shown yet.
//!
//! A watch can lag by seconds, most of all just after its CRD is installed. Every reconcile in that time would
//! otherwise find the object missing or wrong, and send the same write again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use postern_api::ObjectKey;
use postern_compiler::model::Object;
use serde_json::Value as Json;
use tokio::time::Instant;

use crate::store::View;

/// Someone may have undone the write before a reconcile saw it, so the wait has an end.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct UnseenWrites(HashMap<ObjectKey, UnseenWrite>);

struct UnseenWrite {
    manifest: Json,
    /// What the watch showed when the write was made.
    replaced: Option<Arc<Object>>,
    time: Instant,
}

impl UnseenWrites {
    pub(super) fn record(&mut self, key: &ObjectKey, manifest: Json, view: &View) {
        let write = UnseenWrite { manifest, replaced: view.objects.get(key).cloned(), time: Instant::now() };
        self.0.insert(key.clone(), write);
    }

    /// Forgets the writes whose objects have changed since, and those that have been awaited for long enough.
    pub(super) fn update(&mut self, view: &View) {
        self.0.retain(|key, write| {
            view.objects.get(key) == write.replaced.as_ref() && write.time.elapsed() < LONGEST_WAIT
        });
    }

    pub(super) fn contains(&self, key: &ObjectKey, manifest: &Json) -> bool {
        self.0.get(key).is_some_and(|write| write.manifest == *manifest)
    }
}

#[cfg(test)]
mod tests {
    use postern_api::Meta;
    use postern_api::kinds::ENVOY_FILTER;
    use postern_compiler::model::Body;
    use serde_json::json;

    use super::*;
    use crate::hub_reference;

    fn written() -> (UnseenWrites, ObjectKey, Json) {
        let (mut writes, key, manifest) = (
            UnseenWrites::default(),
            ObjectKey::new(&ENVOY_FILTER, "a", hub_reference::NAMES[0]),
            json!({"spec": {}}),
        );
        writes.record(&key, manifest.clone(), &View::default());
        writes.update(&View::default());
        (writes, key, manifest)
    }

    #[test]
    fn only_the_same_write_is_held_back() {
        let (writes, key, manifest) = written();
        assert!(writes.contains(&key, &manifest));
        assert!(!writes.contains(&key, &json!({"spec": {"priority": 1}})));
        assert!(!writes.contains(&ObjectKey::new(&ENVOY_FILTER, "b", hub_reference::NAMES[0]), &manifest));
    }

    #[test]
    fn a_write_is_forgotten_when_the_watch_shows_a_change() {
        let (mut writes, key, manifest) = written();
        let object = Object {
            key: key.clone(),
            api_version: String::new(),
            meta: Meta::default(),
            body: Body::None,
            problems: Vec::new(),
        };
        writes.update(&View { objects: [(key.clone(), Arc::new(object))].into(), ..View::default() });
        assert!(!writes.contains(&key, &manifest));
    }

    #[test]
    fn a_write_that_the_watch_never_shows_is_forgotten() {
        let (mut writes, key, manifest) = written();
        writes.0.get_mut(&key).unwrap().time -= LONGEST_WAIT;
        writes.update(&View::default());
        assert!(!writes.contains(&key, &manifest));
    }
}
