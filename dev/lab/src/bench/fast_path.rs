//! One hot sale, beside what HTTP and MySQL allow on their own.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;

use super::measures::*;
use super::rig::{AMPLE_STOCK, Product, Rig, baseline, rate_from_first_move};
use crate::load::{Load, buyer_name, purchases, write_request};
use crate::receiver::Receiver;
use crate::site::Site;
use crate::stores::Sql;

pub const ORDERS: usize = 300_000;
const SECONDS: f64 = 2.5;
const ROWS_PER_INSERT: usize = 2000;

/// Kafka runs on Java, which compiles its hot paths only after some use.
pub async fn warm_up(rig: &mut Rig) {
    eprintln!("Warming up");
    let product = rig.product().await;
    product.worker.sale("warm", AMPLE_STOCK).await;
    product.end_to_end(rig, &["warm".into()], 700_000).await;
    let lone = Load { connections: 4, ..Load::new(product.port(), 5.0) };
    lone.run(purchases(&rig.tokens, &["warm".into()], 700_000)).await;
    let sales: Vec<_> = (0..200).map(|sale| format!("s{sale}")).collect();
    super::lifecycle::import(&product.site, &sales).await;
    product.end_to_end(rig, &sales, 100_000).await;
}

pub async fn run(rig: &mut Rig) -> anyhow::Result<()> {
    let site = rig.site().await;
    let bare = baseline(&site, "bare").await;
    let rate =
        Load::new(bare.server.port, SECONDS).run(purchases(&rig.tokens, &["hot".into()], 0)).await.rate_of_only(202);
    rig.results.add(BARE, rate);
    match wrk(&site, &bare.url, rig.tokens.get(0)).await {
        Ok(rate) => rig.results.add(BARE_BY_WRK, rate),
        Err(error) => eprintln!("No comparison with wrk: {error:#}"),
    }
    bare.kill();

    let product = Product::on(site).await;
    product.worker.sale("hot", ORDERS as u64).await;
    product.worker.stop();
    let redis_before = rig.redis_cpu_seconds();
    let accepted = rig.buy(product.port(), "hot", ORDERS).await.rate_of_only(202);
    rig.results.add(ACCEPTED, accepted);
    rig.results.add(REDIS_CPU, (rig.redis_cpu_seconds() - redis_before) * 1e6 / ORDERS as f64);
    let late = purchases(&rig.tokens, &["hot".into()], ORDERS);
    let refusals = Load { max_requests: rig.tokens.count() - ORDERS, ..Load::new(product.port(), SECONDS) };
    rig.results.add(REFUSED, refusals.run(late).await.rate_of_only(409));
    let tokens = rig.tokens.clone();
    let page = Arc::new(move |n, out: &mut _| write_request(out, "GET", "/v1/sales/hot", tokens.get(n), ""));
    rig.results.add(PAGE_READS, Load::new(product.port(), SECONDS).run(page).await.rate_of_only(200));
    product.worker.server.spawn()?;
    rig.results.add(DRAINED, rate_from_first_move(ORDERS as u64, async || product.stored().await).await);
    product.site.check_books().await;
    product.worker.kill();
    rig.results.add(RAW_INSERTS, raw_inserts(&product.sql).await);
    drop(product);

    let product = rig.product().await;
    product.worker.sale("hot", AMPLE_STOCK).await;
    let processes = [&product.gateway.server, &product.worker.server];
    let cpu_before = rig.cpu_seconds(&processes);
    let (report, stored) = product.end_to_end(rig, &["hot".into()], ORDERS).await;
    let cpu = (rig.cpu_seconds(&processes) - cpu_before) * 1e6 / ORDERS as f64;
    rig.results.add(STORED, stored);
    product.site.check_books().await;
    let half_load = Load { per_second: Some(stored / 2.0), ..Load::new(product.port(), SECONDS) };
    let half = half_load.run(purchases(&rig.tokens, &["hot".into()], ORDERS)).await;
    half.rate_of_only(202);
    rig.results.add(HALF_LOAD_P99, half.millis(202, 0.99));
    let figures = [report.rate(202), stored, half.millis(202, 0.5), half.millis(202, 0.99), cpu];
    rig.results.add_design(DOORBUSTER, figures, super::designs::audit_product(rig, &product).await);
    product.worker.stop();
    let alone = half_load.run(purchases(&rig.tokens, &["hot".into()], 2 * ORDERS)).await;
    rig.results.add(HALF_LOAD_ALONE_P99, alone.millis(202, 0.99));
    Ok(())
}

