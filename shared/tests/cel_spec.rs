//! The CEL specification's conformance cases. `POSTERN_CEL_SPEC` names a checkout of google/cel-spec.

#![cfg(not(target_arch = "wasm32"))]

use std::collections::BTreeMap;
use std::io::Write as _;
use std::path::Path;

use postern_shared::expr::{Attribute, Environment, EvalError, Expression, ParseError, Scope, Source, Value};
use regex_lite::Regex;

/// The files on the language itself, and on the extensions that Postern has.
const FILES: [&str; 15] = [
    "basic",
    "comparisons",
    "conversions",
    "fields",
    "fp_math",
    "integer_math",
    "lists",
    "logic",
    "macros",
    "optionals",
    "parse",
    "plumbing",
    "string",
    "string_ext",
    "timestamps",
];

/// The differences that docs/expressions.md states, each with a regex for the cases that show it.
const DIFFERENCES: &[(&str, &str)] = &[
    ("a map's keys are text", r"[{,] ?(\d+u?|true) ?:.* gives None,"),
    ("whole numbers and doubles", r"/(mod_not_support|double_int_min_range|zero_based_double):"),
];

/// A field of a message in protobuf's text format. Strings keep their quotes, which CEL reads alike.
#[derive(Default)]
struct Field {
    name: String,
    scalars: Vec<String>,
    fields: Vec<Field>,
}

impl Field {
    fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.fields.iter().filter(move |field| field.name == name)
    }

    fn get<'a>(&'a self, name: &'a str) -> Option<&'a Self> {
        self.all(name).next()
    }

    fn bytes(&self) -> Vec<u8> {
        self.scalars.iter().flat_map(|quoted| unescape(&quoted[1..quoted.len() - 1])).collect()
    }

    fn text(&self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }
}

fn unescape(text: &str) -> Vec<u8> {
    let escape =
        Regex::new(r"\\(?:([0-7]{1,3})|x([[:xdigit:]]{1,2})|u([[:xdigit:]]{4})|U([[:xdigit:]]{8})|(.))")
            .unwrap();
    let (mut bytes, mut end) = (Vec::new(), 0);
    for found in escape.captures_iter(text) {
        bytes.extend(text[end..found.get(0).unwrap().start()].bytes());
        end = found.get(0).unwrap().end();
        let number = |group, radix| {
            found.get(group).map(|digits| u32::from_str_radix(digits.as_str(), radix).unwrap())
        };
        if let Some(byte) = number(1, 8).or(number(2, 16)) {
            bytes.push(byte as u8);
        } else if let Some(code) = number(3, 16).or(number(4, 16)) {
            bytes.extend(char::from_u32(code).unwrap().to_string().bytes());
        } else {
            bytes.push("abtnvfr".find(&found[5]).map_or(found[5].as_bytes()[0], |at| 7 + at as u8));
        }
    }
    bytes.extend(text[end..].bytes());
    bytes
}

fn read_fields<'t>(tokens: &mut std::iter::Peekable<impl Iterator<Item = &'t str>>) -> Vec<Field> {
    let mut fields = Vec::new();
    while let Some(name) = tokens.next().filter(|token| !["}", ">"].contains(token)) {
        let mut field = Field { name: name.to_owned(), ..Field::default() };
        match tokens.next().unwrap() {
            "{" | "<" => field.fields = read_fields(tokens),
            scalar => field.scalars.push(scalar.to_owned()),
        }
        while let Some(more) = tokens.next_if(|token| token.starts_with(['"', '\''])) {
            field.scalars.push(more.to_owned());
        }
        fields.push(field);
    }
    fields
}

