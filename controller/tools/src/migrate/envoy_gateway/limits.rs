//! A BackendTrafficPolicy's `rateLimit`.

use postern_api::{Field, Problem};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::matching::PathMatch;
use crate::migrate::conditions::{Condition, Matcher, address_is_in, header, header_is, quoted, text_is};
use crate::migrate::plan::{Document, Plan, items, no_equal, read};

const METADATA: &str = "a limit cannot read other filters' metadata";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Head {
    r#type: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    client_selectors: Vec<Selector>,
    shared: bool,
    shadow_mode: bool,
}

#[derive(Deserialize)]
struct Rate {
    requests: u32,
    unit: Unit,
}

#[derive(Deserialize)]
enum Unit {
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Year,
}

#[derive(Deserialize)]
struct Nothing {}

#[derive(Deserialize)]
struct Cost {
    number: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    headers: Vec<NamedMatch>,
    methods: Vec<MethodMatch>,
    path: Option<PathMatch>,
    #[serde(rename = "sourceCIDR")]
    source_cidr: Option<NamedMatch>,
    query_params: Vec<NamedMatch>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NamedMatch {
    r#type: MatchType,
    name: String,
    value: String,
    invert: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum MatchType {
    #[default]
    Exact,
    RegularExpression,
    /// Each value has a bucket of its own.
    Distinct,
}

#[derive(Deserialize)]
struct MethodMatch {
    value: String,
    #[serde(default)]
    invert: bool,
}

impl NamedMatch {
    fn matchers(&self) -> [Matcher; 1] {
        [match self.r#type {
            MatchType::Exact => Matcher::Exact(self.value.clone()),
            MatchType::RegularExpression => Matcher::Regex(self.value.clone()),
            MatchType::Distinct => Matcher::Anything,
        }]
    }
}

/// Which requests a rule counts, and by what it tells them apart.
fn select(selectors: &[Selector], field: &Field) -> Result<(Condition, Vec<Json>), Problem> {
    let (mut all, mut counters) = (Vec::new(), Vec::new());
    let mut count_by = |stated: &NamedMatch, expression: String| {
        counters.extend((stated.r#type == MatchType::Distinct).then(|| json!({"expression": expression})));
    };
    for (position, selector) in selectors.iter().enumerate() {
        for stated in &selector.headers {
            all.push(header_is(&stated.name, &stated.matchers()).negated_if(stated.invert));
            count_by(stated, header(&stated.name));
        }
        for stated in &selector.query_params {
            let start = format!("{}=", stated.name);
            let pairs = format!("request.query.split('&').filter(pair, pair.startsWith({}))", quoted(&start));
            let value = format!("{pairs}[0].substring({})", start.chars().count());
            let fits = (stated.r#type != MatchType::Distinct).then(|| text_is(&value, &stated.matchers()));
            let mut tests = vec![format!("size({pairs}) > 0")];
            tests.extend(fits.and_then(|it| if let Condition::Cel(text) = it { Some(text) } else { None }));
            all.push(Condition::Cel(tests.join(" && ")).negated_if(stated.invert));
            count_by(stated, value);
        }
        if let Some(stated) = &selector.source_cidr {
            let field = field.index(position).key("sourceCIDR");
            all.push(
                address_is_in("source.ip", std::slice::from_ref(&stated.value), &field)?
                    .negated_if(stated.invert),
            );
            count_by(stated, "source.ip".to_owned());
        }
        let method = |stated: &MethodMatch| {
            text_is("request.method", &[Matcher::Exact(stated.value.clone())]).negated_if(stated.invert)
        };
        all.extend(
            (!selector.methods.is_empty()).then(|| Condition::any(selector.methods.iter().map(method))),
        );
        all.extend(selector.path.as_ref().map(PathMatch::condition));
    }
    Ok((Condition::all(all), counters))
}

/// The limit, less its `when`.
fn limit(json: &Json, field: &Field, rule: &Rule, counters: Vec<Json>) -> Result<Json, Problem> {
    let Rate { requests, unit } =
        read(&json["limit"], &field.key("limit"), &[("fromMetadata", METADATA)], &[])?;
    let window = match unit {
        Unit::Second => "1s",
        Unit::Minute => "1m",
        Unit::Hour => "1h",
        Unit::Day => "day",
        Unit::Week => "7d",
        Unit::Month => "30d",
        Unit::Year => "365d",
    };
    let mut limit = json!({"rates": [{"limit": requests, "window": window}]});
    let (cost, field) = (&json["cost"], field.key("cost"));
    read::<Nothing>(
        cost,
        &field,
        &[("response", "for a language model's tokens, write a TokenRateLimitPolicy")],
        &["request"],
    )?;
    let Cost { number } =
        read(&cost["request"], &field.key("request"), &[("metadata", METADATA)], &["from"])?;
    if number == Some(0) {
        return Err(no_equal(
            &field.key("request"),
            "a limit that only checks needs something else that charges it",
        ));
    }
    for (key, value) in [
        ("cost", json!(number)),
        ("counters", json!(counters)),
        ("sharedBy", json!(rule.shared.then_some("Policy"))),
    ] {
        if !value.is_null() && value != json!([]) {
            limit[key] = value;
        }
    }
    Ok(limit)
}

pub(super) fn bodies(
    document: Document<'_>,
    plan: &mut Plan<'_>,
) -> Result<Vec<(&'static str, Json)>, Problem> {
    let (json, field) = (&document.spec()["rateLimit"], Field::of("spec.rateLimit"));
    let Head { r#type: only } = read(json, &field, &[], &["global", "local"])?;
    let (mut enforced, mut shadowed) = (Map::new(), Map::new());
    for scope in ["global", "local"]
        .into_iter()
        .filter(|scope| only.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(scope)))
    {
        read::<Nothing>(&json[scope], &field.key(scope), &[], &["rules"])?;
        let mut rules = Vec::new();
        for (json, field) in items(&json[scope], &field.key(scope), "rules")? {
            let rule: Rule = read(json, &field, &[], &["limit", "cost", "xRateLimitHeaders"])?;
            let (when, counters) = select(&rule.client_selectors, &field.key("clientSelectors"))?;
            rules.push((limit(json, &field, &rule, counters)?, when, rule));
        }
        // A local rule with no selector is for the requests that no other rule counts.
        let selective = rules.iter().filter(|(.., rule)| !rule.client_selectors.is_empty());
        let is_left_over = Condition::any(selective.map(|(_, when, _)| when.clone())).negated();
        for (position, (mut limit, mut when, rule)) in rules.into_iter().enumerate() {
            if scope == "local" {
                limit["scope"] = json!("Replica");
                when = if rule.client_selectors.is_empty() { is_left_over.clone() } else { when };
            }
            let limits = if rule.shadow_mode && scope == "global" { &mut shadowed } else { &mut enforced };
            limits.insert(format!("{scope}-{}", position + 1), when.gating(limit));
        }
    }
    plan.tell(
        document,
        field.note("all of a route's rules share its counters, and a window starts with its first request"),
    );
    if enforced.is_empty() {
        enforced.insert("none".to_owned(), json!({"rates": []}));
    }
    let shadow = (!shadowed.is_empty()).then(|| ("-shadow", json!({"mode": "DryRun", "limits": shadowed})));
    Ok([("", json!({"limits": enforced}))].into_iter().chain(shadow).collect())
}
