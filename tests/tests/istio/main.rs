//! Postern on real control planes. `make test-istio` and `make test-envoy-gateway` run these, one at a time.

mod bodies;
mod differential;
mod envoy_gateway;
mod ingress;
mod migration;
mod operations;
mod private_channel;
mod scenarios;
mod under_load;
mod upgrade;
mod waypoint;
mod whole_path;
