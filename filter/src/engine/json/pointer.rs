//! A JSON pointer, and the spellings that some backend takes for its keys.

#[derive(Debug, PartialEq, Eq)]
pub(in crate::engine) struct Pointer(pub(super) Vec<Key>);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Key {
    pub(super) name: String,
    pub(super) folded: String,
    /// It is present if the key can stand for an item of a list.
    pub(super) index: Option<usize>,
}

impl Pointer {
    pub(in crate::engine) fn new(keys: &[impl AsRef<str>]) -> Self {
        let key = |name: &str| Key {
            name: name.to_owned(),
            folded: fold(name),
            index: name.parse().ok().filter(|index: &usize| index.to_string() == name),
        };
        Self(keys.iter().map(|name| key(name.as_ref())).collect())
    }

    pub(in crate::engine) fn is(&self, keys: &[impl AsRef<str>]) -> bool {
        self.0.iter().map(|key| key.name.as_str()).eq(keys.iter().map(AsRef::as_ref))
    }

    /// Whether it can lead into a document whose value starts with that byte.
    pub(in crate::engine) fn fits_document(&self, first_byte: Option<u8>) -> bool {
        self.0.first().is_none_or(|key| match first_byte {
            Some(b'[') => key.index.is_some(),
            other => other == Some(b'{'),
        })
    }
}

/// Go and .NET ignore case, protobuf takes `max_tokens` for `maxTokens`, and C stops at a zero byte.
pub(super) fn fold(key: &str) -> String {
    let mut folded = String::with_capacity(key.len());
    for character in key.chars().take_while(|character| *character != '\0') {
        match character {
            '_' | '-' if !folded.is_empty() => {}
            _ if character.is_ascii() => folded.push(character.to_ascii_lowercase()),
            _ => folded.extend(character.to_uppercase().take(1).flat_map(char::to_lowercase).take(1)),
        }
    }
    folded
}
