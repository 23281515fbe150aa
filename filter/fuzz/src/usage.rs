//! The scanners that find a reply's usage in JSON and in server-sent events.

use postern_filter::engine::{Engine, Host as _};
use serde_json::json;

use crate::Target;
use crate::host::FuzzHost;
use crate::setup::{engine, request, texts};

thread_local! {
    static METERED: Engine = {
        let usage = json!({"pointers": [["usage", "0", "total"], ["usage", "total"]], "whenMissing": 1});
        let limit = json!({"name": "t", "rates": [{"limit": 1_u64 << 52, "windowMs": 1000}], "usage": usage});
        engine(json!({"limits": [{"limits": [limit]}]})).unwrap()
    };
}

/// Both scanners read each input, whole and in pieces, and must charge the same either way.
pub(crate) const SCANNERS: Target = Target {
    name: "scanners",
    seeds: || {
        texts(&[
            "data: {\"a\":\"\\\"\",\"usage\":[{\"total\":1.5e3}]}\r\n\r\n: b\ndata: [[[[[[[[[[0]]]]]]]]]]\n\n",
            r#"{"text": "\u0075sage\\", "usage": {"other": [true, null], "total": 60}}"#,
        ])
    },
    run: |input| {
        for kind in ["text/event-stream", "application/json"] {
            let charges =
                [input.len().max(1), 1 + input.len() % 7].map(|size| charge(kind, input.chunks(size)));
            assert_eq!(charges[0], charges[1], "as {kind}, the charge depends on where the chunks end");
        }
        true
    },
};

/// The counter's record afterwards.
fn charge<'a>(content_type: &str, chunks: impl Iterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
    METERED.with(|engine| {
        let host = FuzzHost::new();
        let mut meter = engine.decide(&request(&[]), &host).meter.expect("the limit counts tokens");
        meter.read_head(|name| if name == "content-type" { content_type.into() } else { Vec::new() });
        chunks.for_each(|chunk| meter.read_chunk(engine, &host, chunk));
        meter.finish(engine, &host, true);
        let keys = host.written_keys.take().into_iter().filter(|key| !key.ends_with("seed"));
        keys.map(|key| host.load(&key).value).collect()
    })
}
