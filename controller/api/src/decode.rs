//! Reads JSON into typed structs, naming the field at fault and suggesting a fix.
//!
//! It also takes what people write in YAML: a quoted number, an unquoted one where text is expected,
//! and a key with no value.

use std::fmt;

use postern_shared::suggest;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Unexpected, Visitor};
use serde_json::Value as Json;

use crate::kinds::Kind;
use crate::{Field, ObjectKey, Problem, Segment};

/// Where an object comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Nothing has checked it, so an unknown field is probably a typo.
    File,
    /// The API server has, so an unknown field in another project's kind is merely newer than Postern.
    Cluster,
}

/// An object that is being read.
pub struct Input<'a> {
    pub json: &'a Json,
    pub origin: Origin,
    pub key: &'a ObjectKey,
    pub version: &'a str,
}

impl Input<'_> {
    /// The `spec` of another project's kind.
    pub fn spec<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let unknown = if self.origin == Origin::File { Unknown::Refuse } else { Unknown::Ignore };
        decode(&self.json["spec"], &Field::of("spec"), unknown, &[])
    }

    /// Catches a block that was indented too little to be part of `spec`.
    pub fn check_top_level(&self, kind: &Kind) -> Result<(), Problem> {
        let known = [&["apiVersion", "kind", "metadata", "status"], kind.top_level].concat();
        let mut keys = self.json.as_object().into_iter().flatten().map(|(key, _)| key);
        match keys.find(|key| self.origin == Origin::File && !known.contains(&key.as_str())) {
            Some(key) => Err(unknown_field(key, &known).0),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unknown {
    Refuse,
    Ignore,
}

/// `beside` names the keys of `json` that belong to some other struct.
pub fn decode<T: DeserializeOwned>(
    json: &Json,
    field: &Field,
    unknown: Unknown,
    beside: &[&str],
) -> Result<T, Problem> {
    T::deserialize(Decoder { json, unknown, beside }).map_err(|Error(mut problem)| {
        problem.field.0.splice(..0, field.0.iter().cloned());
        problem
    })
}

/// A document of Postern's own that is no manifest.
pub fn decode_strictly<T: DeserializeOwned>(json: &Json) -> Result<T, Problem> {
    decode(json, &Field::default(), Unknown::Refuse, &[])
}

#[derive(Debug)]
struct Error(Problem);

impl Error {
    fn within(mut self, segment: Segment) -> Self {
        self.0.field.0.insert(0, segment);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(Field::default().malformed(message.to_string()))
    }

    /// Names the type that was found and not the value, which may be a secret.
    fn invalid_type(found: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "true or false",
            Unexpected::Signed(_) | Unexpected::Unsigned(_) | Unexpected::Float(_) => "a number",
            Unexpected::Str(_) => "text",
            Unexpected::Seq => "a list",
            Unexpected::Map => "a mapping",
            _ => "nothing",
        };
        let (expected, hint) = match expected.to_string().as_str() {
            "a sequence" => ("a list", "each item starts with `- `"),
            "a string" => ("text", "put it in quotes"),
            "a boolean" => ("true or false", "write it without quotes"),
            "u16" | "u32" | "u64" | "i32" | "i64" => ("a whole number", "write digits only"),
            _ => ("a mapping", "write `key: value` lines, indented below it"),
        };
        Self(Field::default().malformed(format!("expected {expected}, found {found}")).hint(hint))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        let hint = match expected.to_string().as_str() {
            "u16" => "it must be from 0 to 65535",
            "u32" | "u64" => "it must not be negative, or huge",
            _ => "it must not be huge",
        };
        Self(Field::default().malformed(format!("{found} is out of range")).hint(hint))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self(
            Field::default()
                .malformed(format!("unknown value `{variant}`"))
                .hint(suggest::hint(variant, expected)),
        )
    }

    fn missing_field(field: &'static str) -> Self {
        Self(
            Field::of(field)
                .malformed(format!("`{field}` is missing"))
                .hint("add it, or check its indentation"),
        )
    }
}

fn unknown_field(name: &str, known: &[&str]) -> Error {
    Error(
        Field::default()
            .key(name)
            .malformed(format!("unknown field `{name}`"))
            .hint(suggest::hint(name, known)),
    )
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    json: &'a Json,
    unknown: Unknown,
    beside: &'a [&'a str],
}

