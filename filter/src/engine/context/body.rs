//! A request's body, as far as it is known.
//!
//! At the headers an expression that needs the body has no result, and that is counted. A step that sees the count rise
//! leaves its rule for the decision that follows the body. So a request waits for its body only if something reads it.

use std::rc::Rc;

use postern_shared::expr::{Attribute, EvalError, Value};

use super::RequestContext;
use crate::engine::body::Body;
use crate::engine::body_reader::check_headers;
use crate::engine::signed_body::Signing;
use crate::engine::wait::ReadBody;

impl RequestContext<'_> {
    #[inline(always)]
    pub(in crate::engine) fn body_asks(&self) -> u32 {
        self.body_asks.get()
    }

    pub(in crate::engine) fn restore_body_asks(&self, asks: u32) {
        self.body_asks.set(asks);
    }

    pub(in crate::engine) fn ask_for_body(&self) {
        self.body_asks.update(|asks| asks.saturating_add(1));
    }

    pub(in crate::engine) fn has_dry_run_asked_for_body(&self) -> bool {
        self.has_dry_run_asked_for_body.get()
    }

    /// `None` if the step's result depends on a body that has not arrived.
    #[inline(always)]
    pub(in crate::engine) fn unless_body_is_awaited<T>(&self, step: impl FnOnce() -> T) -> Option<T> {
        let asks = self.body_asks();
        let result = step();
        (self.body_asks() == asks).then_some(result)
    }

    pub(in crate::engine) fn read_body(&self) -> Option<Rc<ReadBody>> {
        self.resume_state.borrow().body.clone()
    }

    /// Whether the request has a body that is still to come.
    pub(in crate::engine) fn expects_body(&self) -> bool {
        self.resume_state.borrow().body.is_none() && self.request.has_body()
    }

    pub(in crate::engine) fn suppose_tool(&self, tool: &Value) {
        self.supposed_tool.replace(Some(tool.clone()));
    }

    /// No service is asked about a call that nobody has made, or about a caller whose signature is not verified yet.
    pub(in crate::engine) fn puts_off_calls(&self) -> bool {
        self.supposed_tool.borrow().is_some() || self.awaits_signed_body()
    }

    /// Makes the caller's identity a mere claim, until the body has been read for these.
    pub(in crate::engine) fn await_signed_body(&self, signings: Vec<Signing>) {
        self.awaits_signed_body.set(true);
        let mut known = self.signings.borrow_mut();
        for signing in signings {
            if !known.contains(&signing) {
                known.push(signing);
            }
        }
    }

    #[inline(always)]
    pub(in crate::engine) fn awaits_signed_body(&self) -> bool {
        self.awaits_signed_body.get()
    }

    /// Whether something that has been judged so far has no result without the body.
    #[inline(always)]
    pub(in crate::engine) fn needs_body(&self) -> bool {
        self.body_asks() > 0 || self.awaits_signed_body()
    }

    pub(in crate::engine) fn take_signings(&self) -> Vec<Signing> {
        self.signings.take()
    }

    #[inline(never)]
    pub(super) fn body_attribute(
        &self,
        attribute: &Attribute,
        path: &str,
    ) -> Result<Option<Value>, EvalError> {
        if let Some(tool) = &*self.supposed_tool.borrow() {
            return Body::of_tool_call(attribute, tool).map(Some).ok_or(EvalError::NoBodyYet);
        }
        let (read, none) = (self.read_body(), Ok(Body::default()));
        let body = match &read {
            Some(read) if self.is_dry_run() => &read.dry_run,
            Some(read) => &read.enforced,
            None if self.request.has_body() => {
                &Err(check_headers(self.request).err().ok_or(EvalError::NoBodyYet)?)
            }
            None => &none,
        };
        let value = body.as_ref().map_err(|fault| *fault);
        value.and_then(|body| body.attribute(attribute, self.request, path)).map_err(|fault| {
            self.fail(fault);
            EvalError::UnreadableBody
        })
    }
}
