//! A `when` or a counter that reads what a request may lack. An error never favours the caller, so such a
//! limit or check applies to more requests than it seems to.

use postern_api::{Field, Problem};
use postern_shared::config::{Limit, Precondition};
use postern_shared::expr::{Attribute, Condition, Outline, Read, Scope, Source};

use super::{Path, rules, scope_of, when};
use crate::api_keys::{Key, Section};
use crate::findings::Findings;
use crate::model::Object;
use crate::model::policy::{AuthMethod, Authentication, Content, Rule};

/// Envoy gives these to every request.
const SURE_HEADERS: [&str; 3] = ["x-request-id", "x-forwarded-for", "x-forwarded-proto"];
/// What tokens, reviews and certificates name their holder by.
const SURE_CLAIMS: [&str; 7] = ["sub", "iss", "exp", "user", "active", "authenticated", "CommonName"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    Always,
    Sometimes,
    Never,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    When,
    Counter,
}

/// Some conditions or a counter, and where they stand.
struct Site<'a> {
    place: Place,
    field: Field,
    scope: Scope,
    /// The limit that it belongs to, or for a policy's `when`, one of the policy's.
    limit: Option<&'a Limit>,
    gate: &'a Precondition,
    /// What happens to a request for which it has no value.
    consequence: &'static str,
}

pub(super) fn check<'s>(path: &Path<'_, 's>, findings: &mut Findings<'s>) {
    for merged in path.policies.iter().filter(|merged| merged.is_in_force()) {
        let (object, policy) = (merged.attached.object, merged.attached.policy);
        let (scope, gate) = (scope_of(object), &policy.gate);
        let mut guards = path.outline(&gate.when, scope).tested;
        let mut report = |site: Site<'_>, conditions: &[Condition], guards: &[Read]| {
            let stated = conditions.iter().filter(|condition| !matches!(condition, Condition::Selected(_)));
            for (position, condition) in stated.enumerate() {
                let site = Site { field: site.field.index(position), ..site };
                site.check(
                    path,
                    &path.outline(std::slice::from_ref(condition), scope),
                    guards,
                    object,
                    findings,
                );
            }
        };
        let limit = merged.kept.iter().find_map(|rule| limit_of(rule));
        let site =
            |field, limit, consequence| Site { place: Place::When, field, scope, limit, gate, consequence };
        report(site(policy.gate_field.clone(), limit, "the policy applies"), &gate.when, &guards);

        let of_gate = guards.len();
        for rule in &merged.kept {
            let consequence = match rule.content {
                Content::Limit(..) => "the limit applies",
                Content::Authorization(..) | Content::Metadata(_) => "the rule applies",
                Content::Authentication(..) => "the rule is skipped",
                _ => continue,
            };
            guards.truncate(of_gate);
            guards.extend(path.outline(when(rule), scope).tested);
            report(site(rule.field.key("when"), limit_of(rule), consequence), when(rule), &guards);
        }
        for rule in &merged.kept {
            let Some(limit) = limit_of(rule) else { continue };
            guards.truncate(of_gate);
            guards.extend(path.outline(&limit.when, scope).tested);
            for (position, counter) in limit.counters.iter().enumerate() {
                let mut outline = Outline::default();
                outline.add_source(counter, scope);
                let field = rule.field.key("counters").index(position);
                let site =
                    Site { place: Place::Counter, ..site(field, Some(limit), "they all share one bucket") };
                site.check(path, &outline, &guards, object, findings);
            }
        }
    }
}

fn limit_of(rule: &Rule) -> Option<&Limit> {
    if let Content::Limit(limit, _) = &rule.content { Some(limit) } else { None }
}

