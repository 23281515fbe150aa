//! Types the commands of a page of the manual into a shell, and compares what they print with what the page shows.

use std::ffi::OsString;
use std::process::Command;

use crate::{Folder, Process, binary, finish, repository};

/// In a page, this stands for any text.
const WILDCARD: char = '…';

/// One command of a `console` block.
pub struct Example {
    pub command: String,
    /// Lines that the command prints, in this order. It may print others too.
    output: Vec<String>,
}

impl Example {
    /// Returns the examples of a page, given by its path in the repository.
    pub fn all_in(page: &str) -> Vec<Self> {
        let text = std::fs::read_to_string(repository(page)).unwrap();
        let mut examples: Vec<Self> = Vec::new();
        for block in text.split("```console\n").skip(1) {
            for line in block.lines().take_while(|line| *line != "```") {
                if let Some(command) = line.strip_prefix("$ ") {
                    examples.push(Self { command: command.to_owned(), output: Vec::new() });
                    continue;
                }
                let example = examples.last_mut().expect("a block starts with a command");
                if example.command.ends_with('\\') {
                    example.command.extend(["\n", line]);
                } else {
                    example.output.push(line.to_owned());
                }
            }
        }
        examples
    }

    fn is_shown_in(&self, printed: &str) -> bool {
        let mut lines = printed.lines();
        self.output.iter().all(|expected| lines.any(|line| matches(expected, line)))
    }
}

/// The `yaml` blocks of a page, as one file.
pub fn manifests_in(page: &str) -> String {
    let text = std::fs::read_to_string(repository(page)).unwrap();
    let blocks = text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.collect::<Vec<_>>().join("---\n")
}

fn matches(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once(WILDCARD) else { return pattern == line };
    let Some(line) = line.strip_prefix(start) else { return false };
    (0..=line.len()).filter_map(|index| line.get(index..)).any(|tail| matches(rest, tail))
}

/// A shell in an empty folder, with `postern` on its `PATH`.
pub struct Terminal {
    /// The commands that run until they are stopped.
    servers: Vec<Process>,
    /// The `export` commands so far, since each command gets a shell of its own.
    exports: Vec<String>,
    path: OsString,
    folder: Folder,
}

impl Terminal {
    pub fn open() -> Self {
        let binaries = binary::path().parent().unwrap().to_owned();
        let inherited = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths([binaries].into_iter().chain(std::env::split_paths(&inherited)));
        Self { servers: Vec::new(), exports: Vec::new(), path: path.unwrap(), folder: Folder::with(&[]) }
    }

    pub fn save(&self, name: &str, text: &str) {
        self.folder.write(name, text);
    }

    pub fn export(&mut self, name: &str, value: &str) {
        self.exports.push(format!("export {name}='{value}'"));
    }

    #[track_caller]
    pub fn type_in(&mut self, example: &Example) {
        if example.command.starts_with("export ") {
            self.exports.push(example.command.clone());
        } else if example.command.starts_with("postern run ") {
            let mut server =
                Process::spawn(&mut self.shell(&format!("exec {}", example.command))).stopped_gently();
            server.wait_until(&example.command, |server| example.is_shown_in(&server.log()).then_some(()));
            self.servers.push(server);
        } else {
            let output = finish(&mut self.shell(&format!("exec 2>&1\n{}", example.command)), "");
            assert!(
                output.code == 0 && example.is_shown_in(&output.stdout),
                "{}\n{}",
                example.command,
                output.stdout
            );
        }
    }

    fn shell(&self, command: &str) -> Command {
        let mut shell = Command::new("bash");
        shell.current_dir(self.folder.path()).env("PATH", &self.path);
        shell.args(["-e", "-c", &format!("{}\n{command}", self.exports.join("\n"))]);
        shell
    }
}
