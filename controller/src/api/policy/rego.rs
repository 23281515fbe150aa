//! Finds what a Rego program reads of `input`, without running it. When in doubt, it takes that to be more.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use postern_shared::expr::{Attribute, Expression, Read, Scope, Source};
use regex_lite::Regex;

use crate::api::{Field, Problem};
use crate::rego::Program;

const MAX_PROGRAM_BYTES: usize = 64 * 1024;
const REQUEST: [&str; 12] = [
    "headers",
    "host",
    "id",
    "method",
    "path",
    "protocol",
    "query",
    "referer",
    "scheme",
    "size",
    "url_path",
    "user_agent",
];
const OTHERS: [&str; 9] = [
    "auth.identity",
    "auth.metadata",
    "auth.authorization",
    "request.time.seconds",
    "request.time.nanos",
    "source.address",
    "source.port",
    "destination.address",
    "destination.port",
];
const LEGACY_ADDRESS: &str = "context.source.address.Address.SocketAddress.address";
/// Their results are not decided by their arguments.
const UNREPEATABLE: [&str; 2] = ["time.now_ns", "rand.intn"];
const UNSUPPORTED: [&str; 3] = ["http.send", "opa.runtime", "net.lookup_ip_addr"];

/// A comment, a string, or a name with the constant keys after it.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"#.*|"(?:[^"\\]|\\.)*"|`[^`]*`|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\["[\w./-]+"\])*"#)
        .expect("it is a constant")
});
static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""([^"]+)"|\w+"#).expect("it is a constant"));

#[derive(Debug, PartialEq)]
pub(crate) struct Rego {
    pub(crate) program: Arc<Program>,
    pub(crate) field: Field,
    /// These count only where the hub runs the program.
    pub(crate) reads: Vec<Read>,
    pub(crate) is_repeatable: bool,
}

impl Rego {
    /// Also the part of `input` that it needs.
    pub(super) fn new(program: Program, field: Field) -> Result<(Self, Source), Problem> {
        if program.text.len() > MAX_PROGRAM_BYTES {
            return Err(field.invalid(format!(
                "the program has {} bytes; the limit is {MAX_PROGRAM_BYTES}",
                program.text.len()
            )));
        }
        let tokens = TOKEN
            .find_iter(&program.text)
            .map(|found| found.as_str())
            .filter(|token| !token.starts_with(['#', '"', '`']));
        let names: Vec<Vec<&str>> = tokens.map(keys).collect();
        let uses = |function: &&str| names.iter().any(|name| name.iter().copied().eq(function.split('.')));
        if let Some(function) = UNSUPPORTED.into_iter().find(uses) {
            return Err(field
                .invalid(format!("`{function}` is not supported"))
                .hint("fetch what the program needs under `metadata`"));
        }
        let mut paths: Vec<&[&str]> = names.iter().filter_map(|name| name.strip_prefix(&["input"])).collect();
        // A template string can have expressions in it.
        paths.extend((program.text.contains("$\"") && program.text.contains("{input")).then_some(&[][..]));
        let (input, mut reads) = (input(&paths), Vec::new());
        Expression::parse(&input, Scope::Auth, &mut reads).map_err(|error| field.unparsable(error))?;
        let is_repeatable = !UNREPEATABLE.iter().any(uses);
        Ok((Self { program: Arc::new(program), field, reads, is_repeatable }, input))
    }

    pub(crate) fn reads_only_the_identity(&self) -> bool {
        self.reads.iter().all(|read| matches!(read.attribute, Attribute::Auth(_)))
    }
}

fn keys(name: &str) -> Vec<&str> {
    KEY.captures_iter(name)
        .filter_map(|found| found.get(1).or(found.get(0)))
        .map(|key| key.as_str())
        .collect()
}

pub(super) fn whole_input() -> Source {
    input(&[&[]])
}

/// Each attribute that lies on one of `paths`, or below it.
fn input(paths: &[&[&str]]) -> Source {
    let of_request = ["request", "context.request.http"]
        .into_iter()
        .flat_map(|root| REQUEST.map(|name| format!("{root}.{name}")));
    let attributes: Vec<String> =
        of_request.chain(OTHERS.into_iter().chain([LEGACY_ADDRESS]).map(str::to_owned)).collect();
    let mut leaves: Vec<Vec<&str>> = Vec::new();
    for (attribute, path) in
        attributes.iter().flat_map(|attribute| paths.iter().map(move |path| (attribute, path)))
    {
        let attribute: Vec<&str> = attribute.split('.').collect();
        // Headers hold credentials, and an API key's identity is published, so these are narrowed to what is read.
        let length = match path.strip_prefix(attribute.as_slice()) {
            Some([_, ..]) if attribute.last() == Some(&"headers") => attribute.len() + 1,
            Some(["metadata" | "data", ..]) if attribute == ["auth", "identity"] => {
                path.len().min(attribute.len() + 3)
            }
            Some(_) => attribute.len(),
            None if attribute.starts_with(path) => 0,
            None => continue,
        };
        leaves.push(if length == 0 { attribute } else { path[..length].to_vec() });
    }
    nest(&leaves, 0)
}

/// The object at `depth` of paths that agree that far.
fn nest(leaves: &[Vec<&str>], depth: usize) -> Source {
    if let Some(leaf) = leaves.iter().find(|leaf| leaf.len() == depth) {
        return Source::Selector(
            leaf.iter().map(|key| key.replace('.', "\\.")).collect::<Vec<_>>().join("."),
        );
    }
    let mut children: BTreeMap<&str, Vec<Vec<&str>>> = BTreeMap::new();
    leaves.iter().for_each(|leaf| children.entry(leaf[depth]).or_default().push(leaf.clone()));
    Source::Object(
        children.into_iter().map(|(key, below)| (key.to_owned(), nest(&below, depth + 1))).collect(),
    )
}