impl Site<'_> {
    fn check<'s>(
        &self,
        path: &Path<'_, 's>,
        outline: &Outline,
        guards: &[Read],
        policy: &'s Object,
        findings: &mut Findings<'s>,
    ) {
        // What is only tested for is harmless when it is absent, but is a slip if it is never there.
        for read in outline.required.iter().chain(&outline.tested) {
            let is_guarded = guards.iter().chain(&outline.tested).any(|guard| covers(guard, read));
            if let Some(problem) = self.problem(path, read, is_guarded) {
                findings.add(policy, problem);
            }
        }
    }

    fn problem(&self, path: &Path<'_, '_>, read: &Read, is_guarded: bool) -> Option<Problem> {
        let (name, consequence) = (spelling(read)?, self.consequence);
        let presence = self.presence(path, read);
        let (message, hint) = if presence == Presence::Never {
            let hint = match &read.attribute {
                Attribute::Header(_) => "the host is `request.host`",
                _ => "check the name against what the route's AuthPolicy authenticates and exports",
            };
            (format!("`{name}` can never have a value here"), hint.to_owned())
        } else if is_guarded {
            return None;
        } else if self.place == Place::When
            && matches!(read.attribute, Attribute::Auth(_))
            && self.sees_anonymous(path)
        {
            let message = format!(
                "anonymous callers have no `{name}`, so the limit applies to them too, and they can drain the bucket of those that it is for"
            );
            (message, format!("write `{} && …`", guard(read, &name)))
        } else if presence == Presence::Sometimes {
            let hint = match self.place {
                Place::When => format!("to skip them, write `{} && …`", guard(read, &name)),
                Place::Counter => format!("to skip them, add a `when` with `{}`", guard(read, &name)),
            };
            (format!("some requests may lack `{name}`, and then {consequence}"), hint)
        } else {
            return None;
        };
        Some(self.field.warning(message).hint(hint))
    }

    /// Whether a request that nothing has authenticated reaches this limit.
    fn sees_anonymous(&self, path: &Path<'_, '_>) -> bool {
        let Some(limit) = self.limit else { return false };
        let is_ours =
            |condition: &Condition| self.gate.when.contains(condition) || limit.when.contains(condition);
        let skips_some = |gate: &Precondition| {
            !gate.when.iter().all(is_ours) || (gate.allow_preflight && !self.gate.allow_preflight)
        };
        let mut gates = path
            .auth
            .iter()
            .filter(|merged| {
                merged.kept.iter().any(|rule| matches!(rule.content, Content::Authentication(..)))
            })
            .map(|merged| &merged.attached.policy.gate)
            .peekable();
        let admits_anonymous = |rule: &Rule| {
            matches!(&rule.content, Content::Authentication(stated)
                if stated.method == AuthMethod::Anonymous && stated.defaults.is_empty() && stated.overrides.is_empty())
        };
        gates.peek().is_some() && (gates.all(skips_some) || rules(&path.auth).any(admits_anonymous))
    }

    fn presence(&self, path: &Path<'_, '_>, read: &Read) -> Presence {
        match &read.attribute {
            // Envoy calls it `:authority`.
            Attribute::Header(name) if &**name == "host" => Presence::Never,
            Attribute::Header(name) if [":authority", ":method", ":path"].contains(&&**name) => {
                Presence::Always
            }
            Attribute::Header(name) => {
                let is_injected = self.limit.is_some_and(|limit| !limit.before_auth)
                    && rules(&path.auth)
                        .any(|rule| matches!(&rule.content, Content::Header(it) if it.key == **name));
                let is_sure = is_injected || name.starts_with(':') || SURE_HEADERS.contains(&&**name);
                if is_sure { Presence::Always } else { Presence::Sometimes }
            }
            Attribute::Auth(name) => {
                let filters = rules(&path.auth).filter_map(|rule| match &rule.content {
                    Content::Filter(export) if export.key == **name && self.scope == Scope::Limit => {
                        Some(&export.value)
                    }
                    _ => None,
                });
                let exported = filters.map(|value| self.in_filter(path, value, &read.fields));
                match combine(exported) {
                    Some(presence) => presence,
                    None if &**name == "identity" => self.in_identity(path, &read.fields),
                    // The compiler warns of this.
                    None => Presence::Always,
                }
            }
            _ => Presence::Always,
        }
    }

    fn in_filter(&self, path: &Path<'_, '_>, value: &Source, fields: &[String]) -> Presence {
        let (Source::Object(properties), Some(first)) = (value, fields.first()) else {
            return Presence::Always;
        };
        let Some((_, property)) = properties.iter().find(|(name, _)| name == first) else {
            return Presence::Never;
        };
        let mut outline = Outline::default();
        outline.add_source(property, Scope::Auth);
        match outline.required.as_slice() {
            [Read { attribute: Attribute::Auth(_), fields }] if outline.tested.is_empty() => {
                self.in_identity(path, fields)
            }
            _ => Presence::Always,
        }
    }

    fn in_identity(&self, path: &Path<'_, '_>, fields: &[String]) -> Presence {
        let Some(first) = fields.first() else { return Presence::Always };
        let of_rules = rules(&path.auth).filter_map(|rule| match &rule.content {
            Content::Authentication(stated) => self.in_identity_of(path, rule, stated, fields),
            _ => None,
        });
        let names_the_caller = SURE_CLAIMS.contains(&first.as_str()) || fields == ["metadata", "name"];
        match combine(of_rules) {
            Some(Presence::Sometimes) if names_the_caller => Presence::Always,
            presence => presence.unwrap_or(Presence::Always),
        }
    }

    /// `None` for anonymous callers, who have a warning of their own.
    fn in_identity_of(
        &self,
        path: &Path<'_, '_>,
        rule: &Rule,
        stated: &Authentication,
        fields: &[String],
    ) -> Option<Presence> {
        let fields: Vec<&str> = fields.iter().map(String::as_str).collect();
        if stated.defaults.iter().chain(&stated.overrides).any(|(name, _)| name == fields[0]) {
            return Some(Presence::Always);
        }
        Some(match (&stated.method, fields.as_slice()) {
            (AuthMethod::Anonymous, ["anonymous"]) | (AuthMethod::Plain(_), _) => Presence::Always,
            (AuthMethod::Anonymous, _) => return None,
            (
                AuthMethod::ApiKey(_),
                ["metadata"] | ["metadata", "name" | "namespace" | "labels" | "annotations"],
            ) => Presence::Always,
            (AuthMethod::ApiKey(_), ["metadata", section @ ("labels" | "annotations"), name, ..]) => {
                let key_rule = path.key_rules.iter().find(|known| std::ptr::eq(known.rule, rule))?;
                let section = Section::named(section)?;
                let presence =
                    |key: &Key<'_>| key.get(section, name).map_or(Presence::Never, |_| Presence::Always);
                let of_keys = key_rule.keys.iter().map(presence);
                match combine(of_keys) {
                    // To give a key with no plan every limit is what the manual's recipe does.
                    Some(Presence::Sometimes) if self.place == Place::When => Presence::Always,
                    presence => presence.unwrap_or(Presence::Always),
                }
            }
            (AuthMethod::ApiKey(_), _) => Presence::Never,
            (AuthMethod::Basic(_), ["username"]) | (AuthMethod::Hmac(_), ["scheme"]) => Presence::Always,
            (AuthMethod::Basic(_) | AuthMethod::Hmac(_), _) => Presence::Never,
            (AuthMethod::Jwt(jwt), ["aud"]) if !jwt.audiences.is_empty() => Presence::Always,
            (AuthMethod::Jwt(_) | AuthMethod::Oidc(_) | AuthMethod::X509(_) | AuthMethod::External(_), _) => {
                Presence::Sometimes
            }
        })
    }
}

