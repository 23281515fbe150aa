//! Runs Rego. A program is a tenant's input, so it runs in a child process that can be killed, and has little memory.

mod built_ins;
mod catch_up;
mod child;

pub use child::serve;

use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use postern_compiler::model::rego::{Evaluation, Fault, Job, Program};
use serde_json::Value as Json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Semaphore;

/// The hidden command that is the child.
pub const COMMAND: &str = "rego-child";
/// For a step that the engine cannot interrupt, and for the child to start.
const KILL_AFTER: Duration = Duration::from_secs(4);
const MAX_CHILDREN: usize = 3;

#[derive(Default)]
pub struct Sandbox {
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
    pub async fn evaluate(&self, program: &Program, input: Option<Json>) -> Evaluation {
        self.children.evaluate(program, input).await
    }
}
