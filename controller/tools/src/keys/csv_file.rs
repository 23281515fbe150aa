//! Reads existing keys, or their digests, from a spreadsheet's CSV.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use postern_api::Labels;
use postern_api::spec::{ApiKeyEntry, EXPIRY_HINT, parse_expiry};

use super::{digest, expiry_text};
use crate::manifests::yaml::decode_text;

/// A column whose title has one of these may say that a key no longer works, so it is never passed over.
const ABOUT_VALIDITY: [&str; 9] =
    ["expir", "valid", "until", "revok", "disabl", "enabl", "activ", "status", "delet"];
const COLUMNS_HINT: &str = "a row must name the columns: `name`, then `key` or `sha256`, and if you like `expires`, `label.<name>` and `annotation.<name>`";

#[derive(PartialEq)]
enum Column {
    Name,
    Key,
    Sha256,
    Expires,
    Label(String),
    Annotation(String),
    Unnamed,
    Ignored,
}

impl Column {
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

pub struct Imported {
    pub keys: Vec<ApiKeyEntry>,
    /// The titles of the columns that were passed over. They do not become labels, since one may hold a secret.
    pub ignored: Vec<String>,
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<csv::StringRecord>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    reader.from_reader(text.as_bytes()).into_records()
}

fn is_the_header(record: &csv::StringRecord) -> bool {
    let columns: Vec<Column> = record.iter().filter_map(Column::named).collect();
    columns.contains(&Column::Name) && (columns.contains(&Column::Key) || columns.contains(&Column::Sha256))
}

/// It fails at the first fault, so nothing is imported from a file that has one. No message quotes a value.
pub fn read_csv(bytes: &[u8]) -> Result<Imported> {
    let text = decode_text(bytes).map_err(|problem| anyhow!("{problem}"))?;
    // A sheet can have a title above its header. Where a comma is the decimal mark, semicolons separate its cells.
    let from_the_header = |delimiter: u8| {
        let mut rows = records(&text, delimiter);
        rows.by_ref().flatten().find(is_the_header).map(|header| (header, rows))
    };
    let (header, rows) = [b',', b';', b'\t'].into_iter().find_map(from_the_header).context(COLUMNS_HINT)?;
    let (columns, mut keys, mut lines_by_digest) = (read_titles(&header)?, Vec::new(), HashMap::new());
    for record in rows {
        let record = record?;
        let line = record.position().map_or(0, csv::Position::line);
        if record.iter().all(str::is_empty) {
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
    let ignored = header.iter().zip(&columns).filter(|(_, column)| **column == Column::Ignored);
    Ok(Imported { keys, ignored: ignored.map(|(title, _)| title.to_owned()).collect() })
}

fn read_titles(header: &csv::StringRecord) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for title in header {
        let column = Column::named(title).unwrap_or(Column::Ignored);
        ensure!(
            column != Column::Ignored
                || !ABOUT_VALIDITY.iter().any(|word| title.to_lowercase().contains(word)),
            "the column {title:?} may say which keys still work; call it `expires`, or remove it with the rows of the keys that do not"
        );
        ensure!(
            matches!(column, Column::Unnamed | Column::Ignored) || !columns.contains(&column),
            "the column {title:?} is a repeat"
        );
        columns.push(column);
    }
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
            Column::Ignored => {}
            Column::Unnamed => bail!("column {} has a value and no title", position + 1),
        }
    }
    ensure!(!key.name.is_empty(), "the name is missing");
    key.sha256 = digests.pop_first().context("the key is missing")?;
    ensure!(digests.is_empty(), "`sha256` is not the key's");
    Ok(key)
}
