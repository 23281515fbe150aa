//! Keeps V8 from inlining all but the smallest functions of the module.
//!
//! Envoy has V8 compile the module with no profile. V8 then gives each function a budget in bytes, and inlines its calls
//! in the order in which they stand, however seldom they run. That nearly doubles the machine code, which Envoy keeps twice.
//!
//! So each function that calls another starts with a branch that is never taken, which calls *fillers*: functions
//! that have only `nop`s. V8 spends the budget on those, and they compile to nothing. To any other runtime the branch is dead code.

use anyhow::Result;
use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{BlockType, CodeSection, Function, FunctionSection, InstructionSink, TypeSection};
use wasmparser::Payload;

use crate::sections::{Functions, callees, rewrite};

/// V8 passes over a filler that does not fit, so these halves leave less than the last of them. That is enough for
/// the few tiny functions whose inlining pays.
const FILLER_BYTES: [usize; 6] = [4096, 2048, 1024, 512, 256, 128];
/// V8's budget is at most this many times the function's own size.
const BUDGET_FACTOR: usize = 5;

pub fn without_inlining(module: &[u8]) -> Result<Vec<u8>> {
    let code = code_with_fillers(&Functions::of(module)?)?;
    let mut filler_type = 0;
    rewrite(module, |payload, copy| {
        match payload {
            Payload::TypeSection(types) => {
                let mut section = TypeSection::new();
                RoundtripReencoder.parse_type_section(&mut section, types)?;
                filler_type = section.len();
                section.ty().function([], []);
                copy.section(&section)
            }
            Payload::FunctionSection(functions) => {
                let mut section = FunctionSection::new();
                for type_index in functions.into_iter().chain(FILLER_BYTES.map(|_| Ok(filler_type))) {
                    section.function(type_index?);
                }
                copy.section(&section)
            }
            Payload::CodeSectionStart { .. } => copy.section(&code),
            _ => return Ok(false),
        };
        Ok(true)
    })
}

fn code_with_fillers(functions: &Functions<'_>) -> Result<CodeSection> {
    // The fillers come after all other functions, so no index changes.
    let first_filler = functions.imported + u32::try_from(functions.bodies.len())?;
    let mut section = CodeSection::new();
    for body in &functions.bodies {
        let bytes = body.as_bytes();
        if callees(body)?.iter().all(|callee| *callee < functions.imported) {
            section.raw(bytes);
            continue;
        }
        let locals_bytes = bytes.len() - body.get_binary_reader_for_operators()?.bytes_remaining();
        let (locals, instructions) = bytes.split_at(locals_bytes);
        section
            .raw(&[locals, &dead_branch(first_filler, bytes.len() * BUDGET_FACTOR), instructions].concat());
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

fn dead_branch(first_filler: u32, budget_bytes: usize) -> Vec<u8> {
    let mut branch = Vec::new();
    let mut instructions = InstructionSink::new(&mut branch);
    instructions.i32_const(0).if_(BlockType::Empty);
    for (index, bytes) in (first_filler..).zip(FILLER_BYTES) {
        let is_largest = index == first_filler;
        let calls = if is_largest { budget_bytes / bytes } else { usize::from(bytes <= budget_bytes) };
        for _ in 0..calls {
            instructions.call(index);
        }
    }
    instructions.end();
    branch
}
