//! Postern on real istiod and its agent. `make test-istio` runs these, one at a time.

mod differential;
mod operations;
mod scenarios;
mod whole_path;
