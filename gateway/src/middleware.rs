//! What happens around every request: the address limit, a request id, metrics and the access log.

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
    let admitted = match route {
        Route::Health => Ok(()),
        _ => app.limits.check_address(request.request(), &app.auth),
    };
    let mut response = match admitted {
        Ok(()) => next.call(request).await?,
        Err(refusal) => request.error_response(Error::from(refusal)),
    };
    if !response.headers().contains_key(CACHE_CONTROL) {
        response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    let (response, access) = Access::finish(response, started, app.settings.log.access_one_in);
    app.requests.count(route, response.status(), access);
    Ok(response)
}
