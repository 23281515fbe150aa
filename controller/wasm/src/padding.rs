//! Pads a module that goes inside a bootstrap, so that Envoy's allocator gives its copies back at once.
//!
//! Envoy copies such a module several times while it reads the bootstrap. tcmalloc lends the rest of a copy's last huge
//! page to small allocations, and then keeps that page for minutes after the copy is freed. A copy of a little under one
//! huge page is kept whole. Of one that is a little over, only the last bytes are.

use wasm_encoder::{CustomSection, Section};

const HUGE_PAGE_BYTES: usize = 2 << 20;

pub fn padded_for_bootstrap(module: &[u8]) -> Vec<u8> {
    let mut padded = module.to_vec();
    if let Some(missing) = HUGE_PAGE_BYTES.checked_sub(module.len()) {
        CustomSection { name: "padding".into(), data: vec![0; missing].into() }.append_to(&mut padded);
    }
    padded
}

#[cfg(test)]
mod tests {
    use wasm_encoder::Module;
    use wasmparser::Parser;

    use super::*;

    #[test]
    fn a_small_module_grows_to_just_over_a_huge_page_and_a_larger_one_stays_as_it_is() {
        let padded = padded_for_bootstrap(&Module::new().finish());
        assert!((1..32).contains(&(padded.len() - HUGE_PAGE_BYTES)));
        assert!(Parser::new(0).parse_all(&padded).all(|payload| payload.is_ok()));
        assert!(padded_for_bootstrap(&padded) == padded);
    }
}
