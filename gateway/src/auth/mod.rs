//! Who is calling. A handler's signature says who may.

mod jwks;
mod tokens;

use actix_web::{FromRequest, HttpRequest, dev};
use common::domain::BuyerId;
use common::error::{Code, Error, Result, invalid};
use common::http::bearer;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

pub use self::tokens::Authenticator;
use crate::app::App;

/// A buyer, the shop, or the shop acting for a buyer.
pub struct Caller {
    pub is_shop: bool,
    pub buyer: Option<BuyerId>,
}

/// A buyer, or the shop acting for one.
pub struct Buyer(pub BuyerId);

/// The shop's backend. If it names a buyer, it reaches only that buyer's orders.
pub struct Shop(pub Caller);

impl Caller {
    async fn identify(request: HttpRequest) -> Result<Self> {
        let (app, headers) = (App::of(&request), request.headers());
        let credential =
            bearer(headers).ok_or_else(|| Code::Unauthorized.because("Authorization: needs a bearer token"))?;
        let named =
            headers.get("x-buyer-id").map(|id| str::from_utf8(id.as_bytes()).unwrap_or_default().parse::<BuyerId>());
        let named = named.transpose().map_err(|problem| invalid("X-Buyer-Id", problem))?;
        if app.auth.is_service_key(credential) {
            return Ok(Self { is_shop: true, buyer: named });
        }
        let buyer = app.auth.buyer_of(credential).await?;
        if named.is_some_and(|named| named != buyer) {
            return Err(Code::Forbidden.because("X-Buyer-Id: only a service key may act for a buyer").into());
        }
        app.limits.check_buyer(&buyer)?;
        Ok(Self { is_shop: false, buyer: Some(buyer) })
    }

    pub fn may_see(&self, owner: &BuyerId) -> bool {
        self.buyer.as_ref().is_none_or(|buyer| buyer == owner)
    }

    pub fn actor(&self) -> &'static str {
        if self.is_shop { "shop" } else { "buyer" }
    }
}

macro_rules! extractor {
    ($who:ty, $identify:expr) => {
        impl FromRequest for $who {
            type Error = Error;
            type Future = LocalBoxFuture<'static, Result<Self>>;

            fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
                $identify(request.clone()).boxed_local()
            }
        }
    };
}

extractor!(Caller, Caller::identify);

extractor!(Buyer, async |request: HttpRequest| {
    let Caller { is_shop, buyer } = Caller::identify(request.clone()).await?;
    let buyer = buyer.ok_or_else(|| invalid("X-Buyer-Id", "is required with a service key"))?;
    if is_shop {
        App::of(&request).limits.check_buyer(&buyer)?;
    }
    Ok(Buyer(buyer))
});

extractor!(Shop, async |request| match Caller::identify(request).await? {
    caller if caller.is_shop => Ok(Shop(caller)),
    _ => Err(Code::Forbidden.because("only the shop's service key may do this").into()),
});
