//! `postern explain`.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use postern_filter::engine::CheckStub;
use postern_kube::kubernetes_api;
use postern_outbound::external::ExternalClient;
use postern_outbound::http::HttpClient;
use postern_tools::explain::{Caller, SimulatedRequest, Simulator, answer_now, parse_time, request_url};
use serde_json::{Map, Value as Json};
use url::Url;

use super::input::ClusterFlags;
use super::input::Input;
use super::{TextOrJson, print, print_json};

#[derive(clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(false)))]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// The request's method. The default is GET, or POST with a body
    #[arg(short = 'X', long = "request", value_name = "METHOD")]
    method: Option<String>,
    /// The request's body, or @FILE for a file's. It is JSON unless a header gives another type
    #[arg(short = 'd', long = "data", value_name = "TEXT")]
    body: Option<String>,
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
    /// Take the request to be this subject's, such as a key's name or a token's `sub`. It then needs no credential
    #[arg(long = "as", value_name = "SUBJECT")]
    subject: Option<String>,
    /// With --as: the other claims of that subject's token or session
    #[arg(long, value_name = "JSON", requires = "subject", value_parser = claims)]
    claims: Option<Map<String, Json>>,
    /// Set the clock, as in 14:02 or 2026-03-01T14:02:00Z. The policies and keys are still today's
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<jiff::Timestamp>,
    /// How to write the explanation
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    output: TextOrJson,
    /// The request's URL. Its port picks the listener
    #[arg(value_parser = request_url)]
    url: Url,
    #[command(flatten)]
    cluster: ClusterFlags,
}

fn claims(text: &str) -> Result<Map<String, Json>, &'static str> {
    serde_json::from_str(text).map_err(|_| r#"write a JSON object, such as '{"groups": ["admins"]}'"#)
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once(':')
        .filter(|(name, _)| !name.trim().is_empty())
        .ok_or("write it as 'name: value'")?;
    Ok((name.trim().to_ascii_lowercase(), value.trim().to_owned()))
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let source = args.input.files_or_cluster(&args.cluster, Some(args.from)).await?;
    let compilation = source.compile();
    let external_client = ExternalClient::new(
        if args.input.paths.is_empty() { HttpClient::offline() } else { HttpClient::trusting() },
        kubernetes_api(),
    );
    external_client.register(Some(&compilation));
    let read = |path: &PathBuf| {
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    };
    let method = args.method.as_deref().unwrap_or(if args.body.is_some() { "POST" } else { "GET" });
    let body = args.body.unwrap_or_default();
    let simulated = SimulatedRequest {
        body: match body.strip_prefix('@') {
            Some(path) => std::fs::read(path).with_context(|| format!("cannot read {path}"))?,
            None => body.into_bytes(),
        },
        certificate: args.certificate.as_ref().map(read).transpose()?,
        method: method.to_uppercase(),
        url: args.url,
        headers: args.headers,
        from: args.from,
        peer: args.peer,
    };
    let gateway = args.input.gateway(&compilation)?;
    let (mut simulator, name) = (Simulator::new(gateway)?, gateway.config.gateway.clone());
    simulator.host.oracle =
        Some(CheckStub(Box::new(move |id, arguments| answer_now(&external_client, &name, id, arguments))));
    if let Some(time) = args.at {
        simulator.host.now_ms = time.as_millisecond().unsigned_abs();
    }
    let mut explanation = match args.subject {
        Some(subject) => simulator.explain_as(
            source.snapshot(),
            &Caller { subject, claims: args.claims.unwrap_or_default() },
            &simulated,
        )?,
        None => simulator.explain(&simulated)?,
    };
    if let Some(time) = args.at {
        explanation.add_time_note(time);
    }
    match args.output {
        TextOrJson::Text => print(format!("{explanation}\n")),
        TextOrJson::Json => print_json(&explanation),
    }
}
