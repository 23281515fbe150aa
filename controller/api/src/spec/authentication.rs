//! The fields of each authentication method. The compiler and the filter have a file of the same name for each.

mod api_key;
mod basic;
mod external;
mod hmac;
mod jwt;
mod oidc;
mod x509;

pub use api_key::*;
pub use basic::*;
pub use external::*;
pub use hmac::*;
pub use jwt::*;
pub use oidc::*;
pub use x509::*;
