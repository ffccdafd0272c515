//! `cargo xtask demo`.

use actix_web::web::{self, Data};
use actix_web::{App, HttpResponse, HttpServer};
use anyhow::ensure;
use serde_json::json;
use servers::{Stack, Topology, free_port};

use crate::api::{Ask, in_millis};
use crate::load::{Load, Tokens, purchases};
use crate::site::{Site, binary, claims, run_dir, sign};

const BUYERS: usize = 10_000;
const UNITS: u64 = 500;

#[derive(clap::Args)]
pub struct Options {
    /// Leave after the audit
    #[arg(long)]
    pub exit: bool,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let (stack, storefront_port) = (Stack::up(&run_dir(), Topology::default())?, free_port());
    let mut site = Site::on(&stack).await;
    site.set("GATEWAY__CORS_ORIGINS", format!("http://127.0.0.1:{storefront_port}"));
    let (worker, gateway) = site.start().await;
    worker.sale("phone-10am", UNITS).await;

    println!("\n{BUYERS} buyers rush {UNITS} phones");
    let requests = purchases(&Tokens::sign(&gateway.secret, BUYERS), &["phone-10am".into()], 0);
    let report = Load::counted(gateway.server.port, BUYERS).run(requests).await;
    let (accepted, refused, seconds) = (report.count(202), report.count(409), report.started.elapsed().as_secs_f64());
    println!(
        "  accepted  {accepted:>6}\n  sold out  {refused:>6}\n  other     {:>6}",
        report.total() - accepted - refused
    );
    println!("  answered in {seconds:.2} s: {:.0} requests a second\n", report.total() as f64 / seconds);
    site.check_books().await;
    let stored = site.sql().await.live_orders("phone-10am").await.len() as u64;
    println!("{}\n{stored} orders are stored in MySQL", site.try_cli("audit").await.out);
    ensure!((accepted, stored) == (UNITS, UNITS), "exactly {UNITS} orders should have been accepted and stored");

    worker.sale_with("try-me", 100, json!({"title": "Mechanical keyboard", "price": "499.00", "sku": "kb-87"})).await;
    let drop = json!({
        "title": "Limited sneakers", "price": "899.00", "sku": "sn-1", "starts_at": in_millis(30_000),
        "pay_within_seconds": 120, "waiting_room": {"admit_per_second": 1},
    });
    worker.sale_with("sneakers", 3, drop).await;
    let settings: String = site.settings.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
    site.write("env", settings);
    let storefront = serve_storefront(&gateway, storefront_port)?;
    println!(
        "\nBuy something:\n  curl -X POST {}/v1/sales/try-me/orders -H 'Authorization: Bearer {}'\n",
        gateway.url,
        site.token("you")
    );
    println!(
        "Storefront  http://127.0.0.1:{storefront_port}/\nConsole     {}/  (admin key {})",
        worker.url, worker.key
    );
    println!("Gateway     {}  (service key {})", gateway.url, gateway.service_key);
    println!(
        "Commands    export $(cat {}); {} --help",
        site.dir.join("env").display(),
        binary("order-worker").display()
    );
    if options.exit {
        println!("\nStopping all of it, because of --exit");
        return Ok(());
    }
    println!("\nCtrl-C stops all of it");
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    tokio::select! { _ = tokio::signal::ctrl_c() => {}, _ = terminate.recv() => {}, served = storefront => served? }
    Ok(())
}

/// Serves the example storefront, and stands in for the shop's backend: its login and its payments.
pub fn serve_storefront(gateway: &crate::api::Gateway, port: u16) -> std::io::Result<actix_web::dev::Server> {
    let gateway = Data::new(gateway.clone());
    let app = move || {
        let file = |kind: &'static str, text: &'static str| {
            web::get().to(move || async move { HttpResponse::Ok().content_type(kind).body(text) })
        };
        App::new()
            .app_data(gateway.clone())
            .route("/", file("text/html; charset=utf-8", include_str!("../../storefront/index.html")))
            .route("/style.css", file("text/css", include_str!("../../storefront/style.css")))
            .route("/page.js", file("text/javascript", include_str!("../../storefront/page.js")))
            .route("/doorbuster.js", file("text/javascript", include_str!("../../storefront/doorbuster.js")))
            .route("/shop/login", web::post().to(login))
            .route("/shop/pay/{order}", web::post().to(pay))
    };
    Ok(HttpServer::new(app).workers(1).disable_signals().bind(("127.0.0.1", port))?.run())
}

async fn login(gateway: Data<crate::api::Gateway>) -> HttpResponse {
    let buyer = format!("guest-{:08x}", rand::random::<u32>());
    HttpResponse::Ok()
        .json(json!({"gateway": gateway.url, "buyer": buyer, "token": sign(&gateway.secret, &claims(&buyer))}))
}

/// A real shop confirms when its payment provider's notice arrives, never on the browser's word.
async fn pay(gateway: Data<crate::api::Gateway>, order: web::Path<String>) -> HttpResponse {
    let id: String = order.chars().filter(char::is_ascii_hexdigit).collect();
    let confirm = gateway.as_shop(reqwest::Method::POST, &format!("/v1/orders/{id}/confirm"));
    let answer = confirm.json(&json!({"payment_ref": format!("demo-{id}")})).ask().await;
    HttpResponse::build(answer.status.try_into().unwrap_or(actix_web::http::StatusCode::SERVICE_UNAVAILABLE))
        .json(answer.body)
}
