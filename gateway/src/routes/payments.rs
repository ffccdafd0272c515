use actix_web::{HttpRequest, HttpResponse};
use common::domain::{Action, Cause, OrderView, Time, check_text};
use common::error::Result;
use common::http::Body;
use common::ledger::Transition;
use serde::Deserialize;
use utoipa::ToSchema;

use super::order_in_path;
use crate::app::App;
use crate::auth::{Caller, Shop};

type SmallBody = Body<2048>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Confirmation {
    /// The payment's id at the provider, or the id of the debit of points.
    #[schema(min_length = 1, max_length = 128)]
    payment_ref: String,
    reason: Option<String>,
}

/// Confirm a payment
///
/// A payment for an order that has ended or is paid already is refused, and raises `order.refund_due`.
#[utoipa::path(
    post, path = "/v1/orders/{id}/confirm", security(("shop" = [])), params(("id" = String, Path)),
    request_body = Confirmation, responses((status = 200, description = "The order", body = OrderView)),
)]
pub async fn confirm(Shop(shop): Shop, request: HttpRequest, body: SmallBody) -> Result<HttpResponse> {
    let Confirmation { payment_ref, reason } = body.json().await?;
    check_text("payment_ref", &payment_ref, 128)?;
    change(&request, shop, Action::Confirm { payment_ref }, reason, "payment").await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Extension {
    pay_by: Time,
    reason: Option<String>,
}

/// Extend the time to pay
///
/// A time that is not later than the order's `pay_by` changes nothing.
#[utoipa::path(
    post, path = "/v1/orders/{id}/extend", security(("shop" = [])), params(("id" = String, Path)),
    request_body = Extension, responses((status = 200, description = "The order", body = OrderView)),
)]
pub async fn extend(Shop(shop): Shop, request: HttpRequest, body: SmallBody) -> Result<HttpResponse> {
    let Extension { pay_by, reason } = body.json().await?;
    change(&request, shop, Action::Extend { pay_by }, reason, "more time to pay").await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Cancellation {
    reason: Option<String>,
}

/// Cancel an unpaid order
#[utoipa::path(
    post, path = "/v1/orders/{id}/cancel", security(("buyer" = []), ("shop" = [])), params(("id" = String, Path)),
    request_body = Option<Cancellation>, responses((status = 200, description = "The order", body = OrderView)),
)]
pub async fn cancel(caller: Caller, request: HttpRequest, body: SmallBody) -> Result<HttpResponse> {
    let Cancellation { reason } = body.json().await?;
    change(&request, caller, Action::Cancel, reason, "cancelled on request").await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Refund {
    /// Whether the units go on sale again; they do not if this is not given.
    restock: Option<bool>,
    reason: Option<String>,
}

/// Record the refund of a paid order
#[utoipa::path(
    post, path = "/v1/orders/{id}/refund", security(("shop" = [])), params(("id" = String, Path)),
    request_body = Option<Refund>, responses((status = 200, description = "The order", body = OrderView)),
)]
pub async fn refund(Shop(shop): Shop, request: HttpRequest, body: SmallBody) -> Result<HttpResponse> {
    let Refund { restock, reason } = body.json().await?;
    let restock = restock.unwrap_or(false);
    let usual_reason = if restock { "refund with restock" } else { "refund without restock" };
    change(&request, shop, Action::Refund { restock }, reason, usual_reason).await
}

async fn change(
    request: &HttpRequest,
    caller: Caller,
    action: Action,
    reason: Option<String>,
    usual_reason: &str,
) -> Result<HttpResponse> {
    reason.iter().try_for_each(|reason| check_text("reason", reason, 256))?;
    let cause = Cause::new(caller.actor(), reason.unwrap_or_else(|| usual_reason.into()));
    let transition = Transition { id: order_in_path(request)?, action, cause, owner: caller.buyer.clone() };
    Ok(HttpResponse::Ok().json(App::of(request).orders.change(transition, &caller).await?.view()))
}
