//! A host with no proxy behind it, for `postern explain` and for tests.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use postern_shared::expr::Value;
use postern_shared::hub::Answer;

use super::host::{EnvoyRoute, Host, Property, VersionedValue};

type Respond = dyn Fn(&str, &Value) -> Answer<Value>;

/// Answers external checks in the hub's place.
pub struct CheckStub(pub Box<Respond>);

impl std::fmt::Debug for CheckStub {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("CheckStub")
    }
}

/// Its clock stands still, and it leaves signatures to the engine.
#[derive(Debug, Default)]
pub struct MemoryHost {
    pub now_ms: u64,
    pub route: EnvoyRoute,
    pub route_metadata: Option<String>,
    /// Stands for randomness. Hosts that play different replicas need different ones.
    pub seed: u64,
    pub oracle: Option<CheckStub>,
    /// By what the config calls them.
    pub secrets: HashMap<String, Rc<str>>,
    properties: HashMap<Property, Vec<u8>>,
    shared: RefCell<HashMap<String, VersionedValue>>,
}

impl MemoryHost {
    /// A proxy that received the request on `port`.
    pub fn new(port: u16, now_ms: u64) -> Self {
        let mut host = Self { now_ms, ..Self::default() };
        host.set(Property::DestinationPort, u64::from(port).to_le_bytes());
        host
    }

    pub fn set(&mut self, property: Property, value: impl AsRef<[u8]>) {
        self.properties.insert(property, value.as_ref().to_vec());
    }

    /// The bytes that shared memory holds, keys included.
    pub fn shared_bytes(&self) -> usize {
        self.shared.borrow().iter().map(|(key, shared)| key.len() + shared.value.len()).sum()
    }
}

impl Host for MemoryHost {
    fn now_ms(&self) -> u64 {
        self.now_ms
    }

    fn random(&self) -> [u8; 16] {
        (u128::from(self.seed) << 64 | u128::from(self.now_ms)).to_le_bytes()
    }

    fn route(&self) -> EnvoyRoute {
        self.route.clone()
    }

    fn route_metadata(&self) -> Option<Vec<u8>> {
        self.route_metadata.clone().map(String::into_bytes)
    }

    fn property(&self, property: Property) -> Option<Vec<u8>> {
        self.properties.get(&property).cloned()
    }

    fn load(&self, key: &str) -> VersionedValue {
        self.shared.borrow().get(key).cloned().unwrap_or_default()
    }

    fn store(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        let mut shared = self.shared.borrow_mut();
        let entry = shared.entry(key.to_owned()).or_default();
        let unchanged = entry.version == version;
        if unchanged {
            *entry =
                VersionedValue { value: value.to_vec(), version: Some(version.unwrap_or(0).wrapping_add(1)) };
        }
        unchanged
    }

    fn verify(&self, _hash: &str, _public_key: &[u8], _signature: &[u8], _text: &[u8]) -> Option<bool> {
        None
    }

    fn secret(&self, id: &str) -> Option<Rc<str>> {
        self.secrets.get(id).cloned()
    }

    fn ask(&self, check: &str, arguments: &Value) -> Option<Answer<Value>> {
        self.oracle.as_ref().map(|CheckStub(respond)| respond(check, arguments))
    }
}
