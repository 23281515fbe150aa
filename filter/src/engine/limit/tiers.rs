//! Finds a caller's plan among those of a PlanPolicy.

use postern_shared::config::Tier;
use postern_shared::expr::{ParseError, Predicate, Scope, Value};

use crate::engine::auth_context::{AuthContext, Filter};
use crate::engine::body::BodyReads;
use crate::engine::context::EvalContext;
use crate::engine::parser::Parser;

pub(super) struct Tiers {
    tiers: Vec<(String, Predicate)>,
    reads_path: bool,
    pub(super) body_reads: BodyReads,
}

impl Tiers {
    pub(super) fn load(tiers: &[Tier]) -> Result<Option<Self>, ParseError> {
        let mut parser = Parser::new(Scope::Auth);
        let tiers = tiers.iter().map(|tier| Ok((tier.name.clone(), parser.predicate(&tier.when)?)));
        let tiers: Vec<_> = tiers.collect::<Result<_, ParseError>>()?;
        Ok((!tiers.is_empty()).then(|| Self {
            tiers,
            reads_path: parser.read_the_path(),
            body_reads: BodyReads::of(parser.reads()),
        }))
    }

    /// Exports the caller's plan to limits. In doubt it has no value, so that every plan's limits apply.
    #[inline(never)]
    pub(super) fn assign(&self, caller: &mut AuthContext, eval: EvalContext<'_>, normalizations: &[String]) {
        // The predicates see the identity itself, even where a filter has taken that name.
        let mut filters = std::mem::take(&mut caller.filters);
        let asks = eval.context.body_asks();
        let under = |path| self.first_that_holds(&EvalContext { path, caller: Some(caller), ..eval });
        let mut others = normalizations.iter().filter(|_| self.reads_path);
        let plan = under(eval.path).filter(|plan| others.all(|path| under(path) == Some(plan)));
        eval.context.note("limit", || match plan {
            Some("") => "the caller is on no plan".to_owned(),
            Some(plan) => format!("the caller is on the plan {plan}"),
            None => "the caller's plan cannot be told, so the limits of all plans apply".to_owned(),
        });
        filters.push(Filter {
            key: Tier::EXPORT.to_owned(),
            value: Value::map(plan.map(|plan| (Tier::FIELD.into(), plan.into()))),
            below_override: caller.override_index.is_some(),
        });
        caller.filters = filters;
        caller.awaits_body |= eval.context.body_asks() != asks;
    }

    /// The name is empty if none holds.
    fn first_that_holds(&self, eval: &EvalContext<'_>) -> Option<&str> {
        for (name, predicate) in &self.tiers {
            if predicate.evaluate(eval).ok()? {
                return Some(name);
            }
        }
        Some("")
    }
}
