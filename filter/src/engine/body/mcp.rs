//! `mcp.method` and `mcp.tool`.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use super::Body;
use crate::engine::fault::{self, Fault};
use crate::engine::request::Request;

pub(super) const METHOD: &[&str] = &["method"];
pub(super) const ID: &[&str] = &["id"];
const NAME: &[&str] = &["params", "name"];
pub(super) const POINTERS: [&[&str]; 3] = [METHOD, ID, NAME];
pub(super) const CALL_TOOL: &str = "tools/call";

pub(super) struct Call<'a> {
    pub(super) method: Option<&'a str>,
    pub(super) tool: Option<&'a str>,
}

/// Newer clients repeat both in headers, which something behind the gateway may go by.
pub(super) fn call<'a>(body: &'a Body, request: &Request<'_>) -> Result<Call<'a>, Fault> {
    let method = body.name(METHOD)?;
    let tool = (method == Some(CALL_TOOL)).then(|| body.name(NAME)?.ok_or(fault::NOT_A_NAME)).transpose()?;
    let agrees = request.values("mcp-method").all(|sent| Some(sent) == method.map(str::as_bytes))
        && tool.is_none_or(|tool| request.values("mcp-name").all(|sent| is_spelling_of(sent, tool)));
    if agrees { Ok(Call { method, tool }) } else { Err(fault::TWO_CALLS) }
}

fn is_spelling_of(sent: &[u8], name: &str) -> bool {
    match sent.strip_prefix(b"=?base64?").and_then(|rest| rest.strip_suffix(b"?=")) {
        Some(encoded) => STANDARD.decode(encoded).is_ok_and(|decoded| decoded == name.as_bytes()),
        None => sent == name.as_bytes(),
    }
}
