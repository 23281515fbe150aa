use serde_json::json;
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::*;

struct Sample;

impl Environment for Sample {
    fn attribute(&self, attribute: &Attribute) -> Result<Option<Value>, EvalError> {
        let headers = json!({"x-tier": "gold", "authorization": "Basic YW5uOnB3"});
        let value = match attribute {
            Attribute::Method => json!("GET"),
            Attribute::Path => json!("/toys/7?color=red"),
            Attribute::Host => json!("shop.test"),
            Attribute::Authority => json!("shop.test:8443"),
            Attribute::SourceIp => json!("2001:db8:0:1::a"),
            Attribute::Time => return Ok(Some(Value::Timestamp(1_798_185_600_000_000_000))),
            Attribute::Header(name) => headers[&**name].clone(),
            Attribute::Headers => headers,
            Attribute::Auth(_) | Attribute::Claims => json!({
                "sub": "ann", "age": 42, "admin": true, "roles": ["reader", "editor"],
                "kubernetes.io": {"namespace": "red"},
                "teams": [{"name": "a", "lead": true}, {"name": "b", "lead": false}],
            }),
            _ => json!(null),
        };
        Ok(Some(serde_json::from_value::<Value>(value).unwrap()).filter(|value| !value.is_null()))
    }
}

fn parse(source: Source) -> Result<Expression, ParseError> {
    Expression::parse(&source, Scope::Auth, &mut Vec::new())
}

fn cel(text: &str) -> Result<Value, EvalError> {
    parse(Source::Cel(text.into())).unwrap_or_else(|error| panic!("{text}: {error}")).evaluate(&Sample)
}

/// These need no attribute, so the `cel` crate's own interpreter can check them too.
const STANDARD_TRUTHS: &[&str] = &[
    "1 + 2 * 3 == 7 && 7 / 2 == 3 && -7 % 3 == -1 && 2.5 * 2.0 == 5.0 && 3u - 1u == 2u",
    "1 == 1.0 && 1u == 1 && 2 > 1.5 && 'a' < 'b' && 1 != 'a' && null == null",
    "'ab' + 'c' == 'abc' && [1] + [2] == [1, 2] && b'a' + b'b' == b'ab'",
    "2 in [1, 2] && !(3 in [1, 2]) && 'a' in {'a': 1} && {'a': {'b': 2}}.a['b'] == 2",
    "size('hello') == 5 && [1, 2].size() == 2 && size({}) == 0",
    "[1, 2, 3].all(n, n > 0) && [1, 2].exists(n, n == 2) && ![1, 1].exists_one(n, n == 1)",
    "[1, 2, 3].map(n, n * 2) == [2, 4, 6] && [1, 2, 3].filter(n, n > 1) == [2, 3]",
    "[[1], [2]].all(n, n.exists(n, n > 0)) && {'k': 1}.exists(key, key == 'k')",
    "(1 / 0 == 1 || true) && !(1 / 0 == 1 && false) && (true ? 1 : 1 / 0) == 1",
    "int('42') == 42 && int(2.9) == 2 && double('1.5') == 1.5 && string(7) == '7' && uint(1) == 1u",
    "'hello'.startsWith('he') && 'hello'.endsWith('lo') && 'hello'.contains('ell')",
    "has({'a': 1}.a) && !has({'a': 1}.b)",
];

#[test]
fn standard_cel_agrees_with_the_cel_crate() {
    for text in STANDARD_TRUTHS {
        assert_eq!(cel(text), Ok(Value::Bool(true)), "{text}");
        let theirs = ::cel::Program::compile(text).unwrap().execute(&::cel::Context::default());
        assert_eq!(theirs, Ok(::cel::Value::Bool(true)), "{text}");
    }
}

