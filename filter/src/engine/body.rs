//! What policies read of a request's body.

mod declaration;
mod llm;
mod mcp;

pub(super) use declaration::check_declaration;

use std::rc::Rc;

use postern_shared::expr::{Attribute, Read, Value};

use super::fault::{self, Fault};
use super::json::{Pointer, Scanner};
use super::request::Request;

/// For all the values that one plan reads. It also bounds what parsing them takes.
pub(super) const MAX_READ_BYTES: usize = 256 << 10;

const WHOLE: &[&str] = &[];

/// What some expressions read of a body.
#[derive(Clone, Default)]
pub(super) struct BodyReads {
    pub(super) pointers: Vec<Rc<Pointer>>,
    pub(super) is_mcp: bool,
    pub(super) has_tool: bool,
    /// A rule verifies a signature of it.
    pub(super) is_signed: bool,
}

impl BodyReads {
    pub(super) fn of<'a>(reads: impl IntoIterator<Item = &'a Read>) -> Self {
        let mut all = Self::default();
        for Read { attribute, .. } in reads {
            match attribute {
                Attribute::Body => all.add_pointer(&Pointer::new(WHOLE).into()),
                Attribute::BodyJson(keys) => all.add_pointer(&Pointer::new(keys).into()),
                Attribute::Model => all.add_pointer(&Pointer::new(llm::MODEL).into()),
                Attribute::McpMethod | Attribute::McpTool => all.add(&Self {
                    pointers: mcp::POINTERS.map(|keys| Pointer::new(keys).into()).into(),
                    is_mcp: true,
                    has_tool: *attribute == Attribute::McpTool,
                    is_signed: false,
                }),
                _ => {}
            }
        }
        all
    }

    pub(super) fn add(&mut self, other: &Self) {
        for pointer in &other.pointers {
            self.add_pointer(pointer);
        }
        self.is_mcp |= other.is_mcp;
        self.has_tool |= other.has_tool;
        self.is_signed |= other.is_signed;
    }

    fn add_pointer(&mut self, pointer: &Rc<Pointer>) {
        if !self.pointers.contains(pointer) {
            self.pointers.push(pointer.clone());
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pointers.is_empty() && !self.is_signed
    }
}

/// The default stands for a request that has no body.
#[derive(Debug, Default)]
pub(super) struct Body {
    /// One that the body lacks is left out.
    values: Vec<(Rc<Pointer>, Result<Value, Fault>)>,
    /// It is present if the whole was read.
    text: Option<Value>,
}

impl Body {
    pub(super) fn of(mut scanner: Scanner) -> Result<Self, Fault> {
        scanner.finish()?;
        let mut body = Self::default();
        for (pointer, found) in scanner.found() {
            if !pointer.fits_document(scanner.first_byte()) {
                body.values.push((pointer.clone(), Err(fault::NOT_AN_OBJECT)));
            } else if let Some(found) = found {
                body.values.push((pointer.clone(), found.value()));
                if pointer.is(WHOLE) {
                    body.text = Some(String::from_utf8_lossy(&found.text).as_ref().into());
                }
            }
        }
        Ok(body)
    }

    /// `path` is the reading of the request's path that is being judged.
    pub(super) fn attribute(
        &self,
        attribute: &Attribute,
        request: &Request<'_>,
        path: &str,
    ) -> Result<Option<Value>, Fault> {
        match attribute {
            Attribute::Body => self.get(WHOLE).map(|_| self.text.clone().or_else(|| Some("".into()))),
            Attribute::BodyJson(keys) => self.get(keys).map(Option::<&Value>::cloned),
            Attribute::Model => llm::model(self, path),
            Attribute::McpMethod => mcp::call(self, request).map(|call| call.method.map(Value::from)),
            Attribute::McpTool => mcp::call(self, request).map(|call| call.tool.map(Value::from)),
            _ => Ok(None),
        }
    }

    /// The id of a JSON-RPC request, or null.
    pub(super) fn rpc_id(&self) -> Value {
        self.get(mcp::ID).ok().flatten().cloned().unwrap_or_default()
    }

    pub(super) fn lists_tools(&self) -> bool {
        self.name(mcp::METHOD) == Ok(Some("tools/list"))
    }

    /// What a call of that tool would give for `attribute`. `None` if it depends on the rest of the call.
    pub(super) fn of_tool_call(attribute: &Attribute, tool: &Value) -> Option<Value> {
        match attribute {
            Attribute::McpMethod => Some(mcp::CALL_TOOL.into()),
            Attribute::McpTool => Some(tool.clone()),
            _ => None,
        }
    }

    /// Null counts as absent.
    fn get(&self, keys: &[impl AsRef<str>]) -> Result<Option<&Value>, Fault> {
        match self.values.iter().find(|(pointer, _)| pointer.is(keys)) {
            Some((_, Err(fault))) => Err(fault),
            Some((_, Ok(value))) if !value.is_null() => Ok(Some(value)),
            _ => Ok(None),
        }
    }

    /// Some backends would turn `["large"]` into the name `large`, and some would stop at a zero byte.
    fn name(&self, keys: &[&str]) -> Result<Option<&str>, Fault> {
        let as_name =
            |value| Value::as_str(value).filter(|name| !name.contains('\0')).ok_or(fault::NOT_A_NAME);
        self.get(keys)?.map(as_name).transpose()
    }
}
