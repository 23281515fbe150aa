//! Tokens that never expire.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use postern_tests::manifest::{GATEWAY, route, route_policy};
use ring::signature::{Ed25519KeyPair, KeyPair as _};
use serde_json::{Value as Json, json};

use crate::suite::assert_passes;

#[test]
fn a_token_may_lack_an_expiry_only_where_the_policy_says_so() {
    let key = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
    let jwks =
        json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": URL_SAFE_NO_PAD.encode(key.public_key())}]});
    let case = |claims: Json, status: u16| {
        let signed =
            [json!({"alg": "EdDSA"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let token = format!("Bearer {signed}.{}", URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes())));
        json!({"url": "x/orders", "headers": {"authorization": token}, "expect": {"status": status}})
    };
    for (require_expiry, status) in [(None, 401), (Some(true), 401), (Some(false), 200)] {
        let spec = json!({"rules": {"authentication": {"robots": {"jwt": {"jwks": jwks, "requireExpiry": require_expiry}}}}});
        let manifests =
            [GATEWAY, &route("a/orders"), &route_policy("AuthPolicy", "a/orders", &spec.to_string())]
                .concat();
        let cases =
            [case(json!({}), status), case(json!({"exp": 1}), 401), case(json!({"exp": "never"}), 401)];
        assert_passes(&manifests, &json!(cases).to_string());
    }
}
