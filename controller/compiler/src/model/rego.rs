//! Rego programs, and their verdicts. The compiler only asks for verdicts; a sandbox elsewhere works them out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use postern_api::spec::RegoVersion;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub const TIME_LIMIT: Duration = Duration::from_secs(1);

/// Every function that a program can call without defining it. A test of the sandbox keeps the list true.
pub fn built_in_names() -> Vec<&'static str> {
    include_str!("rego/built_ins.txt").split_whitespace().collect()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Program {
    pub text: String,
    pub version: RegoVersion,
    pub all_values: bool,
}

/// Without an input, the program is only checked.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job<P = Arc<Program>> {
    pub program: P,
    pub input: Option<Json>,
}

/// What a program that allows gives: true, or all its values. An error can quote the input.
pub type Evaluation = Result<Option<Json>, Fault>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Error(String),
    #[error("it takes over {} s, or too much memory", TIME_LIMIT.as_secs())]
    TooCostly,
    #[error("Rego cannot be run: {0}")]
    Unavailable(String),
}

impl Fault {
    /// Time is measured by the clock, so a machine that is short of CPU looks the same as a slow program.
    pub fn may_pass(&self) -> bool {
        !matches!(self, Self::Error(_))
    }
}

/// By the digest of a program and an input.
pub type Verdicts = HashMap<[u8; 32], Result<bool, Fault>>;
/// The verdicts that a compilation has looked for, each with the way to get it if it was missing, or is a
/// fault that may pass.
pub type Consulted = HashMap<[u8; 32], Option<Job>>;