async fn wrk(site: &Site, url: &str, token: &str) -> anyhow::Result<f64> {
    site.write("wrk-request", r#"wrk.method = "POST"; wrk.body = '{"quantity":1}'"#);
    let mut wrk = site.command(servers::install::WRK.find()?);
    wrk.args(["-t1", "-c256", "-d2s", "-s", "wrk-request", "-H", "Content-Type: application/json"]);
    let output = wrk
        .args(["-H", &format!("Authorization: Bearer {token}"), &format!("{url}/v1/sales/hot/orders")])
        .output()
        .await?;
    let text = String::from_utf8(output.stdout)?;
    Ok(text
        .split("Requests/sec:")
        .nth(1)
        .and_then(|rest| rest.split_whitespace().next())
        .context("it printed no rate")?
        .parse()?)
}

/// The worker's own statement, ready made, into an empty copy of its table, and nothing else.
async fn raw_inserts(sql: &Sql) -> f64 {
    let row = |n: usize| {
        format!(
            "(X'{n:032x}',1,1,X'{}',0,1,0,369900,1,1,'2027-01-02 10:00:00.123',1800,'2027-01-02 10:30:00.123')",
            hex::encode(buyer_name(n))
        )
    };
    let columns = "id, sale_no, epoch, buyer_id, variant, quantity, pay_with, unit_amount, status, holds_units, stored_at, pay_within, pay_by";
    let statement = |first| {
        format!(
            "INSERT INTO raw ({columns}) VALUES {}",
            (first..first + ROWS_PER_INSERT).map(row).collect::<Vec<_>>().join(",")
        )
    };
    let statements: Vec<_> = (0..ORDERS).step_by(ROWS_PER_INSERT).map(statement).collect();
    sql.run("CREATE TABLE raw LIKE orders; DROP TABLE orders").await;
    let started = Instant::now();
    for statement in &statements {
        sql.run(statement).await;
    }
    ORDERS as f64 / started.elapsed().as_secs_f64()
}

pub async fn many_sales(rig: &mut Rig) {
    let product = rig.product().await;
    let sales: Vec<_> = (0..1000).map(|sale| format!("s{sale}")).collect();
    super::lifecycle::import(&product.site, &sales).await;
    let (_, stored) = product.end_to_end(rig, &sales, ORDERS / 2).await;
    rig.results.add(MANY_SALES, stored);
    product.site.check_books().await;
}

/// A webhook for every event, and both processes scraped every second.
pub async fn with_notices(rig: &mut Rig) {
    let (mut site, receiver) = (rig.site().await, Receiver::start());
    site.set("WEBHOOKS__SHOP__URL", &receiver.url)
        .set("WEBHOOKS__SHOP__SECRETS", format!("whsec_{}", servers::secret()));
    let product = Product::on(site).await;
    product.worker.sale("hot", AMPLE_STOCK).await;
    let scrape = async {
        loop {
            tokio::join!(
                product.worker.metrics(),
                product.gateway.metrics(),
                tokio::time::sleep(std::time::Duration::from_secs(1))
            );
        }
    };
    let hot = ["hot".into()];
    let (report, stored) =
        tokio::select! { done = product.end_to_end(rig, &hot, ORDERS) => done, never = scrape => never };
    rig.results.add(WITH_NOTICES, stored);
    rig.results.add(NOTICES_SENT, receiver.count() as f64 / report.started.elapsed().as_secs_f64());
}
