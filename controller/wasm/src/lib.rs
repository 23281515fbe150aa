//! Changes to the compiled module that the compiler and the linker cannot make.

mod exports;
mod inlining;
mod padding;
mod sections;
mod unused;

pub use exports::with_exports;
pub use inlining::without_inlining;
pub use padding::padded_for_bootstrap;
pub use unused::without_unused_code;
