//! Decides which Rego programs need no hub, because their verdicts can be known in advance.
//!
//! Nothing is run here. Verdicts are looked up in the snapshot, and those that it lacks are asked for.

use std::sync::Arc;

use postern_api::Problem;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::api_keys::Key;
use crate::context::Context;
use crate::findings::Findings;
use crate::model::policy::{Policy, Rego};
use crate::model::rego::{Fault, Job};

/// Names the program in a config, and starts the digest of each of its verdicts.
pub(super) fn program_name(rego: &Rego) -> String {
    hex::encode(&Sha256::digest(json!(*rego.program).to_string())[..12])
}

impl<'s> Context<'s> {
    fn look_up(&self, name: &str, rego: &Rego, input: Option<Json>) -> Option<&'s Result<bool, Fault>> {
        let digest = Sha256::digest(json!([name, input]).to_string()).into();
        let known = self.snapshot.rego.get(&digest);
        let is_wanted = known.is_none_or(|verdict| verdict.as_ref().is_err_and(Fault::may_pass));
        self.consulted
            .borrow_mut()
            .insert(digest, is_wanted.then(|| Job { program: Arc::clone(&rego.program), input }));
        known
    }

    /// For a program that reads nothing.
    pub(super) fn constant_verdict(&self, rego: &Rego) -> Option<&'s Result<bool, Fault>> {
        (rego.is_repeatable && rego.reads.is_empty())
            .then(|| self.look_up(&program_name(rego), rego, Some(json!({}))))
            .flatten()
    }

    /// For an API key, or else for an anonymous caller.
    pub(super) fn verdict_on(
        &self,
        name: &str,
        rego: &Rego,
        key: Option<Key<'_>>,
    ) -> Option<&'s Result<bool, Fault>> {
        let identity = key.map_or_else(|| json!({"anonymous": true}), Key::identity);
        self.look_up(name, rego, Some(json!({"auth": {"identity": identity}})))
    }

    /// Why a program of the policy can never give a verdict.
    pub(super) fn broken_program(&self, policy: &Policy) -> Option<Problem> {
        policy.rules.iter().filter_map(|rule| rule.rego()).find_map(|rego| {
            let results = [self.look_up(&program_name(rego), rego, None), self.constant_verdict(rego)];
            let fault = results.into_iter().flatten().find_map(|result| result.as_ref().err())?;
            Some(rego.field.invalid(format!("the program cannot be run: {fault}")))
        })
    }

    pub(super) fn check_programs(&self, findings: &mut Findings<'s>) {
        for (object, policy) in self.snapshot.policies() {
            if let Some(problem) = self.broken_program(policy) {
                findings.add(object, problem);
            }
        }
    }
}
