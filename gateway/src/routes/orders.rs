use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse};
use common::domain::{OrderView, Page, Status, StoredOrder};
use common::error::Result;
use common::http::{Paging, Query};
use common::ledger::OrderFilter;
use serde::Deserialize;
use utoipa::IntoParams;

use super::order_in_path;
use crate::app::App;
use crate::auth::{Buyer, Caller};

const MAX_WAIT_SECONDS: u32 = 30;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OrderQuery {
    /// Seconds to hold the answer while the order is queued. More than 30 count as 30.
    wait: Option<u32>,
}

/// Show an order
#[utoipa::path(
    get, path = "/v1/orders/{id}", operation_id = "show_order", security(("buyer" = []), ("shop" = [])),
    params(("id" = String, Path), OrderQuery),
    responses((status = 200, description = "The order", body = OrderView)),
)]
pub async fn show(
    app: App,
    caller: Caller,
    request: HttpRequest,
    Query(query): Query<OrderQuery>,
) -> Result<HttpResponse> {
    let wait = Duration::from_secs(query.wait.unwrap_or(0).min(MAX_WAIT_SECONDS).into());
    Ok(HttpResponse::Ok().json(app.orders.get(order_in_path(&request)?, &caller, wait).await?.view()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OrdersQuery {
    #[param(inline)]
    status: Option<Status>,
}

/// List the buyer's stored orders
///
/// The newest sale comes first, and within a sale the newest order.
#[utoipa::path(
    get, path = "/v1/orders", operation_id = "list_orders", security(("buyer" = []), ("shop" = [])), params(OrdersQuery, Paging),
    responses((status = 200, description = "A page of orders", body = Page<OrderView>)),
)]
pub async fn list(
    app: App,
    Buyer(buyer): Buyer,
    Query(query): Query<OrdersQuery>,
    Query(paging): Query<Paging>,
) -> Result<HttpResponse> {
    let (size, after) = (paging.size()?, paging.cursor()?);
    let filter = OrderFilter { buyer: Some(buyer), status: query.status, newest_first: true, ..OrderFilter::default() };
    let (ledger, _turn) = app.orders.list_reader().await?;
    let page = ledger.order_page(&filter, after, size).await?;
    Ok(HttpResponse::Ok().json(page.map(StoredOrder::view)))
}
