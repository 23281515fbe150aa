//! A host that can vouch for any signature, and that shows what is written to shared memory.

use std::cell::RefCell;
use std::collections::BTreeSet;

use postern_filter::engine::{EnvoyRoute, Host, MemoryHost, Property, VersionedValue};

use crate::setup::NOW_MS;

pub(crate) struct FuzzHost {
    pub(crate) memory: MemoryHost,
    /// A fuzzer cannot sign, so this is its only way to what is read after the signature.
    pub(crate) accepts_signatures: bool,
    pub(crate) written_keys: RefCell<BTreeSet<String>>,
}

impl FuzzHost {
    pub(crate) fn new() -> Self {
        let mut memory = MemoryHost::new(80, NOW_MS);
        memory.set(Property::PeerAddress, "10.0.0.1:4000");
        Self { memory, accepts_signatures: false, written_keys: RefCell::default() }
    }
}

impl Host for FuzzHost {
    fn now_ms(&self) -> u64 {
        self.memory.now_ms()
    }

    fn random(&self) -> [u8; 16] {
        self.memory.random()
    }

    fn route(&self) -> EnvoyRoute {
        self.memory.route()
    }

    fn route_metadata(&self) -> Option<Vec<u8>> {
        self.memory.route_metadata()
    }

    fn property(&self, property: Property) -> Option<Vec<u8>> {
        self.memory.property(property)
    }

    fn load(&self, key: &str) -> VersionedValue {
        self.memory.load(key)
    }

    fn store(&self, key: &str, value: &[u8], version: Option<u32>) -> bool {
        self.written_keys.borrow_mut().insert(key.to_owned());
        self.memory.store(key, value, version)
    }

    fn verify(&self, _hash: &str, _public_key: &[u8], _signature: &[u8], _text: &[u8]) -> Option<bool> {
        self.accepts_signatures.then_some(true)
    }
}
