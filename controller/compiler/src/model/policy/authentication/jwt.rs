//! `jwt`: signed tokens.

use postern_api::spec::JwtSpec;
use postern_api::{Field, Problem};
use postern_shared::config::Jwk;

use crate::model::jwks::{KeyOrigin, parse_key_set};
use crate::model::policy::Dialect;
use crate::model::policy::external::web_address;
use crate::model::policy::lowering::{Lowering, exactly_one, non_empty};

const DEFAULT_REFRESH_SECONDS: u32 = 300;

#[derive(Debug, PartialEq)]
pub struct Jwt {
    pub keys: SigningKeys,
    pub issuer: Option<String>,
    pub audiences: Vec<String>,
    /// A token may lack `exp`.
    pub optional_expiry: bool,
    /// A token for another audience gets 403, and not 401.
    pub other_audience_gets_403: bool,
}

#[derive(Debug, PartialEq)]
pub enum SigningKeys {
    Inline(Vec<Jwk>),
    Fetched { origin: KeyOrigin, refresh_seconds: u32, checks_issuer: bool },
}

pub(in crate::model::policy) fn lower(
    spec: &JwtSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<Jwt, Problem> {
    Ok(Jwt {
        keys: signing_keys(spec, field, lowering)?,
        issuer: non_empty(&spec.issuer).map(str::to_owned),
        audiences: spec.audiences.clone(),
        optional_expiry: spec.require_expiry == Some(false),
        other_audience_gets_403: other_audience_gets_403(spec, &field.key("otherAudienceCode"), lowering)?,
    })
}

fn other_audience_gets_403(
    spec: &JwtSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<bool, Problem> {
    let Some(code) = spec.other_audience_code else { return Ok(false) };
    if ![401, 403].contains(&code) {
        return Err(field.invalid("a refused token cannot have this status").hint("choose 401 or 403"));
    }
    if spec.audiences.is_empty() {
        lowering.problems.push(field.warning("without `audiences`, a token for any audience is accepted"));
    }
    Ok(code == 403)
}

fn signing_keys(spec: &JwtSpec, field: &Field, lowering: &mut Lowering<'_>) -> Result<SigningKeys, Problem> {
    if spec.timeout.is_some() {
        lowering.problems.push(field.key("timeout").warning("`timeout` has no effect in Postern"));
    }
    let url = |text, key| web_address(text, &field.key(key));
    let origin = match (non_empty(&spec.issuer_url), non_empty(&spec.jwks_url), &spec.jwks) {
        (Some(issuer), None, None) => KeyOrigin::Discovery(url(issuer, "issuerUrl")?),
        (None, Some(set), None) => KeyOrigin::KeySet(url(set, "jwksUrl")?),
        (None, None, Some(inline)) => {
            let field = field.key("jwks");
            let text = inline.0.as_str().map_or_else(|| inline.0.to_string(), str::to_owned);
            let set = parse_key_set(text.as_bytes()).map_err(|reason| {
                field.invalid(reason).hint(r#"a key set looks like {"keys": [{"kty": "RSA", …}]}"#)
            })?;
            lowering.problems.extend(set.skipped.into_iter().map(|reason| field.warning(reason)));
            return Ok(SigningKeys::Inline(set.keys));
        }
        _ => return Err(exactly_one(field, "issuerUrl, jwksUrl, jwks")),
    };
    Ok(SigningKeys::Fetched {
        origin,
        refresh_seconds: if spec.ttl == 0 { DEFAULT_REFRESH_SECONDS } else { spec.ttl },
        // Kuadrant does not check `iss`, and its users often name an issuer by its address inside the cluster.
        checks_issuer: !spec.any_issuer && lowering.policy.dialect == Dialect::Postern,
    })
}
