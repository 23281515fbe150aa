//! Finds and reads the files that `-f` names.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 256 * 1024 * 1024;
const STDIN: &str = "<stdin>";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Clone, PartialEq, Eq)]
pub struct File {
    pub name: String,
    /// Or why it could not be read.
    pub content: Result<Vec<u8>, String>,
    /// It was found in a folder, rather than named.
    pub in_folder: bool,
}

impl File {
    pub fn is_from(&self, path: &Path) -> bool {
        Path::new(&self.name) == path || (self.name == STDIN && path.as_os_str() == "-")
    }
}

/// `-` is standard input. Folders are searched to any depth.
pub fn load(paths: &[PathBuf]) -> Vec<File> {
    let mut search = Search::default();
    for path in paths {
        if path.as_os_str() == "-" {
            search.add(Path::new(STDIN), read_all(io::stdin().lock()), false);
        } else {
            let (files_before, seen_before) = (search.files.len(), search.revisits);
            search.visit(path, false);
            if (search.files.len(), search.revisits) == (files_before, seen_before) {
                search.add(path, Err(io::Error::other("the folder has no .yaml, .yml or .json file")), false);
            }
        }
    }
    search.files.sort_by(|one, other| one.name.cmp(&other.name));
    search.files
}

#[derive(Default)]
struct Search {
    files: Vec<File>,
    /// Real paths, so that a link can neither repeat a file nor make a loop.
    seen: HashSet<PathBuf>,
    revisits: usize,
}

impl Search {
    fn add(&mut self, path: &Path, content: io::Result<Vec<u8>>, in_folder: bool) {
        let content = content.map_err(|error| format!("cannot be read: {error}"));
        self.files.push(File { name: path.display().to_string(), content, in_folder });
    }

    fn visit(&mut self, path: &Path, in_folder: bool) {
        if path.canonicalize().is_ok_and(|real| !self.seen.insert(real)) {
            self.revisits += 1;
        } else if !path.is_dir() {
            self.add(path, fs::File::open(path).and_then(read_all), in_folder);
        } else {
            match entries(path) {
                Ok(entries) => {
                    for entry in entries.iter() {
                        self.visit(entry, true);
                    }
                }
                Err(error) => self.add(path, Err(error), in_folder),
            }
        }
    }
}

/// Hidden entries are passed over: editors' swap files, and the folders behind a ConfigMap volume's links.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.retain(|path| {
        let is_manifest = || {
            path.extension()
                .is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
        };
        !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            && (path.is_dir() || is_manifest())
    });
    entries.sort();
    Ok(entries)
}

fn read_all(source: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut content)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(content)
}
