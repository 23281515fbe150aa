//! `llm.model`.

use postern_shared::expr::Value;

use super::Body;
use crate::engine::fault::{self, Fault};
use crate::engine::path::percent_decode;

pub(super) const MODEL: &[&str] = &["model"];

/// The gateway cannot tell which of the two a backend goes by, so they must agree.
pub(super) fn model(body: &Body, path: &str) -> Result<Option<Value>, Fault> {
    let path = percent_decode(path);
    match (body.name(MODEL)?, in_path(&path)) {
        (Some(stated), Some(name)) if stated.strip_prefix("models/").unwrap_or(stated) != name => {
            Err(fault::TWO_MODELS)
        }
        (stated, name) => Ok(name.or(stated).map(Value::from)),
    }
}

fn in_path(path: &str) -> Option<&str> {
    let after = |marker| Some(path.split_once(marker)?.1);
    let gemini = || Some(after("/models/")?.rsplit_once(':')?.0);
    let azure = || Some(after("/deployments/")?.split_once('/')?.0);
    let bedrock = || {
        let (model, action) = after("/model/")?.trim_end_matches('/').rsplit_once('/')?;
        ["converse", "invoke", "count-tokens"].iter().any(|known| action.starts_with(known)).then_some(model)
    };
    let mut names = [gemini(), azure(), bedrock()].into_iter().flatten();
    // A path of several forms names no model that a policy could know.
    names.next().map(|name| if names.next().is_some() { path } else { name })
}
