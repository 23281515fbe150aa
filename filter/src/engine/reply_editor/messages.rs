//! The JSON messages that are edited, or sent in a backend's place.

use std::collections::BTreeMap;

use postern_shared::expr::Value;
use serde_json::value::{RawValue, to_raw_value};

/// JSON-RPC leaves this code to implementations, and MCP gives it no meaning.
const REFUSED: i32 = -32_090;

/// The members keep their text, so that a tool's schema reaches the client as the server wrote it.
type Object<'a> = BTreeMap<String, &'a RawValue>;

pub(in crate::engine) fn rpc_error(id: &Value, message: &str) -> String {
    let error = Value::map([("code".into(), Value::Int(REFUSED.into())), ("message".into(), message.into())]);
    Value::map([("jsonrpc".into(), "2.0".into()), ("id".into(), id.clone()), ("error".into(), error)])
        .text()
        .into_owned()
}

fn object(text: &[u8]) -> serde_json::Result<Object<'_>> {
    serde_json::from_slice(text)
}

/// Whether it is a chunk of completions that has the usage and no choice.
pub(super) fn has_only_usage(data: &[u8]) -> bool {
    const NAME: &[u8] = b"total_tokens";
    let is_it = |chunk: Object<'_>| {
        let is_empty = |list: &&RawValue| list.get().bytes().all(|byte| b"[] ".contains(&byte));
        chunk.get("choices").is_some_and(is_empty)
            && chunk.get("usage").is_some_and(|usage| usage.get() != "null")
    };
    // Nearly no event has this name, and those are not parsed.
    data.array_windows::<{ NAME.len() }>().any(|part| part[0] == b't' && part == NAME)
        && object(data).is_ok_and(is_it)
}

/// `None` for a message that is no list of tools.
pub(super) fn with_allowed_tools(
    data: &[u8],
    judge: &dyn Fn(&[Value]) -> Vec<bool>,
) -> serde_json::Result<Option<String>> {
    if data.trim_ascii().is_empty() {
        return Ok(None);
    }
    let mut message = object(data)?;
    let Some(mut result) = message.get("result").map(|result| object(result.get().as_bytes())).transpose()?
    else {
        return Ok(None);
    };
    let Some(tools) = result.get("tools") else { return Ok(None) };
    let tools: Vec<&RawValue> = serde_json::from_slice(tools.get().as_bytes())?;
    let name = |tool: &&RawValue| {
        let name = object(tool.get().as_bytes())?.remove("name").map_or("null", RawValue::get);
        serde_json::from_slice::<Value>(name.as_bytes())
    };
    let verdicts = judge(&tools.iter().map(name).collect::<Result<Vec<_>, _>>()?);
    let allowed: Vec<_> =
        tools.into_iter().zip(verdicts).filter_map(|(tool, may)| may.then_some(tool)).collect();
    let (allowed, private) = (to_raw_value(&allowed)?, to_raw_value("private")?);
    result.insert("tools".to_owned(), &allowed);
    // The list is now one caller's, so no cache may give it to another.
    if let Some(scope) = result.get_mut("cacheScope") {
        *scope = &private;
    }
    let result = to_raw_value(&result)?;
    message.insert("result".to_owned(), &result);
    // Between JSON's tokens a line break means nothing, and in an event it would.
    Ok(Some(serde_json::to_string(&message)?.replace(['\r', '\n'], " ")))
}
