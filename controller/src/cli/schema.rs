//! `postern schema`.

use anyhow::{Result, bail};
use postern_api::editor_schema;
use postern_tools::policy_test;

use super::{Usage, print_json};

#[derive(clap::Args)]
pub(super) struct Args {
    /// One of Postern's kinds, such as AuthPolicy, or `suite` for test suites [default: all the kinds]
    #[arg(value_name = "KIND")]
    subject: Option<String>,
}

pub(super) fn execute(args: &Args) -> Result<()> {
    let Some(subject) = &args.subject else { return print_json(&editor_schema::of_all_kinds()) };
    if subject.eq_ignore_ascii_case("suite") {
        return print_json(&policy_test::schema());
    }
    match editor_schema::of_kind(subject) {
        Some(schema) => print_json(&schema),
        None => {
            let kinds = editor_schema::kind_names().join(", ");
            bail!(Usage(format!("there is no schema for {subject}; choose from {kinds} and suite")))
        }
    }
}
