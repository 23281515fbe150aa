//! The signatures that a CA may make, from the same crates that verify tokens.

use p256::ecdsa::signature::hazmat::PrehashVerifier as _;
use rsa::pkcs1::DecodeRsaPublicKey as _;
use rsa::traits::PublicKeyParts as _;
use rustls_pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id};
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::engine::auth::signature::RSA_BITS;

pub(super) const ALL: [&dyn SignatureVerificationAlgorithm; 8] = [
    &Algorithm(alg_id::RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA256, |key, text, signature| {
        rsa(key)?.pkcs1v15_verify::<Sha256>(text, signature).ok()
    }),
    &Algorithm(alg_id::RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA384, |key, text, signature| {
        rsa(key)?.pkcs1v15_verify::<Sha384>(text, signature).ok()
    }),
    &Algorithm(alg_id::RSA_ENCRYPTION, alg_id::RSA_PKCS1_SHA512, |key, text, signature| {
        rsa(key)?.pkcs1v15_verify::<Sha512>(text, signature).ok()
    }),
    &Algorithm(alg_id::ECDSA_P256, alg_id::ECDSA_SHA256, |key, text, signature| {
        p256(key, &Sha256::digest(text), signature)
    }),
    &Algorithm(alg_id::ECDSA_P256, alg_id::ECDSA_SHA384, |key, text, signature| {
        p256(key, &Sha384::digest(text), signature)
    }),
    &Algorithm(alg_id::ECDSA_P384, alg_id::ECDSA_SHA256, |key, text, signature| {
        p384(key, &Sha256::digest(text), signature)
    }),
    &Algorithm(alg_id::ECDSA_P384, alg_id::ECDSA_SHA384, |key, text, signature| {
        p384(key, &Sha384::digest(text), signature)
    }),
    &Algorithm(alg_id::ED25519, alg_id::ED25519, |key, text, signature| {
        ed25519_dalek::VerifyingKey::try_from(key).ok()?.verify_strict(text, &signature.try_into().ok()?).ok()
    }),
];

/// Takes a key, a text and a signature.
type Verify = fn(&[u8], &[u8], &[u8]) -> Option<()>;

/// A kind of key, and a kind of signature.
#[derive(Debug)]
struct Algorithm(AlgorithmIdentifier, AlgorithmIdentifier, Verify);

impl SignatureVerificationAlgorithm for Algorithm {
    fn verify_signature(&self, key: &[u8], text: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        self.2(key, text, signature).ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.1
    }
}

fn rsa(key: &[u8]) -> Option<rsa::PublicKey> {
    rsa::PublicKey::from_pkcs1_der(key).ok().filter(|key| RSA_BITS.contains(&key.n().bit_width_vartime()))
}

fn p256(key: &[u8], digest: &[u8], signature: &[u8]) -> Option<()> {
    p256::ecdsa::VerifyingKey::from_sec1_bytes(key)
        .ok()?
        .verify_prehash(digest, &p256::ecdsa::Signature::from_der(signature).ok()?)
        .ok()
}

fn p384(key: &[u8], digest: &[u8], signature: &[u8]) -> Option<()> {
    p384::ecdsa::VerifyingKey::from_sec1_bytes(key)
        .ok()?
        .verify_prehash(digest, &p384::ecdsa::Signature::from_der(signature).ok()?)
        .ok()
}
