use actix_web::HttpResponse;
use common::domain::{Event, EventView, Page, page_size};
use common::error::{Code, Result};
use common::http::{Query, parse_field};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::app::App;
use crate::auth::Shop;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    /// The `next` of the last page, or an event's `id`. Without it the feed starts at its beginning.
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

/// Every change of every order
///
/// The feed has no end, so `next` is always set. An empty page means that there is nothing new yet.
#[utoipa::path(
    get, path = "/v1/events", operation_id = "list_events", security(("shop" = [])), params(EventsQuery),
    responses((status = 200, description = "A page of events", body = Page<EventView>)),
)]
pub async fn list(app: App, Shop(shop): Shop, Query(query): Query<EventsQuery>) -> Result<HttpResponse> {
    if shop.buyer.is_some() {
        return Err(Code::Forbidden.because("X-Buyer-Id: the feed has every buyer's orders").into());
    }
    let (size, after) = (page_size(query.limit)?, parse_field("after", query.after.as_deref())?);
    let (ledger, _turn) = app.orders.list_reader().await?;
    let (data, next) = ledger.events(after.unwrap_or_default(), size, &[]).await?;
    Ok(HttpResponse::Ok().json(Page { data, next: Some(next.to_string()) }.map(Event::view)))
}
