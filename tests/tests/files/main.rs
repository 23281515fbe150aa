//! Postern on manifests in files: the commands, and real Envoy. `case_NN` names a field report.

mod api_keys;
mod bad_requests;
mod cli;
mod containment;
mod edges;
mod field;
mod generated;
mod golden;
mod grpc;
mod kuadrant;
mod limits;
mod merging;
mod mtls;
mod plain_envoy;
mod pod_addresses;
mod reading;
mod recorded;
mod rego;
mod review;
mod run;
mod signing_keys;
mod suite;
mod tenancy;
mod upstream;
mod warnings;
mod x509;
