//! Webhooks' signatures, each an HMAC-SHA-256 of the body and of what its scheme puts before that.

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use postern_shared::config::{Hmac, WebhookScheme};
use postern_shared::expr::Value;

use crate::engine::auth::credential::only;
use crate::engine::auth::failure::{Failure, Unidentified};
use crate::engine::body_reader::check_length;
use crate::engine::context::RequestContext;
use crate::engine::request::Request;
use crate::engine::secrets::{Secrets, Unavailable};
use crate::engine::signed_body::{SignedBody, Signing};

/// Each scheme that has a time allows this much, in either direction.
const WINDOW_SECONDS: u64 = 300;
const SIGNATURE_BYTES: usize = 32;
/// A sender has one for each of its secrets.
const MAX_SIGNATURES: usize = 8;
const MALFORMED: Failure = Failure::Invalid("the signature's headers are malformed");

/// What a request's headers say.
struct Claim<'a> {
    /// It is signed before the body.
    prefix: String,
    timestamp: Option<&'a str>,
    signatures: Vec<Vec<u8>>,
}

impl<'a> Claim<'a> {
    fn read(scheme: WebhookScheme, request: &Request<'a>) -> Result<Self, Failure> {
        let header = |name| str::from_utf8(only(request.values(name))?).map_err(|_| MALFORMED);
        let also = |name| header(name).map_err(|_| MALFORMED);
        let hex_after = |label, text: &str| hex::decode(text.trim().strip_prefix(label)?).ok();
        let (prefix, timestamp, mut signatures): (_, _, Vec<_>) = match scheme {
            WebhookScheme::GitHub => (
                String::new(),
                None,
                hex_after("sha256=", header("x-hub-signature-256")?).into_iter().collect(),
            ),
            WebhookScheme::Stripe => {
                let parts = header("stripe-signature")?.split(',');
                let time = only(parts.clone().filter_map(|part| part.trim().strip_prefix("t=")))
                    .map_err(|_| MALFORMED)?;
                (format!("{time}."), Some(time), parts.filter_map(|part| hex_after("v1=", part)).collect())
            }
            WebhookScheme::Slack => {
                let signature = hex_after("v0=", header("x-slack-signature")?);
                let time = also("x-slack-request-timestamp")?;
                (format!("v0:{time}:"), Some(time), signature.into_iter().collect())
            }
            WebhookScheme::StandardWebhooks => {
                let parts = header("webhook-signature")?.split(' ');
                let (id, time) = (also("webhook-id")?, also("webhook-timestamp")?);
                let signatures = parts.filter_map(|part| STANDARD.decode(part.strip_prefix("v1,")?).ok());
                (format!("{id}.{time}."), Some(time), signatures.collect())
            }
        };
        signatures.retain(|signature| signature.len() == SIGNATURE_BYTES);
        signatures.truncate(MAX_SIGNATURES);
        if signatures.is_empty() { Err(MALFORMED) } else { Ok(Self { prefix, timestamp, signatures }) }
    }

    fn check_time(&self, now_ms: u64) -> Result<(), Failure> {
        let Some(timestamp) = self.timestamp else { return Ok(()) };
        let seconds: u64 = timestamp.parse().map_err(|_| MALFORMED)?;
        let is_fresh = seconds.abs_diff(now_ms / 1000) <= WINDOW_SECONDS;
        is_fresh.then_some(()).ok_or(Failure::Invalid("the signature's time is over 5 minutes from now"))
    }
}

/// `None` if the secret is not of the scheme's form. With an empty key anyone could sign.
fn key(scheme: WebhookScheme, secret: &str) -> Option<Vec<u8>> {
    let key = match scheme {
        WebhookScheme::StandardWebhooks => STANDARD_NO_PAD
            .decode(secret.strip_prefix("whsec_").unwrap_or(secret).trim_end_matches('='))
            .ok()?,
        WebhookScheme::GitHub | WebhookScheme::Stripe | WebhookScheme::Slack => secret.into(),
    };
    Some(key).filter(|key| !key.is_empty())
}

/// One for each secret that can be used. The other may be gone, at the end of a rotation.
fn signings(
    rule: &Hmac,
    prefix: &str,
    context: &RequestContext<'_>,
    secrets: &Secrets,
) -> Result<Vec<Signing>, Unidentified> {
    let (mut signings, mut problem) = (Vec::new(), "a webhook's secret is not of its scheme's form");
    for id in &rule.secrets {
        match context.host.secret(id).map_or_else(|| secrets.get(id), Ok) {
            Ok(secret) => {
                signings.extend(key(rule.scheme, &secret).map(|key| Signing { key, prefix: prefix.into() }))
            }
            Err(Unavailable::Failed(reason)) => problem = reason,
            Err(pending) => return Err(pending.into()),
        }
    }
    if signings.is_empty() { Err(Failure::Unverifiable(problem).into()) } else { Ok(signings) }
}

/// At the headers of a request with a body, the identity is only a claim, and the context says so.
pub(super) fn verify(
    rule: &Hmac,
    context: &RequestContext<'_>,
    secrets: &Secrets,
) -> Result<Value, Unidentified> {
    context.mark_request_read();
    let claim = Claim::read(rule.scheme, context.request)?;
    claim.check_time(context.arrived_ms())?;
    let signings = signings(rule, &claim.prefix, context, secrets)?;
    let identity = Value::map([("scheme".into(), rule.scheme.name().into())]);
    if context.expects_body() {
        check_length(context.request).unwrap_or_else(|fault| context.fail(fault));
        context.await_signed_body(signings);
        return Ok(identity);
    }
    let (read, empty) = (context.read_body(), Some(Ok(SignedBody::new(Vec::new(), true))));
    let unverifiable = Failure::Unverifiable("the webhook's secret changed while its body was read");
    let body = match read.as_ref().map_or(&empty, |read| &read.signed) {
        Some(Ok(body)) => body,
        Some(Err(fault)) => {
            context.fail(fault);
            return Err(unverifiable.into());
        }
        None => return Err(unverifiable.into()),
    };
    // A body that was copied is hashed all at once.
    if body.kept_bytes() > 0 {
        context.begin_verification()?;
    }
    match signings.iter().map(|signing| body.has_signature(signing, &claim.signatures)).max().flatten() {
        Some(true) => Ok(identity),
        Some(false) => Err(Failure::Invalid("the signature is not the body's").into()),
        None => Err(unverifiable.into()),
    }
}
