//! Writes usage as a table, as JSON or as CSV.

use anyhow::Result;
use postern_hub::{Dimension, Usage};
use serde_json::{Value as Json, json};

const NUMBERS: [&str; 4] = ["requests", "refusals", "tokens", "cost"];

pub struct UsageReport<'a> {
    pub by: &'a [Dimension],
    pub rows: &'a [(Vec<String>, Usage)],
}

fn numbers(usage: &Usage) -> [u64; 4] {
    [usage.requests, usage.refusals, usage.tokens, usage.cost]
}

/// A spreadsheet runs a cell that starts like a formula, and rounds or reformats one that looks like a number or a date.
fn as_text_cell(text: &str) -> String {
    let is_a_formula = text.trim_start().starts_with(['=', '+', '-', '@', '\'', '＝', '＋', '－', '＠']);
    let is_a_value = text.contains(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || " .,:/-+%$()eE".contains(c));
    let is_a_truth = ["true", "false"].contains(&text.to_ascii_lowercase().as_str());
    if is_a_formula || is_a_value || is_a_truth { format!("'{text}") } else { text.to_owned() }
}

impl UsageReport<'_> {
    fn columns(&self) -> impl Iterator<Item = &'static str> {
        self.by.iter().map(|dimension| dimension.name()).chain(NUMBERS)
    }

    pub fn total(&self) -> Usage {
        let mut total = Usage::default();
        for (_, usage) in self.rows {
            total.add(*usage);
        }
        total
    }

    /// This is a public format. A value that the requests lack is null.
    pub fn json_rows(&self) -> Vec<Json> {
        let row = |(values, usage): &(Vec<String>, Usage)| {
            let values = values.iter().map(|value| json!(Some(value).filter(|value| !value.is_empty())));
            self.columns().zip(values.chain(numbers(usage).map(Json::from))).collect()
        };
        self.rows.iter().map(row).collect()
    }

    pub fn csv(&self) -> Result<Vec<u8>> {
        // With every text in quotes, a spreadsheet that splits at semicolons finds no cell of its own in one.
        let mut writer =
            csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
        writer.write_record(self.columns())?;
        for (values, usage) in self.rows {
            let cell = |(dimension, value): (&Dimension, &String)| {
                if *dimension == Dimension::Day { value.clone() } else { as_text_cell(value) }
            };
            writer.write_record(
                self.by.iter().zip(values).map(cell).chain(numbers(usage).map(|number| number.to_string())),
            )?;
        }
        Ok(writer.into_inner()?)
    }

    pub fn table(&self) -> String {
        let line = |values: Vec<String>, usage: &Usage| {
            values.into_iter().chain(numbers(usage).map(|number| number.to_string())).collect()
        };
        let shown = |value: &String| if value.is_empty() { "-".to_owned() } else { value.clone() };
        let mut lines: Vec<Vec<String>> = vec![self.columns().map(str::to_uppercase).collect()];
        lines.extend(self.rows.iter().map(|(values, usage)| line(values.iter().map(shown).collect(), usage)));
        lines.push(line(
            (0..self.by.len()).map(|column| if column == 0 { "total" } else { "" }.to_owned()).collect(),
            &self.total(),
        ));

        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..lines[0].len()).map(width).collect();
        let cell = |(column, text): (usize, &String)| match widths[column] {
            width if column < self.by.len() => format!("{text:width$}"),
            width => format!("{text:>width$}"),
        };
        lines
            .iter()
            .map(|line| line.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ") + "\n")
            .collect()
    }
}
