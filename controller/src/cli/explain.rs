//! `postern explain`.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use url::Url;

use super::controller::ClusterFlags;
use super::input::{Input, report};
use super::{TextOrJson, print, print_json};
use crate::compile::compile;
use crate::explain::{Question, explain};
use crate::jwks::Fetcher;
use crate::outside::Checker;
use crate::{cluster, jwks};

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false)))]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// The request's method
    #[arg(short = 'X', long = "request", value_name = "METHOD", default_value = "GET")]
    method: String,
    /// A header. `host` takes the place of the URL's host
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// The client's address
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into())]
    from: IpAddr,
    /// The SPIFFE ID in the client's certificate
    #[arg(long, value_name = "URI")]
    peer: Option<String>,
    /// The client's certificate, in PEM, as if the connection had been made with it
    #[arg(long, value_name = "FILE")]
    certificate: Option<PathBuf>,
    /// How to write the explanation
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    output: TextOrJson,
    /// The request's URL. Its port picks the listener
    #[arg(value_parser = request_url)]
    url: Url,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once(':')
        .filter(|(name, _)| !name.trim().is_empty())
        .ok_or("write it as 'name: value'")?;
    Ok((name.trim().to_ascii_lowercase(), value.trim().to_owned()))
}

/// As with curl, the scheme may be left out.
fn request_url(text: &str) -> Result<Url, String> {
    let has_scheme =
        text.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphabetic()));
    jwks::parse_url(&if has_scheme { text.to_owned() } else { format!("http://{text}") })
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let (manifests, mut snapshot);
    let compilation = if args.input.paths.is_empty() {
        snapshot = cluster::read_snapshot(&args.cluster.selection(), Some(args.from)).await?;
        args.input.dialects.run_programs(&mut snapshot).await;
        compile(&snapshot, &args.cluster.options(&args.input.dialects))
    } else {
        manifests = args.input.read_with_keys().await?;
        let compilation = args.input.compile(&manifests);
        report(&manifests, &compilation);
        compilation
    };
    let checker =
        Checker::new(if args.input.paths.is_empty() { Fetcher::offline() } else { Fetcher::default() });
    checker.offer(Some(&compilation));
    let read = |path: &PathBuf| {
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let question = Question {
        certificate: args.certificate.as_ref().map(read).transpose()?,
        method: args.method.to_uppercase(),
        url: args.url,
        headers: args.headers,
        from: args.from,
        peer: args.peer,
    };
    let now_ms = jiff::Timestamp::now().as_millisecond().unsigned_abs();
    let explanation = explain(args.input.gateway(&compilation)?, &question, checker, now_ms)?;
    match args.output {
        TextOrJson::Text => print(format!("{explanation}\n")),
        TextOrJson::Json => print_json(&explanation),
    }
}
