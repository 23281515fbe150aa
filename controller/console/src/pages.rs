//! The pages, one in each file.

mod explain;
mod refusals;
mod routes;
mod subject;
mod subjects;
mod tenants;

pub(crate) use explain::explain;
pub(crate) use refusals::refusals;
pub(crate) use routes::routes;
pub(crate) use subject::subject;
pub(crate) use subjects::subjects;
pub(crate) use tenants::tenants;

use axum::http::StatusCode;
use axum::response::Response;
use maud::html;

use crate::layout::Frame;

pub(crate) async fn not_found() -> Response {
    Frame::bare("No such page")
        .respond(StatusCode::NOT_FOUND, html! { p { a href="/" { "Go to the routes." } } })
}