/// For a value that comes from one of several sources; `None` if there is no source.
fn combine(sources: impl Iterator<Item = Presence>) -> Option<Presence> {
    sources.reduce(|one, other| if one == other { one } else { Presence::Sometimes })
}

/// Whether a test for `guard` shows that the author has thought of `read` being absent.
fn covers(guard: &Read, read: &Read) -> bool {
    guard.attribute == read.attribute
        && guard.fields.iter().zip(&read.fields).all(|(one, other)| one == other)
}

/// As CEL writes it; `None` for what is neither a header nor a part of `auth`.
fn spelling(read: &Read) -> Option<String> {
    match &read.attribute {
        Attribute::Header(name) => Some(format!("request.headers['{name}']")),
        Attribute::Auth(name) => Some(read.fields.iter().fold(format!("auth.{name}"), |path, field| {
            if is_plain(field) { format!("{path}.{field}") } else { format!("{path}['{field}']") }
        })),
        _ => None,
    }
}

fn is_plain(field: &str) -> bool {
    field.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A test that is false, and no error, however much of the path is absent.
fn guard(read: &Read, spelling: &str) -> String {
    match &read.attribute {
        Attribute::Header(name) => format!("'{name}' in request.headers"),
        _ => format!("{}.hasValue()", spelling.replacen("auth.", "auth.?", 1)),
    }
}
