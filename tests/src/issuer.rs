//! Tokens, and an OpenID Connect issuer on loopback that can be made to fail.

use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use axum::http::{StatusCode, Uri};
use axum::{Json as JsonBody, Router};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
    RsaPublicKeyComponents,
};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value as Json, json};

use crate::{Server, finish};

static FIXTURE: LazyLock<Json> =
    LazyLock::new(|| serde_json::from_str(include_str!("../fixtures/tokens.json")).unwrap());

pub fn fixture_jwks() -> &'static Json {
    &FIXTURE["jwks"]
}

pub fn fixture_token(name: &str) -> &'static str {
    FIXTURE["tokens"][name].as_str().unwrap_or_else(|| panic!("there is no token called {name}"))
}

pub struct SigningKey {
    id: String,
    pair: Pair,
}

enum Pair {
    P256(EcdsaKeyPair),
    Rsa(RsaKeyPair),
}

impl SigningKey {
    /// For ES256.
    pub fn new(id: &str) -> Self {
        let random = SystemRandom::new();
        let document = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
        Self {
            id: id.to_owned(),
            pair: Pair::P256(EcdsaKeyPair::from_pkcs8(&ES256, document.as_ref(), &random).unwrap()),
        }
    }

    /// For RS256. It needs `openssl`, since ring makes no RSA keys.
    pub fn rsa(id: &str) -> Self {
        let pem = finish(
            Command::new("openssl").args([
                "genpkey",
                "-algorithm",
                "RSA",
                "-pkeyopt",
                "rsa_keygen_bits:2048",
            ]),
            "",
        )
        .text();
        let document = PrivatePkcs8KeyDer::from_pem_slice(pem.as_bytes()).unwrap();
        Self {
            id: id.to_owned(),
            pair: Pair::Rsa(RsaKeyPair::from_pkcs8(document.secret_pkcs8_der()).unwrap()),
        }
    }

    pub fn jwk(&self) -> Json {
        let encode = |bytes: &[u8]| URL_SAFE_NO_PAD.encode(bytes);
        match &self.pair {
            Pair::P256(pair) => {
                let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                json!({"kty": "EC", "crv": "P-256", "kid": self.id, "x": encode(x), "y": encode(y)})
            }
            Pair::Rsa(pair) => {
                let numbers = RsaPublicKeyComponents::<Vec<u8>>::from(pair.public());
                json!({"kty": "RSA", "kid": self.id, "n": encode(&numbers.n), "e": encode(&numbers.e)})
            }
        }
    }

    /// The token expires in an hour.
    pub fn sign(&self, mut claims: Json) -> String {
        claims["exp"] = json!(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 3600);
        let algorithm = if matches!(self.pair, Pair::P256(_)) { "ES256" } else { "RS256" };
        let signed = [json!({"alg": algorithm, "kid": self.id}), claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature = match &self.pair {
            Pair::P256(pair) => pair.sign(&SystemRandom::new(), signed.as_bytes()).unwrap().as_ref().to_vec(),
            Pair::Rsa(pair) => {
                let mut signature = vec![0; pair.public().modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
                    .unwrap();
                signature
            }
        };
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }
}

/// What the issuer does when it is asked for its keys.
#[derive(Clone)]
pub enum Answer {
    Keys(Vec<Json>),
    Unavailable,
    Silence,
}

pub struct Issuer {
    pub url: String,
    /// With how often it has been given.
    answer: Arc<Mutex<(Answer, usize)>>,
    _server: Server,
}

impl Issuer {
    pub fn start(port: u16, answer: Answer) -> Self {
        let url = format!("http://127.0.0.1:{port}/realm");
        let answer = Arc::new(Mutex::new((answer, 0)));
        let (shared, name) = (answer.clone(), url.clone());
        let app = Router::new().fallback(async move |uri: Uri| match uri.path() {
            "/realm/.well-known/openid-configuration" => {
                Ok(JsonBody(json!({"issuer": name, "jwks_uri": format!("{name}/keys")})))
            }
            "/realm/keys" => {
                let answer = {
                    let mut current = shared.lock().unwrap();
                    current.1 += 1;
                    current.0.clone()
                };
                match answer {
                    Answer::Keys(keys) => Ok(JsonBody(json!({"keys": keys}))),
                    Answer::Unavailable => Err(StatusCode::SERVICE_UNAVAILABLE),
                    Answer::Silence => std::future::pending().await,
                }
            }
            _ => Err(StatusCode::NOT_FOUND),
        });
        Self { url, answer, _server: Server::on(port, app) }
    }

    pub fn answer(&self, answer: Answer) {
        *self.answer.lock().unwrap() = (answer, 0);
    }

    /// How often the keys have been asked for since the answer was set.
    pub fn fetches(&self) -> usize {
        self.answer.lock().unwrap().1
    }
}
