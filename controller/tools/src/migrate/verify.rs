//! Compiles what a migration has made, and says where it would not be in force as it stands.

use std::collections::HashMap;
use std::sync::Arc;

use postern_api::kinds::{self, Kind};
use postern_api::{Field, ObjectKey, Origin, Severity};
use postern_compiler::model::{Body, Object};
use postern_compiler::snapshot::Snapshot;
use postern_compiler::{Options, compile};
use serde_json::Value as Json;

use super::plan::{Plan, no_equal};

fn is_from_kuadrant(source: &Json) -> bool {
    source["apiVersion"].as_str().is_some_and(|version| version.starts_with(kinds::KUADRANT))
}

pub(super) fn check(plan: &mut Plan<'_>, snapshot: &Snapshot, options: &Options) {
    let (mut snapshot, mut sources) = (snapshot.clone(), HashMap::<ObjectKey, usize>::new());
    let (spec, mut problems) = (Field::of("spec"), Vec::new());
    for (source, json) in plan.added.iter().filter(|(source, _)| !is_from_kuadrant(&plan.documents[*source]))
    {
        let [version, kind] = ["apiVersion", "kind"].map(|key| json[key].as_str().unwrap_or_default());
        let Ok(Some(kind)) = Kind::find(version, kind) else { continue };
        let mut object = match Object::read(kind, json, Origin::File) {
            Ok(object) => object,
            Err(problem) => {
                problems.push((*source, problem));
                continue;
            }
        };
        if let Body::Policy(policy) = &mut object.body {
            let is_the_users = |old: &Json| old["spec"]["mode"] != "DryRun" && old["spec"] != json["spec"];
            if plan.overwritten_by(json).is_some_and(|old| is_the_users(old.json)) {
                problems.push((
                    *source,
                    spec.invalid(format!(
                        "it would become {}, and the input has another of that name",
                        object.key
                    )),
                ));
            }
            // A dry run must not pass where the policy that is enforced later would not.
            policy.dry_run &= !plan.is_dry_run;
        }
        sources.insert(object.key.clone(), *source);
        snapshot.objects.insert(object.key.clone(), Arc::new(object));
    }
    if sources.is_empty() {
        return;
    }

    let compilation = compile(&snapshot, options);
    for (key, source) in &sources {
        for problem in snapshot.objects[key].problems.iter().chain(compilation.findings.of(key)) {
            let text = format!("in the new {key}, {problem}");
            problems.push((
                *source,
                if problem.severity < Severity::Warning {
                    no_equal(&spec, &text)
                } else {
                    spec.warning(text)
                },
            ));
        }
    }
    // Both held before, each in its own filter.
    for merged in compilation
        .gateways
        .values()
        .flat_map(|gateway| &gateway.paths)
        .flat_map(|(_, resolution)| &resolution.policies)
    {
        for lost in &merged.lost {
            let (loser, winner) = (&merged.attached.object.key, &lost.winner.key);
            if let (Some(source), None) | (None, Some(source)) = (sources.get(loser), sources.get(winner)) {
                let problem = no_equal(
                    &spec,
                    &format!("{winner} would take the place of {loser}, where both hold now"),
                );
                problems.push((
                    *source,
                    problem.hint("migrate without the other policy, and join the two by hand"),
                ));
            }
        }
    }
    plan.problems.extend(problems);
}
