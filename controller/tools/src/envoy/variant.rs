//! The module without the callbacks that one config never needs. Envoy enters the VM only for those that it exports.
//!
//! This is for a bootstrap, whose config never changes. Where a config can be edited, the whole module serves: another
//! module means another VM, and under Istio another pull, which no tenant's edit may cause.

use anyhow::Result;
use postern_shared::config::ResponsePart;
use wasm_encoder::{ExportSection, Module, RawSection};
use wasmparser::{ExportSectionReader, Parser, Payload};

const ON_START: &str = "proxy_on_vm_start";
const ON_RESPONSE_HEADERS: &str = "proxy_on_response_headers";
const ON_RESPONSE_BODY: &str = "proxy_on_response_body";

/// Returns a module that sees no more of a response than `needed`, and refuses any config that needs more.
pub fn variant(module: &[u8], needed: ResponsePart) -> Result<Vec<u8>> {
    let (start, removed): (_, &[_]) = match needed {
        ResponsePart::Nothing => {
            ("postern_start_without_responses", &[ON_RESPONSE_HEADERS, ON_RESPONSE_BODY])
        }
        ResponsePart::Headers => ("postern_start_without_response_bodies", &[ON_RESPONSE_BODY]),
        ResponsePart::Body => return Ok(module.to_vec()),
    };
    let mut variant = Module::new();
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::ExportSection(exports) => {
                _ = variant.section(&exports_of_variant(exports, start, removed)?)
            }
            other => {
                if let Some((id, range)) = other.as_section() {
                    variant
                        .section(&RawSection { id, data: &module[range.start as usize..range.end as usize] });
                }
            }
        }
    }
    Ok(variant.finish())
}

/// Envoy calls `start` in the place of the usual function, which tells the module what it lacks.
fn exports_of_variant(
    exports: ExportSectionReader<'_>,
    start: &str,
    removed: &[&str],
) -> Result<ExportSection> {
    let mut kept = ExportSection::new();
    for export in exports {
        let export = export?;
        if export.name != ON_START && !removed.contains(&export.name) {
            kept.export(
                if export.name == start { ON_START } else { export.name },
                export.kind.into(),
                export.index,
            );
        }
    }
    Ok(kept)
}
