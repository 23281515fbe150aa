//! Runs the target that `FUZZ_TARGET` names under libFuzzer, with its seeds added to the folder `FUZZ_CORPUS`.
#![no_main]

use std::sync::LazyLock;

use postern_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let names = TARGETS.map(|target| target.name);
    TARGETS
        .iter()
        .find(|target| target.name == name)
        .unwrap_or_else(|| panic!("FUZZ_TARGET is one of {names:?}"))
});

fn write_seeds() {
    let folder = std::env::var("FUZZ_CORPUS").expect("FUZZ_CORPUS names a folder");
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        std::fs::write(format!("{folder}/seed-{number}"), seed).expect("the corpus can be written");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.run)(input);
});
