//! Signed webhooks, whether or not Envoy holds the headers.

use postern_tests::manifest::{GATEWAY, object, route, route_policy};
use postern_tests::{ByteBackend, Folder, Headers, Hub, PlainEnvoy, Request, finish, free_port, get, python};
use serde_json::json;

const SECRET: &str = "whsec_Y3VycmVudCBzZWNyZXQgb2YgdGhlIHRlc3Rz";
const PREVIOUS_SECRET: &str = "whsec_cHJldmlvdXMgc2VjcmV0";
/// GitHub's guide to validating deliveries has this secret, body and signature.
const GITHUB: [&str; 3] = [
    "It's a Secret to Everybody",
    "Hello, World!",
    "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
];

/// The route of that name takes the scheme's webhooks. `more` is for the rules.
fn hook(name: &str, scheme: &str, entry: &str, mode: &str, more: &str) -> String {
    let path = format!("a/{name}");
    let hmac = json!({"scheme": scheme, "secretRef": {"name": "hooks", "key": entry}, "previousSecretRef": {"name": "hooks", "key": "previous"}});
    route(&path)
        + &route_policy(
            "AuthPolicy",
            &path,
            &format!("{{mode: {mode}, rules: {{authentication: {{hook: {{hmac: {hmac}}}}}, {more}}}}}"),
        )
}

fn with_gateways(hooks: &str, test: impl Fn(Headers, u16, &ByteBackend, &PlainEnvoy)) {
    let secrets =
        json!({"stringData": {"current": SECRET, "previous": PREVIOUS_SECRET, "github": GITHUB[0]}});
    let manifests = [GATEWAY, hooks, &route("a/open"), &object("v1", "Secret", "a/hooks", secrets)].concat();
    let folder = Folder::with(&[("all.yaml", &manifests)]);
    let hub = Hub::with(&["-f", folder.path()]);
    for headers in Headers::ALL {
        let (port, backend) = (free_port(), ByteBackend::start());
        let bootstrap = hub.bootstrap(&folder, headers, port, &backend.url);
        assert!(!bootstrap.to_string().contains("whsec_"));
        test(headers, port, &backend, &PlainEnvoy::start(bootstrap));
    }
}

#[test]
fn what_the_makers_libraries_sign_passes_and_nothing_forged_or_stale_does() {
    let hooks = ["Stripe", "Slack", "StandardWebhooks"]
        .map(|scheme| hook(&scheme.to_lowercase(), scheme, "current", "Enforce", ""));
    with_gateways(&hooks.concat(), |_, port, backend, _| {
        finish(
            python("webhook_senders.py").args([&format!("http://127.0.0.1:{port}"), SECRET, PREVIOUS_SECRET]),
            "",
        )
        .text();
        let received = backend.take();
        assert_eq!(received.matches("text=café").count(), 6);
        assert!(!received.contains("forged"));
    });
}

fn signed(path: &str, signature: &str) -> Request {
    get(path).method("POST").header("x-hub-signature-256", signature)
}

#[test]
fn headers_that_go_before_the_verdict_carry_no_identity_and_a_bad_head_goes_nowhere() {
    let more = "authorization: {senders: {ip: {deny: [127.0.0.2]}}},
        response: {success: {headers: {x-sender: {plain: {expression: auth.identity.scheme}}}}}";
    let hooks = hook("github", "GitHub", "github", "Enforce", more)
        + &hook("trial", "GitHub", "github", "DryRun", "");
    with_gateways(&hooks, |headers, port, backend, envoy| {
        let [_, body, signature] = GITHUB;
        assert_eq!(signed("/github", signature).header("x-sender", "root").body(body).send(port).status, 200);
        let received = backend.take();
        assert!(received.ends_with(body) && !received.contains("root"), "{received}");
        assert_eq!(received.contains("x-sender: GitHub"), headers == Headers::Held);
        let in_parts = signed("/github", signature).header("transfer-encoding", "chunked").open(port);
        assert_eq!(in_parts.chunk("Hello,").chunk(" World!").chunk("").response().status, 200);
        backend.take();

        for (head, length, status) in [
            (get("/github").method("POST"), 9, 401),
            (signed("/github", "sha256=00"), 9, 401),
            (signed("/github", signature).header("x-hub-signature-256", signature), 9, 401),
            (signed("/github", signature), 0, 401),
            (signed("/github", signature).from(2), 9, 403),
            (signed("/github", signature), 33 << 20, 413),
        ] {
            assert_eq!(
                head.header("content-length", format!("{length}")).open(port).response().status,
                status
            );
        }
        assert_eq!(backend.take(), "");

        assert_eq!(
            [body, "forged"].map(|body| signed("/trial", signature).body(body).send(port).status),
            [200; 2]
        );
        assert_eq!(
            ["", ".unauthenticated"].map(|outcome| envoy.admin.stat(&format!("postern.dry_run{outcome}"))),
            [1, 1]
        );
    });
}
