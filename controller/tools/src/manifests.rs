//! Reads manifests from files, folders or standard input.

mod diagnostic;
mod files;
mod unenforced;
mod value_count;
pub(crate) mod yaml;

pub use diagnostic::Diagnostic;
pub use files::{File, load};

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use postern_api::kinds::Kind;
use postern_api::{Field, ObjectKey, Origin, Problem, Severity, decode_strictly};
use postern_compiler::listener_sets;
use postern_compiler::model::{Object, pod};
use postern_compiler::snapshot::Snapshot;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use yaml::Lines;

/// The objects in some files, and where each stands.
#[derive(Default)]
pub struct Manifests {
    pub snapshot: Snapshot,
    places: BTreeMap<ObjectKey, (Arc<str>, Lines)>,
    /// What is wrong with text that did not become an object.
    diagnostics: Vec<Diagnostic>,
    /// Every document, of whatever kind, if they were asked for.
    pub documents: Option<Vec<Json>>,
    /// Where each of those stands.
    document_places: Vec<(Arc<str>, Lines)>,
    /// Files that are not YAML, or could not be read, so that what they hold is unknown.
    unparsed: Vec<Arc<str>>,
}

impl Manifests {
    pub fn parse(files: &[File]) -> Self {
        Self::default().with(files)
    }

    pub fn parse_keeping_documents(files: &[File]) -> Self {
        Self { documents: Some(Vec::new()), ..Self::default() }.with(files)
    }

    fn with(self, files: &[File]) -> Self {
        let mut manifests = self;
        for file in files {
            let name: Arc<str> = file.name.as_str().into();
            match yaml::parse_file(file) {
                Ok(documents) => {
                    for (json, lines) in documents {
                        manifests.add_document(&name, json, lines, file.in_folder);
                    }
                }
                Err((line, problem)) => {
                    manifests.diagnostics.push(Diagnostic {
                        file: name.clone(),
                        line,
                        object: None,
                        problem,
                    });
                    manifests.unparsed.push(name);
                }
            }
        }
        manifests.snapshot.is_from_files = true;
        manifests.add_listener_sets();
        manifests
    }

    /// In a cluster the controller makes these. What is wrong with one is shown at its Tenant.
    fn add_listener_sets(&mut self) {
        for (tenant, set) in listener_sets(&self.snapshot) {
            self.places.extend(self.places.get(&tenant).cloned().map(|place| (set.key.clone(), place)));
            self.snapshot.objects.insert(set.key.clone(), Arc::new(set));
        }
    }

    fn add_document(&mut self, file: &Arc<str>, mut json: Json, mut lines: Lines, in_folder: bool) {
        let kind = json["kind"].as_str().unwrap_or_default().to_owned();
        let result = if json.is_array() || (kind.ends_with("List") && json["items"].is_array()) {
            let list_version = json.get("apiVersion").cloned();
            if !json.is_array() {
                (json, lines) = (json["items"].take(), lines.take_entry("items"));
            }
            let items = if let Json::Array(items) = json { items } else { Vec::new() };
            for (mut item, lines) in items.into_iter().zip(lines.into_items()) {
                // The items of a typed list, as the API server returns it, say nothing of their own kind.
                if let (Some(item), Some(version), Some(kind)) =
                    (item.as_object_mut(), &list_version, kind.strip_suffix("List"))
                {
                    item.entry("apiVersion").or_insert_with(|| version.clone());
                    item.entry("kind").or_insert_with(|| kind.into());
                }
                self.add_document(file, item, lines, in_folder);
            }
            return;
        } else {
            for documents in self.documents.iter_mut().filter(|_| !kind.is_empty()) {
                documents.push(json.clone());
                self.document_places.push((file.clone(), lines.clone()));
            }
            if let Some(problem) = unenforced::notice(&json) {
                let line = Some(lines.of(&problem.field));
                self.diagnostics.push(Diagnostic { file: file.clone(), line, object: None, problem });
            }
            read_object(&json, in_folder)
                .and_then(|object| object.map_or(Ok(()), |object| self.insert(file, object, &lines)))
        };
        if let Err(problem) = result {
            self.diagnostics.push(Diagnostic {
                file: file.clone(),
                line: Some(lines.of(&problem.field)),
                object: None,
                problem,
            });
        }
    }

