//! Envoy's access log, with Postern's verdicts, and the lines that `postern run` makes of it.

use std::io::{BufRead as _, BufReader, Read, Write as _};

use serde_json::{Value as Json, json};

use super::xds::typed;

/// What the filter leaves in the filter state, under `wasm.postern.`.
const FIELDS: [&str; 9] = [
    "verdict",
    "subject",
    "policy",
    "rule",
    "reason",
    "dry_run.verdict",
    "dry_run.policy",
    "dry_run.rule",
    "dry_run.reason",
];
const HAS_A_VERDICT: &str =
    "'wasm.postern.verdict' in filter_state || 'wasm.postern.dry_run.verdict' in filter_state";

/// One line of JSON on standard output for each request that a policy refuses or would, or for every request.
pub(super) fn access_log(logs_all: bool) -> Json {
    let mut format = json!({
        "time": "%START_TIME%",
        "status": "%RESPONSE_CODE%",
        "method": "%REQ(:METHOD)%",
        "host": "%REQ(:AUTHORITY)%",
        // A query may hold a credential.
        "path": "%PATH(NQ:ORIG_OR_PATH)%",
        "client": "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
        "route": "%ROUTE_NAME%",
        "request_id": "%REQ(X-REQUEST-ID)%",
        "duration_ms": "%DURATION%",
    });
    for field in FIELDS {
        format[field.replace('.', "_")] = json!(format!("%FILTER_STATE(wasm.postern.{field}:PLAIN)%"));
    }
    let sink = json!({"log_format": {"json_format": format, "omit_empty_values": true}});
    let mut log = json!({
        "name": "envoy.access_loggers.stdout",
        "typed_config": typed("envoy.extensions.access_loggers.stream.v3.StdoutAccessLog", sink),
    });
    if !logs_all {
        let filter = typed(
            "envoy.extensions.access_loggers.filters.cel.v3.ExpressionFilter",
            json!({"expression": HAS_A_VERDICT}),
        );
        log["filter"] = json!({"extension_filter": {"name": "envoy.access_loggers.extension_filters.cel", "typed_config": filter}});
    }
    json!([log])
}

/// Such as `14:02:11 403 GET shop.example.com/admin as alice: unauthorized by shop/orders (admins): …`.
fn describe(entry: &Json) -> String {
    let text = |name: &str| entry[name].as_str().filter(|text| !text.is_empty());
    let after = |start: &str, name: &str| text(name).map(|text| format!("{start}{text}")).unwrap_or_default();
    let verdict = |prefix: &str| {
        let [verdict, policy, rule, reason] =
            ["verdict", "policy", "rule", "reason"].map(|name| format!("{prefix}{name}"));
        let rule = text(&rule).map(|rule| format!(" ({rule})")).unwrap_or_default();
        Some(format!("{}{}{rule}{}", text(&verdict)?, after(" by ", &policy), after(": ", &reason)))
    };
    let time = text("time").and_then(|time| time.parse::<jiff::Timestamp>().ok()).unwrap_or_default();
    let verdicts =
        verdict("").into_iter().chain(verdict("dry_run_").map(|verdict| format!("in a dry run {verdict}")));
    let line = format!(
        "{} {}{}{}{}{}: {}",
        time.to_zoned(jiff::tz::TimeZone::system()).strftime("%H:%M:%S"),
        entry["status"],
        after(" ", "method"),
        after(" ", "host"),
        after("", "path"),
        after(" as ", "subject"),
        verdicts.collect::<Vec<_>>().join("; "),
    );
    // A client's text must not drive the terminal.
    line.trim_end_matches([':', ' ']).replace(char::is_control, "?")
}

/// It has a thread of its own, since whoever reads standard output may be slow.
pub(super) fn print_lines(log: impl Read + Send + 'static) {
    std::thread::spawn(|| {
        for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
            if let Ok(entry) = serde_json::from_str(&String::from_utf8_lossy(&line)) {
                writeln!(std::io::stdout(), "{}", describe(&entry)).ok();
            }
        }
    });
}
