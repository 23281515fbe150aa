//! A filter that does nothing, made the usual way: what `make bench` compares a route with no policy against.

#![cfg(target_arch = "wasm32")]

use proxy_wasm::traits::{Context, HttpContext};

struct Empty;

impl Context for Empty {}
impl HttpContext for Empty {}

proxy_wasm::main! {{
    proxy_wasm::set_http_context(|_, _| Box::new(Empty));
}}
