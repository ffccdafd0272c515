use std::num::NonZeroU32;

use actix_web::HttpResponse;
use actix_web::web::Path;
use common::domain::{OrderId, Page, Time, check_text};
use common::error::{Result, invalid};
use common::http::{Paging, Query, parse_field};
use common::ledger::{DeadLetter, LetterState, Reason};
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::{Body, Operator};
use crate::ops::dead_letters::{self, LettersDone, Selection, Work};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LettersQuery {
    id: Option<String>,
    sale: Option<String>,
    #[param(inline)]
    reason: Option<Reason>,
    /// `open` if not given.
    #[param(inline)]
    state: Option<LetterState>,
    #[param(inline)]
    since: Option<Time>,
    #[param(inline)]
    until: Option<Time>,
}

/// List dead letters
#[utoipa::path(
    get, path = "/admin/v1/dead-letters", operation_id = "list_dead_letters", params(LettersQuery, Paging),
    responses((status = 200, description = "A page of dead letters", body = Page<DeadLetter>)),
)]
pub async fn list(
    Operator { stores, .. }: Operator,
    Query(query): Query<LettersQuery>,
    Query(paging): Query<Paging>,
) -> Result<HttpResponse> {
    let LettersQuery { id, sale, reason, state, since, until } = query;
    let selection = Selection { ids: Vec::from_iter(parse_field("id", id.as_deref())?), sale, reason, since, until };
    let (after, size) = (paging.cursor()?, paging.size()?);
    Ok(HttpResponse::Ok().json(dead_letters::page(&stores, &selection, state.unwrap_or_default(), after, size).await?))
}

/// Show a dead letter
#[utoipa::path(
    get, path = "/admin/v1/dead-letters/{id}", operation_id = "show_dead_letter", params(("id" = String, Path)),
    responses((status = 200, description = "The dead letter", body = DeadLetter)),
)]
pub async fn show(operator: Operator, id: Path<String>) -> Result<HttpResponse> {
    let id = id.parse().map_err(|problem| invalid("id", problem))?;
    Ok(HttpResponse::Ok().json(dead_letters::find(&operator.stores, id).await?))
}

/// A letter must match all that is given.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LettersRequest {
    ids: Option<Vec<OrderId>>,
    sale: Option<String>,
    reason: Option<Reason>,
    since: Option<Time>,
    until: Option<Time>,
    /// Discarding with no filter needs this.
    all: Option<bool>,
    dry_run: Option<bool>,
    /// For a replay: the most letters in a second.
    #[schema(value_type = Option<u32>, minimum = 1)]
    per_second: Option<NonZeroU32>,
    /// For the replay of one id: the corrected record.
    #[schema(value_type = Option<Object>)]
    payload: Option<Box<RawValue>>,
    /// For a discard: the reason that the order's event gives.
    note: Option<String>,
}

impl LettersRequest {
    fn selection(&self) -> Result<Selection> {
        // An empty list must not come to mean every letter.
        if self.ids.as_ref().is_some_and(Vec::is_empty) {
            return Err(invalid("ids", "must not be empty").into());
        }
        let Self { reason, since, until, .. } = *self;
        Ok(Selection { ids: self.ids.clone().unwrap_or_default(), sale: self.sale.clone(), reason, since, until })
    }

    fn unless_dry<'a>(&self, work: Work<'a>) -> Work<'a> {
        if self.dry_run == Some(true) { Work::Count } else { work }
    }
}

/// Replay open dead letters
#[utoipa::path(
    post, path = "/admin/v1/dead-letters/replay", request_body = Option<LettersRequest>,
    responses((status = 200, description = "What was done", body = LettersDone)),
)]
pub async fn replay(operator: Operator, body: Body) -> Result<HttpResponse> {
    let request: LettersRequest = body.json().await?;
    let (selection, work) = (request.selection()?, request.unless_dry(Work::Replay { per_second: request.per_second }));
    let replay = async move |stores: &_, name: &str| match &request.payload {
        Some(payload) => {
            dead_letters::correct(stores, &selection, payload.get().as_bytes(), request.dry_run == Some(true), name)
                .await
        }
        None => dead_letters::work_on(stores, &selection, work, name, drop).await,
    };
    operator.answer(replay).await
}

/// Discard open dead letters
///
/// Their orders count as cancelled, and their units go on sale again after a stop of a few seconds.
#[utoipa::path(
    post, path = "/admin/v1/dead-letters/discard", request_body = LettersRequest,
    responses((status = 200, description = "What was done", body = LettersDone)),
)]
pub async fn discard(operator: Operator, body: Body) -> Result<HttpResponse> {
    let request: LettersRequest = body.json().await?;
    let selection = request.selection()?;
    request.note.iter().try_for_each(|note| check_text("note", note, 256))?;
    if selection.is_everything() && request.all != Some(true) && request.dry_run != Some(true) {
        return Err(invalid("body", "give a filter, or \"all\": true to discard every open letter").into());
    }
    let discard = async move |stores: &_, name: &str| {
        let work = request.unless_dry(Work::Discard { note: request.note.as_deref() });
        dead_letters::work_on(stores, &selection, work, name, drop).await
    };
    operator.answer(discard).await
}
