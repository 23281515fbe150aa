//! Finds what a Rego program reads of `input`, without running it. When in doubt, it takes that to be more.

mod names;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use postern_api::{Field, Problem};
use postern_shared::expr::{Attribute, BODY_FUNCTION, Expression, Read, Scope, Source};
use postern_shared::suggest;

use super::lowering::{Lowering, unset_attribute, without_ports};
use super::weight::NODE_BYTES;
use crate::model::rego::{Program, built_in_names};
use names::Names;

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
const OTHERS: [&str; 12] = [
    "auth.identity",
    "auth.metadata",
    "auth.authorization",
    "request.time.seconds",
    "request.time.nanos",
    "source.address",
    "source.ip",
    "source.port",
    "source.principal",
    "destination.address",
    "destination.ip",
    "destination.port",
];
const LEGACY_ADDRESS: &str = "context.source.address.Address.SocketAddress.address";
/// Given only to a program that names them: they wait for the body, are other names for the above, or never have a value.
const ON_REQUEST: [&str; 21] = [
    "request.body",
    "context.request.http.body",
    "llm.model",
    "mcp.method",
    "mcp.tool",
    "request.hostname",
    "request.useragent",
    "request.context_extensions",
    "source.remote_address",
    "source.certificate",
    "source.labels",
    "source.service",
    "destination.certificate",
    "destination.labels",
    "destination.principal",
    "destination.service",
    "context.request.time.seconds",
    "context.request.time.nanos",
    "context.source.address.socketAddress.address",
    "context.source.principal",
    "request.auth.claims",
];
/// Their results are not decided by their arguments.
const UNREPEATABLE: [&str; 3] = ["time.now_ns", "rand.intn", "uuid.rfc4122"];
const UNSUPPORTED: [&str; 3] = ["http.send", "opa.runtime", "net.lookup_ip_addr"];

#[derive(Debug, PartialEq)]
pub struct Rego {
    pub program: Arc<Program>,
    pub field: Field,
    /// These count only where the hub runs the program.
    pub reads: Vec<Read>,
    pub is_repeatable: bool,
}

impl Rego {
    /// Returns the program, and the part of `input` that it needs.
    pub(super) fn new(
        mut program: Program,
        field: Field,
        lowering: &mut Lowering<'_>,
    ) -> Result<(Self, Source), Problem> {
        if program.text.len() > MAX_PROGRAM_BYTES {
            return Err(field.invalid(format!(
                "the program has {} bytes; the limit is {MAX_PROGRAM_BYTES}",
                program.text.len()
            )));
        }
        let names = Names::of(&program.text);
        check_functions(&names, &field)?;
        check_inputs(&names, &field)?;
        let paths = names.inputs.union(&names.indirect_inputs).cloned().collect();
        let (mut input, mut reads) = (input(&paths, lowering.is_v1beta2()), Vec::new());
        let definition = add_body_values(&names, &mut input, &field)?;
        Expression::parse(&input, Scope::Auth, &mut reads).map_err(|error| field.unparsable(error))?;
        lowering.weigh(2 * NODE_BYTES * reads.len(), &field)?;
        for read in &reads {
            if let Attribute::Unset(name) = read.attribute {
                lowering.problems.push(unset_attribute(name, &field));
            }
        }
        let is_repeatable = !UNREPEATABLE.iter().any(|function| names.calls.contains(*function));
        program.text.extend(definition);
        Ok((Self { program: Arc::new(program), field, reads, is_repeatable }, input))
    }

    pub fn reads_only_the_identity(&self) -> bool {
        self.reads.iter().all(|read| matches!(read.attribute, Attribute::Auth(_)))
    }
}

/// Puts in `input` what the program asks `requestBodyJSON` for, and returns that function's definition.
fn add_body_values(names: &Names<'_>, input: &mut Source, field: &Field) -> Result<Option<String>, Problem> {
    const KEY: &str = "request_body_json";
    if !names.calls.contains(BODY_FUNCTION) || names.is_defined(BODY_FUNCTION) {
        return Ok(None);
    }
    let value = |pointer: &Option<String>| {
        let pointer = pointer.clone().ok_or_else(|| {
            let problem = field.invalid(format!("`{BODY_FUNCTION}` takes one pointer in quotes"));
            problem.hint(format!("write {BODY_FUNCTION}(\"/model\")"))
        })?;
        let call = Source::Cel(format!("{BODY_FUNCTION}({})", serde_json::json!(pointer)));
        Ok((pointer, call))
    };
    let values = names.body_pointers.iter().map(value).collect::<Result<_, Problem>>()?;
    if let Source::Object(properties) = input {
        properties.push((KEY.to_owned(), Source::Object(values)));
    }
    Ok(Some(format!("\n{BODY_FUNCTION}(pointer) := input.{KEY}[pointer]\n")))
}

