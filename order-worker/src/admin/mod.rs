//! The worker's listener: the admin API, the console, health and metrics.

mod console;
mod dead_letters;
mod operator;
mod orders;
mod pipeline;
mod sales;

use std::sync::LazyLock;

use actix_web::dev::{Server, Service};
use actix_web::http::Method;
use actix_web::middleware::DefaultHeaders;
use actix_web::web::{self, Data, ServiceConfig, to};
use actix_web::{App, HttpResponse, HttpServer};
use anyhow::Context;
use common::http::{self, Access, Problem, resource};
use utoipa::OpenApi;

use self::operator::Operator;
use crate::loops::Loops;
use crate::stores::Stores;

type Body = http::Body<65536>;

pub fn listen(stores: &Stores, loops: &Loops) -> anyhow::Result<Server> {
    let (address, access_one_in) = (stores.settings.worker.listen, stores.settings.log.access_one_in);
    let (stores, stopping, loops) = (Data::new(stores.clone()), loops.stopping.clone(), Data::new(loops.clone()));
    let server = HttpServer::new(move || {
        let headers =
            DefaultHeaders::new().add(("Cache-Control", "no-store")).add(("X-Content-Type-Options", "nosniff")).add((
                "Content-Security-Policy",
                "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
            ));
        App::new().app_data(stores.clone()).app_data(loops.clone()).configure(routes).wrap(headers).wrap_fn(
            move |mut request, next| {
                let (started, response) = (Access::start(&mut request), next.call(request));
                async move { Ok(Access::finish(response.await?, started, access_one_in).0) }
            },
        )
    });
    let server = server.workers(1).shutdown_timeout(5).shutdown_signal(stopping.cancelled_owned()).bind(address);
    let server = server.with_context(|| format!("setting worker.listen: cannot listen on {address}"))?;
    tracing::info!(address = %server.addrs()[0], "the admin API and the console listen");
    Ok(server.run())
}

fn routes(routes: &mut ServiceConfig) {
    const GET: Method = Method::GET;
    const POST: Method = Method::POST;
    routes
        .service(resource("/admin/v1/sales", [(GET, to(sales::list)), (POST, to(sales::create))]))
        .service(resource("/admin/v1/sales/{sale}", [(GET, to(sales::show)), (Method::PATCH, to(sales::edit))]))
        .service(resource("/admin/v1/sales/{sale}/pause", [(POST, to(sales::pause))]))
        .service(resource("/admin/v1/sales/{sale}/resume", [(POST, to(sales::resume))]))
        .service(resource("/admin/v1/sales/{sale}/restock", [(POST, to(sales::restock))]))
        .service(resource("/admin/v1/sales/{sale}/audit", [(GET, to(sales::audit))]))
        .service(resource("/admin/v1/sales/{sale}/repair", [(POST, to(sales::repair))]))
        .service(resource("/admin/v1/sales/{sale}/activity", [(GET, to(sales::activity))]))
        .service(resource("/admin/v1/sales/{sale}/orders", [(GET, to(orders::of_sale))]))
        .service(resource("/admin/v1/groups/{group}/pause", [(POST, to(sales::pause_group))]))
        .service(resource("/admin/v1/groups/{group}/resume", [(POST, to(sales::resume_group))]))
        .service(resource("/admin/v1/orders", [(GET, to(orders::list))]))
        .service(resource("/admin/v1/orders/{id}", [(GET, to(orders::show))]))
        .service(resource("/admin/v1/buyers/ban", [(POST, to(orders::ban))]))
        .service(resource("/admin/v1/buyers/unban", [(POST, to(orders::unban))]))
        .service(resource("/admin/v1/dead-letters", [(GET, to(dead_letters::list))]))
        .service(resource("/admin/v1/dead-letters/replay", [(POST, to(dead_letters::replay))]))
        .service(resource("/admin/v1/dead-letters/discard", [(POST, to(dead_letters::discard))]))
        .service(resource("/admin/v1/dead-letters/{id}", [(GET, to(dead_letters::show))]))
        .service(resource("/admin/v1/notices", [(GET, to(pipeline::notices))]))
        .service(resource("/admin/v1/notices/redeliver", [(POST, to(pipeline::redeliver))]))
        .service(resource("/admin/v1/actions", [(GET, to(pipeline::actions))]))
        .service(resource("/admin/v1/pipeline", [(GET, to(pipeline::status))]))
        .service(resource("/healthz", [(GET, to(pipeline::alive))]))
        .service(resource("/readyz", [(GET, to(pipeline::ready))]))
        .service(resource("/metrics", [(GET, to(http::metrics))]))
        .service(resource("/openapi.json", [(GET, to(spec))]))
        .configure(console::routes)
        .default_service(web::to(http::no_such_route));
}

#[derive(OpenApi)]
#[openapi(
    info(title = "Doorbuster admin", description = "The API for operators. `X-Operator` names who acts, for the record."),
    paths(
        sales::list, sales::create, sales::show, sales::edit, sales::pause, sales::resume, sales::restock, sales::audit,
        sales::repair, sales::activity, sales::pause_group, sales::resume_group, orders::of_sale, orders::list, orders::show,
        orders::ban, orders::unban, dead_letters::list, dead_letters::show, dead_letters::replay, dead_letters::discard,
        pipeline::notices, pipeline::redeliver, pipeline::actions, pipeline::status, pipeline::alive, pipeline::ready,
    ),
    components(schemas(Problem)),
    security(("admin" = []))
)]
struct Spec;

async fn spec() -> HttpResponse {
    static SPEC: LazyLock<String> = LazyLock::new(|| http::finish_spec(Spec::openapi(), &[("admin", "An admin key")]));
    HttpResponse::Ok().content_type("application/json").body(SPEC.as_str())
}
