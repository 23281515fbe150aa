//! The names in a Rego program's text. The engine's own parser is not run here, outside the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use postern_shared::expr::BODY_FUNCTION;

use regex_lite::Regex;

/// A comment, a string, a name with the constant keys after it, or a sign that tells how a name is used.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"#.*|"(?:[^"\\]|\\.)*"|`[^`]*`|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*|\["[\w./-]+"\])*|[:=!<>]=|\S|\n"#,
    )
    .expect("it is a constant")
});
static KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""([^"]+)"|\w+"#).expect("it is a constant"));

/// These can stand before a parenthesis, and are no functions.
const KEYWORDS: [&str; 9] = ["as", "contains", "else", "every", "if", "in", "not", "set", "some"];

#[derive(Default)]
pub(super) struct Names<'t> {
    /// The paths below `input` that it spells out.
    pub(super) inputs: BTreeSet<Vec<&'t str>>,
    /// Those that it reaches through an import, a variable or `object.get`. Each lies below one of `inputs`.
    pub(super) indirect_inputs: BTreeSet<Vec<&'t str>>,
    pub(super) calls: BTreeSet<String>,
    /// The argument of each call of `requestBodyJSON`, if that is one constant.
    pub(super) body_pointers: BTreeSet<Option<String>>,
    /// Its own functions, and what it imports.
    definitions: BTreeSet<String>,
}

/// The path below `input` that each variable stands for; `None` if it may be something else too.
type Aliases<'t> = BTreeMap<&'t str, Option<Vec<&'t str>>>;

impl<'t> Names<'t> {
    pub(super) fn of(text: &'t str) -> Self {
        let tokens =
            TOKEN.find_iter(text).map(|found| found.as_str()).filter(|token| !token.starts_with('#'));
        let tokens: Vec<&str> = ["\n"].into_iter().chain(tokens).chain(["\n"]).collect();
        let (mut names, aliases, mut depth) = (Self::default(), aliases(&tokens), 0_usize);
        for (position, token) in tokens.iter().enumerate() {
            match *token {
                "{" | "(" | "[" => depth += 1,
                "}" | ")" | "]" => depth = depth.saturating_sub(1),
                _ if is_name(token) && tokens[position - 1] != "." => {
                    names.add(&tokens[position - 1..], depth == 0, &aliases);
                }
                _ => {}
            }
        }
        // A template string can have expressions in it.
        if text.contains("$\"") && text.contains("{input") {
            names.inputs.insert(Vec::new());
        }
        names
    }

    /// `tokens` start with the one before the name.
    fn add(&mut self, tokens: &[&'t str], is_top_level: bool, aliases: &Aliases<'t>) {
        let [before, name, after @ ..] = tokens else { return };
        let path = keys(name);
        match input_path(name, aliases) {
            Some(below) if path[0] == "input" => self.inputs.insert(below),
            Some(below) => self.indirect_inputs.insert(below),
            None => false,
        };
        if let ("object.get", ["(", object, ",", key @ ..]) = (*name, after)
            && let Some(mut below) = input_path(object, aliases)
        {
            below.extend(constant_keys(key));
            self.indirect_inputs.insert(below);
        }
        if *name == BODY_FUNCTION {
            let text = if let ["(", text, ")", ..] = after { Some(*text) } else { None };
            let raw = text.and_then(|text| text.strip_prefix('`')?.strip_suffix('`'));
            self.body_pointers.insert(raw.map(str::to_owned).or_else(|| serde_json::from_str(text?).ok()));
        }
        if *before == "import" {
            let alias = if let ["as", alias, ..] = after { Some(alias) } else { path.last() };
            self.definitions.extend(alias.map(|alias| (*alias).to_owned()));
        } else if after.first() == Some(&"(") && !KEYWORDS.contains(name) {
            if is_top_level && ["\n", "}", ";", "default"].contains(before) {
                self.definitions.insert(path.join("."));
            }
            self.calls.insert(path.join("."));
        }
    }

    pub(super) fn is_defined(&self, function: &str) -> bool {
        let root = function.split('.').next().unwrap_or_default();
        root == "data" || self.definitions.contains(function) || self.definitions.contains(root)
    }
}

fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

fn keys(name: &str) -> Vec<&str> {
    KEY.captures_iter(name)
        .filter_map(|found| found.get(1).or(found.get(0)))
        .map(|key| key.as_str())
        .collect()
}

/// The plain keys that `"a"` or `["a", "b"]` starts with.
fn constant_keys<'t>(tokens: &[&'t str]) -> Vec<&'t str> {
    let plain = |token: &&'t str| {
        let key = token.strip_prefix('"')?.strip_suffix('"')?;
        (!key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_./-".contains(c)))
            .then_some(key)
    };
    match tokens {
        ["[", items @ ..] => items.iter().filter(|token| **token != ",").map_while(plain).collect(),
        _ => tokens.first().and_then(plain).into_iter().collect(),
    }
}

fn input_path<'t>(name: &'t str, aliases: &Aliases<'t>) -> Option<Vec<&'t str>> {
    let path = keys(name);
    match path.split_first().filter(|_| is_name(name))? {
        (&"input", below) => Some(below.to_vec()),
        (variable, below) => Some([aliases.get(variable)?.as_deref()?, below].concat()),
    }
}

fn aliases<'t>(tokens: &[&'t str]) -> Aliases<'t> {
    let (mut aliases, mut is_in_a_head, mut depth) = (Aliases::new(), false, 0_usize);
    for position in 1..tokens.len() {
        match tokens[position] {
            "{" => depth += 1,
            "}" => depth = depth.saturating_sub(1),
            "(" if depth == 0 && position >= 2 && tokens[position - 2] == "\n" => is_in_a_head = true,
            ")" => is_in_a_head = false,
            _ => {}
        }
        let (variable, value) = match &tokens[position - 1..] {
            ["import", value, "as", variable, ..] => (*variable, Some(*value)),
            ["import", value, ..] => (keys(value).pop().unwrap_or_default(), Some(*value)),
            [_, variable, ":=" | "=", value, "\n" | ";" | "}", ..] => (*variable, Some(*value)),
            [_, variable, ":=" | "=", ..] | ["some" | "every", variable, ..] | [",", variable, "in", ..] => {
                (*variable, None)
            }
            [_, parameter, ..] if is_in_a_head => (*parameter, None),
            _ => continue,
        };
        let path = value.and_then(|value| input_path(value, &aliases));
        let known = aliases.entry(variable).or_insert_with(|| path.clone());
        if *known != path {
            *known = None;
        }
    }
    aliases
}
