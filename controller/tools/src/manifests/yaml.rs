//! Parses YAML or JSON into JSON values, and remembers the line of each.

use std::borrow::Cow;
use std::fmt;

use encoding_rs::{Encoding, UTF_8};
use postern_api::{Field, Problem, Segment};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use serde_saphyr::Spanned;
use serde_saphyr::budget::BudgetBreach;

use super::{File, value_count};

/// Far more than a cluster's worth of objects; these stop only a document that unfolds through its aliases.
const MAX_NODES: usize = 20_000_000;
const MAX_ALIASES: usize = 1_000_000;
const MAX_TEXT_BYTES: usize = 512 << 20;
/// CRDs, which stand in many folders of manifests, are the deepest documents in use.
const MAX_DEPTH: usize = 128;

/// The line of a value, and those of the values in it.
#[derive(Clone, Default)]
pub(crate) struct Lines {
    line: u32,
    children: Vec<(Segment, Lines)>,
}

impl Lines {
    /// The line of `field`, or of as much of it as is there.
    pub(crate) fn of(&self, field: &Field) -> u32 {
        let mut nearest = self;
        for segment in &field.0 {
            match nearest.children.iter().find(|(child, _)| child == segment) {
                Some((_, lines)) => nearest = lines,
                None => break,
            }
        }
        nearest.line
    }

    pub(crate) fn take_entry(self, key: &str) -> Self {
        let wanted = Segment::Key(key.to_owned());
        self.children
            .into_iter()
            .find(|(child, _)| *child == wanted)
            .map(|(_, lines)| lines)
            .unwrap_or_default()
    }

    pub(crate) fn into_items(self) -> impl Iterator<Item = Self> {
        self.children.into_iter().map(|(_, lines)| lines)
    }
}

/// A problem, and its line.
type Fault = (Option<u32>, Problem);

/// Each document, or else the first fault.
pub(crate) fn parse_file(file: &File) -> Result<Vec<(Json, Lines)>, Fault> {
    let bytes = file.content.as_deref().map_err(|reason| (None, Field::default().malformed(reason)))?;
    let text = decode_text(bytes).map_err(|problem| (None, problem))?;
    if value_count::exceeds(&text, MAX_NODES) {
        return Err((None, too_large(&format!("{MAX_NODES} values"))));
    }
    // `jq '.items[]'` and `kubectl` on several files print JSON values one after another, which is not YAML.
    let text = separate_json_values(&text).map_or(text, Cow::Owned);
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: MAX_NODES,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            max_depth: MAX_DEPTH,
            max_aliases: MAX_ALIASES,
            max_merge_keys: MAX_ALIASES,
            enforce_alias_anchor_ratio: false,
        },
    };
    match serde_saphyr::from_str_multiple_with_options::<Spanned<Node>, Vec<_>>(&text, options) {
        Ok(documents) => Ok(documents.into_iter().map(placed).collect()),
        Err(error) => Err(describe(&error, &text)),
    }
}

fn too_large(limit: &str) -> Problem {
    Field::default()
        .malformed(format!("the file is too large: it passes the limit of {limit}"))
        .hint("docs/operations.md has the limits")
}

fn passed_limit(error: &serde_saphyr::Error) -> Option<String> {
    use serde_saphyr::Error;
    Some(match error {
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => format!("{MAX_DEPTH} levels of depth"),
            BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. } | BudgetBreach::Documents { .. } => {
                format!("{MAX_NODES} values")
            }
            BudgetBreach::Aliases { .. } | BudgetBreach::MergeKeys { .. } => format!("{MAX_ALIASES} aliases"),
            BudgetBreach::Anchors { anchors } => format!("{} anchors", anchors - 1),
            BudgetBreach::ScalarBytes { .. } => {
                format!("{} MiB of text, with aliases unfolded", MAX_TEXT_BYTES >> 20)
            }
            _ => return None,
        },
        Error::AliasReplayLimitExceeded { max_total_replayed_events, .. } => {
            format!("{max_total_replayed_events} values that aliases unfold to")
        }
        // The parser looks ahead in brackets, and may meet its own bound before ours.
        _ if error.to_string().contains("recursion limit") => format!("{MAX_DEPTH} levels of depth"),
        _ => return None,
    })
}

