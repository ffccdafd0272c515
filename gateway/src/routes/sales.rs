use actix_web::http::header::{CACHE_CONTROL, ContentType, HeaderName, HeaderValue};
use actix_web::{HttpRequest, HttpResponse};
use common::domain::{Page, SaleState, SaleView, Time};
use common::error::Result;
use common::http::{Paging, Query};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::sale_in_path;
use crate::app::App;

const FOR_A_SECOND: (HeaderName, HeaderValue) = (CACHE_CONTROL, HeaderValue::from_static("public, max-age=1"));

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SalesQuery {
    group: Option<String>,
    #[param(inline)]
    state: Option<SaleState>,
}

/// List sales
///
/// In the order of their creation, until they are archived.
#[utoipa::path(
    get, path = "/v1/sales", operation_id = "list_sales", params(SalesQuery, Paging),
    responses((status = 200, description = "A page of sales", body = Page<SaleView>)),
)]
pub async fn list(app: App, Query(query): Query<SalesQuery>, Query(paging): Query<Paging>) -> Result<HttpResponse> {
    let (size, after) = (paging.size()?, paging.cursor::<u32>()?);
    let sales = app.catalogue.sales().await?;
    let wanted = sales.iter().filter(|sale| {
        Some(sale.number) > after
            && query.state.is_none_or(|state| state == sale.view.state)
            && (query.group.is_none() || query.group == sale.view.group)
    });
    let page = Page::of(wanted.take(size as usize + 1).collect(), size, |sale| sale.number.to_string());
    Ok(HttpResponse::Ok().insert_header(FOR_A_SECOND).json(page.map(|sale| &sale.view)))
}

/// Show a sale
#[utoipa::path(
    get, path = "/v1/sales/{sale}", operation_id = "show_sale", params(("sale" = String, Path)),
    responses((status = 200, description = "The sale", body = SaleView)),
)]
pub async fn show(app: App, request: HttpRequest) -> Result<HttpResponse> {
    let page = app.catalogue.sale(&*sale_in_path(&app, &request).await?).await?;
    Ok(HttpResponse::Ok().insert_header(FOR_A_SECOND).insert_header(ContentType::json()).body(page.json.clone()))
}

#[derive(Serialize, ToSchema)]
struct Clock {
    now: Time,
    unix_ms: u64,
}

/// The clock that opens sales
#[utoipa::path(get, path = "/v1/time", responses((status = 200, description = "The time", body = Clock)))]
pub async fn time(app: App) -> Result<HttpResponse> {
    let now = app.catalogue.now().await?;
    Ok(HttpResponse::Ok().json(Clock { now, unix_ms: now.millis() }))
}
