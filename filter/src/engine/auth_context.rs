//! What auth has established about a request, for later steps and their expressions to read.

use std::rc::Rc;

use postern_shared::config::{Index, SecretHeader};
use postern_shared::expr::{Attribute, EvalError, Value};

use super::key_fields::KeyFields;

/// Headers to set on a request, or with no value, to remove from it.
pub(super) type Edits = Vec<(String, Option<String>)>;

#[derive(Clone, Default)]
pub(super) struct AuthContext {
    /// Absent where no policy applied.
    pub(super) identity: Option<Identity>,
    pub(super) results: Vec<RuleResult>,
    /// The position of the override that authenticated the caller. Later layers cannot speak for it.
    pub(super) override_index: Option<usize>,
    /// Who the caller is if that override, whose `when` could not be evaluated, does not apply after all.
    pub(super) alternatives: Vec<Alternative>,
    pub(super) filters: Vec<Filter>,
    pub(super) edits: Edits,
    /// Those whose conditions hold. Their values are not here, where expressions could read them.
    pub(super) secret_headers: Vec<Rc<SecretHeader>>,
    /// Some of what limits read of it, or the backend gets, will be known only with the request's body.
    pub(super) awaits_body: bool,
}

/// What later rules can read as `auth.metadata.<name>` or `auth.authorization.<name>`.
#[derive(Clone)]
pub(super) struct RuleResult {
    /// The position of the rule's layer.
    pub(super) layer: usize,
    pub(super) attribute: Attribute,
    pub(super) name: Rc<str>,
    /// It is absent while the rule waits for the request's body.
    pub(super) value: Option<Value>,
}

#[derive(Clone)]
pub(super) struct Identity {
    value: Properties,
    pub(super) origin: Origin,
}

#[derive(Clone)]
enum Properties {
    Known(Value),
    /// Few policies read anything of an API key, so its row is left alone until one does.
    OfKey(Rc<KeyFields>, usize),
}

#[derive(Clone)]
pub(super) struct Alternative {
    pub(super) identity: Identity,
    /// The position of the first layer that would judge it.
    pub(super) first_layer: usize,
}

/// The controller knows the first two of these in advance.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Anonymous,
    ApiKey {
        set: Index,
        row: usize,
    },
    /// It is whatever the request says, so it names no subject.
    Unverified,
    Other,
}

#[derive(Clone)]
pub(super) struct Filter {
    pub(super) key: String,
    pub(super) value: Value,
    pub(super) below_override: bool,
}

/// It may hold a credential.
impl std::fmt::Debug for AuthContext {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("AuthContext")
    }
}

impl Identity {
    pub(super) fn new(value: Value, origin: Origin) -> Self {
        Self { value: Properties::Known(value), origin }
    }

    pub(super) fn of_key(fields: Rc<KeyFields>, set: Index, row: usize) -> Self {
        Self { value: Properties::OfKey(fields, row), origin: Origin::ApiKey { set, row } }
    }

    pub(super) fn value(&self) -> &Value {
        match &self.value {
            Properties::Known(value) => value,
            Properties::OfKey(fields, row) => fields.identity(*row),
        }
    }
}

impl AuthContext {
    /// What it was before any step but authentication.
    pub(super) fn as_authenticated(&self) -> Self {
        Self {
            identity: self.identity.clone(),
            override_index: self.override_index,
            alternatives: self.alternatives.clone(),
            ..Self::default()
        }
    }

    pub(super) fn is_authenticated(&self) -> bool {
        self.identity.is_some()
    }

    pub(super) fn identity(&self) -> Option<&Value> {
        self.identity.as_ref().map(Identity::value)
    }

    /// All that limits can read under `auth`.
    pub(super) fn exports(&self, overriding: bool) -> Value {
        let visible = self.filters.iter().filter(|filter| !(overriding && filter.below_override));
        let identity = self.identity().map(|value| ("identity".into(), value.clone()));
        Value::map(
            identity
                .into_iter()
                .chain(visible.map(|filter| (filter.key.as_str().into(), filter.value.clone()))),
        )
    }

    /// How many results of rules it holds, which is what gathering them costs.
    pub(super) fn result_count(&self) -> usize {
        self.results.len() + self.filters.len()
    }

    /// `auth.<name>`: what a filter exported under the name, or else the identity itself.
    pub(super) fn value(&self, name: &str, overriding: bool) -> Option<&Value> {
        let exported =
            self.filters.iter().rfind(|filter| filter.key == name && !(overriding && filter.below_override));
        exported.map(|filter| &filter.value).or(self.identity().filter(|_| name == "identity"))
    }

    pub(super) fn results_under(&self, attribute: &Attribute, last_layer: usize) -> Result<Value, EvalError> {
        let visible =
            self.results.iter().filter(|result| result.layer <= last_layer && result.attribute == *attribute);
        let entries = visible.map(|result| Some((result.name.clone(), result.value.clone()?)));
        entries.collect::<Option<Vec<_>>>().map(Value::map).ok_or(EvalError::NoBodyYet)
    }

    /// The value that the backend gets for a header, if the policy sets or removes it.
    pub(super) fn header(&self, name: &str) -> Option<Option<&str>> {
        self.edits.iter().find(|(edited, _)| edited == name).map(|(_, value)| value.as_deref())
    }
}