fn describe(error: &serde_saphyr::Error, text: &str) -> Fault {
    let line = error.location().map(|location| location.line() as u32).filter(|line| *line > 0);
    if let Some(limit) = passed_limit(error) {
        return (line, too_large(&limit));
    }
    let rendered = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let message = rendered.split(" at line ").next().unwrap_or_default();
    let source = line.and_then(|line| text.lines().nth(line as usize - 1)).unwrap_or_default();
    // The parser may notice a fault only on the line after it.
    let before = line.and_then(|line| text.lines().nth((line as usize).checked_sub(2)?)).unwrap_or_default();
    let hint = match source {
        _ if text.trim_start().starts_with("```") => "remove the ``` lines, which are Markdown's",
        _ if message.contains("too large") => "docs/operations.md has the limits",
        _ if message.contains("duplicate") => "remove one of the two; a line with `---` goes between objects",
        source if source.contains("{{") => {
            "this looks like a template; render it first, as with `helm template`"
        }
        source if source.contains('\t') || message.contains("tab") => "indent with spaces, not tabs",
        source if [before, source].concat().contains(['\u{a0}', '“', '”', '‘', '’']) => {
            "this line or the one before has a typographic quote or a no-break space"
        }
        _ => "check the indentation, quotes and brackets on this line and the one before",
    };
    (line, Field::default().malformed(format!("invalid YAML: {message}")).hint(hint))
}

/// UTF-8, or the UTF-16 that PowerShell writes.
pub(crate) fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, Problem> {
    let (encoding, mark_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_length..]);
    let text = text.ok_or_else(|| {
        Field::default()
            .malformed(format!("the file is not {} text", encoding.name()))
            .hint("save it as UTF-8")
    })?;
    // Files that were joined with `cat` each bring their own mark.
    Ok(if text.contains('\u{feff}') { text.replace("\n\u{feff}", "\n").into() } else { text })
}

/// Puts a document marker before each value, on the value's own line so that line numbers hold.
fn separate_json_values(text: &str) -> Option<String> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let mut values = Vec::new();
    let mut start = 0;
    while text.trim_start().starts_with('{') && stream.next().transpose().ok()?.is_some() {
        let (space, value) = text[start..stream.byte_offset()].split_at(text[start..].find('{')?);
        let line_breaks = space.matches('\n').count().max(usize::from(start > 0));
        values.push(format!("{}--- {value}", "\n".repeat(line_breaks)));
        start = stream.byte_offset();
    }
    (values.len() > 1).then(|| values.concat())
}

struct Node {
    json: Json,
    children: Vec<(Segment, Lines)>,
}

fn placed(node: Spanned<Node>) -> (Json, Lines) {
    (node.value.json, Lines { line: node.referenced.line() as u32, children: node.value.children })
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node { json: value.into(), children: Vec::new() })
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node { json: Json::Null, children: Vec::new() })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let (mut items, mut children) = (Vec::new(), Vec::new());
        while let Some((json, lines)) = access.next_element()?.map(placed) {
            children.push((Segment::Index(items.len()), lines));
            items.push(json);
        }
        Ok(Node { json: items.into(), children })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Node, A::Error> {
        let (mut map, mut children) = (serde_json::Map::new(), Vec::new());
        while let Some((key, node)) = access.next_entry::<Spanned<String>, Node>()? {
            children.push((
                Segment::Key(key.value.clone()),
                Lines { line: key.referenced.line() as u32, children: node.children },
            ));
            map.insert(key.value, node.json);
        }
        Ok(Node { json: map.into(), children })
    }
}
