//! Reads existing keys, or their digests, from a spreadsheet's CSV.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use postern_api::Labels;
use postern_api::spec::{ApiKeyEntry, EXPIRY_HINT, parse_expiry};

use super::{digest, expiry_text};
use crate::manifests::yaml::decode_text;

const COLUMNS_HINT: &str = "the first row must name the columns: `name`, then `key` or `sha256`, and if you like `expires`, `label.<name>` and `annotation.<name>`";

#[derive(PartialEq)]
enum Column {
    Name,
    Key,
    Sha256,
    Expires,
    Label(String),
    Annotation(String),
    Unnamed,
}

impl Column {
    /// An unknown column is refused, since it may have an expiry that would be lost, or a secret that a label would show.
    fn named(title: &str) -> Option<Self> {
        if let Some((section, name)) = title.split_once(['.', ':']) {
            let name = Some(name.trim().to_owned()).filter(|name| !name.is_empty())?;
            return match section.trim().to_lowercase().as_str() {
                "label" | "labels" => Some(Self::Label(name)),
                "annotation" | "annotations" => Some(Self::Annotation(name)),
                _ => None,
            };
        }
        Some(match title.to_lowercase().replace([' ', '_', '-'], "").as_str() {
            "name" => Self::Name,
            "key" | "apikey" => Self::Key,
            "sha256" | "digest" => Self::Sha256,
            "expires" | "expiry" | "expiresat" | "expiration" => Self::Expires,
            "plan" | "tier" => Self::Label(title.to_lowercase()),
            "" => Self::Unnamed,
            _ => return None,
        })
    }
}

/// It fails at the first fault, so nothing is imported from a file that has one. No message quotes a cell.
pub fn read_csv(bytes: &[u8]) -> Result<Vec<ApiKeyEntry>> {
    let text = decode_text(bytes).map_err(|problem| anyhow!("{problem}"))?;
    // Where a comma is the decimal mark, spreadsheets separate cells by semicolons. Excel can say so in a first line.
    let first_line = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let delimiter = first_line.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let (mut columns, mut keys, mut lines_by_digest) = (Vec::new(), Vec::new(), HashMap::new());
    for record in reader.from_reader(text.as_bytes()).records() {
        let record = record?;
        let line = record.position().map_or(0, csv::Position::line);
        if record.iter().all(str::is_empty) || (columns.is_empty() && &record[0] == "sep=") {
            continue;
        }
        if columns.is_empty() {
            columns = read_titles(&record).with_context(|| format!("line {line}"))?;
            continue;
        }
        let key = read_row(&columns, &record).with_context(|| format!("line {line}"))?;
        match lines_by_digest.get(&key.sha256) {
            Some((_, position)) if keys[*position] == key => {}
            Some((first, _)) => bail!("line {line}: line {first} has the same key"),
            None => {
                lines_by_digest.insert(key.sha256.clone(), (line, keys.len()));
                keys.push(key);
            }
        }
    }
    ensure!(!columns.is_empty(), "the file is empty; {COLUMNS_HINT}");
    Ok(keys)
}

fn read_titles(record: &csv::StringRecord) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for (title, number) in record.iter().zip(1..) {
        let column =
            Column::named(title).with_context(|| format!("column {number} is not known; {COLUMNS_HINT}"))?;
        ensure!(column == Column::Unnamed || !columns.contains(&column), "column {number} is a repeat");
        columns.push(column);
    }
    let has_keys = columns.contains(&Column::Key) || columns.contains(&Column::Sha256);
    ensure!(columns.contains(&Column::Name) && has_keys, COLUMNS_HINT);
    Ok(columns)
}

fn read_row(columns: &[Column], record: &csv::StringRecord) -> Result<ApiKeyEntry> {
    let (labels, annotations) = (Labels::new(), Labels::new());
    let mut key =
        ApiKeyEntry { name: String::new(), sha256: String::new(), labels, annotations, expires: None };
    let mut digests = BTreeSet::new();
    for (position, cell) in record.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        match columns.get(position).unwrap_or(&Column::Unnamed) {
            Column::Name => key.name = cell.to_owned(),
            Column::Key => {
                let is_rounded = cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok();
                ensure!(
                    !is_rounded,
                    "the spreadsheet has rounded the key to a number; format its column as text"
                );
                digests.insert(digest(cell));
            }
            Column::Sha256 => {
                let is_digest = cell.len() == 64 && cell.bytes().all(|byte| byte.is_ascii_hexdigit());
                ensure!(is_digest, "`sha256` does not have 64 hex digits");
                digests.insert(cell.to_lowercase());
            }
            Column::Expires => {
                let seconds = parse_expiry(cell)
                    .with_context(|| format!("the expiry cannot be read; {EXPIRY_HINT}"))?;
                key.expires = Some(expiry_text(seconds));
            }
            Column::Label(name) => drop(key.labels.insert(name.clone(), cell.to_owned())),
            Column::Annotation(name) => drop(key.annotations.insert(name.clone(), cell.to_owned())),
            Column::Unnamed => bail!("column {} has a value and no title", position + 1),
        }
    }
    ensure!(!key.name.is_empty(), "the name is missing");
    key.sha256 = digests.pop_first().context("the key is missing")?;
    ensure!(digests.is_empty(), "`sha256` is not the key's");
    Ok(key)
}
