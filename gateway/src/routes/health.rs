use actix_web::HttpResponse;
use common::error::{Code, Result};
use common::http::ok;

use crate::app::App;

/// Whether the process answers
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "It does", body = Object)))]
pub async fn alive() -> HttpResponse {
    ok()
}

/// Whether it can sell
///
/// That takes Redis and Kafka, and not MySQL.
#[utoipa::path(get, path = "/readyz", responses((status = 200, description = "It can", body = Object)))]
pub async fn ready(app: App) -> Result<HttpResponse> {
    if app.stopping.is_cancelled() {
        return Err(Code::Unavailable.because("the gateway is stopping").into());
    }
    app.directory.require_lease().await?;
    app.catalogue.now().await.map(|_| ok())
}
