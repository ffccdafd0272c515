use actix_web::HttpResponse;
use actix_web::web::Path;
use common::domain::{BuyerId, Event, EventView, OrderId, OrderView, Page, Status, StoredOrder, check_text};
use common::error::{Result, order_not_found};
use common::http::{Paging, Query, parse_field};
use common::ledger::OrderFilter;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Body, Operator};
use crate::ops::buyers::{self, Banned};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OrdersQuery {
    buyer_id: Option<String>,
    #[param(inline)]
    status: Option<Status>,
    newest_first: Option<bool>,
}

async fn page(operator: &Operator, sale: Option<u32>, query: OrdersQuery, paging: Paging) -> Result<HttpResponse> {
    let (buyer, newest_first) =
        (parse_field("buyer_id", query.buyer_id.as_deref())?, query.newest_first.unwrap_or(false));
    let filter = OrderFilter { sale, buyer, status: query.status, newest_first, unit_price: None };
    let page = operator.stores.ledger.order_page(&filter, paging.cursor()?, paging.size()?).await?;
    Ok(HttpResponse::Ok().json(page.map(StoredOrder::view)))
}

/// List a sale's stored orders
#[utoipa::path(
    get, path = "/admin/v1/sales/{sale}/orders", operation_id = "list_sale_orders", params(("sale" = String, Path), OrdersQuery, Paging),
    responses((status = 200, description = "A page of orders", body = Page<OrderView>)),
)]
pub async fn of_sale(
    operator: Operator,
    id: Path<String>,
    Query(query): Query<OrdersQuery>,
    Query(paging): Query<Paging>,
) -> Result<HttpResponse> {
    page(&operator, Some(operator.stores.ledger.sale(&id).await?.head.number), query, paging).await
}

/// List stored orders of all sales
#[utoipa::path(
    get, path = "/admin/v1/orders", operation_id = "list_orders", params(OrdersQuery, Paging),
    responses((status = 200, description = "A page of orders", body = Page<OrderView>)),
)]
pub async fn list(
    operator: Operator,
    Query(query): Query<OrdersQuery>,
    Query(paging): Query<Paging>,
) -> Result<HttpResponse> {
    page(&operator, None, query, paging).await
}

#[derive(Serialize, ToSchema)]
struct OrderHistory<'a> {
    order: OrderView<'a>,
    history: Vec<EventView<'a>>,
}

/// Show a stored order and its history
#[utoipa::path(
    get, path = "/admin/v1/orders/{id}", operation_id = "show_order", params(("id" = String, Path)),
    responses((status = 200, description = "The order", body = OrderHistory)),
)]
pub async fn show(Operator { stores, .. }: Operator, id: Path<String>) -> Result<HttpResponse> {
    let id: OrderId = id.parse().map_err(|_| order_not_found())?;
    let order = stores.ledger.orders_by_id(&[id]).await?.remove(&id).ok_or_else(order_not_found)?;
    let history = stores.ledger.history(&order).await?;
    Ok(HttpResponse::Ok()
        .json(OrderHistory { order: order.view(), history: history.iter().map(Event::view).collect() }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BuyerList {
    buyers: Vec<BuyerId>,
    reason: Option<String>,
}

async fn set_bans(operator: Operator, body: Body, banned: bool) -> Result<HttpResponse> {
    let BuyerList { buyers, reason } = body.json().await?;
    reason.iter().try_for_each(|reason| check_text("reason", reason, 256))?;
    operator
        .answer(async move |stores, name| buyers::set_bans(stores, &buyers, banned, name, reason.as_deref()).await)
        .await
}

/// Ban buyers
///
/// Their existing orders stay.
#[utoipa::path(
    post, path = "/admin/v1/buyers/ban", request_body = BuyerList,
    responses((status = 200, description = "They are banned", body = Banned)),
)]
pub async fn ban(operator: Operator, body: Body) -> Result<HttpResponse> {
    set_bans(operator, body, true).await
}

/// Lift bans
#[utoipa::path(
    post, path = "/admin/v1/buyers/unban", request_body = BuyerList,
    responses((status = 200, description = "They may buy again", body = Banned)),
)]
pub async fn unban(operator: Operator, body: Body) -> Result<HttpResponse> {
    set_bans(operator, body, false).await
}
