//! No two modules of the controller or the filter import each other, directly or through others.
//!
//! Cargo sees to that between crates. A module and its own submodules count as one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use postern_tests::{entries, repository};
use regex_lite::Regex;

fn source_files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return entries(path).iter().flat_map(|entry| source_files(entry)).collect();
    }
    Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.to_owned()))
}

fn module_path(file: &Path, folder: &Path) -> Vec<String> {
    let relative = file.strip_prefix(folder).unwrap().with_extension("");
    relative.iter().map(|segment| segment.to_str().unwrap().to_owned()).collect()
}

/// Returns, for each module in `folder`, the names beside it that it or its submodules refer to.
fn imports(root: &Path, folder: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let absolute: String = module_path(folder, root).iter().map(|segment| format!("{segment}::")).collect();
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for file in source_files(folder) {
        let module = module_path(&file, folder);
        let relative = "super::".repeat(module.len());
        let reference =
            Regex::new(&format!(r"[^:\w](?:crate::{absolute}|{relative})(\w+|\{{[^;]*)")).unwrap();
        let text = std::fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for found in reference.captures_iter(code) {
            let names = found[1]
                .trim_matches(['{', '}'])
                .split(',')
                .map(|path| path.split("::").next().unwrap().trim());
            imports
                .entry(module[0].clone())
                .or_default()
                .extend(names.filter(|name| *name != module[0]).map(str::to_owned));
        }
    }
    imports
}

/// Takes away each module that imports none of those that are left. Any that stay are in a cycle, or import one.
fn modules_in_cycles(mut imports: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    while let Some(leaf) =
        imports.keys().find(|module| imports[*module].iter().all(|name| !imports.contains_key(name))).cloned()
    {
        imports.remove(&leaf);
    }
    imports.into_keys().collect()
}

#[test]
fn no_modules_import_each_other() {
    let crates = entries(&repository("controller"))
        .into_iter()
        .chain([repository("controller"), repository("filter")]);
    let roots: Vec<PathBuf> = crates.map(|folder| folder.join("src")).filter(|root| root.is_dir()).collect();
    assert_eq!(roots.len(), 10);
    for root in roots {
        let folders: BTreeSet<PathBuf> =
            source_files(&root).iter().map(|file| file.parent().unwrap().to_owned()).collect();
        for folder in folders {
            assert_eq!(modules_in_cycles(imports(&root, &folder)), [""; 0], "in {}", folder.display());
        }
    }
}

#[test]
fn a_cycle_through_a_submodule_is_found() {
    let folder = postern_tests::Folder::with(&[
        ("a.rs", "use crate::{b::Thing, c};"),
        ("b/inner.rs", "use super::super::a::Other;"),
        ("c.rs", "use crate::d;"),
    ]);
    let root = Path::new(folder.path());
    assert_eq!(modules_in_cycles(imports(root, root)), ["a", "b"]);
}
