//! The operator console. Its files are in the binary, and it loads nothing from anywhere else.

use actix_web::HttpResponse;
use actix_web::http::Method;
use actix_web::web::{ServiceConfig, to};
use common::http::resource;

macro_rules! files {
    ($($file:literal),* $(,)?) => { &[$(($file, include_str!(concat!("../../console/", $file)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "app.js",
    "chart.js",
    "dead-letters.js",
    "dom.js",
    "icon.svg",
    "index.html",
    "orders.js",
    "sale-forms.js",
    "sale.js",
    "sales.js",
    "style.css"
];

pub fn routes(routes: &mut ServiceConfig) {
    for (file, text) in FILES {
        let path = &format!("/{}", file.trim_end_matches("index.html"));
        let kind = match file.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        routes.service(resource(
            path,
            [(Method::GET, to(move || async move { HttpResponse::Ok().content_type(kind).body(*text) }))],
        ));
    }
}
