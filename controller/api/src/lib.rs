//! What users write: the fields of Postern's resources, the kinds that Postern reads, and the way from JSON to
//! typed structs with errors that name the field. It knows nothing of what the fields mean.

pub mod crds;
pub mod decode;
pub mod editor_schema;
mod key;
pub mod kinds;
mod meta;
mod problem;
mod selector;
pub mod spec;

pub use decode::{Origin, decode_strictly};
pub use key::ObjectKey;
pub use meta::{Generated, Meta, passed_on_annotations, read as read_metadata};
pub use problem::{Field, Problem, Segment, Severity};
pub use selector::{LabelSelector, Labels};
