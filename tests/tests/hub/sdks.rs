//! The providers' own Python SDKs and MCP's, through real Envoy, and the two guides that they follow.

use postern_tests::manifest::{GATEWAY, route, route_policy};
use postern_tests::{
    Example, Folder, Headers, Hub, PlainEnvoy, Process, Terminal, finish, free_port, http_client,
    manifests_in, python,
};
use serde_json::Value as Json;

struct PythonServer {
    url: String,
    process: Process,
}

impl PythonServer {
    fn start(script: &str, arguments: &[&str]) -> Self {
        let port = free_port();
        let mut process = Process::spawn(python(script).arg(port.to_string()).args(arguments));
        process.wait_until(script, |process| process.log().contains("Uvicorn running").then_some(()));
        Self { url: format!("http://127.0.0.1:{port}"), process }
    }
}

/// A gateway on that port, with a hub.
fn gateway(
    manifests: &str,
    headers: Headers,
    port: u16,
    backend: &PythonServer,
) -> (PlainEnvoy, Hub, Folder) {
    let folder = Folder::with(&[("all.yaml", manifests)]);
    let hub = Hub::with(&["-f", folder.path()]);
    (PlainEnvoy::start(hub.bootstrap(&folder, headers, port, &backend.url)), hub, folder)
}

fn budget(name: &str, limit: u64, more: &str, response: &str) -> String {
    let (path, rate) = (format!("a/{name}"), format!("{{limit: {limit}, window: 24h}}"));
    let spec = format!("{{limits: {{all: {{rates: [{rate}], {more}}}}}, response: {{{response}}}}}");
    route(&path) + &route_policy("TokenRateLimitPolicy", &path, &spec)
}

#[test]
fn each_sdk_is_charged_what_its_reply_says_and_fails_at_once_on_an_empty_budget() {
    let cost =
        "cost: \"{'small': 1}[llm.model] * (usage.input + 1000 * usage.output + 1000000 * usage.cached)\"";
    let manifests = [
        GATEWAY,
        &budget("tokens", 1_000_000, "", ""),
        &budget("money", 1 << 40, cost, ""),
        &budget("reserved", 1500, "reservation: {amount: \"requestBodyJSON('/max_tokens')\"}", ""),
        &budget("empty", 0, "", "errorFormat: LLM"),
        &budget("plain", 0, "", ""),
    ];
    let server = PythonServer::start("llm_server.py", &[]);
    for headers in Headers::ALL {
        let port = free_port();
        let _gateway = gateway(&manifests.concat(), headers, port, &server);
        finish(python("llm_clients.py").arg(format!("http://127.0.0.1:{port}")).arg(&server.url), "").text();
    }
}

fn mcp_manifests(issuer: &PythonServer) -> String {
    manifests_in("docs/mcp.md").replace("https://id.example.com", &issuer.url)
}

#[test]
fn the_mcp_client_finds_its_issuer_and_neither_sees_nor_runs_a_forbidden_tool() {
    let issuer = PythonServer::start("oauth_server.py", &[]);
    for replies in ["json", "stream"] {
        let server = PythonServer::start("mcp_server.py", &[replies]);
        for headers in Headers::ALL {
            let port = free_port();
            let manifests = mcp_manifests(&issuer).replace(":8080/", &format!(":{port}/"));
            let _gateway = gateway(&manifests, headers, port, &server);
            finish(python("mcp_client.py").arg(format!("http://127.0.0.1:{port}/mcp")).arg(&issuer.url), "")
                .text();
        }
        // In each of two modes and two gateways a reader has read, and then a writer has deleted.
        server.process.wait_for_log("ran delete_note", 4);
        let log = server.process.log();
        let runs: Vec<&str> = log.lines().filter_map(|line| line.strip_prefix("ran ")).collect();
        assert_eq!(runs, ["read_note", "delete_note"].repeat(4));
    }
}

fn follow(page: &str, (file, manifests): (&str, &str), variables: &[(&str, &str)]) {
    let (mut terminal, examples) = (Terminal::open(), Example::all_in(page));
    terminal.save(file, manifests);
    for (name, value) in variables {
        terminal.export(name, value);
    }
    assert!(examples.len() >= 4);
    for example in &examples {
        terminal.type_in(example);
    }
}

/// One test takes both, because each runs a gateway on the port 8080.
#[test]
fn the_guides_work_as_they_are_typed() {
    let (page, models) = ("docs/llm-gateway.md", PythonServer::start("llm_server.py", &[]));
    follow(page, ("llm.yaml", &manifests_in(page)), &[("MODEL_SERVER", &models.url)]);

    let (issuer, server) =
        (PythonServer::start("oauth_server.py", &[]), PythonServer::start("mcp_server.py", &["json"]));
    let request = http_client().build().unwrap().post(format!("{}/token", issuer.url));
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let reply = request.body("scope=notes:read&resource=http://127.0.0.1:8080/mcp").send().unwrap();
    let reply: Json = serde_json::from_reader(reply).unwrap();
    let variables = [("MCP_SERVER", server.url.as_str()), ("TOKEN", reply["access_token"].as_str().unwrap())];
    follow("docs/mcp.md", ("mcp.yaml", &mcp_manifests(&issuer)), &variables);
}
