//! The controller, with the permissions and the arguments that the chart gives it.

use std::path::Path;
use std::process::Command;

use crate::{Admin, Kubernetes, Process, binary, documents, eventually, finish, free_port, repository};

/// The chart, rendered.
pub struct Chart(pub String);

impl Chart {
    /// `values` are as for `helm --set`.
    pub fn render(values: &[&str]) -> Self {
        Self::render_from(&repository("deploy/chart"), values)
    }

    pub(crate) fn render_from(folder: &Path, values: &[&str]) -> Self {
        let mut helm = Command::new("helm");
        helm.args(["template", "postern", "--namespace", "postern-system"]).arg(folder);
        Self(finish(helm.args(values.iter().flat_map(|value| ["--set", value])), "").text())
    }

    /// With a module that is no placeholder.
    pub fn install(cluster: &Kubernetes, values: &[&str]) -> Self {
        let chart = Self::render(&[&["module.repository=registry.test/postern-filter"], values].concat());
        cluster.apply(&chart.0);
        chart
    }

    /// Runs what the Deployment would, except that it listens on loopback and has a short lease.
    pub fn spawn(&self, cluster: &Kubernetes) -> Controller {
        self.spawn_program(&binary::path(), cluster)
    }

    pub(crate) fn spawn_program(&self, program: &Path, cluster: &Kubernetes) -> Controller {
        let deployment =
            documents(&self.0).into_iter().find(|object| object["kind"] == "Deployment").unwrap();
        let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
        let (http, hub_port) = (Admin(free_port()), free_port());
        // A test of the webhook gives it the address of its Service.
        let arguments =
            arguments.iter().filter(|argument| !argument.to_string().contains("--webhook-listen=0.0.0.0"));
        let arguments = arguments.map(|argument| {
            argument
                .as_str()
                .unwrap()
                .replace("0.0.0.0:8081", &format!("127.0.0.1:{}", http.0))
                .replace("0.0.0.0:8082", &format!("127.0.0.1:{hub_port}"))
        });
        let mut command = Command::new(program);
        command.env("POD_IP", "127.0.0.1");
        command.env("KUBECONFIG", cluster.kubeconfig("controller")).args(arguments).arg("--lease-seconds=4");
        Controller { process: Process::spawn(&mut command), http, hub_port }
    }

    /// Returns once it is ready.
    pub fn start(&self, cluster: &Kubernetes) -> Controller {
        let mut controller = self.spawn(cluster);
        controller.process.wait_until("readiness", |_| controller.http.try_get("/readyz"));
        controller
    }
}

pub struct Controller {
    pub process: Process,
    pub http: Admin,
    pub hub_port: u16,
}

impl Controller {
    /// The sum of the samples whose lines start with `postern_<start>`.
    pub fn metric(&self, start: &str) -> f64 {
        let text = self.http.try_get("/metrics").unwrap_or_default();
        let samples = text.lines().filter(|line| line.starts_with(&format!("postern_{start}")));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// Makes the leader reconcile, by a change that no config or status shows, and waits until it has no more to write.
    #[track_caller]
    pub fn settle(&self, cluster: &Kubernetes) {
        // Twice, because the first reconcile may have begun before an earlier change.
        for _ in 0..2 {
            let before = self.metric("reconcile_seconds_count");
            cluster.patch(
                "namespaces/postern-system",
                &serde_json::json!({"metadata": {"labels": {"nudge": free_port().to_string()}}}),
            );
            eventually("a reconcile", || (self.metric("reconcile_seconds_count") > before).then_some(()));
            eventually("the statuses", || (self.metric("pending_statuses") == 0.0).then_some(()));
        }
    }
}
