//! The console of `postern ui`: read-only pages that the server renders whole, with no script.
//!
//! ```text
//! files or cluster ─► source (reads again when a page is asked for) ─► site ─► pages ◄─ hub
//!                                                          browser ─► guard ──┘
//! ```

mod chart;
mod guard;
mod layout;
mod map;
mod page;
mod pages;
mod site;
mod source;

pub use page::FindHub;
pub use site::Reading;
pub use source::Read;

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn;
use axum::routing::get;
use tokio::net::TcpListener;

use page::Console;
use source::Source;

pub async fn serve(listener: TcpListener, read: Read, find_hub: FindHub) -> anyhow::Result<()> {
    let router = Router::new()
        .route("/", get(pages::routes))
        .route("/explain", get(pages::explain))
        .route("/refusals", get(pages::refusals))
        .route("/subjects", get(pages::subjects))
        .route("/subject", get(pages::subject))
        .route("/tenants", get(pages::tenants))
        .route("/style.css", get(([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"))))
        .fallback(pages::not_found)
        .layer(from_fn(guard::guard))
        .with_state(Arc::new(Console { source: Source::start(read), find_hub }));
    Ok(axum::serve(listener, router).await?)
}
