//! What a migration adds to its input, changes in it, and has to say of it. A document is known by its position.

use std::collections::BTreeMap;

use postern_api::decode::{Unknown, decode};
use postern_api::kinds::Kind;
use postern_api::{Field, ObjectKey, Problem, Severity};
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

pub(super) struct Plan<'a> {
    pub(super) documents: &'a [Json],
    pub(super) is_dry_run: bool,
    /// What takes a document's place, or `None` if it is left out.
    replaced: BTreeMap<usize, Option<Json>>,
    /// Each follows the document that it was made of.
    pub(super) added: Vec<(usize, Json)>,
    pub(super) problems: Vec<(usize, Problem)>,
}

/// One of the input's documents.
#[derive(Clone, Copy)]
pub(super) struct Document<'a> {
    pub(super) position: usize,
    pub(super) json: &'a Json,
}

impl<'a> Document<'a> {
    pub(super) fn name(self) -> &'a str {
        self.json["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub(super) fn namespace(self) -> &'a str {
        self.json["metadata"]["namespace"].as_str().unwrap_or("default")
    }

    pub(super) fn spec(self) -> &'a Json {
        &self.json["spec"]
    }

    /// An object of the same name and namespace.
    pub(super) fn namesake(self, kind: &'static Kind) -> ObjectKey {
        ObjectKey::new(kind, self.namespace(), self.name())
    }
}

fn identity(json: &Json) -> [&str; 4] {
    let (document, text) =
        (Document { position: 0, json }, |name: &str| json[name].as_str().unwrap_or_default());
    [text("apiVersion"), text("kind"), document.namespace(), document.name()]
}

impl<'a> Plan<'a> {
    pub(super) fn new(documents: &'a [Json], is_dry_run: bool) -> Self {
        Self { documents, is_dry_run, replaced: BTreeMap::new(), added: Vec::new(), problems: Vec::new() }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Document<'a>> + use<'a> {
        self.documents.iter().enumerate().map(|(position, json)| Document { position, json })
    }

    pub(super) fn of_kind(&self, group: &str, kind: &str) -> Vec<Document<'a>> {
        let group_of = |document: &Document<'a>| {
            identity(document.json)[0].rsplit_once('/').map_or("", |(group, _)| group)
        };
        self.all().filter(|document| document.json["kind"] == kind && group_of(document) == group).collect()
    }

    /// Whether the text is anywhere in the documents of these kinds, for settings that stand inside strings.
    pub(super) fn mentions(&self, kinds: &[&str], text: &str) -> bool {
        self.documents
            .iter()
            .any(|json| kinds.iter().any(|kind| json["kind"] == *kind) && json.to_string().contains(text))
    }

    pub(super) fn tell(&mut self, document: Document<'_>, problem: Problem) {
        self.problems.push((document.position, problem));
    }

    /// In a dry run the old policy stays.
    pub(super) fn replace(&mut self, document: Document<'_>, rest: Option<Json>) {
        if !self.is_dry_run {
            self.replaced.insert(document.position, rest);
        }
    }

    pub(super) fn add(&mut self, source: Document<'_>, json: Json) {
        self.added.push((source.position, json));
    }

    pub(super) fn add_policy(&mut self, source: Document<'_>, key: &ObjectKey, spec: Json) {
        let mut policy = key.skeleton();
        policy["spec"] = spec;
        if self.is_dry_run {
            policy["spec"]["mode"] = json!("DryRun");
        }
        self.add(source, policy);
    }

    /// The input's document that an added one would overwrite in a cluster.
    pub(super) fn overwritten_by(&self, added: &Json) -> Option<Document<'a>> {
        self.all().find(|document| identity(document.json) == identity(added))
    }

    pub(super) fn has_errors(&self) -> bool {
        self.problems.iter().any(|(_, problem)| problem.severity < Severity::Warning)
    }

    /// What an earlier run has added is replaced, so the output of a dry run can be migrated in its turn.
    pub(super) fn into_documents(mut self) -> Vec<Json> {
        let outdated: Vec<_> = self.added.iter().filter_map(|(_, json)| self.overwritten_by(json)).collect();
        self.replaced.extend(outdated.into_iter().map(|document| (document.position, None)));
        let mut output = Vec::new();
        for Document { position, json } in self.all() {
            output.extend(self.replaced.remove(&position).unwrap_or_else(|| Some(json.clone())));
            output.extend(self.added.extract_if(.., |(source, _)| *source == position).map(|(_, json)| json));
        }
        output
    }
}

pub(super) fn no_equal(field: &Field, why: &str) -> Problem {
    field.invalid(format!("this has no equal in Postern: {why}"))
}

/// Reads a part of a policy. `unequal` has the keys that are known to have no equal, each with why, and any other
/// key that `T` lacks is an error too.
pub(super) fn read<T: DeserializeOwned>(
    json: &Json,
    field: &Field,
    unequal: &[(&str, &str)],
    beside: &[&str],
) -> Result<T, Problem> {
    let is_set =
        |value: &Json| !(value.is_null() || value == false || value.as_array().is_some_and(Vec::is_empty));
    if let Some((key, why)) = unequal.iter().find(|(key, _)| is_set(&json[key])) {
        return Err(no_equal(&field.key(key), why));
    }
    let beside: Vec<&str> = unequal.iter().map(|(key, _)| *key).chain(beside.iter().copied()).collect();
    let empty = json!({});
    decode(if json.is_null() { &empty } else { json }, field, Unknown::Refuse, &beside)
}

/// Each item of a list that may be absent, with where it stands.
pub(super) fn items<'j>(
    parent: &'j Json,
    field: &Field,
    key: &str,
) -> Result<Vec<(&'j Json, Field)>, Problem> {
    let field = field.key(key);
    match &parent[key] {
        Json::Null => Ok(Vec::new()),
        Json::Array(items) => {
            Ok(items.iter().enumerate().map(|(position, item)| (item, field.index(position))).collect())
        }
        _ => Err(field.malformed("a list is expected here")),
    }
}
