//! `postern usage`.

use anyhow::{Result, ensure};
use jiff::civil::Date;
use postern_compiler::model::gateway::USAGE;
use postern_hub::{Dimension, UsageQuery, date, day_number, today};
use postern_tools::usage_report::UsageReport;
use serde_json::json;

use super::hub::OperatorFlags;
use super::{print, print_json};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The Gateway whose usage to show
    #[arg(long, value_name = "NAMESPACE/NAME")]
    gateway: String,
    #[command(flatten)]
    hub: OperatorFlags,
    /// What to have a row for: subject, route, plan, model or day. Give several with commas
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', default_value = "subject", value_parser = dimension)]
    by: Vec<Dimension>,
    /// The month, in UTC [default: this one]
    #[arg(long, value_name = "YYYY-MM", value_parser = month)]
    month: Option<Date>,
    /// One day, in UTC, in place of a month. It may be `today` or `yesterday`
    #[arg(long, value_name = "YYYY-MM-DD", conflicts_with = "month", value_parser = day)]
    day: Option<Date>,
    /// Only this subject's usage
    #[arg(long, value_name = "SUBJECT")]
    subject: Option<String>,
    /// How to write the rows
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    Csv,
}

fn dimension(text: &str) -> Result<Dimension, &'static str> {
    serde_json::from_value(json!(text)).map_err(|_| "expected one of: subject, route, plan, model, day")
}

fn month(text: &str) -> Result<Date, &'static str> {
    format!("{text}-01").parse().map_err(|_| "write it like 2026-03")
}

fn day(text: &str) -> Result<Date, &'static str> {
    match text {
        "today" => Ok(date(today())),
        "yesterday" => Ok(date(today() - 1)),
        _ => text.parse().map_err(|_| "write it like 2026-03-31"),
    }
}

pub(super) async fn execute(args: Args) -> Result<()> {
    let month = args.month.unwrap_or(date(today()));
    let (first, last) = args.day.map_or((month.first_of_month(), month.last_of_month()), |day| (day, day));
    let query = UsageQuery {
        gateway: args.gateway.clone(),
        days: day_number(first)..=day_number(last),
        by: args.by,
        subject: args.subject,
        top: None,
    };
    let mut reply = args.hub.client()?.usage(&query).await?;
    if query.by.first() == Some(&Dimension::Day) {
        reply.rows.sort_by(|(one, _), (other, _)| one[0].cmp(&other[0]));
    }

    let (gateway, remedy) = (&args.gateway, format!("give it the annotation {USAGE}: \"on\""));
    match reply.is_on {
        Some(false) => {
            ensure!(!reply.rows.is_empty(), "usage is off for the Gateway {gateway}; {remedy}");
            eprintln!(
                "warning: usage is off for the Gateway {gateway}, so this is only what was counted before"
            );
        }
        None if reply.rows.is_empty() => {
            eprintln!(
                "warning: the hub knows no Gateway {gateway}; if that is its name, its usage may be off: {remedy}"
            );
        }
        _ => {}
    }
    if !reply.is_stored {
        eprintln!("note: the hub has no store, so this is only what it has counted since it started");
    }

    let report = UsageReport { by: &query.by, rows: &reply.rows };
    match args.output {
        Format::Text => print(report.table()),
        Format::Csv => print(report.csv()?),
        Format::Json => print_json(
            &json!({"gateway": gateway, "from": first, "to": last, "rows": report.json_rows(), "total": report.total()}),
        ),
    }
}
