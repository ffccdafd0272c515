use std::time::Duration;

use actix_web::web::Data;
use actix_web::{FromRequest, HttpRequest, HttpResponse, dev};
use common::domain::check_text;
use common::error::{Code, Error, Result};
use common::http::bearer;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;

use crate::loops::Loops;
use crate::stores::Stores;

const START_PATIENCE: Duration = Duration::from_secs(20);

/// Somebody with an admin key. It is the only way for a handler to reach the stores.
pub struct Operator {
    pub name: String,
    pub stores: Stores,
}

impl FromRequest for Operator {
    type Error = Error;
    type Future = LocalBoxFuture<'static, Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        Self::identify(request.clone()).boxed_local()
    }
}

impl Operator {
    async fn identify(request: HttpRequest) -> Result<Self> {
        let stores = request.app_data::<Data<Stores>>().expect("the server registers it").get_ref().clone();
        let key = bearer(request.headers())
            .and_then(|offered| stores.settings.auth.admin_keys.iter().position(|key| key.matches(offered)));
        let key =
            key.ok_or_else(|| Code::Unauthorized.because("Authorization: needs an admin key as its bearer token"))?;
        let name = match request.headers().get("x-operator") {
            Some(name) => str::from_utf8(name.as_bytes()).unwrap_or_default().to_owned(),
            None => format!("admin-key-{}", key + 1),
        };
        check_text("X-Operator", &name, 64)?;
        // A worker that starts while MySQL is away must still be able to pause a sale.
        if !request.path().ends_with("/pause") {
            let started = request.app_data::<Data<Loops>>().expect("the server registers it").started.cancelled();
            tokio::time::timeout(START_PATIENCE, started)
                .await
                .map_err(|_| Code::Unavailable.because("the worker is starting"))?;
        }
        Ok(Self { name, stores })
    }

    /// Runs the action to its end even if the caller hangs up.
    pub async fn run<T: 'static>(self, action: impl AsyncFnOnce(&Stores, &str) -> Result<T> + 'static) -> Result<T> {
        let done = actix_web::rt::spawn(async move { action(&self.stores, &self.name).await }).await;
        done.unwrap_or_else(|_| Err(Code::OutcomeUnknown.because("the worker is stopping").into()))
    }

    pub async fn answer<T: Serialize + 'static>(
        self,
        action: impl AsyncFnOnce(&Stores, &str) -> Result<T> + 'static,
    ) -> Result<HttpResponse> {
        Ok(HttpResponse::Ok().json(self.run(action).await?))
    }
}
