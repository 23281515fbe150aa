//! Postern on manifests in files: the commands, and real Envoy. `case_NN` names a field report.

mod api_keys;
mod bad_requests;
mod cli;
mod edges;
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
mod review;
mod run;
mod signing_keys;
mod tenancy;
mod upstream;
mod x509;
