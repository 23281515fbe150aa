//! Signs wristbands, and gives their public keys. The private keys never leave the hub.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use p256::ecdsa::signature::Signer as _;
use postern_api::spec::{SigningAlgorithm, SigningKeyRef};
use postern_compiler::model::external::{CLAIM_PREFIX, Entry, SIGNING_KEY_ENTRY, Service, Wristband};
use ring::rand::SystemRandom;
use ring::rsa::{KeyPair as RsaKey, PublicKeyComponents};
use ring::signature::{RSA_PKCS1_SHA256, RSA_PKCS1_SHA384, RSA_PKCS1_SHA512, RsaEncoding};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject as _;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::web::prefixed;
use super::{Arguments, ExternalClient, Outcome, Verdict};
use crate::error::CallError;

enum SigningKey {
    Rsa(Box<RsaKey>, &'static dyn RsaEncoding),
    P256(p256::ecdsa::SigningKey),
    P384(p384::ecdsa::SigningKey),
    P521(p521::ecdsa::SigningKey),
}

impl SigningKey {
    fn read(pem: &str, algorithm: SigningAlgorithm) -> Option<Self> {
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
        let der = key.secret_der();
        let rsa = |encoding: &'static dyn RsaEncoding| {
            let pair = if let PrivateKeyDer::Pkcs8(_) = key {
                RsaKey::from_pkcs8(der)
            } else {
                RsaKey::from_der(der)
            };
            Some(Self::Rsa(Box::new(pair.ok()?), encoding))
        };
        match algorithm {
            SigningAlgorithm::Es256 => Some(Self::P256(p256::SecretKey::from_der(der).ok()?.into())),
            SigningAlgorithm::Es384 => Some(Self::P384(p384::SecretKey::from_der(der).ok()?.into())),
            SigningAlgorithm::Es512 => Some(Self::P521(p521::SecretKey::from_der(der).ok()?.into())),
            SigningAlgorithm::Rs256 => rsa(&RSA_PKCS1_SHA256),
            SigningAlgorithm::Rs384 => rsa(&RSA_PKCS1_SHA384),
            SigningAlgorithm::Rs512 => rsa(&RSA_PKCS1_SHA512),
        }
    }

    fn sign(&self, text: &[u8]) -> Option<Vec<u8>> {
        Some(match self {
            Self::Rsa(key, encoding) => {
                let mut signature = vec![0; key.public().modulus_len()];
                key.sign(*encoding, &SystemRandom::new(), text, &mut signature).ok()?;
                signature
            }
            Self::P256(key) => key.try_sign(text).map(|it: p256::ecdsa::Signature| it.to_vec()).ok()?,
            Self::P384(key) => key.try_sign(text).map(|it: p384::ecdsa::Signature| it.to_vec()).ok()?,
            Self::P521(key) => key.try_sign(text).map(|it: p521::ecdsa::Signature| it.to_vec()).ok()?,
        })
    }

    fn public_jwk(&self) -> Json {
        let encode = |bytes: &[u8]| URL_SAFE_NO_PAD.encode(bytes);
        // An uncompressed point is a tag and then its two coordinates.
        let on_curve = |name: &str, point: &[u8]| {
            let (x, y) = point[1..].split_at(point.len() / 2);
            json!({"kty": "EC", "crv": name, "x": encode(x), "y": encode(y)})
        };
        match self {
            Self::Rsa(key, _) => {
                let PublicKeyComponents::<Vec<u8>> { n, e } = key.public().into();
                json!({"kty": "RSA", "n": encode(&n), "e": encode(&e)})
            }
            Self::P256(key) => on_curve("P-256", key.verifying_key().to_sec1_point(false).as_bytes()),
            Self::P384(key) => on_curve("P-384", key.verifying_key().to_sec1_point(false).as_bytes()),
            Self::P521(key) => on_curve("P-521", key.verifying_key().to_sec1_point(false).as_bytes()),
        }
    }
}

/// As in Kuadrant, this is a digest of the identity. An API key's has only what policies read, so its name counts alone.
fn subject(identity: &Json) -> String {
    let metadata = &identity["metadata"];
    let is_a_key =
        metadata["name"].is_string() && identity.as_object().is_some_and(|fields| fields.len() == 1);
    let named = if is_a_key { &json!([metadata["namespace"], metadata["name"]]) } else { identity };
    hex::encode(Sha256::digest(named.to_string()))
}

impl ExternalClient {
    async fn signing_key(&self, entry: &Entry, key: &SigningKeyRef) -> Result<SigningKey, CallError> {
        let pem = self.secret(entry, &key.name, SIGNING_KEY_ENTRY).await?;
        SigningKey::read(&pem, key.algorithm).ok_or_else(|| CallError::BadSigningKey(key.name.clone()))
    }

    pub(super) async fn sign_wristband(
        &self,
        entry: &Entry,
        wristband: &Wristband,
        arguments: &Arguments,
    ) -> Outcome {
        let identity = arguments.get("identity").unwrap_or(&Json::Null);
        // A wristband must not buy the next, or it would never expire.
        let Some(stated) = wristband.keys.first().filter(|_| identity["iss"] != wristband.issuer) else {
            return Ok(Verdict::from(None));
        };
        let (key, now) = (self.signing_key(entry, stated).await?, jiff::Timestamp::now().as_second());
        let expiry = now + i64::from(wristband.seconds);
        let mut claims =
            json!({"iss": wristband.issuer, "iat": now, "exp": expiry, "sub": subject(identity)});
        for (name, value) in prefixed(arguments, CLAIM_PREFIX) {
            claims[name] = value.clone();
        }
        let header = json!({"alg": stated.algorithm, "kid": stated.name, "typ": "JWT"});
        let text = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        // One namespace's signatures take one thread at a time.
        let permit = self.permits(entry, true).acquire_owned().await;
        let work = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            key.sign(text.as_bytes()).map(|signature| format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature)))
        });
        let token = work.await.ok().flatten().ok_or_else(|| CallError::BadSigningKey(stated.name.clone()))?;
        Ok(Verdict::from(Some(token.into())))
    }

    /// Returns the issuer and the public keys of the wristband `namespace/policy/rule`. A key that cannot be read is left out.
    pub async fn wristband_keys(&self, name: &str) -> Option<(String, Vec<Json>)> {
        let is_named =
            |entry: &Entry| matches!(&entry.definition.service, Service::Wristband(it) if it.name == name);
        let entry = self
            .state()
            .entries
            .values()
            .find(|(entry, retired)| retired.is_none() && is_named(entry))?
            .0
            .clone();
        let Service::Wristband(wristband) = &entry.definition.service else { return None };
        let mut keys = Vec::new();
        for stated in &wristband.keys {
            if let Ok(key) = self.signing_key(&entry, stated).await {
                let mut jwk = key.public_jwk();
                (jwk["kid"], jwk["alg"], jwk["use"]) =
                    (json!(stated.name), json!(stated.algorithm), json!("sig"));
                keys.push(jwk);
            }
        }
        Some((wristband.issuer.clone(), keys))
    }
}
