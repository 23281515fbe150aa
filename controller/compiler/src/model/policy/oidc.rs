//! Kuadrant's OIDCPolicy. Postern cannot log users in yet, so it closes the routes that one would protect.

use postern_api::decode::Input;
use postern_api::{Field, Problem};

use super::{Dialect, Policy, Rule, apparent_target};
use crate::model::Body;

pub(in crate::model) fn read(input: &Input<'_>, problems: &mut Vec<Problem>) -> Result<Body, Problem> {
    let problem = Field::of("kind").invalid("OIDCPolicy is not supported yet, so its routes answer 503");
    problems.push(
        problem.hint("log users in with another proxy, and check their tokens with an AuthPolicy's `jwt`"),
    );
    Ok(Body::Policy(Policy {
        dialect: Dialect::KuadrantV1,
        target: apparent_target(&input.json["spec"]["targetRef"], &input.key.namespace),
        overrides: true,
        rules: vec![Rule::broken(input.key)],
        ..Policy::default()
    }))
}
