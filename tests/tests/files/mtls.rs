//! Isolation by client certificate, through a real TLS listener.

use postern_tests::manifest::{object, policy, route, tenant};
use postern_tests::{Authority, Folder, Identity, Run, Server, get, postern};
use serde_json::{Value as Json, json};

const HOST: &str = "shop.example.com";

/// Routes in `red-jobs`, behind a listener with `options` and a Gateway with `tls`.
fn tenants(authority: &Authority, options: Json, tls: Json) -> Folder {
    let server = authority.issue(HOST);
    let listener = json!({
        "name": "https", "port": 443, "protocol": "HTTPS", "hostname": "*.example.com",
        "allowedRoutes": {"namespaces": {"from": "All"}},
        "tls": {"certificateRefs": [{"name": "server"}], "options": options},
    });
    let manifests = [
        object(
            "gateway.networking.k8s.io/v1",
            "Gateway",
            "infra/gw",
            json!({"spec": {"listeners": [listener], "tls": tls}}),
        ),
        object(
            "v1",
            "Secret",
            "infra/server",
            json!({"stringData": {"tls.crt": server.certificate, "tls.key": server.key, "ca.crt": authority.pem()}}),
        ),
        object("v1", "ConfigMap", "infra/clients", json!({"data": {"ca.crt": authority.pem()}})),
        object(
            "postern.dev/v1alpha1",
            "Tenant",
            "red",
            json!({"spec": {"namespaces": ["red-web", "red-jobs"], "allowFrom": ["ops"]}}),
        ),
        tenant("ops", "namespaces: [platform]"),
        policy(
            "IsolationPolicy",
            "infra/tenants",
            "Gateway/gw",
            "overrides: {identify: [{mtls: {trustDomain: cluster.local}}]}",
        ),
        route("red-jobs/jobs"),
    ];
    Folder::with(&[("all.yaml", &manifests.concat())])
}

fn validation(mode: &str) -> Json {
    json!({"frontend": {"default": {"validation": {"mode": mode, "caCertificateRefs": [{"kind": "ConfigMap", "name": "clients"}]}}}})
}

/// `None` if the handshake fails.
fn call(run: &Run, authority: &Authority, identity: Option<Identity>) -> Option<u16> {
    let request =
        get("/jobs").header("x-forwarded-client-cert", "URI=spiffe://cluster.local/ns/red-web/sa/web");
    request
        .over_tls(authority.client(identity.as_ref()), HOST)
        .try_send(run.ports[0])
        .ok()
        .map(|response| response.status)
}

const RED: &str = "spiffe://cluster.local/ns/red-web/sa/web";
const BLUE: &str = "spiffe://cluster.local/ns/blue/sa/web";

#[test]
fn a_certificate_from_another_tenants_namespace_gets_403() {
    let authority = Authority::new("mesh");
    let folder = tenants(&authority, json!({}), validation("AllowValidOnly"));
    let backend = Server::backend();
    let run = Run::start(&["-f", folder.path(), "--upstream", &backend.url]);
    for (id, status) in [
        (RED, 200),
        ("spiffe://cluster.local/ns/platform/sa/tool", 200),
        (BLUE, 403),
        ("spiffe://other.domain/ns/red-web/sa/web", 403),
        ("spiffe://cluster.local.example.com/ns/red-web/sa/web", 403),
        ("spiffe://cluster.local/ns/blue/sa/x/ns/red-web/sa/web", 403),
        ("spiffe://cluster.local/ns/red/sa/web", 403),
    ] {
        assert_eq!(call(&run, &authority, Some(authority.issue(id))), Some(status), "{id}");
        assert_eq!(
            postern(&[
                "explain",
                "-f",
                folder.path(),
                "-o",
                "json",
                "--peer",
                id,
                "https://shop.example.com/jobs"
            ])
            .json()["status"],
            status
        );
    }
    assert_eq!(call(&run, &authority, None), None);
    assert_eq!(call(&run, &authority, Some(Authority::new("forged").issue(RED))), None);
    assert_eq!(backend.received().len(), 2);
}

#[test]
fn with_istios_optional_mode_a_caller_without_a_certificate_is_unidentified() {
    let authority = Authority::new("mesh");
    let folder =
        tenants(&authority, json!({"gateway.istio.io/tls-terminate-mode": "OPTIONAL_MUTUAL"}), json!({}));
    let run = Run::on(&folder);
    assert_eq!(
        [Some(RED), Some(BLUE), None].map(|id| call(&run, &authority, id.map(|id| authority.issue(id)))),
        [200, 403, 403].map(Some)
    );
}

#[test]
fn a_listener_that_does_not_verify_certificates_identifies_nobody() {
    let authority = Authority::new("mesh");
    let folder = tenants(&authority, json!({}), validation("AllowInsecureFallback"));
    assert_eq!(call(&Run::on(&folder), &authority, Some(Authority::new("forged").issue(RED))), Some(403));
}
