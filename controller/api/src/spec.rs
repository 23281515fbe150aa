//! The fields of Postern's resources, as users write them. Their doc comments become the CRDs' descriptions.
//!
//! Kuadrant's dialects are read into the same types. Fields that only v1beta2 has are left out of the
//! schema, and lowering refuses them in any other version.

mod auth;
mod authentication;
mod common;
mod credentials;
mod external;
mod key_set;
mod limit;
mod listeners;
mod plan;
mod tenancy;

pub use auth::*;
pub use authentication::*;
pub use common::*;
pub use credentials::*;
pub use external::*;
pub use key_set::*;
pub use limit::*;
pub use listeners::*;
pub use plan::*;
pub use tenancy::*;
