use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::LOCATION;
use actix_web::web::Path;
use common::domain::{Page, SalePatch, SaleSpec, SaleState};
use common::error::Result;
use common::http::{Paging, Query};
use common::ledger::SaleFilter;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{Body, Operator};
use crate::ops::audit::Audit;
use crate::ops::overview::{self, Activity, SaleOverview};
use crate::ops::pause::{Switched, Target};
use crate::ops::{self, sales};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SalesQuery {
    group: Option<String>,
    #[param(inline)]
    state: Option<SaleState>,
    /// Whether to list archived sales too.
    archived: Option<bool>,
}

/// List sales
#[utoipa::path(
    get, path = "/admin/v1/sales", operation_id = "list_sales", params(SalesQuery, Paging),
    responses((status = 200, description = "A page of sales", body = Page<SaleOverview>)),
)]
pub async fn list(
    operator: Operator,
    Query(query): Query<SalesQuery>,
    Query(paging): Query<Paging>,
) -> Result<HttpResponse> {
    let filter = SaleFilter { group: query.group, with_archived: query.archived.unwrap_or(false) };
    let after = paging.cursor()?;
    Ok(HttpResponse::Ok().json(overview::sale_page(&operator.stores, &filter, query.state, after, paging.limit).await?))
}

/// Create a sale
#[utoipa::path(
    post, path = "/admin/v1/sales", request_body = SaleSpec,
    responses(
        (status = 201, description = "It is created and loaded", body = SaleOverview),
        (status = 200, description = "The very same sale exists already", body = SaleOverview),
    ),
)]
pub async fn create(operator: Operator, body: Body) -> Result<HttpResponse> {
    let spec: SaleSpec = body.json().await?;
    let create = async move |stores: &_, name: &str| {
        Ok((sales::create(stores, &spec, name).await?, overview::sale(stores, &spec.id).await?))
    };
    let (is_new, sale) = operator.run(create).await?;
    let mut response = HttpResponse::build(if is_new { StatusCode::CREATED } else { StatusCode::OK });
    Ok(response.insert_header((LOCATION, format!("/admin/v1/sales/{}", sale.sale.id))).json(sale))
}

/// Show a sale
#[utoipa::path(
    get, path = "/admin/v1/sales/{sale}", operation_id = "show_sale", params(("sale" = String, Path)),
    responses((status = 200, description = "The sale", body = SaleOverview)),
)]
pub async fn show(operator: Operator, id: Path<String>) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().json(overview::sale(&operator.stores, &id).await?))
}

/// Edit a sale
///
/// Any field of its creation except `id`, `sku`, `currency`, `stock` and `variants`. Accepted orders keep their terms.
#[utoipa::path(
    patch, path = "/admin/v1/sales/{sale}", params(("sale" = String, Path)), request_body = SalePatch,
    responses((status = 200, description = "The sale", body = SaleOverview)),
)]
pub async fn edit(operator: Operator, id: Path<String>, body: Body) -> Result<HttpResponse> {
    let patch: SalePatch = body.json().await?;
    operator.answer(async move |stores, name| sales::edit(stores, &id, &patch, name).await).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Restock {
    delta: i64,
    variant: Option<String>,
}

/// Add or remove stock
///
/// Removing stops the sale for a few seconds. Each request counts, so look at the stock before repeating one.
#[utoipa::path(
    post, path = "/admin/v1/sales/{sale}/restock", params(("sale" = String, Path)), request_body = Restock,
    responses((status = 200, description = "The sale", body = SaleOverview)),
)]
pub async fn restock(operator: Operator, id: Path<String>, body: Body) -> Result<HttpResponse> {
    let Restock { delta, variant } = body.json().await?;
    operator.answer(async move |stores, name| sales::restock(stores, &id, variant.as_deref(), delta, name).await).await
}

/// Pause a sale
///
/// It works while MySQL is down.
#[utoipa::path(
    post, path = "/admin/v1/sales/{sale}/pause", params(("sale" = String, Path)),
    responses((status = 200, description = "It is paused", body = Switched)),
)]
pub async fn pause(operator: Operator, id: Path<String>) -> Result<HttpResponse> {
    operator
        .answer(async move |stores, name| ops::pause::pause(stores, &Target::Sale(id.into_inner()), name).await)
        .await
}

/// Resume a sale
#[utoipa::path(
    post, path = "/admin/v1/sales/{sale}/resume", params(("sale" = String, Path)),
    responses((status = 200, description = "It is resumed", body = Switched)),
)]
pub async fn resume(operator: Operator, id: Path<String>) -> Result<HttpResponse> {
    operator
        .answer(async move |stores, name| ops::pause::resume(stores, &Target::Sale(id.into_inner()), name).await)
        .await
}

/// Pause every sale of a group
#[utoipa::path(
    post, path = "/admin/v1/groups/{group}/pause", params(("group" = String, Path)),
    responses((status = 200, description = "They are paused", body = Switched)),
)]
pub async fn pause_group(operator: Operator, group: Path<String>) -> Result<HttpResponse> {
    operator
        .answer(async move |stores, name| ops::pause::pause(stores, &Target::Group(group.into_inner()), name).await)
        .await
}

/// Resume every sale of a group
#[utoipa::path(
    post, path = "/admin/v1/groups/{group}/resume", params(("group" = String, Path)),
    responses((status = 200, description = "They are resumed", body = Switched)),
)]
pub async fn resume_group(operator: Operator, group: Path<String>) -> Result<HttpResponse> {
    operator
        .answer(async move |stores, name| ops::pause::resume(stores, &Target::Group(group.into_inner()), name).await)
        .await
}

/// Check the three stores against each other
#[utoipa::path(
    get, path = "/admin/v1/sales/{sale}/audit", params(("sale" = String, Path)),
    responses((status = 200, description = "The audit", body = Audit)),
)]
pub async fn audit(Operator { stores, .. }: Operator, id: Path<String>) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().json(ops::audit::audit(&stores, stores.ledger.sale(&id).await?.head.number).await?))
}

/// Rebuild the sale if its audit finds a fault
#[utoipa::path(
    post, path = "/admin/v1/sales/{sale}/repair", params(("sale" = String, Path)),
    responses((status = 200, description = "The audit afterwards", body = Audit)),
)]
pub async fn repair(operator: Operator, id: Path<String>) -> Result<HttpResponse> {
    operator
        .answer(async move |stores, name| {
            ops::audit::repair(stores, stores.ledger.sale(&id).await?.head.number, name).await
        })
        .await
}

/// Orders over time
#[utoipa::path(
    get, path = "/admin/v1/sales/{sale}/activity", params(("sale" = String, Path)),
    responses((status = 200, description = "The counts", body = Activity)),
)]
pub async fn activity(operator: Operator, id: Path<String>) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().json(overview::activity(&operator.stores, &id).await?))
}
