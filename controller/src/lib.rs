//! The `postern` command. This crate has the command line and the Wasm module, and joins the crates in the folders
//! beside it, which `docs/architecture.md` describes.

mod cli;
mod module;

pub use cli::main;
