//! Public keys, and the JWS algorithms that each may verify.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use p256::ecdsa::signature::Verifier as _;
use postern_shared::config::Jwk;
use rsa::BoxedUint;
use rsa::pkcs8::EncodePublicKey;
use rsa::pkcs8::der::Encode as _;
use rsa::pkcs8::der::asn1::UintRef;
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::engine::host::Host;
use crate::engine::request::are_equal;

pub(super) const RSA_BITS: std::ops::RangeInclusive<u32> = 2048..=8192;
/// A signature on P-521, which is the longest.
const MAX_ECDSA_DER_BYTES: usize = 141;

/// Says why the filter could not use `jwk`.
pub fn check_signing_key(jwk: &Jwk) -> Result<(), &'static str> {
    Key::decode(jwk).map(drop)
}

/// The same for a key in every config.
pub(super) type Fingerprint = [u8; 32];

pub(super) struct Key {
    pub(super) fingerprint: Fingerprint,
    pub(super) id: Option<String>,
    /// Every algorithm that the key is for. No symmetric one is ever among them, nor `none`.
    algorithms: Vec<&'static str>,
    material: Material,
    /// SubjectPublicKeyInfo, for the host.
    der: Vec<u8>,
}

enum Material {
    Rsa(rsa::PublicKey),
    P256(p256::ecdsa::VerifyingKey),
    P384(p384::ecdsa::VerifyingKey),
    P521(p521::ecdsa::VerifyingKey),
    Ed25519(ed25519_dalek::VerifyingKey),
}

impl Key {
    pub(super) fn decode(jwk: &Jwk) -> Result<Self, &'static str> {
        let (material, algorithms): (_, &[&str]) = match (jwk.kty.as_str(), jwk.crv.as_deref()) {
            ("RSA", _) => {
                (rsa_key(jwk)?.map(Material::Rsa), &["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"])
            }
            ("EC", Some("P-256")) => (
                point(jwk, 32)
                    .and_then(|point| p256::ecdsa::VerifyingKey::from_sec1_bytes(&point).ok())
                    .map(Material::P256),
                &["ES256"],
            ),
            ("EC", Some("P-384")) => (
                point(jwk, 48)
                    .and_then(|point| p384::ecdsa::VerifyingKey::from_sec1_bytes(&point).ok())
                    .map(Material::P384),
                &["ES384"],
            ),
            ("EC", Some("P-521")) => (
                point(jwk, 66)
                    .and_then(|point| p521::ecdsa::VerifyingKey::from_sec1_bytes(&point).ok())
                    .map(Material::P521),
                &["ES512"],
            ),
            ("OKP", Some("Ed25519")) => (
                member(&jwk.x).and_then(|x| x.as_slice().try_into().ok()).map(Material::Ed25519),
                &["EdDSA", "Ed25519"],
            ),
            _ => return Err("only RSA, P-256, P-384, P-521 and Ed25519 keys are supported"),
        };
        let material = material.ok_or("its numbers are not a valid public key")?;
        let stated = jwk.alg.as_deref().filter(|alg| !alg.is_empty());
        let algorithms: Vec<_> =
            algorithms.iter().copied().filter(|alg| stated.is_none_or(|stated| stated == *alg)).collect();
        if algorithms.is_empty() {
            return Err("its `alg` is not a signature algorithm for this kind of key");
        }
        let der = match &material {
            Material::Rsa(key) => der(key),
            Material::P256(key) => der(&p256::PublicKey::from(key)),
            Material::P384(key) => der(&p384::PublicKey::from(key)),
            Material::P521(key) => der(&p521::PublicKey::from(key)),
            Material::Ed25519(_) => Vec::new(),
        };
        let fingerprint = Sha256::digest(serde_json::to_vec(jwk).map_err(|_| "it cannot be written")?).into();
        Ok(Self { fingerprint, id: jwk.kid.clone(), algorithms, material, der })
    }

    #[inline(always)]
    pub(super) fn is_for(&self, algorithm: &str) -> bool {
        self.algorithms.iter().any(|own| are_equal(own.as_bytes(), algorithm.as_bytes()))
    }

    /// The host's native code is many times faster, so it is asked first for what it can do.
    pub(super) fn verify(&self, algorithm: &str, text: &[u8], signature: &[u8], host: &dyn Host) -> bool {
        let by_host = |hash, signature: &[u8]| host.verify(hash, &self.der, signature, text);
        let by_host_as_der = |hash, number_bytes| {
            ecdsa_der(signature, number_bytes, &mut [0; MAX_ECDSA_DER_BYTES])
                .map_or(Some(false), |signature| by_host(hash, signature))
        };
        let answer = match (&self.material, algorithm) {
            (Material::Rsa(_), "RS256") => by_host("sha256", signature),
            (Material::Rsa(_), "RS384") => by_host("sha384", signature),
            (Material::Rsa(_), "RS512") => by_host("sha512", signature),
            (Material::P256(_), "ES256") => by_host_as_der("sha256", 32),
            (Material::P384(_), "ES384") => by_host_as_der("sha384", 48),
            (Material::P521(_), "ES512") => by_host_as_der("sha512", 66),
            _ => None,
        };
        answer.unwrap_or_else(|| self.verify_in_module(algorithm, text, signature))
    }

    #[inline(never)]
    fn verify_in_module(&self, algorithm: &str, text: &[u8], signature: &[u8]) -> bool {
        match (&self.material, algorithm) {
            (Material::Rsa(key), "RS256") => key.pkcs1v15_verify::<Sha256>(text, signature).is_ok(),
            (Material::Rsa(key), "RS384") => key.pkcs1v15_verify::<Sha384>(text, signature).is_ok(),
            (Material::Rsa(key), "RS512") => key.pkcs1v15_verify::<Sha512>(text, signature).is_ok(),
            (Material::Rsa(key), "PS256") => key.pss_verify::<Sha256>(text, signature).is_ok(),
            (Material::Rsa(key), "PS384") => key.pss_verify::<Sha384>(text, signature).is_ok(),
            (Material::Rsa(key), "PS512") => key.pss_verify::<Sha512>(text, signature).is_ok(),
            (Material::P256(key), "ES256") => p256::ecdsa::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify(text, &signature).is_ok()),
            (Material::P384(key), "ES384") => p384::ecdsa::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify(text, &signature).is_ok()),
            (Material::P521(key), "ES512") => p521::ecdsa::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify(text, &signature).is_ok()),
            (Material::Ed25519(key), "EdDSA" | "Ed25519") => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(text, &signature).is_ok()),
            _ => false,
        }
    }
}

