//! `requestBodyJSON`. Its pointers are constants, so the filter knows what to keep of a body before that arrives.

use super::eval::{Access, Node, Outcome};
use super::{Attribute, ParseError, Read, Value};
use crate::suggest;

pub const BODY_FUNCTION: &str = "requestBodyJSON";
pub const MAX_POINTER_DEPTH: usize = 8;
pub const MAX_POINTER_KEY_BYTES: usize = 64;

const TYPES: [&str; 5] = ["string", "number", "bool", "list", "map"];

/// The keys of a JSON pointer, which are none for the whole document.
pub fn parse_pointer(text: &str) -> Result<Vec<String>, ParseError> {
    let keys: Vec<String> =
        text.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
    let fits = (text.is_empty() || text.starts_with('/'))
        && keys.len() <= MAX_POINTER_DEPTH
        && keys.iter().all(|key| key.len() <= MAX_POINTER_KEY_BYTES);
    fits.then_some(keys).ok_or_else(|| {
        ParseError::new("this pointer cannot be used").with_hint(format!(
            "a pointer looks like /usage/total_tokens, and has up to {MAX_POINTER_DEPTH} keys of {MAX_POINTER_KEY_BYTES} bytes"
        ))
    })
}

/// The arguments are a pointer or a list of them, and maybe the type that the value must have.
pub(super) fn lower(arguments: &[Node], reads: &mut Vec<Read>) -> Result<Node, ParseError> {
    let not_constant = || {
        ParseError::new(format!("`{BODY_FUNCTION}` takes a pointer in quotes, or a list of them"))
            .with_hint(format!("write {BODY_FUNCTION}('/model')"))
    };
    let (pointers, wanted) = match arguments.iter().map(Node::literal).collect::<Vec<_>>()[..] {
        [Some(pointers)] => (pointers, Value::Null),
        [Some(pointers), Some(Value::String(name))] if TYPES.contains(&&**name) => {
            (pointers, Value::String(name.clone()))
        }
        [Some(_), Some(Value::String(name))] => {
            return Err(
                ParseError::new(format!("unknown type `{name}`")).with_hint(suggest::hint(name, &TYPES))
            );
        }
        _ => return Err(not_constant()),
    };
    let pointers = if let Value::List(items) = pointers { items } else { std::slice::from_ref(pointers) };
    let mut nodes = vec![Node::Literal(wanted)];
    for pointer in pointers {
        let attribute =
            Attribute::BodyJson(parse_pointer(pointer.as_str().ok_or_else(not_constant)?)?.into());
        reads.push(Read { attribute: attribute.clone(), fields: Vec::new() });
        nodes.push(Node::Attribute(attribute, BODY_FUNCTION.into(), Access::OrNull));
    }
    Ok(Node::Call(first_of_type, nodes))
}

/// The first argument names the type, or is null for any.
fn first_of_type(arguments: &[Value]) -> Outcome {
    let wanted = arguments.first().and_then(Value::as_str);
    let fits = |value: &&Value| match wanted {
        None => !value.is_null(),
        Some("number") => value.as_f64().is_some(),
        Some(name) => value.type_name() == name,
    };
    Ok(arguments.iter().skip(1).find(fits).cloned().unwrap_or_default())
}
