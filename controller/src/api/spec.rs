//! The fields of Postern's resources, as users write them. Their doc comments become the CRDs' descriptions.
//!
//! Kuadrant's dialects are read into the same types. Fields that only v1beta2 has are left out of the
//! schema, and lowering refuses them in any other version.

mod auth;
mod common;
mod limit;
mod outside;
mod tenancy;

pub(crate) use auth::*;
pub(crate) use common::*;
pub(crate) use limit::*;
pub(crate) use outside::*;
pub(crate) use tenancy::*;
