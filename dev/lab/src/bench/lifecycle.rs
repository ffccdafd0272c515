//! What happens to orders after they are stored, and importing sales.

use std::sync::Arc;
use std::time::Instant;

use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::measures::*;
use super::rig::{AMPLE_STOCK, Rig};
use crate::load::{Load, write_request};
use crate::site::Site;

const ORDERS: usize = 100_000;

pub async fn run(rig: &mut Rig) {
    let product = rig.product().await;
    product.worker.sale("hot", AMPLE_STOCK).await;
    product.end_to_end(rig, &["hot".into()], ORDERS).await;
    // People do not pay in the order in which they bought.
    let mut ids = product.sql.live_orders("hot").await;
    ids.shuffle(&mut rand::rngs::StdRng::seed_from_u64(1));
    let ids = Arc::new(ids);

    for (measure, method, action, first, count) in [
        (STATUS_READS, "GET", "", 0, ORDERS),
        (CONFIRMS, "POST", "/confirm", 0, ORDERS / 2),
        (CANCELS, "POST", "/cancel", ORDERS / 2, ORDERS / 2),
    ] {
        let (ids, key) = (ids.clone(), product.gateway.service_key.clone());
        let request = move |n: usize, out: &mut _| {
            let body = if action == "/confirm" { format!(r#"{{"payment_ref":"pay-{n}"}}"#) } else { String::new() };
            write_request(out, method, &format!("/v1/orders/{}{action}", ids[first + n]), &key, &body);
        };
        rig.results.add(measure, Load::counted(product.port(), count).run(Arc::new(request)).await.rate_of_only(200));
    }
    assert_eq!(product.site.check_books().await["hot"]["paid"], ORDERS / 2);

    let (sales, started): (Vec<_>, _) = ((0..1000).map(|sale| format!("s{sale}")).collect(), Instant::now());
    import(&product.site, &sales).await;
    rig.results.add(IMPORTED, sales.len() as f64 / started.elapsed().as_secs_f64());
}

pub async fn import(site: &Site, sales: &[String]) {
    let rows: String = sales.iter().map(|id| format!("{id},Sale {id},3699.00,CNY,100000,2020-01-01 10:00\n")).collect();
    site.write("sales.csv", format!("id,title,price,currency,stock,starts_at\n{rows}"));
    site.cli("sale import sales.csv --timezone Asia/Shanghai --yes").await;
}
