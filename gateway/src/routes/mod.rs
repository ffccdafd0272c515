//! The public API. Each handler reads its request, calls a feature and renders the answer.

mod events;
mod health;
mod orders;
mod payments;
mod purchase;
mod queue;
mod sales;

use std::sync::{Arc, LazyLock};

use actix_web::http::Method;
use actix_web::web::{self, ServiceConfig, to};
use actix_web::{HttpRequest, HttpResponse};
use common::domain::{OrderId, check_name};
use common::error::{Result, order_not_found, sale_not_found};
use common::http::{self, Problem, resource};
use common::journal::Listing;
use utoipa::OpenApi;

use crate::app::App;

pub fn configure(routes: &mut ServiceConfig) {
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    // Paths are tried in this order, so the busiest come first.
    routes
        .service(resource("/v1/sales/{sale}/orders", [(POST, to(purchase::buy))]))
        .service(resource("/v1/sales/{sale}/queue", [(GET, to(queue::poll)), (POST, to(queue::join))]))
        .service(resource("/v1/sales/{sale}", [(GET, to(sales::show))]))
        .service(resource("/v1/orders/{id}", [(GET, to(orders::show))]))
        .service(resource("/v1/orders/{id}/confirm", [(POST, to(payments::confirm))]))
        .service(resource("/v1/orders/{id}/cancel", [(POST, to(payments::cancel))]))
        .service(resource("/v1/orders/{id}/extend", [(POST, to(payments::extend))]))
        .service(resource("/v1/orders/{id}/refund", [(POST, to(payments::refund))]))
        .service(resource("/v1/sales/{sale}/challenge", [(GET, to(queue::challenge))]))
        .service(resource("/v1/sales", [(GET, to(sales::list))]))
        .service(resource("/v1/time", [(GET, to(sales::time))]))
        .service(resource("/v1/orders", [(GET, to(orders::list))]))
        .service(resource("/v1/events", [(GET, to(events::list))]))
        .service(resource("/healthz", [(GET, to(health::alive))]))
        .service(resource("/readyz", [(GET, to(health::ready))]))
        .service(resource("/openapi.json", [(GET, to(spec))]))
        .default_service(web::to(http::no_such_route));
}

#[derive(OpenApi)]
#[openapi(
    info(title = "Doorbuster", description = "The API for buyers and for the shop's backend."),
    paths(
        purchase::buy,
        queue::join,
        queue::poll,
        queue::challenge,
        sales::list,
        sales::show,
        sales::time,
        orders::list,
        orders::show,
        payments::confirm,
        payments::extend,
        payments::cancel,
        payments::refund,
        events::list,
        health::alive,
        health::ready,
    ),
    components(schemas(Problem))
)]
struct Spec;

async fn spec() -> HttpResponse {
    static SPEC: LazyLock<String> = LazyLock::new(|| {
        let schemes = [
            ("buyer", "A JWT whose `sub` is the buyer"),
            ("shop", "A service key, with `X-Buyer-Id` to act for a buyer"),
        ];
        http::finish_spec(Spec::openapi(), &schemes)
    });
    HttpResponse::Ok().content_type("application/json").body(SPEC.as_str())
}

async fn sale_in_path(app: &App, request: &HttpRequest) -> Result<Arc<Listing>> {
    let id = request.match_info().query("sale");
    check_name("sale", id).map_err(|_| sale_not_found(&id[..id.floor_char_boundary(64)]))?;
    app.directory.find(id).await
}

fn order_in_path(request: &HttpRequest) -> Result<OrderId> {
    Ok(request.match_info().query("id").parse().map_err(|_| order_not_found())?)
}
