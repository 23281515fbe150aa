//! What Postern's own replies say to the clients of MCP servers and of other OAuth resources.

use postern_shared::config::Index;

use crate::engine::body_plan::BodyPlan;
use crate::engine::context::RequestContext;
use crate::engine::loaded::LoadedConfig;
use crate::engine::protected_resource;
use crate::engine::reply_editor::rpc_error;
use crate::engine::request::split_target;
use crate::engine::router::Matching;
use crate::engine::verdict::{Outcome, Refusal};

/// The answer to a request for a resource's metadata, and the rule whose policy states it. That is the resource's own
/// rule, so the metadata needs no route of its own. Failing that, it is `bound`, the rule of the request itself.
pub(super) fn resource_metadata(
    config: &LoadedConfig,
    context: &RequestContext<'_>,
    name: &str,
    path: &str,
    bound: Option<Index>,
) -> Option<(Index, Refusal<'static>)> {
    let path = protected_resource::described_path(context.request, path)?;
    let own = expected_rule(config, context, name, "POST", path);
    let own = own.filter(|own| may_answer_for(config, context, name, *own, bound));
    [own, bound].into_iter().flatten().find_map(|rule| {
        let target = config.target(Some(rule));
        config.tenants.check_target(context, name, target).ok()?;
        let stated = config.body_plan(target.rule?.plan)?.protected_resource.as_ref()?;
        Some((rule, protected_resource::metadata(stated, context.request, path)))
    })
}

fn expected_rule(
    config: &LoadedConfig,
    context: &RequestContext<'_>,
    name: &str,
    method: &str,
    path: &str,
) -> Option<Index> {
    let edits =
        [(":method", method), (":path", path)].map(|(name, value)| (name.to_owned(), Some(value.to_owned())));
    config.router.expected_rule(context, name, Matching::new(&context.request.edited(&edits), path).probe())
}

/// Whether Postern may answer, for the rule `own`, a request that is bound to another. Another tenant's route for this
/// very path keeps its requests. One that takes every path does not.
pub(super) fn may_answer_for(
    config: &LoadedConfig,
    context: &RequestContext<'_>,
    name: &str,
    own: Index,
    bound: Option<Index>,
) -> bool {
    let owner = |rule| config.tenants.of_rule(rule).tag;
    bound.is_none_or(|bound| {
        owner(bound) == owner(own) || expected_rule(config, context, name, "GET", "/") == Some(bound)
    })
}

pub(super) fn reword(body_plan: &BodyPlan, context: &RequestContext<'_>, refusal: &mut Refusal<'_>) {
    let request = context.request;
    if refusal.outcome == Outcome::Unauthenticated {
        if let (Some(stated), Some(target)) = (&body_plan.protected_resource, request.pseudo(":path")) {
            protected_resource::add_to_challenges(stated, request, split_target(target).0, refusal);
        }
    } else if body_plan.enforced.is_mcp && request.pseudo(":method") == Some("POST") {
        let id = context.read_body().and_then(|read| Some(read.enforced.as_ref().ok()?.rpc_id()));
        refusal.set_json_body(rpc_error(&id.unwrap_or_default(), &refusal.reason));
    }
}
