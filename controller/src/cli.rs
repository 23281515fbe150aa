//! The command line. Exit status: 0 fine, 1 the input has errors, 2 wrong usage.

mod check;
mod compile;
mod controller;
mod diff;
mod doctor;
mod envoy_flags;
mod examples;
mod explain;
mod hub;
mod image;
mod init;
mod input;
mod keys;
mod limits;
mod migrate;
mod run;
mod run_folder;
mod schema;
mod tenants;
mod test;
mod topology;
mod ui;
mod usage;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::{CommandFactory as _, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Authentication, rate limits and namespace isolation inside Envoy and Istio gateways
#[derive(Parser)]
#[command(name = "postern", version, after_help = examples::POSTERN)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a small set of manifests and a test suite to start from
    #[command(after_help = examples::INIT)]
    Init(init::Args),
    /// Find the errors in manifests
    #[command(after_help = examples::CHECK)]
    Check(check::Args),
    /// Turn manifests into a WasmPlugin, the filter's config, an Envoy config, or statuses
    #[command(after_help = examples::COMPILE)]
    Compile(compile::Args),
    /// Say what happens to one request, and why. Without -f, it reads the cluster
    #[command(after_help = examples::EXPLAIN)]
    Explain(explain::Args),
    /// Run requests against manifests, and compare their verdicts with those expected
    #[command(after_help = examples::TEST)]
    Test(test::Args),
    /// Show which routes gain, lose or change protection between two sets of manifests
    #[command(after_help = examples::DIFF)]
    Diff(diff::Args),
    /// Draw Gateways, routes and the policies in force. Without -f, it reads the cluster
    #[command(after_help = examples::TOPOLOGY)]
    Topology(topology::Args),
    /// Enforce manifests in a local Envoy, reloading when they change
    #[command(after_help = examples::RUN)]
    Run(run::Args),
    /// Enforce a cluster's policies on its Istio gateways
    #[command(after_help = examples::CONTROLLER)]
    Controller(controller::Args),
    /// Check a cluster's install, and say how to mend what is wrong
    #[command(after_help = examples::DOCTOR)]
    Doctor(doctor::Args),
    /// Lease quota to gateways' replicas, so that limits hold across them
    #[command(after_help = examples::HUB)]
    Hub(hub::Args),
    /// Issue, list, rotate, revoke and import API keys. Without -f, it uses the cluster
    #[command(subcommand, after_help = examples::KEYS)]
    Keys(keys::Command),
    /// List a Gateway's live counters, most used first, or reset one
    #[command(after_help = examples::LIMITS)]
    Limits(limits::Args),
    /// Show who has used what on a Gateway: requests, refusals, tokens and cost
    #[command(after_help = examples::USAGE)]
    Usage(usage::Args),
    /// Serve a read-only console on loopback: routes, refusals, subjects and tenants. Without -f, it reads the cluster
    #[command(after_help = examples::UI)]
    Ui(ui::Args),
    /// Show each Tenant's namespaces, and who may call whom. Without -f, it reads the cluster
    #[command(after_help = examples::TENANTS)]
    Tenants(tenants::Args),
    /// Rewrite Kuadrant's, Istio's or Envoy Gateway's policies as Postern's, and list where Postern behaves differently
    #[command(after_help = examples::MIGRATE)]
    Migrate(migrate::Args),
    #[command(name = postern_outbound::rego::COMMAND, hide = true)]
    RegoChild,
    /// Print the script that completes commands in a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the CustomResourceDefinitions
    #[command(after_help = examples::CRDS)]
    Crds,
    /// Print a JSON Schema of the policies or of test suites, for editors
    #[command(after_help = examples::SCHEMA)]
    Schema(schema::Args),
    /// Build or push the module's OCI image
    #[command(subcommand, after_help = examples::IMAGE)]
    Image(image::Command),
    /// Write the Wasm module to a file
    #[command(after_help = examples::MODULE)]
    Module {
        /// The file, or - for standard output
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        #[command(flatten)]
        choice: crate::module::ModuleChoice,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TextOrJson {
    Text,
    Json,
}

/// A mistake in the command line that shows only once the input has been read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// The input has errors, which have been printed.
#[derive(Debug, thiserror::Error)]
#[error("the input has errors")]
struct Reported;

/// Runs the `postern` command with this process's arguments.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    #[expect(deprecated, reason = "kube uses ring too, and the alternative needs a long C build")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(execute(command))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<Reported>() => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}

async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Init(args) => init::execute(&args),
        Command::Schema(args) => schema::execute(&args),
        Command::Check(args) => check::execute(&args).await,
        Command::Migrate(args) => migrate::execute(&args).await,
        Command::RegoChild => postern_outbound::rego::serve(),
        Command::Compile(args) => compile::execute(args).await,
        Command::Explain(args) => explain::execute(args).await,
        Command::Controller(args) => controller::execute(args).await,
        Command::Doctor(args) => doctor::execute(args).await,
        Command::Hub(args) => hub::execute(args).await,
        Command::Keys(command) => keys::execute(command).await,
        Command::Limits(args) => limits::execute(args).await,
        Command::Usage(args) => usage::execute(args).await,
        Command::Ui(args) => ui::execute(args).await,
        Command::Tenants(args) => tenants::execute(args).await,
        Command::Test(args) => test::execute(args).await,
        Command::Diff(args) => diff::execute(args).await,
        Command::Topology(args) => topology::execute(args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "postern", &mut script);
            print(script)
        }
        Command::Crds => print_yaml(&postern_api::crds::all()),
        Command::Image(command) => image::execute(command).await,
        Command::Run(args) => run::execute(args).await,
        Command::Module { output, choice } if output.as_os_str() == "-" => print(choice.bytes()?),
        Command::Module { output, choice } => std::fs::write(&output, choice.bytes()?)
            .with_context(|| format!("cannot write {}", output.display())),
    }
}

/// Libraries stay quiet: their messages can quote objects, Secrets among them.
fn log_as_json() {
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("postern", tracing::Level::INFO))
        .init();
}

/// Ends when the process is asked to stop. It listens from the moment that it is made.
fn shutdown_signal() -> Result<impl Future<Output = ()>> {
    let [mut terminate, mut interrupt, mut hangup] =
        [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?];
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// A reader that has gone, as `head` does, is no error.
fn print(output: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the output")
        }
        _ => Ok(()),
    }
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}

fn print_yaml(documents: &[serde_json::Value]) -> Result<()> {
    print(serde_saphyr::to_string_multiple(documents)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let examples: Vec<_> = help.lines().skip(1).collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                let words = shlex::split(example.split(['>', '|']).next().unwrap()).unwrap();
                assert_eq!(words[1], command.get_name());
                if let Err(error) = Cli::try_parse_from(words) {
                    panic!("{example}: {error}");
                }
            }
        }
    }
}