#[test]
fn addresses_and_ranges_are_as_in_kubernetes() {
    for text in [
        "cidr('2001:db8::/32').containsIP(source.ip) && !cidr('0.0.0.0/0').containsIP(ip(source.ip))",
        "ip('2001:DB8::1') == ip('2001:db8:0::1') && ip('10.0.0.1') != '10.0.0.1' && ip(source.ip).family() == 6",
        "isIP('::1') && !isIP('010.0.0.1') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%eth0') && !isIP('1.2.3.4/8')",
        "isCIDR('10.1.0.0/8') && !isCIDR('10.0.0.0/08') && !isCIDR('10.0.0.0/33') && !isCIDR('10.0.0.0')",
        "ip.isCanonical('2001:db8::a') && !ip.isCanonical('2001:DB8::A') && ['a'].exists(ip, ip.startsWith('a'))",
        "ip('127.0.0.2').isLoopback() && ip('::').isUnspecified() && ip('169.254.1.1').isLinkLocalUnicast()",
        "ip('ff02::1').isLinkLocalMulticast() && ip('10.0.0.1').isGlobalUnicast() && !ip('255.255.255.255').isGlobalUnicast()",
        "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.1.0.0/16').containsCIDR(cidr('10.0.0.0/8'))",
        "string(cidr('10.1.2.3/8').masked()) == '10.0.0.0/8' && cidr('10.1.2.3/8').ip() == ip('10.1.2.3')",
        "cidr('::/64').prefixLength() == 64 && string(ip('::0001')) == '::1'",
    ] {
        assert_eq!(cel(text), Ok(Value::Bool(true)), "{text}");
    }
    assert_eq!(cel("ip(request.method)"), Err(EvalError::OutOfRange));
    for text in ["cidr('10.0.0.0')", "cidr('::/0').containsIP('office')"] {
        assert!(parse(Source::Cel(text.into())).is_err(), "{text}");
    }
}

#[test]
fn attributes_and_extensions_evaluate() {
    for text in [
        "request.method == 'GET' && request.headers['X-Tier'] == 'gold'",
        "'x-tier' in request.headers && !('x-other' in request.headers) && !has(request.query)",
        "request.headers.exists(h, h == 'x-tier' && request.headers[h] == 'gold')",
        "auth.identity['kubernetes.io'].namespace == 'red' && 'editor' in auth.identity.roles",
        "auth.identity.age > 41.5 && auth.identity.age / 4.0 == 10.5 && auth.identity.roles[1] == 'editor'",
        "auth.identity.?tier.orValue('free') == 'free' && auth.identity.?teams[0].name.value() == 'a'",
        "!auth.identity.?a.b.c.hasValue() && request.headers[?'x'].or(optional.of(1)).value() == 1",
        "request.path.matches('^/toys/\\\\d+') && !request.path.matches('^toys')",
        "'héllo'.charAt(1) == 'é' && 'héllo'.substring(1, 3) == 'él' && 'héllo'.indexOf('l') == 2",
        "'abab'.lastIndexOf('ab') == 2 && 'abab'.lastIndexOf('ab', 1) == 0 && 'abab'.indexOf('ab', 1) == 2",
        "' A '.trim().lowerAscii() == 'a' && 'a,b,c'.split(',', 2) == ['a', 'b,c'] && ['a', 'b'].join('-') == 'a-b'",
        "'aaa'.replace('a', 'b', 2) == 'bba' && 'ab'.reverse() == 'ba' && strings.quote('a') == '\"a\"'",
        "[0, 1].exists(n, 1 / n == 1) && ![0, 2].all(n, 2 / n == 2)",
        "request.time == timestamp('2026-12-25T08:00:00Z') && request.time.seconds == 1798185600",
        "request.time.getHours() == 8 && request.time.getHours('-09:30') == 22 && request.time.getDayOfWeek() == 5",
        "request.time + duration('1h30m') - request.time == duration('90m') && duration('1.5h').getMinutes() == 90",
        "network(source.ip, 32, 64) == '2001:db8:0:1::/64' && network('10.1.2.3:80', 24, 64) == '10.1.2.0/24'",
        "'%s has %d'.format(['ann', 2]) == 'ann has 2'",
        "type(auth.identity.sub) == string && type(auth.identity.roles) == list && type(type(1)) == type",
        "type(request.time) == google.protobuf.Timestamp && type(1) != double && [1].all(int, int == 1)",
        "[request].all(r, r.method == 'GET' && !has(r.query)) && 'identity' in auth",
        "request.auth.claims['sub'] == 'ann' && !has(source.labels) && !has(request.context_extensions)",
        "'%s %x %.1e'.format([[null, {'a': b'b'}], 'hi', 1234]) == '[null, {a: b}] 6869 1.2e+03'",
        "network('::ffff:10.1.2.3', 32, 64) == '10.1.2.3/32'",
    ] {
        assert_eq!(cel(text), Ok(Value::Bool(true)), "{text}");
    }
}

