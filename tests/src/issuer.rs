//! Tokens, and an OpenID Connect issuer on loopback that can be made to fail.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use axum::http::{StatusCode, Uri};
use axum::{Json as JsonBody, Router};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value as Json, json};

use crate::Server;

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
    pair: EcdsaKeyPair,
}

impl SigningKey {
    pub fn new(id: &str) -> Self {
        let random = SystemRandom::new();
        let document = EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap();
        Self {
            id: id.to_owned(),
            pair: EcdsaKeyPair::from_pkcs8(&ES256, document.as_ref(), &random).unwrap(),
        }
    }

    pub fn jwk(&self) -> Json {
        let (x, y) = self.pair.public_key().as_ref()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "kid": self.id, "x": URL_SAFE_NO_PAD.encode(x), "y": URL_SAFE_NO_PAD.encode(y)})
    }

    /// The token expires in an hour.
    pub fn sign(&self, mut claims: Json) -> String {
        claims["exp"] = json!(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 3600);
        let signed = [json!({"alg": "ES256", "kid": self.id}), claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        format!(
            "{signed}.{}",
            URL_SAFE_NO_PAD.encode(self.pair.sign(&SystemRandom::new(), signed.as_bytes()).unwrap())
        )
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
