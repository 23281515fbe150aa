//! Chromium logs in at a real OpenID provider, through two replicas of real Envoy.

use std::process::Command;

use postern_tests::manifest::written;
use postern_tests::{Folder, Hub, Process, Run, Valkey, free_port, python, repository};

struct Site {
    provider: Process,
    run: Run,
    hubs: Vec<Hub>,
    folder: Folder,
}

impl Site {
    /// `policy` names the provider as the example does.
    fn start(policy: &str, hub_flags: &[&str]) -> Self {
        let (port, gateway) = (
            free_port().to_string(),
            std::fs::read_to_string(repository("examples/login/gateway.yaml")).unwrap(),
        );
        let folder =
            Folder::with(&[("gateway.yaml", &gateway), ("policy.yaml", &policy.replace("9400", &port))]);
        let hubs = Vec::from([(); 2].map(|()| Hub::with(&[&["-f", folder.path()], hub_flags].concat())));
        let secret = hubs[0].secret_file();
        let run = Run::start(&[
            "-f",
            folder.path(),
            "--replicas",
            "2",
            "--secret-file",
            &secret,
            "--hub",
            &hubs[0].url,
            "--hub",
            &hubs[1].url,
        ]);

        let mut node = Command::new("node");
        node.arg(repository("examples/provider/provider.js")).arg(&port).args(Self::urls(&run));
        let mut provider = Process::spawn(node.envs([("TOKEN_SECONDS", "4"), ("EXTRA_GROUPS", "200")]));
        provider.wait_until("the provider", |provider| provider.log().contains("ready").then_some(()));
        Self { provider, run, hubs, folder }
    }

    fn urls(run: &Run) -> Vec<String> {
        run.ports.iter().map(|port| format!("http://127.0.0.1:{port}")).collect()
    }

    fn browse(&self, flow: &str) -> Process {
        Process::spawn(
            python("login.py").arg(flow).args(Self::urls(&self.run)).arg(self.folder.file("restarted")),
        )
    }
}

#[test]
fn a_browser_logs_in_stays_in_across_refreshes_and_a_restart_of_the_hubs_and_logs_out() {
    let (policy, store) =
        (std::fs::read_to_string(repository("examples/login/policy.yaml")).unwrap(), Valkey::start());
    let mut site = Site::start(&policy, &["--store", &store.url]);
    let mut browser = site.browse("oidc");

    browser.wait_until("the login", |browser| browser.log().contains("restart the hub").then_some(()));
    for hub in &mut site.hubs {
        hub.restart(None);
    }
    site.folder.write("restarted", "");
    browser.wait_for_log("passed", 1);

    let log = site.provider.log();
    assert_eq!(log.matches("granted authorization_code").count(), 1);
    assert!(log.matches("granted refresh_token").count() >= 3, "{log}");
}

#[test]
fn kuadrants_oidc_policy_logs_a_browser_in_with_a_client_that_has_no_secret() {
    let spec = "spec: {targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: tools},
        provider: {issuerURL: 'http://127.0.0.1:9400', clientID: public}}";
    let site =
        Site::start(&written("extensions.kuadrant.io/v1alpha1", "OIDCPolicy", "office/login", spec), &[]);

    site.browse("kuadrant").wait_for_log("passed", 1);

    let unasked = site.run.send(&postern_tests::post("/api", "{}"));
    assert_eq!(unasked.status, 302);
}
