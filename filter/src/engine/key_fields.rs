//! What the config says of each API key of a set, and the identities that are made of it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use postern_shared::config::ApiKeySet;
use postern_shared::expr::Value;
use serde::Deserialize;

pub(super) struct KeyFields {
    /// Each field's path, and its value for each row.
    columns: Vec<(Vec<Rc<str>>, Vec<Value>)>,
    /// A row has one once something has read it.
    identities: Vec<OnceCell<Value>>,
    /// It stands in for a row that the set lacks.
    null: Value,
}

impl KeyFields {
    pub(super) fn load(set: &ApiKeySet) -> Option<Self> {
        let columns = set.fields.iter().map(|(path, values)| {
            let values: Vec<Value> =
                values.iter().map(|value| Value::deserialize(value).ok()).collect::<Option<_>>()?;
            (values.len() == set.digests.len())
                .then(|| (path.iter().map(|name| name.as_str().into()).collect(), values))
        });
        Some(Self {
            columns: columns.collect::<Option<_>>()?,
            identities: set.digests.iter().map(|_| OnceCell::new()).collect(),
            null: Value::Null,
        })
    }

    #[inline(never)]
    pub(super) fn identity(&self, row: usize) -> &Value {
        let values = self.columns.iter().map(|(_, values)| values.get(row));
        self.identities.get(row).map_or(&self.null, |known| known.get_or_init(|| self.identity_with(values)))
    }

    /// `values` has one for each of the fields.
    pub(super) fn identity_with<'v>(&self, values: impl Iterator<Item = Option<&'v Value>>) -> Value {
        let mut identity = BTreeMap::new();
        for ((path, _), value) in self.columns.iter().zip(values) {
            insert(&mut identity, path, value.filter(|value| !value.is_null()));
        }
        Value::Map(Rc::new(identity))
    }
}

/// The maps on the way are made even for an absent value, so that `has()` on it is false and no error.
fn insert(map: &mut BTreeMap<Rc<str>, Value>, path: &[Rc<str>], value: Option<&Value>) {
    match path {
        [] => {}
        [name] => map.extend(value.map(|value| (name.clone(), value.clone()))),
        [name, rest @ ..] => {
            if let Value::Map(inner) = map.entry(name.clone()).or_insert_with(|| Value::map([])) {
                insert(Rc::make_mut(inner), rest, value);
            }
        }
    }
}
