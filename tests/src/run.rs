//! `postern run`, as a test's gateway.

use rustix::process::Pid;

use crate::{Admin, Folder, Process, Request, Response, binary, eventually, free_port};

pub struct Run {
    pub process: Process,
    /// The first listener's, for each replica.
    pub ports: Vec<u16>,
    /// The first replica's.
    pub admin: Admin,
}

impl Run {
    /// Returns once every replica is ready.
    pub fn start(arguments: &[&str]) -> Self {
        let replicas = arguments
            .iter()
            .position(|it| *it == "--replicas")
            .map_or(1, |at| arguments[at + 1].parse().unwrap());
        let mut command = binary::command();
        command.args(["run", "--port", &free_port().to_string()]).args(arguments);
        if !arguments.contains(&"--workers") {
            command.args(["--workers", "1"]);
        }
        let mut process = Process::spawn(&mut command).stopped_gently();
        let ports = process.wait_until("ready", |process| {
            Some(printed_ports(process, "ready ")).filter(|ports| ports.len() == replicas)
        });
        Self { admin: Admin(printed_ports(&process, "admin ")[0]), process, ports }
    }

    pub fn on(folder: &Folder) -> Self {
        Self::start(&["-f", folder.path()])
    }

    /// `postern usage` or `postern limits`, with the flags that `run` has printed for its own hub.
    pub fn ask(&self, command: &str, flags: &[&str]) -> crate::Output {
        let printed = self.printed("counters: postern limits ");
        crate::postern(&[&[command], &Vec::from_iter(printed.split(' '))[..], flags].concat())
    }

    /// The rest of the first line that starts so.
    #[track_caller]
    pub fn printed(&self, start: &str) -> String {
        eventually(start, || {
            Some(self.process.log().lines().find_map(|line| line.strip_prefix(start))?.to_owned())
        })
    }

    pub fn admins(&self) -> Vec<Admin> {
        printed_ports(&self.process, "admin ").into_iter().map(Admin).collect()
    }

    pub fn envoy_ids(&self) -> Vec<Pid> {
        crate::children_of(self.process.id())
    }

    /// Where the first replica serves a listener's port.
    pub fn port_of_listener(&self, name: &str) -> u16 {
        let (log, start) = (self.process.log(), format!("listener {name} "));
        let line = log.lines().find(|line| line.starts_with(&start)).unwrap();
        line.rsplit(':').next().unwrap().parse().unwrap()
    }

    pub fn port_of(&self, listener_port: u16) -> u16 {
        eventually("the listener", || {
            printed_ports(&self.process, &format!("(port {listener_port}) ")).first().copied()
        })
    }

    #[track_caller]
    pub fn send(&self, request: &Request) -> Response {
        request.send(self.ports[0])
    }

    #[track_caller]
    pub fn status(&self, request: &Request) -> u16 {
        self.send(request).status
    }

    #[track_caller]
    pub fn wait_for_status(&self, request: &Request, status: u16) -> Response {
        eventually(&format!("status {status}"), || {
            Some(self.send(request)).filter(|response| response.status == status)
        })
    }

    /// Makes a change to the files, and waits until Envoy has been given it.
    #[track_caller]
    pub fn reload<T>(&self, change: impl FnOnce() -> T) {
        let before = self.process.log().matches("reloaded\n").count();
        change();
        self.process.wait_for_log("reloaded\n", before + 1);
    }
}

/// The ports at the ends of the lines that have `marker`.
fn printed_ports(process: &Process, marker: &str) -> Vec<u16> {
    process
        .log()
        .lines()
        .filter(|line| line.contains(marker) && !line.starts_with(char::is_numeric))
        .filter_map(|line| line.rsplit_once("127.0.0.1:")?.1.parse().ok())
        .collect()
}