    fn insert(&mut self, file: &Arc<str>, object: Object, lines: &Lines) -> Result<(), Problem> {
        match self.snapshot.objects.entry(object.key.clone()) {
            Entry::Vacant(entry) => {
                self.places.insert(object.key.clone(), (file.clone(), lines.clone()));
                entry.insert(Arc::new(object));
                Ok(())
            }
            Entry::Occupied(entry) if **entry.get() == object => Ok(()),
            Entry::Occupied(_) => {
                let (first_file, first_lines) = &self.places[&object.key];
                let problem = Field::of("metadata.name")
                    .malformed(format!("{} is defined twice, differently", object.key));
                Err(problem.hint(format!(
                    "the other is at {first_file}:{}",
                    first_lines.of(&Field::of("metadata.name"))
                )))
            }
        }
    }

    /// Whether some part could not be read at all, so that compiling the rest might protect less than was meant.
    pub fn is_malformed(&self) -> bool {
        let of_objects = self.snapshot.all().flat_map(|object| &object.problems);
        of_objects
            .chain(self.diagnostics.iter().map(|diagnostic| &diagnostic.problem))
            .any(|problem| problem.severity == Severity::Malformed)
    }

    /// The file that an object came from, if that file can no longer be parsed in `later`.
    pub fn is_lost_in(&self, key: &ObjectKey, later: &Self) -> bool {
        self.places.get(key).is_some_and(|(file, _)| later.unparsed.contains(file))
    }

    /// Places a problem of the document at that position.
    pub(crate) fn in_document(&self, position: usize, problem: Problem) -> Diagnostic {
        let (file, lines) = &self.document_places[position];
        Diagnostic { file: file.clone(), line: Some(lines.of(&problem.field)), object: None, problem }
    }

    /// For a command that is about those policies.
    pub fn drop_notes_of_other_enforcers(&mut self) {
        self.diagnostics.retain(|diagnostic| diagnostic.problem.severity != Severity::Note);
    }

    /// Everything that reading found, and `more`, in the order of the files.
    pub fn diagnostics<'a>(
        &'a self,
        more: impl IntoIterator<Item = (&'a ObjectKey, &'a Problem)>,
    ) -> Vec<Diagnostic> {
        let own = self
            .snapshot
            .all()
            .flat_map(|object| object.problems.iter().map(|problem| (&object.key, problem)));
        let placed = own.chain(more).map(|(key, problem)| {
            let place = self.places.get(key);
            let file = place.map_or_else(|| "cluster".into(), |(file, _)| file.clone());
            Diagnostic {
                file,
                line: place.map(|(_, lines)| lines.of(&problem.field)),
                object: Some(key.clone()),
                problem: problem.clone(),
            }
        });
        let mut diagnostics: Vec<_> = placed.chain(self.diagnostics.iter().cloned()).collect();
        diagnostics.sort();
        diagnostics.dedup();
        diagnostics
    }
}

/// The documents of a file that holds no manifests.
pub fn read_documents<T: DeserializeOwned>(file: &File) -> Result<Vec<T>, Diagnostic> {
    let placed =
        |(line, problem)| Diagnostic { file: file.name.as_str().into(), line, object: None, problem };
    let documents = yaml::parse_file(file).map_err(placed)?.into_iter().filter(|(json, _)| !json.is_null());
    documents
        .map(|(json, lines)| {
            decode_strictly(&json).map_err(|problem| placed((Some(lines.of(&problem.field)), problem)))
        })
        .collect()
}

/// `None` for a document that is none of Postern's business.
fn read_object(json: &Json, in_folder: bool) -> Result<Option<Object>, Problem> {
    match (json["apiVersion"].as_str(), json["kind"].as_str()) {
        (Some(_), Some("Pod")) if !pod::has_address(json) => Ok(None),
        (Some(api_version), Some(kind)) => {
            Kind::find(api_version, kind)?.map(|kind| Object::read(kind, json, Origin::File)).transpose()
        }
        // A folder may also hold a chart's values, a kustomization or test data.
        (_, None)
            if json.is_null() || (in_folder && json["metadata"].is_null() && json["spec"].is_null()) =>
        {
            Ok(None)
        }
        (_, kind) => {
            let missing = if kind.is_none() { "kind" } else { "apiVersion" };
            Err(Field::of(missing)
                .malformed(format!("`{missing}` is missing"))
                .hint("a manifest starts with `apiVersion` and `kind`"))
        }
    }
}
