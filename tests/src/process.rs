//! A child process that ends with its test.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::eventually;

/// Istio takes these without asking.
const ISTIO_PORTS: std::ops::Range<u16> = 15_000..15_100;

pub struct Process {
    name: String,
    child: Child,
    /// Standard output and standard error, as they came.
    log: Arc<Mutex<String>>,
    on_drop: Signal,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().to_string_lossy().into_owned();
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned
            .unwrap_or_else(|error| panic!("cannot start {name}, which `make test` installs: {error}"));
        let log = Arc::<Mutex<String>>::default();
        let streams: [Box<dyn Read + Send>; 2] =
            [Box::new(child.stdout.take().unwrap()), Box::new(child.stderr.take().unwrap())];
        for stream in streams {
            let log = log.clone();
            std::thread::spawn(move || {
                for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
                    log.lock().unwrap().extend([&*String::from_utf8_lossy(&line), "\n"]);
                }
            });
        }
        Self { name, child, log, on_drop: Signal::KILL }
    }

    /// For a process that has children of its own to stop.
    pub fn stopped_gently(mut self) -> Self {
        self.on_drop = Signal::TERM;
        self
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Waits until the log has `text` that many times.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str, times: usize) {
        eventually(text, || (self.log().matches(text).count() >= times).then_some(()));
    }

    /// Polls `probe`, and fails at once if the process ends.
    #[track_caller]
    pub fn wait_until<T>(&mut self, what: &str, mut probe: impl FnMut(&Self) -> Option<T>) -> T {
        eventually(what, || {
            assert_eq!(self.child.try_wait().unwrap(), None, "{} ended before: {what}", self.name);
            probe(self)
        })
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        if self.child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop(self.on_drop);
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "--- the end of {}'s log ---\n{}",
                self.name,
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}

/// Below the range from which the system gives ports to clients, and never the same twice in a row,
/// so that it is still free when a server takes it.
pub fn free_port() -> u16 {
    static NEXT: Mutex<Option<u16>> = Mutex::new(None);
    let mut next = NEXT.lock().unwrap();
    let start = next.unwrap_or(10_000 + (std::process::id() % 20) as u16 * 1000);
    let mut ports = (start..32_000).filter(|port| !ISTIO_PORTS.contains(port));
    let port = ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
    *next = Some(port + 1);
    port
}

/// Of all a process's living threads.
pub fn cpu_time(id: u32) -> Duration {
    let threads = crate::entries(format!("/proc/{id}/task").as_ref());
    let stats = threads.iter().filter_map(|thread| std::fs::read_to_string(thread.join("schedstat")).ok());
    Duration::from_nanos(stats.map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap()).sum())
}

pub fn resident_bytes(id: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() * 1024
}

pub fn children_of(id: u32) -> Vec<Pid> {
    let threads = crate::entries(format!("/proc/{id}/task").as_ref());
    let children = threads.iter().filter_map(|thread| std::fs::read_to_string(thread.join("children")).ok());
    let children: String = children.collect();
    children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().unwrap())).collect()
}
