//! `kubernetesTokenReview` and `oauth2Introspection`: tokens that another service vouches for.

use postern_api::Problem;
use postern_api::spec::{IntrospectionSpec, TokenReviewSpec};
use postern_shared::config::ExternalCheck;
use serde_json::json;

use crate::model::external::Service;
use crate::model::policy::external::{Call, web_address};
use crate::model::policy::lowering::{Lowering, non_empty};

pub(super) fn token_review(
    mut call: Call,
    spec: &TokenReviewSpec,
    lowering: &mut Lowering<'_>,
) -> Result<ExternalCheck, Problem> {
    if spec.audiences.is_empty() {
        call.add_expression("audiences", "[request.host]", lowering)?;
    } else {
        call.fixed.insert("audiences".to_owned(), json!(spec.audiences));
    }
    Ok(call.finish(Service::TokenReview, spec.timeout, true, lowering))
}

pub(super) fn introspection(
    call: Call,
    spec: &IntrospectionSpec,
    lowering: &mut Lowering<'_>,
) -> Result<ExternalCheck, Problem> {
    let service = Service::Introspection {
        endpoint: web_address(&spec.endpoint, &call.field.key("endpoint"))?.into(),
        hint: non_empty(&spec.token_type_hint).unwrap_or("access_token").to_owned(),
        secret: spec.credentials_ref.name.clone(),
    };
    Ok(call.finish(service, spec.timeout, true, lowering))
}