/// The engine would find a missing function only when a request reaches the call.
fn check_functions(names: &Names<'_>, field: &Field) -> Result<(), Problem> {
    if let Some(function) = UNSUPPORTED.into_iter().find(|function| names.calls.contains(*function)) {
        return Err(field
            .invalid(format!("`{function}` is not supported"))
            .hint("fetch what the program needs under `metadata`"));
    }
    let built_in = built_in_names();
    let is_known = |name: &str| names.is_defined(name) || name == BODY_FUNCTION || built_in.contains(&name);
    let Some(unknown) = names.calls.iter().find(|name| !is_known(name)) else { return Ok(()) };
    let hint = match suggest::closest(unknown, built_in.iter().copied()) {
        Some(close) => format!("did you mean `{close}`?"),
        None => "docs/policies.md lists the built-in functions".to_owned(),
    };
    Err(field.invalid(format!("unknown function `{unknown}`")).hint(hint))
}

/// What Postern does not give would be undefined, and a rule that denies by it would never hold.
fn check_inputs(names: &Names<'_>, field: &Field) -> Result<(), Problem> {
    let known: Vec<String> = attributes().chain(ON_REQUEST.map(str::to_owned)).collect();
    let is_known = |path: &[&str]| {
        known.iter().any(|name| name.split('.').zip(path).all(|(ours, theirs)| ours == *theirs))
    };
    let Some(unknown) = names.inputs.iter().chain(&names.indirect_inputs).find(|path| !is_known(path)) else {
        return Ok(());
    };
    let close = (1..=unknown.len().min(6))
        .rev()
        .find_map(|length| suggest::closest(&unknown[..length].join("."), known.iter().map(String::as_str)));
    let hint = match close {
        _ if unknown.contains(&"raw_body") => "read `input.request.body`, which is text".to_owned(),
        Some(name) => format!("did you mean `input.{name}`?"),
        None => "docs/policies.md lists what `input` has".to_owned(),
    };
    Err(field.invalid(format!("`input.{}` never has a value", unknown.join("."))).hint(hint))
}

pub(super) fn whole_input(is_v1beta2: bool) -> Source {
    input(&BTreeSet::from([Vec::new()]), is_v1beta2)
}

fn attributes() -> impl Iterator<Item = String> {
    let of_request = ["request", "context.request.http"]
        .into_iter()
        .flat_map(|root| REQUEST.map(|name| format!("{root}.{name}")));
    of_request.chain(OTHERS.into_iter().chain([LEGACY_ADDRESS]).map(str::to_owned))
}

/// Each attribute that lies on one of `paths`, or below it.
fn input(paths: &BTreeSet<Vec<&str>>, is_v1beta2: bool) -> Source {
    let attributes: Vec<String> = attributes().collect();
    let mut leaves: Vec<Vec<&str>> = Vec::new();
    for name in attributes.iter().map(String::as_str).chain(ON_REQUEST) {
        let attribute: Vec<&str> = name.split('.').collect();
        for path in paths {
            // Headers hold credentials, and an API key's identity is published, so these are narrowed to what is read.
            let length = match path.strip_prefix(attribute.as_slice()) {
                Some([_, ..]) if attribute.last() == Some(&"headers") => attribute.len() + 1,
                Some(["metadata" | "data", ..]) if attribute == ["auth", "identity"] => {
                    path.len().min(attribute.len() + 3)
                }
                Some(_) => attribute.len(),
                None if attribute.starts_with(path) && !ON_REQUEST.contains(&name) => 0,
                None => continue,
            };
            leaves.push(if length == 0 { attribute.clone() } else { path[..length].to_vec() });
        }
    }
    nest(&leaves, 0, is_v1beta2)
}

/// The object at `depth` of paths that agree that far.
fn nest(leaves: &[Vec<&str>], depth: usize, is_v1beta2: bool) -> Source {
    if let Some(leaf) = leaves.iter().find(|leaf| leaf.len() == depth) {
        let selector = leaf.iter().map(|key| key.replace('.', "\\.")).collect::<Vec<_>>().join(".");
        return Source::Selector(match selector.as_str() {
            // A program decides by the host, so it gets the one spelling that conditions get.
            "request.host" | "context.request.http.host" => "request.hostname".to_owned(),
            _ if is_v1beta2 => without_ports(&selector),
            _ => selector,
        });
    }
    let mut children: BTreeMap<&str, Vec<Vec<&str>>> = BTreeMap::new();
    for leaf in leaves.iter() {
        children.entry(leaf[depth]).or_default().push(leaf.clone());
    }
    let properties =
        children.into_iter().map(|(key, below)| (key.to_owned(), nest(&below, depth + 1, is_v1beta2)));
    Source::Object(properties.collect())
}
