//! Envoy's own filters, set up to do what the cases' policies do.

use serde_json::{Value as Json, json};

use crate::gateway::filter;
use crate::manifests::{AUDIENCE, LIMIT};

const JWT_FILTER: &str = "envoy.filters.http.jwt_authn";

/// For tokens that are all new, a cache would only add to the cost.
pub(crate) fn jwt(keys: &Json, is_repeated: bool) -> Json {
    let mut provider =
        json!({"audiences": [AUDIENCE], "local_jwks": {"inline_string": keys.to_string()}, "forward": true});
    if is_repeated {
        (provider["jwt_cache_config"], provider["payload_in_metadata"]) =
            (json!({"jwt_cache_size": 1000}), json!("claims"));
    }
    let rule = json!({"match": {"prefix": "/orders"}, "requires": {"provider_name": "users"}});
    filter("jwt_authn.v3.JwtAuthentication", json!({"providers": {"users": provider}, "rules": [rule]}))
}

pub(crate) fn editors_only() -> Json {
    let editor = json!({"list_match": {"one_of": {"string_match": {"exact": "editor"}}}});
    let claim = json!({"filter": JWT_FILTER, "path": [{"key": "claims"}, {"key": "roles"}], "value": editor});
    let policy = json!({"permissions": [{"any": true}], "principals": [{"sourced_metadata": {"metadata_matcher": claim}}]});
    filter("rbac.v3.RBAC", json!({"rules": {"policies": {"editors": policy}}}))
}

pub(crate) fn api_keys(keys: impl Iterator<Item = String>) -> Json {
    let credentials: Vec<_> =
        keys.enumerate().map(|(at, key)| json!({"key": key, "client": format!("client-{at}")})).collect();
    filter(
        "api_key_auth.v3.ApiKeyAuth",
        json!({"credentials": credentials, "key_sources": [{"header": "authorization"}]}),
    )
}

pub(crate) fn by_subject() -> Json {
    json!({"metadata": {"descriptor_key": "user", "metadata_key": {"key": JWT_FILTER, "path": [{"key": "claims"}, {"key": "sub"}]}}})
}

pub(crate) fn by_key() -> Json {
    json!({"request_headers": {"descriptor_key": "user", "header_name": "authorization"}})
}

pub(crate) fn by_address() -> Json {
    json!({"request_headers": {"descriptor_key": "user", "header_name": "x-forwarded-for"}})
}

/// One bucket for each value that `action` gives. Its quota headers are the same three as Postern's.
pub(crate) fn local_limit(action: Json, quota_headers: bool) -> Json {
    let bucket = json!({"max_tokens": LIMIT, "tokens_per_fill": LIMIT, "fill_interval": "3600s"});
    let always = json!({"default_value": {"numerator": 100}, "runtime_key": "limit"});
    let settings = json!({
        "stat_prefix": "limit", "filter_enabled": always, "filter_enforced": always,
        "token_bucket": bucket, "always_consume_default_token_bucket": false,
        "rate_limits": [{"actions": [action]}],
        "descriptors": [{"entries": [{"key": "user"}], "token_bucket": bucket}], "max_dynamic_descriptors": 100_000,
        "enable_x_ratelimit_headers": if quota_headers { "DRAFT_VERSION_03" } else { "OFF" },
    });
    filter("local_ratelimit.v3.LocalRateLimit", settings)
}
