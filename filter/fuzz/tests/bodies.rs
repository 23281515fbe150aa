//! The filter takes every ordinary JSON body, however it is spelt, and finds in it what `serde_json` finds.

use fastrand::Rng;
use postern_fuzz::check_the_reading;

const KEYS: [&str; 8] = ["model", "a", "b", "é", "0", "1", "", "q\"\\/\n"];
const SCALARS: [&str; 9] = ["null", "true", "false", "0", "-12", "1.25", "2E+3", "-1e-2", "9007199254740993"];

fn space(random: &mut Rng) -> &'static str {
    random.choice(["", "", " ", "\r\n\t"]).unwrap()
}

fn string(text: &str, random: &mut Rng) -> String {
    let spell = |character: char| {
        if random.u8(..4) > 0 {
            let quoted = serde_json::to_string(&character).unwrap();
            return quoted[1..quoted.len() - 1].to_owned();
        }
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect()
    };
    format!("\"{}\"", text.chars().map(spell).collect::<String>())
}

fn object(depth: u32, random: &mut Rng) -> String {
    let mut keys = KEYS;
    random.shuffle(&mut keys);
    let count = random.usize(..=KEYS.len());
    let member = |key: &&str| {
        format!("{}{}{}:{}", space(random), string(key, random), space(random), value(depth, random))
    };
    format!("{{{}}}", keys[..count].iter().map(member).collect::<Vec<_>>().join(","))
}

fn value(depth: u32, random: &mut Rng) -> String {
    let text = match random.u8(..if depth == 0 { 2 } else { 4 }) {
        0 => random.choice(SCALARS).unwrap().to_owned(),
        1 => string(random.choice(["small", "", "😀 \"model\":{", "\\"]).unwrap(), random),
        2 => format!(
            "[{}]",
            (0..random.u8(..4)).map(|_| value(depth - 1, random)).collect::<Vec<_>>().join(",")
        ),
        _ => object(depth - 1, random),
    };
    [space(random), &text, space(random)].concat()
}

#[test]
fn a_body_with_distinct_keys_is_taken_and_a_cut_or_extended_one_is_not() {
    let mut random = Rng::with_seed(1);
    for _ in 0..2_000 {
        let body = object(3, &mut random);
        assert!(check_the_reading(body.as_bytes()), "{body}");
        let cut = &body.as_bytes()[..random.usize(..body.len())];
        assert!(!check_the_reading(cut), "{}", cut.escape_ascii());
        assert!(!check_the_reading(format!("{body} 1").as_bytes()), "{body}");
        let repeated = format!("{{\"model\":1,\"x\":{body},{}:2}}", string("model", &mut random));
        assert!(!check_the_reading(repeated.as_bytes()), "{repeated}");
    }
}
