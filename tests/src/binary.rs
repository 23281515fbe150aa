//! Runs the `postern` binary to its end.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// `POSTERN_BIN`, or the binary that was built with the tests.
pub fn path() -> PathBuf {
    let beside_tests = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("postern");
    let path = std::env::var_os("POSTERN_BIN").map_or_else(beside_tests, PathBuf::from);
    assert!(path.exists(), "{} is missing; `make test` builds it", path.display());
    path
}

pub(crate) fn command() -> Command {
    Command::new(path())
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, of a command that must have succeeded.
    #[track_caller]
    pub fn text(self) -> String {
        assert_eq!(self.code, 0, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.text()).unwrap()
    }
}

pub fn postern(arguments: &[&str]) -> Output {
    postern_with_input(arguments, "")
}

pub fn postern_with_input(arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
    finish(command().args(arguments), input)
}

/// With a cap on the process's heap.
pub fn postern_within(kibibytes: u32, arguments: &[&str]) -> Output {
    let script = format!("ulimit -d {kibibytes} && exec \"$@\"");
    finish(Command::new("sh").args(["-c", &script, "sh"]).arg(command().get_program()).args(arguments), "")
}

/// A script of `tests/clients`. It gets no proxy and no provider's key from the environment.
pub fn python(script: &str) -> Command {
    let mut command = Command::new(crate::repository(".tools/python/bin/python"));
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .arg("-B")
        .arg(crate::repository("tests/clients").join(script));
    command
}

/// Runs any program to its end.
pub fn finish(command: &mut Command, input: impl AsRef<[u8]>) -> Output {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that fails early does not read its input.
    child.stdin.take().unwrap().write_all(input.as_ref()).ok();
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { code: output.status.code().unwrap(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}
