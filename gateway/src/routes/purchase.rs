use std::time::SystemTime;

use actix_web::http::header::LOCATION;
use actix_web::{HttpRequest, HttpResponse};
use common::domain::{BuyerId, Extras, Metadata, OrderView, PayWith, Product, Wish};
use common::error::{Refusal, Result, invalid};
use common::http::Body;
use common::journal::Listing;
use common::stock::Purchase;
use common::trace::{Kind, Span};
use serde::Deserialize;
use utoipa::ToSchema;

use super::sale_in_path;
use crate::app::App;
use crate::auth::Buyer;
use crate::{challenge, pass, purchases};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PurchaseRequest {
    /// 1 if not given.
    #[schema(minimum = 1)]
    quantity: Option<u32>,
    /// Required where the sale has several.
    variant: Option<String>,
    pay_with: Option<PayWith>,
    /// The price that the buyer saw, in money or in points. If it has changed, nothing is bought.
    expected_unit_price: Option<String>,
    email: Option<String>,
    metadata: Option<Metadata>,
}

/// Buy
///
/// A 202 is kept whatever fails afterwards. After a 503 or no answer, send the same request again.
#[utoipa::path(
    post, path = "/v1/sales/{sale}/orders", security(("buyer" = []), ("shop" = [])),
    params(
        ("sale" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "1 to 255 bytes"),
        ("X-Buyer-Id" = Option<String>, Header, description = "With a service key"),
        ("X-Sale-Pass" = Option<String>, Header, description = "Where the sale has a waiting room"),
        ("X-Sale-Proof" = Option<String>, Header, description = "Where the sale has a challenge: the ALTCHA payload"),
    ),
    request_body = Option<PurchaseRequest>,
    responses((status = 202, description = "Accepted", body = OrderView, headers(("Location" = String)))),
)]
pub async fn buy(app: App, Buyer(buyer): Buyer, request: HttpRequest, body: Body<4096>) -> Result<HttpResponse> {
    let traceparent = header(&request, "traceparent");
    let span = traceparent.and_then(|parent| Span::continuing(parent, "purchase", Kind::Request, SystemTime::now()));
    let body: PurchaseRequest = body.json().await?;
    let listing = sale_in_path(&app, &request).await?;
    let purchase = body.purchase(&app, &request, &listing, buyer, span.as_ref())?;
    let order = purchases::buy(&app, &listing, purchase).await?;
    span.inspect(|span| span.note("order.id", order.id));
    let location = order.id.with_hex(|id| ["/v1/orders/", id].concat());
    Ok(HttpResponse::Accepted().insert_header((LOCATION, location)).json(order.queued_view(&listing.product)))
}

fn header<'a>(request: &'a HttpRequest, name: &'static str) -> Option<&'a str> {
    // Bytes that are not text count as an empty header, which no check accepts.
    request.headers().get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap_or_default())
}

impl PurchaseRequest {
    fn purchase(
        self,
        app: &App,
        request: &HttpRequest,
        listing: &Listing,
        buyer_id: BuyerId,
        span: Option<&Span>,
    ) -> Result<Purchase, Refusal> {
        let (product, pay_with) = (&listing.product, self.pay_with.unwrap_or_default());
        let quantity = Some(self.quantity.unwrap_or(1)).filter(|quantity| *quantity > 0);
        let extras = Extras {
            idempotency_key: header(request, "idempotency-key").map(String::from),
            email: self.email,
            metadata: self.metadata,
            traceparent: span.and_then(Span::traceparent),
        };
        extras.check()?;
        let wish = Wish {
            quantity: quantity.ok_or_else(|| invalid("quantity", "must be at least 1"))?,
            variant: product.variant_named(self.variant.as_deref())?,
            buyer_id,
            pay_with,
            extras,
        };
        Ok(Purchase {
            expected_amount: self.expected_unit_price.map(|price| amount(&price, pay_with, product)).transpose()?,
            banned: app.directory.is_banned(&wish.buyer_id),
            has_pass: header(request, "x-sale-pass").is_some_and(|pass| pass::is_valid(pass, product, &wish.buyer_id)),
            proof: header(request, "x-sale-proof").and_then(|proof| challenge::solved(proof, listing, &wish.buyer_id)),
            fingerprint: wish.fingerprint(),
            wish,
        })
    }
}

fn amount(price: &str, pay_with: PayWith, product: &Product) -> Result<u64, Refusal> {
    let amount = match pay_with {
        PayWith::Money => product.currency.parse(price),
        PayWith::Points => price.parse().map_err(|_| format!("{price:?} is not a whole number of points")),
    };
    amount.map_err(|problem| invalid("expected_unit_price", problem))
}
