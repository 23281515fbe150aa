//! Asks SpiceDB whether a subject has a permission, by the one call of its gRPC interface that does that.

use std::time::Duration;

use postern_api::spec::SecretEntry;
use postern_compiler::model::external::Entry;
use postern_compiler::model::web_address::parse_url;
use prost::Message;
use serde_json::json;

use super::{Arguments, ExternalClient, Outcome, Verdict, text, trace};
use crate::error::CallError;
use crate::http::read_body;

const METHOD: &str = "authzed.api.v1.PermissionsService/CheckPermission";
const HAS_PERMISSION: i32 = 2;
const INVALID_ARGUMENT: u8 = 3;
/// A flag for compression, and a length, come before each message.
const PREFIX_BYTES: usize = 5;

#[derive(Message)]
struct CheckPermissionRequest {
    #[prost(message, optional, tag = "2")]
    resource: Option<ObjectReference>,
    #[prost(string, tag = "3")]
    permission: String,
    #[prost(message, optional, tag = "4")]
    subject: Option<SubjectReference>,
}

#[derive(Message)]
struct ObjectReference {
    #[prost(string, tag = "1")]
    object_type: String,
    #[prost(string, tag = "2")]
    object_id: String,
}

#[derive(Message)]
struct SubjectReference {
    #[prost(message, optional, tag = "1")]
    object: Option<ObjectReference>,
}

#[derive(Message)]
struct CheckPermissionResponse {
    #[prost(message, optional, tag = "1")]
    checked_at: Option<ZedToken>,
    #[prost(int32, tag = "2")]
    permissionship: i32,
}

#[derive(Message)]
struct ZedToken {
    #[prost(string, tag = "1")]
    token: String,
}

impl ExternalClient {
    pub(super) async fn check_permission(
        &self,
        entry: &Entry,
        url: &str,
        secret: Option<&SecretEntry>,
        arguments: &Arguments,
    ) -> Outcome {
        let object = |name: &str| {
            let [object_type, object_id] =
                ["kind", "name"].map(|part| text(arguments.get(&format!("{name}.{part}"))));
            Some(ObjectReference { object_type, object_id })
        };
        let message = CheckPermissionRequest {
            resource: object("resource"),
            permission: text(arguments.get("permission")),
            subject: Some(SubjectReference { object: object("subject") }),
        }
        .encode_to_vec();

        let mut request =
            self.http.grpc(&parse_url(&format!("{url}{METHOD}"))?, &entry.own_addresses).await?;
        if let Some(secret) = secret {
            request = request.bearer_auth(self.secret(entry, &secret.name, &secret.key).await?);
        }
        let body = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
        let response =
            trace::send(request.body(body).timeout(Duration::from_millis(entry.definition.timeout_ms)))
                .await?;
        // A call that fails has its status among the headers, and no message.
        match response.headers().get("grpc-status").and_then(|status| status.to_str().ok()?.parse().ok()) {
            // The request has named an object that cannot exist.
            Some(INVALID_ARGUMENT) => return Ok(Verdict::from(None)),
            Some(status @ 1..) => return Err(CallError::GrpcStatus(status)),
            _ if !response.status().is_success() => {
                return Err(CallError::ServiceStatus(response.status().as_u16()));
            }
            _ => {}
        }
        let body = read_body(response).await?;
        let answer =
            body.get(PREFIX_BYTES..).and_then(|message| CheckPermissionResponse::decode(message).ok());
        let answer = answer.ok_or(CallError::BadAnswer("SpiceDB's answer has no message"))?;
        let checked_at = answer.checked_at.map(|at| json!({"token": at.token}));
        let value = json!({"checked_at": checked_at, "permissionship": answer.permissionship});
        Ok(Verdict::from((answer.permissionship == HAS_PERMISSION).then_some(value)))
    }
}
