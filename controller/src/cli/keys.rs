//! `postern keys`.

use std::io::Read as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::{Span, SpanRelativeTo, Timestamp};
use postern_api::spec::{ApiKeyEntry, EXPIRY_HINT, parse_expiry};
use postern_kube::key_sets::KeySets as ClusterSets;
use postern_tools::keys::{
    Imported, KeyFiles, KeySets, Listed, Scope, StoredSet, digest, expiry_text, generate_key, read_csv,
};
use serde_json::json;

use super::{TextOrJson, print, print_json};

/// Each conflict means that another command has succeeded, so this many can run at once.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(10))
    .with_max_delay(Duration::from_millis(500))
    .with_jitter()
    .with_max_times(200);

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make a key, store its digest, and print it this once
    Issue {
        /// Who gets it. Policies read this as auth.identity.metadata.name
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        name: String,
        /// A label of the key's, such as plan=pro. Repeat it for more
        #[arg(short, long, value_name = "NAME=VALUE", value_parser = pair)]
        label: Vec<(String, String)>,
        /// An annotation of the key's. Repeat it for more
        #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
        annotation: Vec<(String, String)>,
        /// When it stops working: a date, a time, or a duration such as 90d
        #[arg(long, value_name = "WHEN", value_parser = future_time)]
        expires: Option<String>,
        #[command(flatten)]
        destination: Destination,
    },
    /// Show the keys' names, labels and expiries
    List(Place),
    /// Print a new key for a name, and end its old one after a grace period
    Rotate {
        /// The key's name
        name: String,
        /// How long the old key goes on working, such as 24h, 7d or 0
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = seconds)]
        grace: u64,
        /// When the new key stops working [default: when the old one would have]
        #[arg(long, value_name = "WHEN", value_parser = future_time)]
        expires: Option<String>,
        #[command(flatten)]
        place: Place,
    },
    /// Remove every key of a name
    Revoke {
        /// The key's name
        name: String,
        #[command(flatten)]
        place: Place,
    },
    /// Add existing keys or digests from CSV, with the columns name, key or sha256, expires, label.NAME and annotation.NAME
    Import {
        /// The CSV file, or - for standard input
        #[arg(value_name = "FILE")]
        csv: PathBuf,
        #[command(flatten)]
        destination: Destination,
    },
}

#[derive(clap::Args)]
pub(super) struct Place {
    /// The manifest file or the folder that has the ApiKeySets [default: the cluster]
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    path: Option<PathBuf>,
    /// The ApiKeySet's namespace [default: the kubeconfig's, or in files any]
    #[arg(short, long, value_name = "NAMESPACE")]
    namespace: Option<String>,
    /// The ApiKeySet, when there are several
    #[arg(long, value_name = "NAME")]
    set: Option<String>,
    /// How to write the result
    #[arg(short, long, value_enum, default_value_t = TextOrJson::Text)]
    output: TextOrJson,
}

#[derive(clap::Args)]
pub(super) struct Destination {
    /// A label by which policies select the set. If no set has these, one is made. Repeat it for more
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    set_label: Vec<(String, String)>,
    #[command(flatten)]
    place: Place,
}

fn now() -> u64 {
    Timestamp::now().as_second().unsigned_abs()
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    let span: Option<Span> = if text == "0" { Some(Span::new()) } else { text.parse().ok() };
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    duration.and_then(|it| it.as_secs().try_into().ok()).ok_or("write a duration such as 90s, 30m, 24h or 7d")
}

fn future_time(text: &str) -> Result<String, String> {
    match parse_expiry(text).or_else(|| Some(now() + seconds(text).ok()?)) {
        Some(time) if time > now() => Ok(expiry_text(time)),
        Some(_) => Err("that has passed; a date alone means the start of that day in UTC".to_owned()),
        None => Err(format!("{EXPIRY_HINT}, or as a duration such as 90d")),
    }
}

