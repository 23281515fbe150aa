//! Reading and copying a module's parts.

use anyhow::Result;
use wasm_encoder::{Module, RawSection};
use wasmparser::{FunctionBody, ImportSectionReader, Operator, Parser, Payload, TypeRef};

/// Copies a module. `replace` sees each section, and returns true if it has written another in its place.
pub(crate) fn rewrite(
    bytes: &[u8],
    mut replace: impl FnMut(Payload<'_>, &mut Module) -> Result<bool>,
) -> Result<Vec<u8>> {
    let mut module = Module::new();
    for payload in Parser::new(0).parse_all(bytes) {
        let payload = payload?;
        let Some((id, range)) = payload.as_section() else { continue };
        if !replace(payload, &mut module)? {
            module.section(&RawSection { id, data: &bytes[range.start as usize..range.end as usize] });
        }
    }
    Ok(module.finish())
}

/// A module's functions. The imported ones have the first indices, and no body.
pub(crate) struct Functions<'a> {
    pub(crate) imported: u32,
    pub(crate) bodies: Vec<FunctionBody<'a>>,
}

impl<'a> Functions<'a> {
    pub(crate) fn of(bytes: &'a [u8]) -> Result<Self> {
        let mut functions = Self { imported: 0, bodies: Vec::new() };
        for payload in Parser::new(0).parse_all(bytes) {
            match payload? {
                Payload::ImportSection(imports) => functions.imported = count_functions(imports)?,
                Payload::CodeSectionEntry(body) => functions.bodies.push(body),
                _ => {}
            }
        }
        Ok(functions)
    }

    pub(crate) fn body(&self, index: u32) -> Option<&FunctionBody<'a>> {
        self.bodies.get(index.checked_sub(self.imported)? as usize)
    }
}

fn count_functions(imports: ImportSectionReader<'_>) -> Result<u32> {
    imports.into_imports().map(|import| Ok(u32::from(matches!(import?.ty, TypeRef::Func(_))))).sum()
}

/// The functions that a body names by their index.
pub(crate) fn callees(body: &FunctionBody<'_>) -> Result<Vec<u32>> {
    let mut callees = Vec::new();
    for operator in body.get_operators_reader()? {
        if let Operator::Call { function_index }
        | Operator::ReturnCall { function_index }
        | Operator::RefFunc { function_index } = operator?
        {
            callees.push(function_index);
        }
    }
    Ok(callees)
}
