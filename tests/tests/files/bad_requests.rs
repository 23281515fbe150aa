//! Malformed requests get a 4xx, and the one worker that they all reach goes on serving.

use postern_tests::manifest::{GATEWAY, NEEDS_KEY, api_key, route, route_policy, route_with, rule};
use postern_tests::{Folder, Run, fixture_jwks, fixture_token, get};

#[test]
fn garbage_gets_a_4xx_and_never_traps_the_module() {
    let auth = format!(
        "rules:
          authentication:
            token: {{jwt: {{jwks: {}}}}}
            header: {{apiKey: {{selector: {{}}}}, credentials: {{customHeader: {{name: x-key}}}}}}
            query: {{apiKey: {{selector: {{}}}}, credentials: {{queryString: {{name: key}}}}}}
            cookie: {{apiKey: {{selector: {{}}}}, credentials: {{cookie: {{name: key}}}}}}
          authorization:
            tier: {{patternMatching: {{patterns: [{{selector: request.headers.x-tier, operator: neq, value: banned}}]}}}}",
        fixture_jwks()
    );
    let limit = "limits: {all: {rates: [{limit: 1000, window: 1h}], counters: [{expression: \"request.headers['x-user']\"}]}}";
    let policies =
        route_policy("AuthPolicy", "a/orders", &auth) + &route_policy("RateLimitPolicy", "a/orders", limit);
    let public = route_with("b/site", &[rule("/", "site")]);
    let folder = Folder::with(&[(
        "all.yaml",
        &[GATEWAY, &route("a/orders"), &public, &policies, &api_key("a/alice", "good")].concat(),
    )]);
    let run = Run::on(&folder);

    let (orders, token) = (|| get("/orders"), fixture_token("RS256"));
    let mut requests = vec![
        (orders().header("authorization", b"Bearer \xff\xfe"), 401),
        (orders().header("authorization", "Bearé"), 401),
        (orders().header("x-key", b"\x80good"), 401),
        (orders().header("cookie", b"key=\xc3\x28"), 401),
        (get("/orders?key=%ff%zz%"), 401),
        (orders().bearer(&"a".repeat(50_000)), 401),
        (orders().bearer(&"a".repeat(70_000)), 431),
        (orders().bearer(token).bearer(token), 401),
        (orders().header("x-key", "good").header("x-key", "other"), 401),
        (get("/orders?key=good&%6bey=other"), 401),
        (orders().bearer(token).header("x-tier", b"\xff"), 400),
        (orders().bearer(token).header("x-user", b"\xff"), 400),
        (get(b"/orders?q=\xff").bearer(token), 400),
        (get(format!("/x/%{}2f", "25".repeat(100))), 400),
        (orders().host(&"a.".repeat(20_000)), 401),
        (get("/x/%2e%2e/orders"), 401),
        (get("/x\\..\\orders"), 401),
    ];
    let deep = format!("{}.e30.AA", "W1tb".repeat(4000));
    let garbled = [
        ".",
        "..",
        "...",
        "e30.e30.",
        "bnVsbA.e30.AA",
        "W10.W10.W10",
        &deep,
        &token[1..],
        &token[..token.len() - 2],
        &format!("{token}.x"),
    ];
    requests.extend(garbled.map(|token| (orders().bearer(token), 401)));
    // Some verifiers have taken an ECDSA signature of zeros as right for any text.
    for (algorithm, characters) in [("ES256", 86), ("ES384", 128), ("ES512", 176)] {
        let genuine = fixture_token(algorithm);
        let zeros = format!("{}.{}", genuine.rsplit_once('.').unwrap().0, "A".repeat(characters));
        requests.extend([(orders().bearer(genuine), 200), (orders().bearer(&zeros), 401)]);
    }
    for (at, (request, status)) in requests.iter().enumerate() {
        assert_eq!(run.status(request), *status, "request {at}");
    }

    assert_eq!(
        run.status(&orders().bearer(token).header("x-unread", b"caf\xe9").header("cookie", b"other=\xe9")),
        200
    );
    assert_eq!(run.status(&orders().header("cookie", b"other=\xe9; key=good")), 200);
    // Newer Envoys resolve this one themselves.
    assert!([400, 401].contains(&run.status(&get("/x/..;/orders"))));
    assert_eq!(run.admin.stat("vm_reload"), 0);
}

/// The module has Envoy write short results onto its stack, and longer ones onto its heap.
#[test]
fn headers_and_route_names_of_any_size_get_the_same_verdicts() {
    let names: Vec<String> = (180..196).map(|length| "r".repeat(length)).collect();
    let guarded = |name: &String| {
        let path = format!("a/{name}");
        route_with(&path, &[rule(&format!("/{name}"), "orders")])
            + &route_policy("AuthPolicy", &path, NEEDS_KEY)
    };
    let routes: String = names.iter().map(guarded).collect();
    let folder = Folder::with(&[("all.yaml", &[GATEWAY, &routes, &api_key("a/alice", "good")].concat())]);
    let run = Run::on(&folder);
    for (padding, name) in (1_300..2_100).zip(names.iter().cycle()) {
        let padded = || get(format!("/{name}")).header("x-padding", "p".repeat(padding));
        let statuses = ["good", "goof"].map(|key| run.status(&padded().bearer(key)));
        assert_eq!(statuses, [200, 401], "{padding} bytes of padding, and a name of {}", name.len());
    }
}

/// The list of a request's headers is on the stack too, unless it is long.
#[test]
fn the_last_of_any_number_of_headers_is_read() {
    let guarded = route("a/orders") + &route_policy("AuthPolicy", "a/orders", NEEDS_KEY);
    let folder = Folder::with(&[("all.yaml", &[GATEWAY, &guarded, &api_key("a/alice", "good")].concat())]);
    let run = Run::on(&folder);
    for count in 0..80 {
        let padded = || (0..count).fold(get("/orders"), |request, at| request.header(&format!("x-{at}"), ""));
        let requests =
            [padded().bearer("good"), padded().bearer("goof"), padded().bearer("good").bearer("goof")];
        assert_eq!(requests.map(|request| run.status(&request)), [200, 401, 401], "after {count} headers");
    }
}
