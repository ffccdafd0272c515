use actix_web::HttpResponse;
use actix_web::web::Data;
use common::domain::{Page, Time};
use common::error::{Code, Result};
use common::http::{Paging, Query, ok};
use common::ledger::{OperatorAction, Retry};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use super::{Body, Operator};
use crate::loops::Loops;
use crate::ops::notices::Redelivery;
use crate::ops::overview::{self, Pipeline};
use crate::ops::{self};
use crate::stores::Stores;

/// Consumer lag and open dead letters
#[utoipa::path(get, path = "/admin/v1/pipeline", responses((status = 200, description = "The pipeline", body = Pipeline)))]
pub async fn status(operator: Operator) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().json(overview::pipeline(&operator.stores).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ActionsQuery {
    sale: Option<String>,
}

/// What operators did, newest first
#[utoipa::path(
    get, path = "/admin/v1/actions", params(ActionsQuery, Paging),
    responses((status = 200, description = "A page of actions", body = Page<OperatorAction>)),
)]
pub async fn actions(
    Operator { stores, .. }: Operator,
    Query(query): Query<ActionsQuery>,
    Query(paging): Query<Paging>,
) -> Result<HttpResponse> {
    let (size, sale) = (paging.size()?, ops::sale_number(&stores, query.sale.as_deref()).await?);
    let actions = stores.ledger.actions(sale, paging.cursor()?, size + 1).await?;
    Ok(HttpResponse::Ok().json(Page::of(actions, size, |last| last.id.to_string())))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct NoticesQuery {
    receiver: Option<String>,
}

/// Notices that have not been delivered
#[utoipa::path(
    get, path = "/admin/v1/notices", params(NoticesQuery, Paging),
    responses((status = 200, description = "A page of notices", body = Page<Retry>)),
)]
pub async fn notices(
    operator: Operator,
    Query(query): Query<NoticesQuery>,
    Query(paging): Query<Paging>,
) -> Result<HttpResponse> {
    let page =
        ops::notices::failed(&operator.stores, query.receiver.as_deref(), paging.after.as_deref(), paging.size()?);
    Ok(HttpResponse::Ok().json(page.await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RedeliveryRequest {
    /// `email`, or a webhook's name.
    receiver: String,
    /// Also send every event from this time on again.
    since: Option<Time>,
}

/// Send a receiver's undelivered notices now
#[utoipa::path(
    post, path = "/admin/v1/notices/redeliver", request_body = RedeliveryRequest,
    responses((status = 200, description = "They are due", body = Redelivery)),
)]
pub async fn redeliver(operator: Operator, body: Body) -> Result<HttpResponse> {
    let RedeliveryRequest { receiver, since } = body.json().await?;
    operator.answer(async move |stores, name| ops::notices::redeliver(stores, &receiver, since, name).await).await
}

/// Whether every loop is turning
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "They are", body = Object)))]
pub async fn alive(loops: Data<Loops>) -> Result<HttpResponse> {
    match &loops.stuck()[..] {
        [] => Ok(ok()),
        stuck => Err(Code::Unavailable.because(format!("stuck: {}", stuck.join(", "))).into()),
    }
}

/// Whether the worker has started and reaches Redis and Kafka
///
/// MySQL is left out, so that the admin API stays reachable for a pause while MySQL is down.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, description = "It does", body = Object)))]
pub async fn ready(stores: Data<Stores>, loops: Data<Loops>) -> Result<HttpResponse> {
    if !loops.started.is_cancelled() || loops.stopping.is_cancelled() {
        return Err(Code::Unavailable.because("the worker is starting or stopping").into());
    }
    stores.directory().require_lease().await?;
    Ok(stores.stock.time().await.map(|_| ok())?)
}
