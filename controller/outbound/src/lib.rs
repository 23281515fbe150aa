//! Everything that Postern does on a policy's behalf outside its own process: fetching issuers' keys, calling other
//! services, running Rego, and asking registries for the module.

mod error;
pub mod external;
pub mod http;
pub mod image;
pub mod jwks;
pub mod rego;

pub use error::CallError;
