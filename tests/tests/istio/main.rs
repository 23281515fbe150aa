//! Postern on real istiod and its agent. `make test-istio` runs these, one at a time.

mod differential;
mod scenarios;
mod whole_path;
