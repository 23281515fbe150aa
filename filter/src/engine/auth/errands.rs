//! Metadata and callbacks: calls to other services that refuse nothing by themselves.

use std::rc::Rc;

use postern_shared::config;
use postern_shared::expr::{Attribute, Expression, ParseError, Predicate, Scope, Value};

use super::{Caller, Layers, credential};
use crate::engine::exchange::View;
use crate::engine::load::Parser;
use crate::engine::outside::{Check, NoAnswer};
use crate::engine::{Outcome, Refusal};

pub(super) struct Errand {
    name: Rc<str>,
    priority: i32,
    when: Predicate,
    check: Check,
    /// For the account of a callback that `explain` and `test` give.
    stated: config::OutsideCheck,
}

impl Errand {
    pub(super) fn load(stated: &config::Errand, parser: &mut Parser) -> Result<Self, ParseError> {
        Ok(Self {
            name: stated.name.as_str().into(),
            priority: stated.priority,
            when: parser.predicate(&stated.when)?,
            check: Check::load(&stated.check, parser)?,
            stated: stated.check.clone(),
        })
    }

    /// What the call would carry; `None` if the request lacks some of it.
    fn account(&self, view: &View<'_>) -> Option<Value> {
        let mut arguments = Vec::new();
        for (name, source) in &self.stated.arguments {
            let value = Expression::parse(source, Scope::Auth, &mut Vec::new()).ok()?.evaluate(view).ok()?;
            arguments.push((name.as_str().into(), value));
        }
        Some(Value::map(arguments))
    }
}

impl<'e> Layers<'e> {
    /// One after another, so that each can read those before it. One that fails is absent.
    pub(in crate::engine) fn fetch_metadata(
        &self,
        view: &View<'_>,
        caller: &mut Caller,
    ) -> Result<(), Refusal<'e>> {
        if self.gated.iter().all(|gated| gated.layer.metadata.is_empty()) {
            return Ok(());
        }
        let errands = self.active().flat_map(|(position, gated)| {
            gated.layer.metadata.iter().map(move |errand| (position, gated.policy, errand))
        });
        let mut errands: Vec<_> = errands.collect();
        errands.sort_by_key(|(.., errand)| errand.priority);
        for (position, policy, Errand { name, when, check, .. }) in errands {
            let view = &self.view_from(position, view, caller);
            if when.evaluate(view) == Ok(false) {
                continue;
            }
            let credential = check
                .credential()
                .map(|place| credential::find(place, view).map_err(|_| NoAnswer::Unaskable))
                .transpose();
            let result = credential
                .and_then(|credential| self.verifiers.outside.ask(check, view, credential.as_deref()));
            view.exchange.note("metadata", || {
                let outcome = result.as_ref().map_or_else(
                    |cause| cause.reason(),
                    |value| if value.is_some() { "fetched" } else { "refused" },
                );
                format!("\"{name}\" of {policy}: {outcome}")
            });
            match result {
                Ok(Some(value)) => caller.findings.push((position, Attribute::Metadata, name.clone(), value)),
                Err(cause @ NoAnswer::Pending) => {
                    return Err(Refusal::new(Outcome::Closed, cause.reason()).by(policy, Some(name)));
                }
                Ok(None) | Err(_) => {}
            }
        }
        Ok(())
    }

    pub(in crate::engine) fn call_back(&self, view: &View<'_>, caller: &Caller) {
        if self.gated.iter().all(|gated| gated.layer.callbacks.is_empty()) {
            return;
        }
        // Filters are for limits. Here one called `identity` must not hide the identity.
        let caller = Caller { filters: Vec::new(), ..caller.clone() };
        for (position, gated) in self.active() {
            for callback in &gated.layer.callbacks {
                let (view, name, policy) =
                    (&self.view_from(position, view, &caller), &callback.name, gated.policy);
                if callback.when.evaluate(view) != Ok(true) {
                    continue;
                }
                if self.verifiers.outside.tell(&callback.check, view) == Err(NoAnswer::Unaskable) {
                    view.exchange.note("callback", || {
                        format!("\"{name}\" of {policy} is dropped: {}", NoAnswer::Unaskable.reason())
                    });
                    continue;
                }
                view.exchange
                    .note("callback", || format!("\"{name}\" of {policy} applies; it is not made here"));
                view.exchange.note("sends", || {
                    let fields = [
                        ("callback".into(), Value::String(name.clone())),
                        ("id".into(), callback.stated.id.as_str().into()),
                        ("with".into(), callback.account(view).unwrap_or_default()),
                    ];
                    Value::map(fields).text().into_owned()
                });
            }
        }
    }
}
