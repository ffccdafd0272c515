use actix_web::{HttpRequest, HttpResponse};
use common::error::{Code, Result};

use super::sale_in_path;
use crate::app::App;
use crate::auth::Buyer;
use crate::room::{self, Place};

/// Join the waiting room
///
/// Joining again keeps the place. A sale without a waiting room admits everybody.
#[utoipa::path(
    post, path = "/v1/sales/{sale}/queue", security(("buyer" = []), ("shop" = [])), params(("sale" = String, Path)),
    responses((status = 200, description = "The buyer's place", body = Place)),
)]
pub async fn join(app: App, Buyer(buyer): Buyer, request: HttpRequest) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().json(room::visit(&app, &sale_in_path(&app, &request).await?, buyer, true).await?))
}

/// Poll the waiting room
#[utoipa::path(
    get, path = "/v1/sales/{sale}/queue", security(("buyer" = []), ("shop" = [])), params(("sale" = String, Path)),
    responses((status = 200, description = "The buyer's place", body = Place)),
)]
pub async fn poll(app: App, Buyer(buyer): Buyer, request: HttpRequest) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().json(room::visit(&app, &sale_in_path(&app, &request).await?, buyer, false).await?))
}

/// Get a proof-of-work challenge
#[utoipa::path(
    get, path = "/v1/sales/{sale}/challenge", security(("buyer" = []), ("shop" = [])), params(("sale" = String, Path)),
    responses((status = 200, description = "An ALTCHA challenge", body = Object)),
)]
pub async fn challenge(app: App, Buyer(buyer): Buyer, request: HttpRequest) -> Result<HttpResponse> {
    let listing = sale_in_path(&app, &request).await?;
    let challenge = app.catalogue.sale(&listing).await?.view.challenge;
    let challenge = challenge.ok_or_else(|| Code::NotFound.because("this sale has no challenge"))?;
    Ok(HttpResponse::Ok().json(app.challenges.create(listing, buyer, challenge).await?))
}