fn read_file(path: &Path) -> Field {
    let text = std::fs::read_to_string(path).unwrap();
    let token = Regex::new(r#"#.*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\[[^\]]*\]|[{}<>]|[\w.+-]+"#).unwrap();
    let tokens = token.find_iter(&text).map(|found| found.as_str()).filter(|token| !token.starts_with('#'));
    Field { fields: read_fields(&mut tokens.peekable()), ..Field::default() }
}

/// `None` for what Postern has no value for: a message, or a map whose keys are not text.
fn value(message: &Field) -> Option<Value> {
    let field = message.fields.first()?;
    let scalar = || field.scalars[0].as_str();
    Some(match field.name.as_str() {
        "null_value" => Value::Null,
        "bool_value" => Value::Bool(scalar() == "true"),
        "int64_value" => Value::Int(scalar().parse().unwrap()),
        "uint64_value" => Value::Uint(scalar().parse().unwrap()),
        "double_value" => Value::Double(scalar().parse().unwrap()),
        "string_value" => field.text().into(),
        "bytes_value" => Value::Bytes(field.bytes().into()),
        "type_value" => Value::Type(field.text().leak()),
        "list_value" => Value::List(field.all("values").map(value).collect::<Option<_>>()?),
        "map_value" => {
            let entry = |entry: &Field| {
                Some((value(entry.get("key")?)?.as_str()?.into(), value(entry.get("value")?)?))
            };
            Value::map(field.all("entries").map(entry).collect::<Option<Vec<_>>>()?)
        }
        _ => return None,
    })
}

/// A case's variables, which it reads as the fields of `auth.identity`.
struct Bindings(Value);

impl Environment for Bindings {
    fn attribute(&self, _: &Attribute) -> Result<Option<Value>, EvalError> {
        Ok(Some(self.0.clone()))
    }
}

enum Outcome {
    Passed,
    /// Postern refuses the expression when the policy is read, or cannot hold the case's values.
    Unsupported(String),
    Differs(String),
}

fn run(case: &Field) -> Outcome {
    let unsupported = |reason: &str| Outcome::Unsupported(reason.to_owned());
    if case.get("check_only").is_some() || case.get("container").is_some() {
        return unsupported("a type checker or a container");
    }
    let (mut text, mut variables) = (case.get("expr").unwrap().text(), Vec::new());
    for binding in case.all("bindings") {
        let name = binding.get("key").unwrap().text();
        let stated = binding.get("value").and_then(|it| value(it.get("value")?));
        let Some(stated) = stated.filter(|_| !name.contains('.')) else { return unsupported("a variable") };
        text = format!("[auth.identity.{name}].map({name}, {text})[0]");
        variables.push((name.as_str().into(), stated));
    }
    let expected = match (case.get("value"), case.get("eval_error").or(case.get("any_eval_errors"))) {
        (_, Some(_)) => None,
        (None, None) => Some(Value::Bool(true)),
        (Some(stated), None) if let Some(stated) = value(stated) => Some(stated),
        (Some(_), None) => return unsupported("the result"),
    };
    let found = match Expression::parse(&Source::Cel(text), Scope::Auth, &mut Vec::new()) {
        Ok(expression) => expression.evaluate(&Bindings(Value::map(variables))).ok(),
        Err(ParseError { message, .. }) => return Outcome::Unsupported(message),
    };
    // As text, so that 1 is not 1.0, and NaN is NaN.
    if format!("{found:?}") == format!("{expected:?}") {
        Outcome::Passed
    } else {
        Outcome::Differs(format!("{found:?}, not {expected:?}"))
    }
}

#[test]
fn the_evaluator_differs_from_the_specification_only_where_the_manual_says_so() {
    let Some(checkout) = std::env::var_os("POSTERN_CEL_SPEC") else {
        // Not `eprintln!`, which the test harness would hide.
        return writeln!(std::io::stderr(), "skipped CEL's conformance cases: POSTERN_CEL_SPEC is not set")
            .unwrap();
    };
    let (mut counts, mut unexplained) = (BTreeMap::<&str, usize>::new(), Vec::new());
    for file in FILES {
        let cases = read_file(&Path::new(&checkout).join(format!("tests/simple/testdata/{file}.textproto")));
        for section in cases.all("section") {
            for case in section.all("test") {
                let text = |message: &Field, name| message.get(name).map(Field::text).unwrap_or_default();
                let title = format!(
                    "{file}/{}/{}: {}",
                    text(section, "name"),
                    text(case, "name"),
                    text(case, "expr")
                );
                let kind = match run(case) {
                    Outcome::Passed => "passed",
                    Outcome::Unsupported(reason) => {
                        println!("unsupported: {reason}: {:.150}", title.replace(char::is_control, " "));
                        "unsupported"
                    }
                    Outcome::Differs(how) => {
                        let account = format!("{title} gives {how}");
                        let known = DIFFERENCES
                            .iter()
                            .find(|(_, cases)| Regex::new(cases).unwrap().is_match(&account));
                        if known.is_none() {
                            unexplained.push(account);
                        }
                        known.map_or("unexplained", |(difference, _)| difference)
                    }
                };
                *counts.entry(kind).or_default() += 1;
            }
        }
    }
    println!("{counts:#?}");
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
    assert!(counts["passed"] >= 1200, "{counts:?}");
}
