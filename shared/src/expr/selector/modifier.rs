//! The `@name:argument` steps of a selector.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use crate::expr::eval::Outcome;
use crate::expr::{ParseError, Value, strings};
use crate::suggest;

const NAMES: &[&str] =
    &["extract", "replace", "case", "base64", "strip", "fromstr", "tostr", "keys", "values"];

#[derive(Debug)]
pub(super) enum Modifier {
    Extract { separator: String, position: usize },
    Replace { old: Value, new: Value },
    Text(fn(&str) -> Value),
    Whole(fn(&Value) -> Value),
}

impl Modifier {
    pub(super) fn parse(text: &str) -> Result<Self, ParseError> {
        let (name, argument) = text.split_once(':').unwrap_or((text, ""));
        let invalid = || ParseError::new(format!("`@{name}` cannot take the argument `{argument}`"));
        let options = || match argument {
            "" => Ok(Value::Null),
            json => serde_json::from_slice::<Value>(json.as_bytes()).map_err(|_| invalid()),
        };
        Ok(match (name, argument) {
            ("extract", _) => {
                let options = options()?;
                let position =
                    options.get("pos").map_or(Some(0), |index| index.as_integer()?.try_into().ok());
                let separator =
                    options.get("sep").map_or(Some(" "), Value::as_str).filter(|text| !text.is_empty());
                Self::Extract {
                    separator: separator.ok_or_else(invalid)?.to_owned(),
                    position: position.ok_or_else(invalid)?,
                }
            }
            ("replace", _) => {
                let options = options()?;
                let text =
                    |key| options.get(key).and_then(Value::as_str).map(Value::from).ok_or_else(invalid);
                Self::Replace { old: text("old")?, new: text("new")? }
            }
            ("case", "upper") => Self::Text(|text| text.to_uppercase().into()),
            ("case", "lower") => Self::Text(|text| text.to_lowercase().into()),
            ("base64", "encode") => Self::Text(|text| STANDARD.encode(text).into()),
            ("base64", "decode") => Self::Text(decode_base64),
            ("strip", "") => Self::Text(|text| text.replace(char::is_control, "").into()),
            ("fromstr", "") => Self::Text(|text| serde_json::from_slice(text.as_bytes()).unwrap_or_default()),
            ("tostr", "") => Self::Whole(|value| value.json().into()),
            ("keys", "") => Self::Whole(|value| match value {
                Value::Map(map) => Value::List(map.keys().cloned().map(Value::String).collect()),
                _ => Value::Null,
            }),
            ("values", "") => Self::Whole(|value| match value {
                Value::Map(map) => Value::List(map.values().cloned().collect()),
                other => other.clone(),
            }),
            _ if NAMES.contains(&name) => return Err(invalid()),
            _ => {
                return Err(ParseError::new(format!("unknown modifier `@{name}`"))
                    .with_hint(suggest::hint(name, NAMES)));
            }
        })
    }

    pub(super) fn apply(&self, value: &Value) -> Outcome {
        Ok(match self {
            Self::Extract { separator, position } => {
                value.text().split(separator).nth(*position).map(Value::from).unwrap_or_default()
            }
            Self::Replace { old, new } => {
                strings::replace(&[value.text().as_ref().into(), old.clone(), new.clone()])?
            }
            Self::Text(change) => change(&value.text()),
            Self::Whole(change) => change(value),
        })
    }
}

fn decode_base64(text: &str) -> Value {
    let bytes = STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok();
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(Value::from).unwrap_or_default()
}
