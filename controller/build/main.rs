//! Builds the Wasm module, so that the binary always embeds the filter that it was written with.

mod exports;

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGET: &str = "wasm32-unknown-unknown";

fn main() -> Result<(), Box<dyn Error>> {
    let workspace =
        Path::new(env!("CARGO_MANIFEST_DIR")).parent().ok_or("the crate is not in a workspace")?;
    for input in ["filter", "shared", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }

    // OUT_DIR is <target>/<profile>/build/<crate>/out. One folder beside the profiles serves them all.
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let target_dir = out_dir.ancestors().nth(4).unwrap_or(&out_dir).join("wasm-module");

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(workspace);
    cargo.args(["rustc", "--locked", "--package=postern-filter", "--features=proxy", "--crate-type=cdylib"]);
    cargo.args(["--profile=module", "--target", TARGET, "--target-dir"]).arg(&target_dir);
    // The linker otherwise pads every index to five bytes.
    cargo.args(["--", "-Clink-arg=--compress-relocations"]);
    // LLVM otherwise inlines a function with `#[inline]` at over six times the size of any other, and std has many.
    cargo.arg("-Cllvm-args=-inlinehint-threshold=50");
    // The outer build's flags and clippy are for the host. Paths are remapped so that the module's
    // digest does not depend on where it was built.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env("CARGO_ENCODED_RUSTFLAGS", remap_cargo_home());
    if !cargo.status()?.success() {
        return Err(format!(
            "the filter did not build; `make build` installs a Rust with the {TARGET} target"
        )
        .into());
    }

    let module = target_dir.join(TARGET).join("module/postern_filter.wasm");
    let module = postern_wasm::with_exports(&std::fs::read(module)?, exports::exported_name)?;
    let module = postern_wasm::without_inlining(&postern_wasm::without_unused_code(&module)?)?;
    std::fs::write(out_dir.join("postern.wasm"), module)?;
    Ok(())
}

fn remap_cargo_home() -> String {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    home.map(|home| format!("--remap-path-prefix={}=cargo", home.display())).unwrap_or_default()
}
