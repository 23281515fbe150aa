//! ApiKeySets in manifest files. An edit changes only the lines of the keys concerned, so comments stay.

mod document;

use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use postern_api::kinds::API_KEY_SET;

use super::StoredSet;
use crate::manifests::yaml::{decode_text, parse_file};
use crate::manifests::{self, File};

/// The files as they were read.
pub struct KeyFiles {
    /// A file, or a folder.
    path: PathBuf,
    files: Vec<KeyFile>,
    /// The file and the document of each set that was read, in their order.
    places: Vec<(usize, usize)>,
}

struct KeyFile {
    path: PathBuf,
    /// It is absent if the file does not exist yet.
    content: Option<Vec<u8>>,
    /// Together they are its whole text.
    documents: Vec<String>,
    is_changed: bool,
}

impl KeyFiles {
    /// A file that does not exist has no sets.
    pub fn read(path: &Path) -> Result<(Self, Vec<StoredSet>)> {
        ensure!(path.as_os_str() != "-", "keys cannot be kept in standard input; name a file or a folder");
        let (mut files, mut places, mut sets) = (Vec::new(), Vec::new(), Vec::new());
        let mut found = if path.exists() { manifests::load(&[path.to_owned()]) } else { Vec::new() };
        // That is how a folder with no manifests is reported.
        found.retain(|file| !path.is_dir() || !file.is_from(path));
        for File { name, content, .. } in found {
            let content = content.map_err(|reason| anyhow!("{name} {reason}"))?;
            let text = decode_text(&content).map_err(|problem| anyhow!("{name}: {problem}"))?;
            let documents = split_documents(&text);
            for (position, text) in
                documents.iter().enumerate().filter(|(_, text)| text.contains(API_KEY_SET.name))
            {
                let file =
                    File { name: name.clone(), content: Ok(text.clone().into_bytes()), in_folder: false };
                let parsed = parse_file(&file).map_err(|(_, problem)| anyhow!("{name}: {problem}"))?;
                let is_alone = parsed.len() == 1;
                for (json, _) in parsed {
                    if json["kind"] == API_KEY_SET.name && is_alone {
                        sets.push(StoredSet::read(json).context(name.clone())?);
                        places.push((files.len(), position));
                    } else if json.to_string().contains(&format!(r#""kind":"{}""#, API_KEY_SET.name)) {
                        bail!("{name} has an ApiKeySet in a list; to edit it, give it a document of its own");
                    }
                }
            }
            files.push(KeyFile { path: name.into(), content: Some(content), documents, is_changed: false });
        }
        Ok((Self { path: path.to_owned(), files, places }, sets))
    }

    /// `sets` are those that were read, and then any new ones. False if another program has changed a file meanwhile.
    pub fn write(mut self, sets: &[StoredSet]) -> Result<bool> {
        for (position, set) in sets.iter().enumerate().filter(|(_, set)| set.is_changed) {
            match self.places.get(position) {
                Some((file, document)) => {
                    let file = &mut self.files[*file];
                    file.documents[*document] = document::edit(&file.documents[*document], set)?;
                    file.is_changed = true;
                }
                None => self.add(set)?,
            }
        }
        for file in self.files.iter().filter(|file| file.is_changed) {
            if !file.write().with_context(|| format!("cannot write {}", file.path.display()))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn add(&mut self, set: &StoredSet) -> Result<()> {
        let path = if self.path.is_dir() {
            self.path.join(format!("{}.yaml", set.name()))
        } else {
            self.path.clone()
        };
        let position = self.files.iter().position(|file| file.path == path).unwrap_or_else(|| {
            self.files.push(KeyFile { path, content: None, documents: Vec::new(), is_changed: false });
            self.files.len() - 1
        });
        let file = &mut self.files[position];
        let marker = match file.documents.last() {
            Some(last) if !last.ends_with('\n') => "\n---\n",
            Some(_) => "---\n",
            None => "",
        };
        let text = marker.to_owned() + &document::render(set)?;
        let has_crlf = file.documents.iter().any(|text| text.contains("\r\n"));
        file.documents.push(if has_crlf { text.replace('\n', "\r\n") } else { text });
        file.is_changed = true;
        Ok(())
    }
}

impl KeyFile {
    /// The file is replaced in one step, under a lock on its folder, and only if it is still as it was read.
    fn write(&self) -> Result<bool> {
        let path = fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path))?;
        let folder = path.parent().context("it has no folder")?;
        let lock = fs::File::open(folder)?;
        lock.lock()?;
        if fs::read(&path).ok() != self.content {
            return Ok(false);
        }
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
        let permissions = path.metadata().map_or(readable, |metadata| metadata.permissions());
        let mut draft = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
        draft.write_all(self.documents.concat().as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&path)?;
        Ok(true)
    }
}

/// Each but the first starts with its `---`.
fn split_documents(text: &str) -> Vec<String> {
    let mut documents: Vec<String> = Vec::new();
    for line in text.split_inclusive('\n') {
        let is_marker = line
            .strip_prefix("---")
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace));
        match documents.last_mut() {
            Some(last) if !is_marker => last.push_str(line),
            _ => documents.push(line.to_owned()),
        }
    }
    documents
}