pub(super) async fn execute(command: Command) -> Result<()> {
    match command {
        Command::Issue {
            name,
            label,
            annotation,
            expires,
            destination: Destination { set_label, place },
        } => {
            let (key, labels) = (generate_key()?, label.into_iter().collect());
            let entry = [ApiKeyEntry {
                name,
                sha256: digest(&key),
                labels,
                annotations: annotation.into_iter().collect(),
                expires,
            }];
            place.print_key(&key, &place.change(&set_label, |sets| sets.add(&entry)).await?)
        }
        Command::Rotate { name, grace, expires, place } => {
            let key = generate_key()?;
            let rotate = |sets: &mut KeySets<'_>| {
                sets.rotate(&name, &digest(&key), sets.now + grace, expires.as_deref())
            };
            place.print_key(&key, &place.change(&[], rotate).await?)
        }
        Command::Revoke { name, place } => {
            let removed = place.change(&[], |sets| sets.revoke(&name)).await?;
            place.print_keys(&removed, || format!("revoked {name}\n"))
        }
        Command::Import { csv, destination: Destination { set_label, place } } => {
            let read = read_file(&csv).and_then(|bytes| read_csv(&bytes));
            let Imported { keys: entries, ignored } = read.with_context(|| csv.display().to_string())?;
            for title in ignored {
                eprintln!(
                    "warning: the column {title:?} is not imported; to keep it, put `label.` or `annotation.` before its title"
                );
            }
            let added = place.change(&set_label, |sets| sets.add(&entries)).await?;
            let known = entries.len() - added.len();
            place
                .print_keys(&added, || format!("imported {} keys; {known} were there already\n", added.len()))
        }
        Command::List(place) => {
            if let Some(path) = place.path.as_ref().filter(|path| !path.exists()) {
                bail!("{} does not exist", path.display());
            }
            let keys = place.change(&[], |sets| Ok(sets.list())).await?;
            place.print_keys(&keys, || table(&keys))
        }
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    if path.as_os_str() != "-" {
        return Ok(std::fs::read(path)?);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Place {
    /// Reads the sets, applies `edit`, and writes those that it has changed. After a conflict it starts again.
    async fn change(
        &self,
        labels: &[(String, String)],
        edit: impl Fn(&mut KeySets<'_>) -> Result<Vec<Listed>>,
    ) -> Result<Vec<Listed>> {
        let apply = |objects: &mut Vec<StoredSet>, namespace: Option<String>| {
            let scope = Scope { namespace, set: self.set.clone(), labels: labels.iter().cloned().collect() };
            edit(&mut KeySets { objects, scope: &scope, now: now() })
        };
        for delay in BACKOFF.build() {
            let (result, is_written) = match &self.path {
                Some(path) => {
                    let (files, mut objects) = KeyFiles::read(path)?;
                    (apply(&mut objects, self.namespace.clone())?, files.write(&objects)?)
                }
                None => {
                    let (cluster, mut read) =
                        (ClusterSets::connect(self.namespace.as_deref()).await?, Vec::new());
                    cluster.read(|json| read.push(StoredSet::read(json))).await?;
                    let mut objects = read.into_iter().collect::<Result<_>>()?;
                    let (result, mut is_written) =
                        (apply(&mut objects, Some(cluster.namespace.clone()))?, true);
                    for object in objects.iter().filter(|object| object.is_changed) {
                        is_written = is_written && cluster.write(object.manifest()).await?;
                    }
                    (result, is_written)
                }
            };
            if is_written {
                return Ok(result);
            }
            tokio::time::sleep(delay).await;
        }
        bail!("others keep changing the ApiKeySets; try again")
    }

    /// `entries` has the key's own, and then those that it replaces. As text, only the key goes to standard output.
    fn print_key(&self, key: &str, entries: &[Listed]) -> Result<()> {
        let (own, replaced) = entries.split_first().context("the key was not stored")?;
        if let TextOrJson::Json = self.output {
            let mut json = json!(own);
            (json["key"], json["replaces"]) = (key.into(), json!(replaced));
            return print_json(&json);
        }
        eprintln!(
            "{} has a new key in {}/{}; it is not stored, and cannot be shown again",
            own.name, own.namespace, own.set
        );
        for expiry in replaced.iter().flat_map(|old| &old.expires) {
            eprintln!("an old key works until {expiry}");
        }
        print(format!("{key}\n"))
    }

    fn print_keys(&self, keys: &[Listed], text: impl FnOnce() -> String) -> Result<()> {
        match self.output {
            TextOrJson::Json => print_json(&keys),
            TextOrJson::Text => print(text()),
        }
    }
}

fn table(keys: &[Listed]) -> String {
    let row = |key: &Listed| {
        let labels: Vec<String> = key.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let state = if key.expired { "expired" } else { "active" };
        let expires = key.expires.clone().unwrap_or_else(|| "never".to_owned());
        [
            key.name.clone(),
            format!("{}/{}", key.namespace, key.set),
            state.to_owned(),
            expires,
            labels.join(","),
        ]
    };
    let titles = ["NAME", "SET", "STATE", "EXPIRES", "LABELS"].map(str::to_owned);
    let rows: Vec<[String; 5]> = [titles].into_iter().chain(keys.iter().map(row)).collect();
    let widths =
        [0, 1, 2, 3, 4].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; 5]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
