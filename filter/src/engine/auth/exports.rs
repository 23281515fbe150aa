//! What an admitted request passes on: headers for the backend, and values for limits.

use std::rc::Rc;

use postern_shared::config;
use postern_shared::expr::{Attribute, Expression, ParseError, Predicate, Value};

use super::{Gated, Layers};
use crate::engine::auth_context::{AuthContext, Edits, Filter, RuleResult};
use crate::engine::context::EvalContext;
use crate::engine::external::{Check, CheckResult};
use crate::engine::fault;
use crate::engine::parser::Parser;
use crate::engine::request::header_text;
use crate::engine::step::{StepResult, Stop};

pub(super) struct Export {
    pub(super) key: String,
    pub(super) is_header: bool,
    /// It is present if later rules may read the value as `auth.response.<name>`.
    name: Option<Rc<str>>,
    priority: i32,
    when: Predicate,
    value: Expression,
    /// It takes the place of `value`.
    wristband: Option<Box<Check>>,
}

impl Export {
    /// Returns a layer's headers and filters, in the order in which they are worked out.
    pub(super) fn load_all(layer: &config::AuthLayer, parser: &mut Parser) -> Result<Vec<Self>, ParseError> {
        let mut all: Vec<Self> = Vec::new();
        for (exports, is_header) in [(&layer.headers, true), (&layer.filters, false)] {
            for stated in exports {
                let wristband = stated.wristband.as_ref().map(|check| Check::load(check, parser));
                let export = Self {
                    key: stated.key.clone(),
                    is_header,
                    name: stated.name.as_deref().map(Rc::from),
                    priority: stated.priority,
                    when: parser.predicate(&stated.when)?,
                    value: parser.expression(&stated.value)?,
                    wristband: wristband.transpose()?.map(Box::new),
                };
                all.insert(all.partition_point(|earlier| earlier.priority <= export.priority), export);
            }
        }
        Ok(all)
    }
}

impl<'e> Layers<'e> {
    /// Works out the success headers and filters. A header that gets no value is removed, even where its
    /// policy does not apply, so that the backend never takes the client's copy for the gateway's.
    pub(in crate::engine) fn export(
        &self,
        eval: &EvalContext<'_>,
        holds_headers: bool,
        caller: &mut AuthContext,
    ) -> StepResult<'e> {
        let (context, mut awaits_body) = (eval.context, false);
        let (mut edits, mut filters, mut secret_headers) = (Edits::new(), Vec::new(), Vec::new());
        for (position, gated) in self.gated.iter().enumerate() {
            let mut headers_await_body = gated.awaits_body && gated.layer.header_names().next().is_some();
            let asks_before_layer = context.body_asks();
            for export in gated.layer.exports.iter().filter(|_| gated.applies != Some(false)) {
                let asks = context.body_asks();
                let value = self.value_of(gated, export, &self.view_from(position, eval, caller))?;
                let has_asked = context.body_asks() != asks;
                headers_await_body |= export.is_header && has_asked;
                if let Some(name) = export.name.clone().filter(|_| value.is_some() || has_asked) {
                    let (attribute, value) = (Attribute::Responses, value.clone());
                    caller.results.push(RuleResult { layer: position, attribute, name, value });
                }
                let Some(value) = value else { continue };
                if !export.is_header {
                    let below_override = caller.override_index.is_some_and(|vouching| position > vouching);
                    filters.push(Filter { key: export.key.clone(), value, below_override });
                } else if let Some(text) = header_text(&value) {
                    edits.retain(|(name, _)| *name != export.key);
                    edits.push((export.key.clone(), Some(text)));
                }
            }
            for (when, header) in gated.layer.secret_headers.iter().filter(|_| gated.applies != Some(false)) {
                let asks = context.body_asks();
                if when.evaluate(&self.view_from(position, eval, caller)) == Ok(true) {
                    secret_headers.push(header.clone());
                }
                headers_await_body |= context.body_asks() != asks;
            }
            if !holds_headers && headers_await_body {
                context.fail(fault::HEADERS_GO_FIRST);
            }
            awaits_body |= gated.awaits_body || context.body_asks() != asks_before_layer;
        }
        // Headers that go on before the signature is verified must not vouch for the caller.
        if context.awaits_signed_body() {
            (awaits_body, edits, secret_headers) = (true, Vec::new(), Vec::new());
        }
        for injected in self.gated.iter().flat_map(|gated| gated.layer.header_names()) {
            for (name, _) in context.request.headers().filter(|(name, _)| same_to_a_backend(name, injected)) {
                if edits.iter().all(|(edited, _)| edited.as_bytes() != name) {
                    edits.push((String::from_utf8_lossy(name).into_owned(), None));
                }
            }
        }
        (caller.edits, caller.filters, caller.secret_headers) = (edits, filters, secret_headers);
        caller.awaits_body = awaits_body;
        Ok(())
    }

    fn value_of(
        &self,
        gated: &Gated<'e>,
        export: &Export,
        eval: &EvalContext<'_>,
    ) -> StepResult<'e, Option<Value>> {
        match &export.wristband {
            _ if export.when.evaluate(eval) != Ok(true) => Ok(None),
            Some(check) => self.wristband(check, eval).map_err(|stop| stop.by(gated.policy, None)),
            None => Ok(export.value.evaluate(eval).ok().filter(|value| !value.is_null())),
        }
    }

    /// The hub signs it, so its key is in no proxy. A dry run would send it nowhere.
    #[inline(never)]
    fn wristband(&self, check: &Check, eval: &EvalContext<'_>) -> StepResult<'e, Option<Value>> {
        if eval.context.puts_off_calls() || eval.context.is_dry_run() {
            return Ok(None);
        }
        match check.evaluate(eval, None, &self.caches.answers, self.verifiers.hub) {
            CheckResult::Passed(token) => Ok(Some(token)),
            CheckResult::Pending(awaited) => Err(Stop::until(awaited)),
            CheckResult::Refused => Ok(None),
            CheckResult::NoAnswer(cause) => {
                eval.context.note("headers", || format!("there is no wristband: {}", cause.reason()));
                Ok(None)
            }
        }
    }
}

/// CGI-style backends read `x_user` and `x-user` as the same variable.
pub(super) fn same_to_a_backend(sent: &[u8], injected: &str) -> bool {
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte };
    sent.len() == injected.len() && sent.iter().copied().map(fold).eq(injected.bytes().map(fold))
}
