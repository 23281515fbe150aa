//! Client certificates from headers, through a real TLS listener and a plain one.

use postern_tests::manifest::{object, route, route_policy};
use postern_tests::{Authority, Folder, Identity, Run, get};
use rcgen::{CertificateParams, ExtendedKeyUsagePurpose, date_time_ymd};
use serde_json::json;

const HOST: &str = "shop.example.com";

/// `/xfcc` and `/rfc` read the two kinds of header. The listener on port 443 takes any certificate, or none.
fn start(authority: &Authority, trusted_headers: &str) -> (Run, Folder) {
    let (server, all) = (authority.issue(HOST), json!({"namespaces": {"from": "All"}}));
    let gateway = json!({
        "metadata": {"annotations": {"postern.dev/trusted-certificate-headers": trusted_headers}},
        "spec": {
            "tls": {"frontend": {"default": {"validation": {"mode": "AllowInsecureFallback", "caCertificateRefs": [{"kind": "Secret", "name": "server"}]}}}},
            "listeners": [
                {"name": "http", "port": 80, "protocol": "HTTP", "allowedRoutes": all},
                {"name": "https", "port": 443, "protocol": "HTTPS", "allowedRoutes": all, "tls": {"certificateRefs": [{"name": "server"}]}},
            ],
        },
    });
    let guarded = |(path, source): (&str, &str)| {
        let rules = format!("rules:
          authentication: {{clients: {{x509: {{selector: {{matchLabels: {{ca: clients}}}}, source: {{{source}}}}}}}}}
          response: {{success: {{headers: {{x-name: {{plain: {{selector: auth.identity.CommonName}}}}}}}}}}");
        route(path) + &route_policy("AuthPolicy", path, &rules)
    };
    let manifests = [
        object("gateway.networking.k8s.io/v1", "Gateway", "infra/gw", gateway),
        object(
            "v1",
            "Secret",
            "infra/server",
            json!({"stringData": {"tls.crt": server.certificate, "tls.key": server.key, "ca.crt": authority.pem()}}),
        ),
        object(
            "v1",
            "Secret",
            "a/ca",
            json!({"metadata": {"labels": {"ca": "clients"}}, "stringData": {"ca.crt": authority.pem()}}),
        ),
        [("a/xfcc", "xfccHeader: x-forwarded-client-cert"), ("a/rfc", "clientCertHeader: client-cert")]
            .map(guarded)
            .concat(),
    ];
    let folder = Folder::with(&[("all.yaml", &manifests.concat())]);
    (Run::on(&folder), folder)
}

#[test]
fn a_certificate_counts_only_if_the_connection_was_made_with_it() {
    let authority = Authority::new("clients");
    let (run, _folder) = start(&authority, "");
    let (ann, bob, forged) = (
        authority.issue_to("ann", "shop"),
        authority.issue_to("bob", "shop"),
        Authority::new("clients").issue_to("ann", "shop"),
    );
    let call = |path: &str, identity: Option<&Identity>| {
        let request = get(path).header("client-cert", format!(":{}:", ann.base64()));
        let request = request
            .header("x-forwarded-client-cert", format!("Cert=\"{}\"", ann.certificate.replace('\n', "%0A")));
        request.over_tls(authority.client(identity), HOST).send(run.port_of(443))
    };
    assert_eq!(call("/xfcc", Some(&bob)).echo()["headers"]["x-name"], "bob");
    assert_eq!(call("/rfc", Some(&ann)).echo()["headers"]["x-name"], "ann");
    for (path, identity) in [("/xfcc", None), ("/xfcc", Some(&forged)), ("/rfc", None), ("/rfc", Some(&bob))]
    {
        assert_eq!(call(path, identity).status, 401, "{path}");
    }
}

#[test]
fn a_trusted_header_must_still_hold_a_current_client_certificate() {
    let authority = Authority::new("clients");
    let (run, _folder) = start(&authority, "client-cert");
    let issue = |edit: fn(&mut CertificateParams)| {
        let mut parameters = CertificateParams::default();
        edit(&mut parameters);
        authority.sign(&parameters).base64()
    };
    for (certificate, status, reason) in [
        (issue(|_| {}), 200, ""),
        (issue(|it| it.not_after = date_time_ymd(2001, 1, 1)), 401, "expired"),
        (
            issue(|it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]),
            401,
            "not valid for a client",
        ),
        (Authority::new("others").issue("ann").base64(), 401, "not from a trusted authority"),
        ("AAAA".to_owned(), 401, "malformed"),
    ] {
        let response = get("/rfc").header("client-cert", format!(":{certificate}:")).send(run.port_of(80));
        assert!(response.status == status && response.reason().contains(reason), "{response:?}");
    }
}
