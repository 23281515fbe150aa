//! Whether a request's headers promise a body that every backend reads as the same JSON.

use crate::engine::fault::{self, Fault};
use crate::engine::request::Request;

pub(in crate::engine) fn check_declaration(request: &Request<'_>) -> Result<(), Fault> {
    if request.values("upgrade").next().is_some() {
        return Err(fault::UPGRADE);
    }
    if !request.values("content-encoding").all(|coding| coding.trim_ascii().eq_ignore_ascii_case(b"identity"))
    {
        return Err(fault::ENCODED);
    }
    let content_type = request.header("content-type").unwrap_or_default().to_ascii_lowercase();
    if is_json(&content_type) { Ok(()) } else { Err(fault::OTHER_TYPE) }
}

/// One text can be both JSON and a form, with other values in each. A comma shows that there are several types.
fn is_json(content_type: &[u8]) -> bool {
    let mut parts = content_type.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
    let subtype = parts.next().and_then(|name| name.strip_prefix(b"application/")).unwrap_or_default();
    let is_utf8 = |parameter: &[u8]| {
        !parameter.starts_with(b"charset")
            || matches!(parameter, b"charset=utf-8" | b"charset=utf8" | b"charset=\"utf-8\"")
    };
    (subtype == b"json" || subtype.ends_with(b"+json")) && !content_type.contains(&b',') && parts.all(is_utf8)
}
