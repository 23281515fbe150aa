//! Generates `docs/reference/` from the CRDs, the chart's values and `--help`. `make reference` writes it.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use postern_tests::{documents, postern, repository};
use serde_json::Value as Json;

#[test]
fn the_generated_reference_is_up_to_date() {
    for (name, page) in [("resources", resources()), ("chart", chart()), ("cli", commands())] {
        let path = repository(&format!("docs/reference/{name}.md"));
        let page = format!("<!-- `make reference` writes this page. -->\n\n{page}");
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            std::fs::write(&path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == page,
            "{name}.md is out of date; run `make reference`"
        );
    }
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|").replace('\n', " ")
}

fn resources() -> String {
    let mut page = String::from(
        "# Resources\n\nThese are the fields under `spec` of each kind in `postern.dev/v1alpha1`. `*` stands for a name that you choose, and `[]` for\n\
         the items of a list. [Policies](../policies.md) and [Tenants](../tenants.md) explain how they work together.\n",
    );
    for crd in documents(&postern(&["crds"]).text()) {
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let (kind, description) = (&crd["spec"]["names"]["kind"], &schema["description"]);
        writeln!(page, "\n## {}\n\n{}\n", kind.as_str().unwrap(), description.as_str().unwrap()).unwrap();
        page += "| Field | Type | Meaning |\n|---|---|---|\n";
        let mut table = FieldTable::default();
        table.add_fields(&schema["properties"]["spec"], "");
        page += &table.rows;
    }
    page
}

#[derive(Default)]
struct FieldTable {
    rows: String,
    /// The path at which each set of fields was first listed, so that none is listed twice.
    listed_at: BTreeMap<String, String>,
}

impl FieldTable {
    fn add_fields(&mut self, object: &Json, prefix: &str) {
        let required = object["required"].as_array().cloned().unwrap_or_default();
        let mut fields: Vec<_> = object["properties"].as_object().into_iter().flatten().collect();
        // These repeat the fields beside them, which should be listed first.
        fields.sort_by_key(|(name, _)| (["defaults", "overrides"].contains(&name.as_str()), *name));
        for (name, field) in fields {
            let path = format!("{prefix}{name}");
            let mut meaning = cell(field["description"].as_str().unwrap());
            if required.contains(&Json::from(name.as_str())) {
                meaning += " Required.";
            }
            let (inner, inner_path) = innermost(field, path.clone());
            let mut has_new_fields = inner["properties"].is_object();
            if has_new_fields {
                let first =
                    self.listed_at.entry(inner["properties"].to_string()).or_insert(inner_path.clone());
                if *first != inner_path {
                    write!(meaning, " It has the fields of `{first}`.").unwrap();
                    has_new_fields = false;
                }
            }
            writeln!(self.rows, "| `{path}` | {} | {meaning} |", type_of(field)).unwrap();
            if has_new_fields {
                self.add_fields(inner, &format!("{inner_path}."));
            }
        }
    }
}

/// Looks through lists and maps to their values.
fn innermost(field: &Json, path: String) -> (&Json, String) {
    if field["items"].is_object() {
        innermost(&field["items"], path + "[]")
    } else if field["additionalProperties"].is_object() {
        innermost(&field["additionalProperties"], path + ".*")
    } else {
        (field, path)
    }
}

fn type_of(field: &Json) -> String {
    if let Some(values) = field["enum"].as_array() {
        let values: Vec<_> = values.iter().map(|value| format!("`{}`", value.as_str().unwrap())).collect();
        values.join(" or ")
    } else if field["items"].is_object() {
        format!("list of {}", type_of(&field["items"]))
    } else if field["additionalProperties"].is_object() {
        format!("map of {}", type_of(&field["additionalProperties"]))
    } else if field["x-kubernetes-int-or-string"] == true {
        "integer or string".to_owned()
    } else {
        field["type"].as_str().unwrap_or("any").to_owned()
    }
}

/// Lists each value that has a comment above it, and fails if one is left out.
fn chart() -> String {
    let text = std::fs::read_to_string(repository("deploy/chart/values.yaml")).unwrap();
    let mut values = documents(&text).remove(0);
    let mut page = String::from(
        "# The chart's values\n\n[Installing](../install.md) shows how to set them.\n\n| Value | Default | Meaning |\n|---|---|---|\n",
    );
    let (mut path, mut comment) = (Vec::new(), Vec::new());
    for line in text.lines() {
        let content = line.trim_start();
        if let Some(sentence) = content.strip_prefix("# ") {
            comment.push(sentence);
        } else if let Some((name, _)) = content.split_once(':') {
            path.truncate((line.len() - content.len()) / 2);
            path.push(name);
            if !comment.is_empty() {
                let default = values.pointer_mut(&format!("/{}", path.join("/"))).unwrap().take();
                writeln!(page, "| `{}` | `{default}` | {} |", path.join("."), cell(&comment.join(" ")))
                    .unwrap();
                comment.clear();
            }
        }
    }
    assert!(has_only_nulls(&values), "these values have no comment: {values}");
    page
}

fn has_only_nulls(value: &Json) -> bool {
    value.is_null()
        || value.as_object().is_some_and(|fields| !fields.is_empty() && fields.values().all(has_only_nulls))
}

fn commands() -> String {
    let mut page = String::from(
        "# The command line\n\nThis is what `--help` prints. [Commands](../commands.md) explains the commands and their output.\n",
    );
    add_command(&mut page, &[]);
    page
}

fn add_command(page: &mut String, words: &[&str]) {
    let help = postern(&[words, &["--help"]].concat()).text();
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    let title = [&["postern"], words].concat().join(" ");
    writeln!(page, "\n## {title}\n\n```text\n{}\n```", lines.join("\n")).unwrap();
    let listed = lines.iter().skip_while(|line| **line != "Commands:").skip(1);
    for name in listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        add_command(page, &[words, &[name]].concat());
    }
}
