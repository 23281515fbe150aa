//! Removes the code that nothing reaches once some exports are gone. V8 would compile it all the same.

use std::collections::HashSet;

use anyhow::{Result, bail};
use wasm_encoder::{CodeSection, Function};
use wasmparser::{ElementItems, ExternalKind, Parser, Payload};

use crate::sections::{Functions, callees, rewrite};

/// An unused function keeps its place, with a body that only traps, so that no index changes.
pub fn without_unused_code(module: &[u8]) -> Result<Vec<u8>> {
    let functions = Functions::of(module)?;
    let (mut pending, mut used) = (entry_points(module)?, HashSet::new());
    while let Some(index) = pending.pop() {
        if used.insert(index)
            && let Some(body) = functions.body(index)
        {
            pending.extend(callees(body)?);
        }
    }
    let (mut code, mut trap) = (CodeSection::new(), Function::new([]));
    trap.instructions().unreachable().end();
    for (index, body) in (functions.imported..).zip(&functions.bodies) {
        if used.contains(&index) {
            code.raw(body.as_bytes());
        } else {
            code.function(&trap);
        }
    }
    rewrite(module, |payload, copy| {
        let is_code = matches!(payload, Payload::CodeSectionStart { .. });
        if is_code {
            copy.section(&code);
        }
        Ok(is_code)
    })
}

/// The functions that can run with no direct call: exports, the start function, and those in a table.
fn entry_points(module: &[u8]) -> Result<Vec<u32>> {
    let mut indices = Vec::new();
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::ExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    indices.extend((export.kind == ExternalKind::Func).then_some(export.index));
                }
            }
            Payload::StartSection { func, .. } => indices.push(func),
            Payload::ElementSection(elements) => {
                for element in elements {
                    let ElementItems::Functions(functions) = element?.items else {
                        bail!("the module fills a table from expressions")
                    };
                    for index in functions {
                        indices.push(index?);
                    }
                }
            }
            _ => {}
        }
    }
    Ok(indices)
}

#[cfg(test)]
mod tests {
    use wasm_encoder::{
        ConstExpr, ElementSection, Elements, EntityType, ExportKind, ExportSection, FunctionSection,
        ImportSection, Module,
    };

    use super::*;
    use crate::with_exports;

    /// Function 0 is imported, 1 and 2 are exported, and 3 is in a table. `CALLEES` has what each calls, from function 1 on.
    fn module() -> Vec<u8> {
        const CALLEES: [u32; 7] = [4, 5, 6, 0, 7, 6, 5];
        let (mut imports, mut functions, mut code) =
            (ImportSection::new(), FunctionSection::new(), CodeSection::new());
        imports.import("env", "host", EntityType::Function(0));
        for callee in CALLEES {
            let mut function = Function::new([]);
            function.instructions().call(callee).end();
            functions.function(0);
            code.function(&function);
        }
        let (mut exports, mut table) = (ExportSection::new(), ElementSection::new());
        exports.export("kept", ExportKind::Func, 1).export("removed", ExportKind::Func, 2);
        table.active(None, &ConstExpr::i32_const(0), Elements::Functions([3].as_slice().into()));
        let mut module = Module::new();
        module.section(&imports).section(&functions).section(&exports).section(&table).section(&code);
        module.finish()
    }

    fn functions_with_code(module: &[u8]) -> Vec<u32> {
        let pruned = without_unused_code(module).unwrap();
        let functions = Functions::of(&pruned).unwrap();
        (1..=7).filter(|index| !callees(functions.body(*index).unwrap()).unwrap().is_empty()).collect()
    }

    #[test]
    fn only_what_an_export_or_a_table_reaches_keeps_its_code() {
        assert_eq!(functions_with_code(&module()), [1, 2, 3, 4, 5, 6, 7]);
        let with_one_export =
            with_exports(&module(), |name| (name == "kept").then(|| name.to_owned())).unwrap();
        assert_eq!(functions_with_code(&with_one_export), [1, 3, 4, 6]);
    }
}