impl<'a> Decoder<'a> {
    fn child(self, json: &'a Json) -> Self {
        Self { json, beside: &[], ..self }
    }

    fn entries<I: Iterator<Item = (&'a String, &'a Json)>>(self, entries: I) -> Entries<'a, I> {
        Entries { parent: self, entries, current: None }
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let whole = self.json.as_f64().filter(|number| self.json.is_f64() && number.fract() == 0.0);
            match self.json.as_str().and_then(|text| text.trim().parse().ok()).or(whole.map(|number| number as i64)) {
                Some(number) => visitor.visit_i64(number),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Decoder<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.json {
            Json::Null => visitor.visit_unit(),
            Json::Bool(value) => visitor.visit_bool(*value),
            Json::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(number), _) => visitor.visit_i64(number),
                (_, Some(number)) => visitor.visit_u64(number),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Json::String(text) => visitor.visit_str(text),
            Json::Array(items) => visitor.visit_seq(Items { parent: self, items: items.iter().enumerate() }),
            Json::Object(map) => visitor.visit_map(self.entries(map.iter())),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Json::Object(map) = self.json else {
            let found = if self.json.is_array() { Some(Unexpected::Seq) } else { None };
            return found.map_or_else(
                || self.deserialize_any(visitor),
                |found| Err(de::Error::invalid_type(found, &"a map")),
            );
        };
        let is_known = |key: &&String| fields.contains(&key.as_str()) || self.beside.contains(&key.as_str());
        if let Some(key) = map.keys().find(|key| self.unknown == Unknown::Refuse && !is_known(key)) {
            return Err(unknown_field(key, &[fields, self.beside].concat()));
        }
        // As on the API server, a field that is null is absent, except where it is a policy's constant.
        let is_present = |key: &str, value: &Json| !value.is_null() || (name, key) == ("ValueSpec", "value");
        visitor.visit_map(self.entries(
            map.iter().filter(|(key, value)| fields.contains(&key.as_str()) && is_present(key, value)),
        ))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        _variants: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let variant: String = de::Deserialize::deserialize(self)?;
        visitor.visit_enum(StrDeserializer::new(&variant))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.json.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _name: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        // Kubernetes reads YAML 1.1, in which all of these are booleans.
        match self.json.as_str().map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            _ => self.deserialize_any(visitor),
        }
    }

    /// Not a fraction, whose spelling is lost: `1.10` is not `1.1`.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.json.is_boolean() || self.json.is_i64() {
            return visitor.visit_string(self.json.to_string());
        }
        self.deserialize_any(visitor)
    }

    integers!(deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64);

    serde::forward_to_deserialize_any! {
        i8 i16 u8 f32 f64 char str bytes byte_buf unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

struct Items<'a> {
    parent: Decoder<'a>,
    items: std::iter::Enumerate<std::slice::Iter<'a, Json>>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Error> {
        let decode = |(index, item)| {
            seed.deserialize(self.parent.child(item)).map_err(|error| error.within(Segment::Index(index)))
        };
        self.items.next().map(decode).transpose()
    }
}

struct Entries<'a, I> {
    parent: Decoder<'a>,
    entries: I,
    current: Option<(&'a String, &'a Json)>,
}

impl<'de, 'a, I: Iterator<Item = (&'a String, &'a Json)>> de::MapAccess<'de> for Entries<'a, I> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.current = self.entries.next();
        self.current.map(|(key, _)| seed.deserialize(StrDeserializer::new(key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let (key, value) =
            self.current.take().ok_or_else(|| de::Error::custom("a value was read before its key"))?;
        seed.deserialize(self.parent.child(value)).map_err(|error| error.within(Segment::Key(key.clone())))
    }
}
