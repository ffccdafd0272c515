//! What happens around every request: limits, a request id, metrics and the access log.

use actix_web::HttpRequest;
use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{CACHE_CONTROL, HeaderValue};
use actix_web::middleware::Next;
use common::error::Error;
use common::http::Access;

use crate::app::App;
use crate::metrics::Route;

pub async fn around(mut request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse, actix_web::Error> {
    let (started, route) = (Access::start(&mut request), Route::of(request.method(), request.path()));
    let app = App::of(request.request()).clone();
    let mut response = match admit(&app, route, request.request()) {
        Ok(()) => next.call(request).await?,
        Err(error) => request.error_response(error),
    };
    if route != Route::Health && matches!(response.status().as_u16(), 401 | 429 | 503) {
        app.brake.apply().await;
    }
    if !response.headers().contains_key(CACHE_CONTROL) {
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    let (response, access) = Access::finish(response, started, app.settings.log.access_one_in);
    app.requests.count(route, response.status(), access);
    Ok(response)
}

fn admit(app: &App, route: Route, request: &HttpRequest) -> Result<(), Error> {
    if route != Route::Health {
        app.limits.check_address(request, &app.auth)?;
    }
    // A full thread spares itself the token, whose signature can cost more than the rest of a purchase.
    // The place is taken only later, so that a slow body holds none.
    if matches!(route, Route::Purchase | Route::Queue) {
        drop(app.take_place()?);
    }
    Ok(())
}
