//! The scanner of requests' bodies against `serde_json`, and the editors of both bodies.

use postern_filter::engine::{Decision, Engine, Outcome};
use serde_json::{Value as Json, json};

use crate::Target;
use crate::host::FuzzHost;
use crate::setup::{engine, request, texts};

/// The filter tells the backend what it has found at each, in the header of that position.
const POINTERS: [&str; 4] = ["/model", "/a/0", "/a/1/b", "/é"];

thread_local! {
    static READING: Engine = {
        let export = |(position, pointer)| {
            json!({"key": format!("x-{position}"), "value": {"object": [["found", {"cel": format!("requestBodyJSON('{pointer}')")}]]}})
        };
        let headers = Json::from_iter(POINTERS.iter().enumerate().map(export));
        engine(json!({"holdsHeaders": true, "auth": [{"headers": headers}]})).unwrap()
    };
    static ASKING: Engine = {
        let usage = json!({"pointers": [], "whenMissing": 1, "asksInStreams": true});
        let limit = json!({"name": "t", "rates": [{"limit": 1_u64 << 52, "windowMs": 1000}], "usage": usage});
        engine(json!({"limits": [{"limits": [limit]}]})).unwrap()
    };
    static LISTING: Engine = {
        let rule = json!({"name": "tools", "require": [{"cel": "mcp.tool != 'drop'"}]});
        engine(json!({"auth": [{"authorization": [rule]}]})).unwrap()
    };
}

pub(crate) const BODIES: Target = Target {
    name: "bodies",
    seeds: || {
        texts(&[
            r#"{"a": [[1.5e3, {"model": null}], {"b": {"c": "\ud83d\ude00\n"}}], "mod\u0065l": "é", "é": -0}"#,
            r#"{"stream": true, "stream_options": {"x": [false]}, "model": 12345678901234567890}"#,
            r#"{"stream_options": null, "a": {"0": true}, "stream": true} "#,
            r#"{"id": 1, "result": {"tools": [{"name": "drop"}, {"name": "read", "x": 1.0}]}}"#,
        ])
    },
    run: |input| {
        check_the_edit(input);
        check_the_list(input);
        check_the_reading(input)
    },
};

fn in_pieces(input: &[u8]) -> [Vec<&[u8]>; 2] {
    [input.len().max(1), 1 + input.len() % 7].map(|size| input.chunks(size).collect())
}

fn post<'e>(engine: &'e Engine, host: &FuzzHost, pieces: Option<&[&[u8]]>) -> Decision<'e> {
    let headers: [(_, &[u8]); 3] =
        [(":method", b"POST"), (":path", b"/v1/completions"), ("content-type", b"application/json")];
    let request = request(&headers).unfinished(true);
    let decision = engine.decide(&request, host);
    let Some(pieces) = pieces else { return decision };
    let mut reader = decision.body.expect("the policy reads the body");
    _ = pieces.iter().all(|piece| reader.read(piece));
    engine.decide_with_body(&request, host, *reader)
}

/// Says whether the body was taken. If it is, `serde_json` finds the same values in it.
pub fn check_the_reading(input: &[u8]) -> bool {
    let [whole, cut] = in_pieces(input).map(|pieces| {
        READING.with(|engine| {
            let decision = post(engine, &FuzzHost::new(), Some(&pieces));
            (decision.outcome() == Outcome::Allowed).then_some(decision.edits)
        })
    });
    assert_eq!(whole, cut, "the verdict depends on where the chunks end");
    let Some(edits) = whole.filter(|_| !input.is_empty()) else { return false };
    // Values that nothing reads may be beyond `serde_json`, as a lone surrogate or 1e999 is.
    serde_json::from_slice::<&serde_json::value::RawValue>(input).expect("the filter took what is not JSON");
    let Ok(document) = serde_json::from_slice::<Json>(input) else { return true };
    for (position, pointer) in POINTERS.iter().enumerate() {
        // A value with a control character makes no header.
        let Some((_, Some(text))) = edits.iter().find(|(name, _)| *name == format!("x-{position}")) else {
            continue;
        };
        let found: Json = serde_json::from_str(text).unwrap();
        let expected = document.pointer(pointer).unwrap_or(&Json::Null);
        assert!(
            are_alike(&found["found"], expected),
            "at {pointer} the filter finds {found}, and not {expected}"
        );
    }
    true
}

/// Expressions may hold a number as a float.
fn are_alike(one: &Json, other: &Json) -> bool {
    match (one, other) {
        (Json::Number(one), Json::Number(other)) => {
            let (one, other) = (one.as_f64().unwrap(), other.as_f64().unwrap());
            (one - other).abs() <= (1e-14 * other.abs()).max(f64::MIN_POSITIVE)
        }
        (Json::Array(one), Json::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| are_alike(one, other))
        }
        (Json::Object(one), Json::Object(other)) => {
            one.len() == other.len()
                && one.iter().all(|(key, one)| other.get(key).is_some_and(|other| are_alike(one, other)))
        }
        _ => one == other,
    }
}

/// Asking for the usage changes nothing else of a body.
fn check_the_edit(input: &[u8]) {
    let Ok(mut expected @ Json::Object(_)) = serde_json::from_slice(input) else { return };
    expected["stream_options"] = Json::Null;
    for pieces in in_pieces(input) {
        let mut asker = ASKING.with(|engine| post(engine, &FuzzHost::new(), None).usage_asker.unwrap());
        let edit = |(position, piece): (usize, &&[u8])| {
            asker.edit(piece, position + 1 == pieces.len()).unwrap_or(piece.to_vec())
        };
        let edited: Vec<u8> = pieces.iter().enumerate().flat_map(edit).collect();
        let mut found: Json = serde_json::from_slice(&edited).expect("the edited body is not JSON");
        assert!(edited == input || String::from_utf8_lossy(&edited).contains(r#""include_usage":true"#));
        found["stream_options"] = Json::Null;
        assert_eq!(found, expected);
    }
}

/// No reply lists the forbidden tool.
fn check_the_list(input: &[u8]) {
    LISTING.with(|engine| {
        for (content_type, start) in [("application/json", &b""[..]), ("text/event-stream", b"data: ")] {
            let (host, reply) = (FuzzHost::new(), [start, input].concat());
            let mut editor =
                post(engine, &host, Some(&[br#"{"id":1,"method":"tools/list"}"#])).reply_editor.unwrap();
            assert!(editor.read_head(|name| match name {
                ":status" => b"200".to_vec(),
                "content-type" => content_type.into(),
                _ => Vec::new(),
            }));
            let mut edited: Vec<u8> =
                reply.chunks(5).flat_map(|piece| editor.edit(engine, &host, piece, false)).collect();
            edited.extend(editor.edit(engine, &host, &[], true));
            let message: Json =
                serde_json::from_slice(edited.strip_prefix(start).unwrap_or_default()).unwrap_or_default();
            let mut tools = message.pointer("/result/tools").and_then(Json::as_array).into_iter().flatten();
            assert!(tools.all(|tool| tool.get("name").is_none_or(|name| name != "drop")), "{message}");
        }
    });
}
