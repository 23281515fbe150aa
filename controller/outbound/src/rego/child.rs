//! The process that runs Rego: a job on each line of standard input, and its evaluation on standard output.

use std::collections::HashMap;
use std::io::Write;
use std::num::NonZeroU32;

use anyhow::Result;
use postern_api::spec::RegoVersion;
use postern_compiler::model::rego::{Evaluation, Fault, Job, Program, TIME_LIMIT};
use regex_lite::Regex;
use regorus::utils::limits::ExecutionTimerConfig;
use regorus::{Engine, LimitError, PolicyLengthConfig};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::{Value as Json, json};

const MAX_DATA_BYTES: u64 = 128 << 20;
const MAX_PARSED_PROGRAMS: usize = 100;
const PACKAGE: &str = "data.policy";

pub fn serve() -> Result<()> {
    for (resource, most) in [(Resource::Data, MAX_DATA_BYTES), (Resource::Core, 0)] {
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) }).ok();
    }
    let mut parsed: HashMap<Program, Result<Engine, Fault>> = HashMap::new();
    for line in std::io::stdin().lines() {
        let Job::<Program> { program, input } = serde_json::from_str(&line?)?;
        if parsed.len() > MAX_PARSED_PROGRAMS {
            parsed.clear();
        }
        let all_values = program.all_values;
        let engine = parsed.entry(program).or_insert_with_key(|program| parse(program).map_err(fault));
        let evaluation: Evaluation = match (engine, input) {
            (Err(fault), _) => Err(fault.clone()),
            (Ok(_), None) => Ok(None),
            (Ok(engine), Some(input)) => evaluate(engine, &input, all_values).map_err(fault),
        };
        writeln!(std::io::stdout(), "{}", json!(evaluation))?;
    }
    Ok(())
}

fn parse(program: &Program) -> Result<Engine> {
    let mut engine = Engine::new();
    engine.set_rego_v0(program.version == RegoVersion::V0);
    let wrappers = super::built_ins::add_to(&mut engine, &program.text)?;
    engine.set_strict_builtin_errors(false);
    engine.set_policy_length_config(PolicyLengthConfig {
        max_col: NonZeroU32::MAX,
        ..PolicyLengthConfig::default()
    });
    engine.set_execution_timer_config(ExecutionTimerConfig {
        limit: TIME_LIMIT,
        check_interval: NonZeroU32::MIN.saturating_add(63),
    });
    // The additions leave the lines where the author has them.
    let body = Regex::new(r"(?m)^[ \t]*package[ \t].*$")?.replace(&program.text, "");
    let default = if Regex::new(r"(?m)^\s*default\s+allow\b")?.is_match(&body) {
        ""
    } else {
        "\ndefault allow := false"
    };
    engine.add_policy("rego".to_owned(), format!("package policy {body}{default}{wrappers}"))?;
    engine.compile_with_entrypoint(&format!("{PACKAGE}.allow").into())?;
    Ok(engine)
}

fn evaluate(engine: &mut Engine, input: &Json, all_values: bool) -> Result<Option<Json>> {
    engine.set_input_json(&input.to_string())?;
    if engine.eval_rule(format!("{PACKAGE}.allow"))? != regorus::Value::from(true) {
        return Ok(None);
    }
    Ok(Some(if all_values {
        json!(engine.eval_query(PACKAGE.to_owned(), false)?)["result"][0]["expressions"][0]["value"].take()
    } else {
        json!(true)
    }))
}

/// The engine's message quotes the source over several lines; this keeps the place and the cause.
fn fault(error: anyhow::Error) -> Fault {
    let text = error.to_string();
    if error.is::<LimitError>() || text.contains("time limit") {
        return Fault::TooCostly;
    }
    let line = text
        .split_once("--> rego:")
        .and_then(|(_, place)| place.split_once(':'))
        .map(|(line, _)| format!("line {line}: "));
    let cause = text
        .rsplit_once("error:")
        .map_or(text.as_str(), |(_, cause)| cause)
        .trim()
        .lines()
        .next()
        .unwrap_or_default();
    Fault::Error(format!("{}{cause:.200}", line.unwrap_or_default()))
}
