//! API keys, from the selectors that find them to the config's sets and the hub's tables.
//!
//! ```text
//! search ─► key (a view of a Secret's or a set's) ─► claims (one holder for each digest) ─► projection ─► config
//!                                                                                                   └──► table
//! ```

mod claims;
mod holders;
mod key;
mod placement;
mod projection;
mod search;
mod table;

pub use holders::{HeldKey, keys_named_like, keys_of, with_only_keys};
pub(crate) use key::{Key, Section};
pub(crate) use placement::{Placement, PlannedKeys, User};
pub(crate) use projection::Projection;
pub(crate) use search::{Search, Secrets};
pub(crate) use table::KeyTables;
pub use table::{KeyShard, KeyTable};
