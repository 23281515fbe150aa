//! `postern ui`.

use std::net::Ipv4Addr;

use anyhow::{Context as _, Result, bail};
use postern_console::{FindHub, Read, Reading};
use postern_hub::{Credentials, OperatorClient};
use postern_tools::manifests::{self, Manifests};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use url::Url;

use super::hub::{DEFAULT_HUB, SecretFlag};
use super::input::{ClusterFlags, Dialects};
use super::{Usage, print, run_folder, shutdown_signal};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A manifest file, or a folder of them. Repeat it for more. Without it, the cluster is read
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    paths: Vec<std::path::PathBuf>,
    /// The loopback port to serve on; 0 for any that is free
    #[arg(long, value_name = "N", default_value_t = 8090)]
    port: u16,
    /// The hub [default: that of a `postern run` with the same files; for a cluster, http://127.0.0.1:8082]
    #[arg(long, value_name = "URL", value_parser = postern_compiler::model::web_address::parse_url)]
    hub: Option<Url>,
    #[command(flatten)]
    secret: SecretFlag,
    /// For a cluster: the controller's namespace, whose Secret postern-hub is read if no secret is given
    #[arg(long, value_name = "NAMESPACE", default_value = "postern-system")]
    controller_namespace: String,
    #[command(flatten)]
    dialects: Dialects,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> Result<()> {
    if args.paths.iter().any(|path| path.as_os_str() == "-") {
        bail!(Usage(
            "the console reads its files again as they change, so it cannot take standard input".to_owned()
        ));
    }
    let (shutdown, port) = (shutdown_signal()?, args.port);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("port {port} is not free; choose another with --port"))?;
    let find_hub = args.find_hub()?;
    print(format!("ready http://{}\n", listener.local_addr()?))?;
    tokio::select! {
        result = postern_console::serve(listener, args.reader(), find_hub) => result,
        () = shutdown => Ok(()),
    }
}

impl Args {
    fn reader(self) -> Read {
        let mut last_files = Vec::new();
        Box::new(move || {
            let runtime = Handle::current();
            let mut manifests = Manifests::default();
            let mut options = postern_compiler::Options { holds_headers: true, ..self.dialects.options() };
            if self.paths.is_empty() {
                manifests.snapshot =
                    runtime.block_on(postern_kube::read_snapshot(&self.cluster.selection(), None))?;
                options = self.cluster.options(&self.dialects);
            } else {
                let files = manifests::load(&self.paths);
                if files == last_files {
                    return Ok(None);
                }
                (manifests, last_files) = (Manifests::parse(&files), files);
            }
            runtime.block_on(self.dialects.run_programs(&mut manifests.snapshot));
            Ok(Some(Reading { manifests, options }))
        })
    }

    fn find_hub(&self) -> Result<FindHub> {
        let (stated, secret) = (self.hub.clone(), self.secret.secret()?);
        let (paths, namespace) = (self.paths.clone(), self.controller_namespace.clone());
        let advice = match paths.is_empty() {
            true => format!(
                "Run `kubectl -n {namespace} port-forward service/postern-hub 8082`, or name the hub with --hub."
            ),
            false => "Start `postern run` on the same files, or name a hub with --hub and --secret-file."
                .to_owned(),
        };
        let find = move || {
            let (url, secret) = match (stated.clone(), secret.clone()) {
                (None, _) if !paths.is_empty() => {
                    run_folder::find_hub(&paths).context("no `postern run` has these files")?
                }
                (Some(_), None) if !paths.is_empty() => bail!("the hub's secret was not given"),
                (url, secret) => {
                    let read = || Handle::current().block_on(postern_kube::read_hub_secret(&namespace));
                    (url.map_or_else(|| DEFAULT_HUB.parse(), Ok)?, secret.map_or_else(read, Ok)?)
                }
            };
            OperatorClient::new(url, &Credentials::new(&secret)?)
        };
        Ok(FindHub { find: Box::new(find), advice })
    }
}
