//! `hmac`: a webhook's signature, which the proxies check with secrets that they get from the hub.

use postern_api::Field;
use postern_api::spec::{HmacSpec, SchemeSpec, SecretEntry};
use postern_shared::config::{Hmac, WebhookScheme};

use crate::model::external::Service;
use crate::model::policy::external::Call;
use crate::model::policy::lowering::Lowering;

pub(super) fn lower(spec: &HmacSpec, field: &Field, lowering: &mut Lowering<'_>) -> Hmac {
    let stated =
        [("secretRef", Some(&spec.secret_ref)), ("previousSecretRef", spec.previous_secret_ref.as_ref())];
    let id = |(key, entry): (&str, Option<&SecretEntry>)| {
        Some(Call::new(field.key(key), None).finish(Service::Secret(entry?.clone()), None, true, lowering).id)
    };
    let scheme = match spec.scheme {
        SchemeSpec::GitHub => WebhookScheme::GitHub,
        SchemeSpec::Stripe => WebhookScheme::Stripe,
        SchemeSpec::Slack => WebhookScheme::Slack,
        SchemeSpec::StandardWebhooks => WebhookScheme::StandardWebhooks,
    };
    Hmac { scheme, secrets: stated.into_iter().filter_map(id).collect() }
}
