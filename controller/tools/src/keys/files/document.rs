//! Writes an ApiKeySet as YAML, with one line for each key.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::Result;
use postern_api::Field;
use postern_api::spec::ApiKeyEntry;
use serde_json::Value as Json;

use crate::keys::StoredSet;
use crate::manifests::File;
use crate::manifests::yaml::{Lines, parse_file};

fn parse(text: &str) -> Option<(Json, Lines)> {
    parse_file(&File { name: String::new(), content: Ok(text.into()), in_folder: false }).ok()?.pop()
}

/// JSON is YAML too, and no parser takes its quoted digests or dates for numbers.
fn key_line(indent: usize, key: &ApiKeyEntry) -> String {
    format!("{:indent$}- {}\n", "", serde_json::to_string(key).unwrap_or_default())
}

pub(super) fn render(set: &StoredSet) -> Result<String> {
    let mut head = set.manifest.clone();
    head.as_object_mut().map(|fields| fields.remove("spec"));
    let keys: String = set.keys.iter().map(|key| key_line(4, key)).collect();
    let none = if set.keys.is_empty() { " []" } else { "" };
    Ok(format!("{}spec:\n  keys:{none}\n{keys}", serde_saphyr::to_string(&head)?))
}

/// Returns `text`, which is one document, with the keys of `set`.
pub(super) fn edit(text: &str, set: &StoredSet) -> Result<String> {
    let is_right = |edited: &String| {
        let read = parse(edited).and_then(|(json, _)| StoredSet::read(json).ok());
        read.is_some_and(|read| read.keys == set.keys && read.manifest == set.manifest)
    };
    let plain = text.replace("\r\n", "\n");
    let edited = match replace_lines(&plain, &set.keys).filter(is_right) {
        Some(edited) => edited,
        None if serde_json::from_str::<Json>(text).is_ok() => {
            serde_json::to_string_pretty(&set.manifest())? + "\n"
        }
        // A list in brackets has no lines to replace, so the document is written anew, below its comments.
        None => {
            let marker = if text.starts_with("---") { "---\n" } else { "" };
            let comments = plain.lines().filter_map(|line| Some(format!("{}\n", comment_in(line)?)));
            marker.to_owned() + &comments.collect::<String>() + &render(set)?
        }
    };
    Ok(if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
}

fn comment_in(line: &str) -> Option<&str> {
    let is_outside_quotes = |at: &usize| line[..*at].matches(['"', '\'']).count().is_multiple_of(2);
    let starts =
        line.match_indices('#').map(|(at, _)| at).filter(|at| *at == 0 || line[..*at].ends_with([' ', '\t']));
    starts.into_iter().find(is_outside_quotes).map(|at| &line[at..])
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// `None` unless the keys are a list with a `-` before each, or an empty one.
fn replace_lines(text: &str, keys: &[ApiKeyEntry]) -> Option<String> {
    let (json, places) = parse(text)?;
    let old_keys = StoredSet::read(json).ok()?.keys;
    let mut lines: Vec<String> = text.lines().map(|line| format!("{line}\n")).collect();
    let title = (places.of(&Field::of("spec.keys")) as usize).checked_sub(1)?;
    let starts =
        places.take_entry("spec").take_entry("keys").into_items().map(|item| item.of(&Field::default()));
    let spans: Vec<Range<usize>> =
        starts.map(|line| span_of_item(&lines, line as usize)).collect::<Option<_>>()?;
    let indent = spans.first().map_or(indent_of(lines.get(title)?) + 2, |span| indent_of(&lines[span.start]));
    let end = spans.last().map_or(title + 1, |span| span.end);

    let mut unplaced: HashMap<(&str, &str), &ApiKeyEntry> =
        keys.iter().map(|key| ((&*key.name, &*key.sha256), key)).collect();
    for (old, span) in old_keys.iter().zip(spans) {
        let new = unplaced.remove(&(&*old.name, &*old.sha256));
        if new != Some(old) {
            let own =
                lines[span.clone()].iter().filter_map(|line| comment_in(line)).filter(|_| new.is_some());
            let comments: String = own.map(|comment| format!("{:indent$}{comment}", "")).collect();
            lines[span.clone()].fill(String::new());
            lines[span.start] = comments + &new.map(|key| key_line(indent, key)).unwrap_or_default();
        }
    }
    let added = keys.iter().filter(|key| unplaced.contains_key(&(&*key.name, &*key.sha256)));
    lines.insert(end, added.map(|key| key_line(indent, key)).collect());
    lines[title] = match (old_keys.is_empty(), keys.is_empty()) {
        (true, false) => lines[title].replacen(" []", "", 1),
        (false, true) => lines[title].replacen(':', ": []", 1),
        _ => lines[title].clone(),
    };
    Some(lines.concat())
}

/// From the `-` of the item whose value starts on `line`, counted from 1, to the last line that is indented further.
fn span_of_item(lines: &[String], line: usize) -> Option<Range<usize>> {
    let start = (line.saturating_sub(2)..line)
        .rfind(|at| lines.get(*at).is_some_and(|it| it.trim_start().starts_with('-')))?;
    let is_content = |at: &usize| !lines[*at].trim().is_empty() && !lines[*at].trim_start().starts_with('#');
    let inner = (start + 1..lines.len())
        .filter(is_content)
        .take_while(|at| indent_of(&lines[*at]) > indent_of(&lines[start]));
    Some(start..inner.last().unwrap_or(start) + 1)
}
