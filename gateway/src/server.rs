//! Listening, and stopping without dropping a request.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use actix_cors::Cors;
use actix_web::middleware::{Condition, from_fn};
use actix_web::{HttpServer, web};
use anyhow::{Context, Result};
use common::settings::Settings;
use common::{http, program};

use crate::app::{App, Services};
use crate::{metrics, middleware, routes};

/// Longer than a load balancer's usual minute, so that it is never the gateway that closes first.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
const BACKLOG: u32 = 16_384;

pub async fn serve(settings: Settings) -> Result<ExitCode> {
    settings.check_for_gateway()?;
    let stopping = program::stop_signal()?;
    let services = Arc::new(Services::new(settings, stopping.clone())?);
    let settings = &services.settings.gateway;
    let threads = settings.threads.map_or(std::thread::available_parallelism()?.get(), |threads| threads.get().into());

    let shared = services.clone();
    let public = HttpServer::new(move || {
        let origins = &shared.settings.gateway.cors_origins;
        actix_web::App::new()
            .app_data(App::new(shared.clone()))
            .wrap(from_fn(middleware::around))
            .wrap(Condition::new(!origins.is_empty(), cors(origins)))
            .configure(routes::configure)
    });
    let drain_seconds =
        u64::from(services.settings.redis.timeout_ms.get() + services.settings.kafka.timeout_ms.get()) / 1000 + 2;
    let public = public
        .workers(threads)
        .max_connections((settings.max_connections.get() as usize).div_ceil(threads))
        .keep_alive(KEEP_ALIVE)
        .tcp_nodelay(true)
        .backlog(BACKLOG)
        .shutdown_timeout(drain_seconds)
        .shutdown_signal({
            let (stopping, delay) = (stopping.clone(), Duration::from_secs(settings.stop_delay_seconds.into()));
            async move {
                stopping.cancelled().await;
                tokio::time::sleep(delay).await;
            }
        })
        .bind(settings.listen)
        .with_context(|| format!("setting gateway.listen: cannot listen on {}", settings.listen))?;

    let directory = web::Data::new(services.directory.clone());
    let private = HttpServer::new(move || {
        actix_web::App::new().app_data(directory.clone()).route("/metrics", web::get().to(scrape))
    })
    .workers(1)
    .disable_signals()
    .bind(settings.metrics_listen)
    .with_context(|| format!("setting gateway.metrics_listen: cannot listen on {}", settings.metrics_listen))?;

    tracing::info!(address = %public.addrs()[0], metrics = %private.addrs()[0], "the gateway listens");
    tokio::select! {
        served = public.run() => served?,
        served = private.run() => served?,
        Err(unfit) = services.stock.wait_until_fit() => return Err(unfit),
    }
    Ok(ExitCode::SUCCESS)
}

async fn scrape(directory: web::Data<common::journal::Directory>) -> actix_web::HttpResponse {
    metrics::expose();
    metrics::LEASE_HELD.set(directory.has_lease().into());
    http::metrics().await
}

fn cors(origins: &[String]) -> Cors {
    let cors = Cors::default()
        .allowed_methods(["GET", "POST"])
        .allowed_headers(["authorization", "content-type", "idempotency-key", "x-sale-pass", "x-sale-proof"])
        .allowed_headers(["traceparent", "tracestate", "x-request-id"])
        .expose_headers(["location", "retry-after", "x-request-id"])
        .max_age(7200);
    if origins.iter().any(|origin| origin == "*") {
        return cors.allow_any_origin().send_wildcard();
    }
    origins.iter().fold(cors, |cors, origin| cors.allowed_origin(&origin.to_lowercase()))
}
