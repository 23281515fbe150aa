//! Renames and removes exports.

use anyhow::Result;
use wasm_encoder::ExportSection;
use wasmparser::Payload;

use crate::sections::rewrite;

/// `rename` gives each export's new name, or `None` to remove it.
pub fn with_exports(module: &[u8], rename: impl Fn(&str) -> Option<String>) -> Result<Vec<u8>> {
    rewrite(module, |payload, copy| {
        let Payload::ExportSection(exports) = payload else { return Ok(false) };
        let mut kept = ExportSection::new();
        for export in exports {
            let export = export?;
            if let Some(name) = rename(export.name) {
                kept.export(&name, export.kind.into(), export.index);
            }
        }
        copy.section(&kept);
        Ok(true)
    })
}