/// JWS has a signature's two numbers side by side, and the host takes them as a sequence. The curves' own `to_der` parses
/// both forms as well, which the host does anyway, and that adds 2% to a request.
#[inline(never)]
fn ecdsa_der<'b>(signature: &[u8], number_bytes: usize, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
    let (r, s) = signature.split_at_checked(number_bytes).filter(|(_, s)| s.len() == number_bytes)?;
    [UintRef::new(r).ok()?, UintRef::new(s).ok()?].encode_to_slice(buffer).ok()
}

fn der(key: &impl EncodePublicKey) -> Vec<u8> {
    key.to_public_key_der().map(|document| document.into_vec()).unwrap_or_default()
}

/// Some issuers pad their numbers, or use the standard alphabet.
fn member(text: &Option<String>) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text.as_ref()?.trim_end_matches('=').replace('+', "-").replace('/', "_")).ok()
}

fn significant(text: &Option<String>) -> Option<Vec<u8>> {
    Some(member(text)?.into_iter().skip_while(|byte| *byte == 0).collect())
}

fn rsa_key(jwk: &Jwk) -> Result<Option<rsa::PublicKey>, &'static str> {
    let number = |text| {
        significant(text)
            .filter(|bytes| !bytes.is_empty())
            .map(|bytes| BoxedUint::from_be_slice_vartime(&bytes))
    };
    let (Some(modulus), Some(exponent)) = (number(&jwk.n), number(&jwk.e)) else { return Ok(None) };
    if !RSA_BITS.contains(&modulus.bit_width_vartime()) {
        return Err("an RSA key must have 2048 to 8192 bits");
    }
    Ok(rsa::PublicKey::new(modulus, exponent).ok())
}

/// The uncompressed SEC1 form, whether the issuer dropped leading zeros or added one.
fn point(jwk: &Jwk, size: usize) -> Option<Vec<u8>> {
    let mut point = vec![4];
    for coordinate in [significant(&jwk.x)?, significant(&jwk.y)?] {
        point.resize(point.len() + size.checked_sub(coordinate.len())?, 0);
        point.extend(coordinate);
    }
    Some(point)
}

#[cfg(test)]
mod tests {
    #[cfg(target_arch = "wasm32")]
    use wasm_bindgen_test::wasm_bindgen_test as test;

    use super::*;

    fn encoded(signature: &[u8], number_bytes: usize) -> Option<Vec<u8>> {
        ecdsa_der(signature, number_bytes, &mut [0; MAX_ECDSA_DER_BYTES]).map(<[u8]>::to_vec)
    }

    #[test]
    fn a_signature_is_encoded_as_its_curve_would_whatever_its_numbers_start_with() {
        let number = |start: &[u8], bytes| [start, &vec![0x5a; bytes - start.len()]].concat();
        for start in [&[0x7f][..], &[0x80], &[0, 0x7f], &[0, 0, 0x80]] {
            let signature = [number(start, 32), number(&[0xf0], 32)].concat();
            let expected = p256::ecdsa::Signature::from_slice(&signature).unwrap().to_der();
            assert_eq!(encoded(&signature, 32).unwrap(), expected.as_bytes());
        }
        let longest = number(&[1], 66).repeat(2);
        let expected = p521::ecdsa::Signature::from_slice(&longest).unwrap().to_der();
        assert_eq!(encoded(&longest, 66).unwrap(), expected.as_bytes());
    }

    #[test]
    fn a_signature_of_another_length_is_not_encoded() {
        assert!([0, 32, 63, 65].iter().all(|bytes| encoded(&vec![1; *bytes], 32).is_none()));
    }
}
