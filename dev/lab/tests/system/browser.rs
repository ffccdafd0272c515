//! The console and the storefront in Chromium. The steps are in `dev/web`; screenshots land beside the logs.

use lab::receiver::Receiver;
use servers::install::{CHROMIUM, NODE};

use crate::notices::{mails, smtp_server};
use crate::prelude::*;

async fn drive(site: &Site, (worker, gateway): &(Admin, Gateway), script: &str, page: &str) {
    let mut node = site.command(NODE.find().unwrap());
    node.arg(lab::workspace().join("dev/web").join(script)).env("CHROMIUM", CHROMIUM.find().unwrap()).env("PAGE", page);
    node.envs([
        ("GATEWAY", &gateway.url),
        ("WORKER", &worker.url),
        ("SERVICE_KEY", &gateway.service_key),
        ("ADMIN_KEY", &worker.key),
    ]);
    let ran = Ran::from(node.output().await.unwrap());
    assert!(ran.ok, "{}{}", ran.out, ran.err);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_operator_runs_a_sale_in_the_console_and_hostile_text_stays_text() {
    let (mut site, receiver) = (Site::new().await, Receiver::start());
    smtp_server(&mut site).start().unwrap();
    site.set("WEBHOOKS__SHOP__URL", &receiver.url)
        .set("WEBHOOKS__SHOP__SECRETS", format!("whsec_{}", servers::secret()));
    let (nodes, sql) = (site.start().await, site.sql().await);
    nodes.0.sale("held", 10).await;
    sql.run(crate::dead_letters::REFUSE_SOME).await;
    nodes.1.buy("held", "u7").await.accepted();
    site.produce("held", &[("", b"</textarea><img src=x onerror=alert(1)>")]).await;
    until("the dead letters", async || nodes.0.read("/pipeline").await["open_dead_letters"] == 2).await;
    sql.run("DROP TRIGGER refuse").await;

    drive(&site, &nodes, "console.test.js", &nodes.0.url).await;

    has(&site.check_books().await["held"], json!({"orders": 1, "open_dead_letters": 0}));
    until("the webhook", async || {
        receiver.requests().iter().any(|request| request.json()["type"] == "order.confirmed")
    })
    .await;
    until("the email", async || mails(&site).iter().any(|mail| mail.contains("is confirmed"))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_buyer_waits_buys_through_lost_answers_and_pays_in_the_storefront() {
    let (mut site, port) = (Site::new().await, servers::free_port());
    let page = format!("http://127.0.0.1:{port}");
    let nodes = site.set("GATEWAY__CORS_ORIGINS", &page).start().await;
    tokio::spawn(lab::demo::serve_storefront(&nodes.1, port).unwrap());

    drive(&site, &nodes, "storefront.test.js", &page).await;

    has(&site.check_books().await["sneakers"], json!({"orders": 1, "paid": 1}));
}
