//! What the public API and the admin API share.

mod access;
mod input;
mod problem;
mod spec;

use actix_web::HttpResponse;
use actix_web::http::header::{AUTHORIZATION, HeaderMap};

pub use self::access::Access;
pub use self::input::{Body, Paging, Query, parse_field};
pub use self::problem::{Problem, no_such_route, resource};
pub use self::spec::finish_spec;

/// The credential of an `Authorization: Bearer` header.
pub fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, credential) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| credential.trim_ascii())
}

pub fn ok() -> HttpResponse {
    HttpResponse::Ok().json(serde_json::json!({"status": "ok"}))
}

pub async fn metrics() -> HttpResponse {
    HttpResponse::Ok()
        .content_type("application/openmetrics-text; version=1.0.0; charset=utf-8")
        .body(crate::metrics::render())
}