#[test]
fn failures_are_errors_and_never_panics() {
    for (text, error) in [
        ("request.headers['x-none']", EvalError::Absent("request.headers.x-none".into())),
        ("auth.identity.tier == 'gold'", EvalError::Absent("tier".into())),
        ("auth.identity.tier == 'gold' || false", EvalError::Absent("tier".into())),
        ("auth.identity.roles[2]", EvalError::NoSuchKey),
        ("9223372036854775807 + 1", EvalError::OutOfRange),
        ("-(-9223372036854775807 - 1)", EvalError::OutOfRange),
        ("1 % 0", EvalError::OutOfRange),
        ("'abc'.substring(2, 1)", EvalError::OutOfRange),
        ("'a' < 1", EvalError::WrongType),
        ("'ad' in auth.identity.sub", EvalError::WrongType),
        ("auth.identity.sub && true", EvalError::WrongType),
    ] {
        assert_eq!(cel(text), Err(error), "{text}");
    }
}

#[test]
fn expensive_expressions_run_out_of_steps() {
    let ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let loops = (0..9).fold("true".to_owned(), |body, _| format!("{ten}.all(n, {body})"));
    let growing_text = format!("'aaaaaaaaaa'{}", ".replace('a', 'aaaaaaaaaa')".repeat(12));
    let shared_lists = format!("[1]{}", ".map(x, [x, x, x, x, x, x, x, x])".repeat(14));
    let long_keys =
        format!("[{{'{}': 0}}]{}", "k".repeat(4000), ".map(x, [x, x, x, x, x, x, x, x])".repeat(3));
    for text in [loops, growing_text, shared_lists, long_keys] {
        assert_eq!(cel(&text), Err(EvalError::TooCostly), "{text}");
    }
}

#[test]
fn mistakes_are_found_before_any_request() {
    for (text, message, hint) in [
        ("request.mehtod == 'GET'", "unknown attribute `request.mehtod`", "`request.method`"),
        ("request.header['x'] == 'y'", "unknown attribute `request.header.x`", "`request.headers`"),
        ("requets.path == '/'", "unknown attribute `requets.path`", "`request.path`"),
        ("auth.identiy.sub", "unknown attribute `auth.identiy`", "`auth.identity`"),
        ("request.method == GET", "unknown attribute `GET`", "quotes"),
        ("request.path.startWith('/')", "unknown function `startWith`", "`startsWith`"),
        ("request.path.matches(request.host)", "must be a string literal", "once"),
        ("request.path.matches('(')", "invalid regular expression", "RE2"),
        ("network(source.ip, 64, 32)", "cannot take", "0 to 32"),
        ("request.time.getHours('Europe/Paris')", "cannot take", "offset"),
        ("request.method = 'GET'", "invalid CEL", "=="),
    ] {
        let error = parse(Source::Cel(text.into())).unwrap_err();
        assert!(error.message.contains(message), "{text}: {error:?}");
        assert!(error.hint.as_ref().unwrap().contains(hint), "{text}: {error:?}");
    }
}

#[test]
fn deep_nesting_is_refused_without_exhausting_the_stack() {
    for text in [
        "(".repeat(4000),
        format!("{}1{}", "[".repeat(2000), "]".repeat(2000)),
        format!("1{}", "+1".repeat(4000)),
        format!("auth.identity{}", ".a".repeat(4000)),
        format!("'a'{}", ".trim()".repeat(1000)),
        format!("1{}", "+1".repeat(499)),
        "x".repeat(MAX_TEXT_BYTES + 1),
    ] {
        assert!(parse(Source::Cel(text)).is_err());
    }
}

