//! The JSON that the filter exchanges with the controller and the hub.
//!
//! serde makes much code for these types, and no ordinary request runs it. Generic code is compiled with the crate that
//! uses it, so the uses stand here, where the module's profile can ask for the least size.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

use postern_shared::config::{Config, Jwk};
use postern_shared::expr::Value;
use postern_shared::hub::{
    CheckReply, CheckRequest, KeysReply, KeysRequest, PodsReply, PodsRequest, SecretsReply, SecretsRequest,
    Sync, SyncReply, api_keys, usage,
};
use serde::Deserialize;

/// What is left to read of a config in another format.
#[derive(Deserialize)]
pub struct Versioned {
    pub version: u32,
}

pub trait FromJson: Sized {
    fn from_json(json: &[u8]) -> serde_json::Result<Self>;
}

pub trait ToJson {
    fn to_json(&self) -> serde_json::Result<Vec<u8>>;
}

macro_rules! read {
    ($($message:ty),*) => {$(
        impl FromJson for $message {
            #[inline(never)]
            fn from_json(json: &[u8]) -> serde_json::Result<Self> {
                serde_json::from_slice(json)
            }
        }
    )*};
}

macro_rules! written {
    ($($message:ty),*) => {$(
        impl ToJson for $message {
            #[inline(never)]
            fn to_json(&self) -> serde_json::Result<Vec<u8>> {
                serde_json::to_vec(self)
            }
        }
    )*};
}

read!(Config, Versioned);
read!(CheckReply<Value>, KeysReply, Vec<Jwk>, PodsReply, SecretsReply, SyncReply, api_keys::Reply);
written!(
    CheckRequest<&Value>,
    KeysRequest,
    PodsRequest,
    SecretsRequest,
    Sync,
    api_keys::Request,
    usage::Report
);
