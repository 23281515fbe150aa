//! The pieces of Envoy's API that every part of a config uses.

use serde_json::{Value as Json, json};

pub(super) const CORS_FILTER: &str = "envoy.filters.http.cors";

pub(super) fn typed(name: &str, mut fields: Json) -> Json {
    fields["@type"] = format!("type.googleapis.com/{name}").into();
    fields
}

pub(super) fn socket_address(address: &str, port: u16) -> Json {
    json!({"socket_address": {"address": address, "port_value": port}})
}
