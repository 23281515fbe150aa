//! Issuers' signing keys. A module cannot call a URL, so they are fetched here and put in its config.

mod fetch;
mod refetch;
mod refresh;

pub(crate) use fetch::discovery_url;
pub use refetch::Refetcher;
pub use refresh::Refresher;
