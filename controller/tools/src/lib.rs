//! What the commands do with manifests: reading them, explaining and testing requests, comparing and migrating
//! policies, and running a local Envoy.

pub mod coverage;
pub mod envoy;
pub mod explain;
pub mod keys;
pub mod manifests;
pub mod migrate;
pub mod policy_test;
pub mod starter;
pub mod tenant_report;
pub mod usage_report;
