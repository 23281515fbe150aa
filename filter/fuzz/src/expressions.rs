//! CEL and selectors, parsed and then evaluated.

use serde_json::json;

use crate::Target;
use crate::host::FuzzHost;
use crate::setup::{engine, passes, texts};

pub(crate) const CEL: Target = Target {
    name: "cel",
    seeds: || {
        texts(&[
            "request.path.substring(1, 3).charAt(0) + '%s %.2f %x'.format([1, 2.5, 255]).replace('a', 'b', 2)",
            "request.path.split('/', 2).map(p, p.lastIndexOf('b', 1) * -3 % 2)[1] / 1",
            "(request.time + duration('1h30m')).getDayOfYear('-09:30') > int(timestamp('2030-01-01T00:00:00Z'))",
            "{'a': [1u, 2.0]}.?a[?0].orValue(network('10.1.2.3:80', 24, 64)) in [request.host.matches('^a.*')]",
            "type(request) == map && request.headers.exists_one(h, size(bytes(h)) > 1) ? string(auth) : b'\\xff'",
            "[request.host == 'A.test', has(request.headers.x)].filter(v, v).all(v, double('1e3') > uint(2))",
        ])
    },
    run: |input| evaluates("cel", input),
};

pub(crate) const SELECTORS: Target = Target {
    name: "selectors",
    seeds: || {
        texts(&[
            r#"request.headers.x|@fromstr|a.#(k=="v")#.k"#,
            r#"Hi {request.path.@extract:{"sep":"/","pos":1}|@base64:encode|@replace:{"old":"a","new":"b"}} \{"#,
            r"context.request.http.headers.x*.@case:upper|@tostr",
            r"request.headers.x|@fromstr|@values|0.#",
            r"auth.identity.levels[0]",
        ])
    },
    run: |input| evaluates("selector", input),
};

fn evaluates(form: &str, input: &[u8]) -> bool {
    let header = json!({"key": "out", "value": {form: String::from_utf8_lossy(input)}});
    engine(json!({"auth": [{"headers": [header]}]}))
        .is_some_and(|engine| passes(&engine, &FuzzHost::new(), &[]))
}