#[test]
fn selectors_find_values() {
    for (text, expected) in [
        ("auth.identity.kubernetes\\.io.namespace", "red"),
        ("context.request.http.headers.x-tier", "gold"),
        ("auth.identity.missing.deeper", ""),
        ("auth.identity.roles.1", "editor"),
        ("auth.identity.roles[0]", ""),
        ("auth|@keys", r#"["identity"]"#),
        ("auth.identity.roles.#", "2"),
        ("auth.identity.r?l*.1", "editor"),
        ("auth.identity.teams.#.name", r#"["a","b"]"#),
        ("auth.identity.teams.#.name|0", "a"),
        (r#"auth.identity.teams.#(name=="b").lead"#, "false"),
        ("auth.identity.teams.#(lead==true)#.name", r#"["a"]"#),
        (r#"request.path.@extract:{"sep":"/","pos":2}|@extract:{"sep":"?"}"#, "7"),
        (r#"request.headers.authorization.@extract:{"pos":1}|@base64:decode|@extract:{"sep":":"}"#, "ann"),
        (r#"auth.identity.sub.@replace:{"old":"n","new":"."}.@case:upper"#, "A.."),
        ("Hello, {auth.identity.sub.@case:upper}{auth.identity.none} \\{ok}", "Hello, ANN {ok}"),
        (r#"/{request.path.@extract:{"sep":"/","pos":1}}/"#, "/toys/"),
    ] {
        let found = parse(Source::Selector(text.into())).unwrap().evaluate(&Sample).unwrap();
        assert_eq!(found.text(), expected, "{text}");
    }
    for text in ["request.mehtod", "auth.identity.@upper", "auth..x", "{auth.identity", ""] {
        assert!(parse(Source::Selector(text.into())).is_err(), "{text}");
    }
}

#[test]
fn comparisons_use_the_text_of_a_value() {
    use Operator::*;
    for (field, operator, value, expected) in [
        ("age", Eq, "42", true),
        ("admin", Eq, "true", true),
        ("missing", Eq, "", true),
        ("missing", Neq, "x", true),
        ("roles", Incl, "editor", true),
        ("roles", Incl, "edit", false),
        ("sub", Incl, "ann", true),
        ("sub", Incl, "an", false),
        ("missing", Incl, "", false),
        ("missing", Excl, "x", true),
        ("sub", Matches, "n+$", true),
        ("sub", StartsWith, "an", true),
        ("sub", EndsWith, "an", false),
    ] {
        let condition = Condition::Compare(format!("auth.identity.{field}"), operator, value.into());
        let predicate = Predicate::parse(&[condition], Scope::Auth, &mut Vec::new()).unwrap();
        assert_eq!(predicate.evaluate(&Sample), Ok(expected), "{field} {operator:?} {value}");
    }
}

#[test]
fn a_whole_regex_cannot_escape_its_anchors() {
    assert!(!whole_regex("/a|/b").unwrap().is_match("/a/x"));
    assert!(whole_regex("a)|(b").is_err());
}

#[test]
fn every_part_of_a_selector_is_paid_for() {
    struct Padded(std::cell::Cell<usize>);
    impl Environment for Padded {
        fn attribute(&self, _: &Attribute) -> Result<Option<Value>, EvalError> {
            let keys = (0..1000).map(|number| (format!("k{number}").into(), Value::Int(number)));
            let list = Value::List((0..1000).map(|_| Value::map([("a".into(), Value::Int(1))])).collect());
            Ok(Some(Value::map(keys.chain([("list".into(), list)]))))
        }

        fn spend(&self, steps: usize) -> Result<(), EvalError> {
            self.0.set(self.0.get() + steps);
            Ok(())
        }
    }
    for path in ["", "|@tostr|@fromstr.k1", ".@keys.0", ".z*", ".list.#.b", ".list.#(a==2)", ".list.#(a==2)#"]
    {
        let environment = Padded(0.into());
        parse(Source::Selector(format!("auth.identity{path}"))).unwrap().evaluate(&environment).unwrap();
        assert!(environment.0.get() >= 1000, "{path} took {} steps", environment.0.get());
    }
}

#[test]
fn a_host_is_compared_without_its_case_and_port_and_a_value_keeps_the_port() {
    let holds = |condition: Condition| {
        Predicate::parse(&[condition], Scope::Request, &mut Vec::new()).unwrap().evaluate(&Sample) == Ok(true)
    };
    for text in [
        "request.host == 'shop.test' && 'Shop.test:80' == request.host && request.host in ['SHOP.test.']",
        "request.host.endsWith('.Test') && request.host.matches('^(?:shop).test$')",
        "request.host.endsWith(':8443') && request.host.matches(':[0-9]+$')",
    ] {
        assert!(holds(Condition::Cel(text.into())), "{text}");
    }
    for (operator, text) in
        [(Operator::Eq, "Shop.test:80"), (Operator::EndsWith, "test"), (Operator::EndsWith, ":8443")]
    {
        assert!(holds(Condition::Compare("request.host".into(), operator, text.into())), "{text}");
    }
    assert_eq!(cel("'https://' + request.host"), Ok("https://shop.test:8443".into()));
}

#[test]
fn a_regex_whose_groups_would_fill_memory_is_refused() {
    assert!(regex(&"(a)".repeat(40)).is_ok());
    assert!(regex(&"(a)".repeat(2000)).unwrap_err().message.contains("4 MiB"));
}
