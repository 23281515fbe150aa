//! Builds the Wasm module, so that the binary always embeds the filter that it was written with.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

use wasm_encoder::{ExportSection, Module, RawSection};
use wasmparser::{Parser, Payload};

const TARGET: &str = "wasm32-unknown-unknown";
/// The SDK exports these, and the filter does nothing in them. Envoy enters the VM only for what is exported.
const IDLE_CALLBACKS: [&str; 3] = ["proxy_on_response_trailers", "proxy_on_done", "proxy_on_log"];
/// The SDK's name for `proxy_on_memory_allocate`, which Envoy would prefer.
const SDK_ALLOCATOR: &str = "malloc";
/// The filter has its own `postern_on_…` for each of these, which is exported in the place of the SDK's `proxy_on_…`.
const OWN_CALLBACKS: [&str; 8] = [
    "memory_allocate",
    "context_create",
    "request_headers",
    "request_body",
    "request_trailers",
    "response_headers",
    "response_body",
    "delete",
];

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
    std::fs::write(out_dir.join("postern.wasm"), with_final_exports(&std::fs::read(module)?)?)?;
    Ok(())
}

fn with_final_exports(bytes: &[u8]) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut module = Module::new();
    for payload in Parser::new(0).parse_all(bytes) {
        match payload? {
            Payload::ExportSection(exports) => {
                let mut kept = ExportSection::new();
                for export in exports {
                    let export = export?;
                    if let Some(name) = exported_name(export.name) {
                        kept.export(&name, export.kind.into(), export.index);
                    }
                }
                module.section(&kept);
            }
            other => {
                if let Some((id, range)) = other.as_section() {
                    module
                        .section(&RawSection { id, data: &bytes[range.start as usize..range.end as usize] });
                }
            }
        }
    }
    Ok(module.finish())
}

fn exported_name(name: &str) -> Option<String> {
    let callback = |prefix| name.strip_prefix(prefix).filter(|callback| OWN_CALLBACKS.contains(callback));
    match callback("postern_on_") {
        Some(callback) => Some(format!("proxy_on_{callback}")),
        None if callback("proxy_on_").is_some()
            || name == SDK_ALLOCATOR
            || IDLE_CALLBACKS.contains(&name) =>
        {
            None
        }
        None => Some(name.to_owned()),
    }
}

fn remap_cargo_home() -> String {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    home.map(|home| format!("--remap-path-prefix={}=cargo", home.display())).unwrap_or_default()
}
