//! Keeps V8 from inlining all but the smallest functions of the module.
//!
//! Envoy has V8 compile the module with no profile. V8 then gives each function a budget in bytes, and inlines its calls
//! in the order in which they stand, however seldom they run. That nearly doubles the machine code, which Envoy keeps twice.
//!
//! So each function starts with a branch that is never taken, which calls *fillers*: functions that have only `nop`s.
//! V8 spends the budget on those, and they compile to nothing. To any other runtime the branch is dead code.

use std::error::Error;

use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{BlockType, CodeSection, Function, FunctionSection, InstructionSink, TypeSection};
use wasmparser::{
    BinaryReader, CodeSectionReader, FunctionSectionReader, ImportSectionReader, TypeRef, TypeSectionReader,
};

/// V8 passes over a filler that does not fit, so these halves leave less than the last of them. That is enough for
/// the few tiny functions whose inlining pays.
const FILLER_BYTES: [usize; 6] = [4096, 2048, 1024, 512, 256, 128];
/// V8's budget is at most this many times the function's own size.
const BUDGET_FACTOR: usize = 5;

/// Its methods take the module's sections, in their order.
#[derive(Default)]
pub(crate) struct Fillers {
    type_index: u32,
    /// They come after all other functions, so no index changes.
    first_index: u32,
}

impl Fillers {
    pub(crate) fn add_type(&mut self, types: TypeSectionReader<'_>) -> Result<TypeSection, Box<dyn Error>> {
        let mut section = TypeSection::new();
        RoundtripReencoder.parse_type_section(&mut section, types)?;
        self.type_index = section.len();
        section.ty().function([], []);
        Ok(section)
    }

    pub(crate) fn count_imports(&mut self, imports: ImportSectionReader<'_>) -> wasmparser::Result<()> {
        for import in imports.into_imports() {
            self.first_index += u32::from(matches!(import?.ty, TypeRef::Func(_)));
        }
        Ok(())
    }

    pub(crate) fn declare(
        &mut self,
        functions: FunctionSectionReader<'_>,
    ) -> wasmparser::Result<FunctionSection> {
        self.first_index += functions.count();
        let mut section = FunctionSection::new();
        for type_index in functions.into_iter().chain(FILLER_BYTES.map(|_| Ok(self.type_index))) {
            section.function(type_index?);
        }
        Ok(section)
    }

    pub(crate) fn add_to_code(&self, code: &[u8]) -> wasmparser::Result<CodeSection> {
        let mut section = CodeSection::new();
        for body in CodeSectionReader::new(BinaryReader::new(code, 0))? {
            let body = body?;
            let (bytes, instructions) = (body.as_bytes(), body.get_binary_reader_for_operators()?);
            let (locals, instructions) = bytes.split_at(bytes.len() - instructions.bytes_remaining());
            section.raw(&[locals, &self.dead_branch(bytes.len() * BUDGET_FACTOR), instructions].concat());
        }
        for bytes in FILLER_BYTES {
            let mut filler = Function::new([]);
            // The count of its locals and its `end` take a byte each.
            for _ in 0..bytes - 2 {
                filler.instructions().nop();
            }
            filler.instructions().end();
            section.function(&filler);
        }
        Ok(section)
    }

    fn dead_branch(&self, budget_bytes: usize) -> Vec<u8> {
        let mut branch = Vec::new();
        let mut instructions = InstructionSink::new(&mut branch);
        instructions.i32_const(0).if_(BlockType::Empty);
        for (index, bytes) in (self.first_index..).zip(FILLER_BYTES) {
            let is_largest = index == self.first_index;
            let calls = if is_largest { budget_bytes / bytes } else { usize::from(bytes <= budget_bytes) };
            for _ in 0..calls {
                instructions.call(index);
            }
        }
        instructions.end();
        branch
    }
}
