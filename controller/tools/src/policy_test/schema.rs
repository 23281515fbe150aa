//! The JSON Schema of a suite, for editors.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, json_schema};
use serde_json::Value as Json;

use super::Suite;

pub fn schema() -> Json {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(match_the_reader));
    settings.into_generator().into_root_schema_for::<Suite>().to_value()
}

/// The reader refuses unknown fields, and takes a header's value without quotes.
fn match_the_reader(schema: &mut Schema) {
    if schema.get("properties").is_some() {
        schema.insert("additionalProperties".to_owned(), false.into());
    } else if let Some(values) = schema.get_mut("additionalProperties")
        && values.get("type").is_some()
    {
        *values = json_schema!({"type": ["string", "number", "boolean", "null"]}).to_value();
    }
}
