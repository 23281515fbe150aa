//! Runs Rego. A program is a tenant's input, so it runs in a child process that can be killed, and has little memory.

mod built_ins;
mod catch_up;
mod child;

pub(crate) use built_ins::names as built_in_names;
pub(crate) use child::serve;

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Semaphore;

use crate::api::spec::RegoVersion;

/// The hidden command that is the child.
pub(crate) const COMMAND: &str = "rego-child";
const TIME_LIMIT: Duration = Duration::from_secs(1);
/// For a step that the engine cannot interrupt, and for the child to start.
const KILL_AFTER: Duration = Duration::from_secs(4);
const MAX_CHILDREN: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Program {
    pub(crate) text: String,
    pub(crate) version: RegoVersion,
    pub(crate) all_values: bool,
}

/// Without an input, the program is only checked.
#[derive(Serialize, Deserialize)]
pub(crate) struct Job<P = Arc<Program>> {
    pub(crate) program: P,
    pub(crate) input: Option<Json>,
}

/// What a program that allows gives: true, or all its values. An error can quote the input.
pub(crate) type Evaluation = Result<Option<Json>, Fault>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0}")]
    Error(String),
    #[error("it takes over {} s, or too much memory", TIME_LIMIT.as_secs())]
    TooCostly,
    #[error("Rego cannot be run: {0}")]
    Unavailable(String),
}

impl Fault {
    /// Time is measured by the clock, so a machine that is short of CPU looks the same as a slow program.
    pub(crate) fn may_pass(&self) -> bool {
        !matches!(self, Self::Error(_))
    }
}

/// By the digest of a program and an input.
pub(crate) type Verdicts = HashMap<[u8; 32], Result<bool, Fault>>;
/// The verdicts that a compilation has looked for, each with the way to get it if it was missing, or is a
/// fault that may pass.
pub(crate) type Consulted = HashMap<[u8; 32], Option<Job>>;

#[derive(Default)]
pub(crate) struct Sandbox {
    children: Arc<Children>,
    backlog: tokio::sync::Mutex<catch_up::Backlog>,
}

struct Children {
    idle: Mutex<Vec<Runner>>,
    places: Semaphore,
}

struct Runner {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Default for Children {
    fn default() -> Self {
        Self { idle: Mutex::default(), places: Semaphore::new(MAX_CHILDREN) }
    }
}

impl Runner {
    fn start() -> std::io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg(COMMAND)
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        let mut child = command.spawn()?;
        let (input, output) =
            child.stdin.take().zip(child.stdout.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
        Ok(Self { child, input, output: BufReader::new(output) })
    }

    async fn run(&mut self, job: Job<&Program>) -> Option<Evaluation> {
        let mut answer = String::new();
        self.input.write_all((serde_json::to_string(&job).ok()? + "\n").as_bytes()).await.ok()?;
        self.output.read_line(&mut answer).await.ok()?;
        serde_json::from_str(&answer).ok()
    }
}

impl Children {
    async fn evaluate(&self, program: &Program, input: Option<Json>) -> Evaluation {
        let _place = self.places.acquire().await;
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle().retain_mut(|runner| matches!(runner.child.try_wait(), Ok(None)));
        let waiting = idle().pop();
        let mut runner =
            waiting.map_or_else(Runner::start, Ok).map_err(|error| Fault::Unavailable(error.to_string()))?;
        let answer = tokio::time::timeout(KILL_AFTER, runner.run(Job { program, input })).await;
        let evaluation = answer.ok().flatten().ok_or(Fault::TooCostly)?;
        idle().push(runner);
        evaluation
    }
}

impl Sandbox {
    pub(crate) async fn evaluate(&self, program: &Program, input: Option<Json>) -> Evaluation {
        self.children.evaluate(program, input).await
    }
}
