//! Errors as RFC 9457 problems.

use actix_web::http::{Method, StatusCode, header};
use actix_web::{HttpResponse, Resource, ResponseError, Route, web};
use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::OrderId;
use crate::error::{Code, Error, Refusal};

#[derive(Serialize, ToSchema)]
pub struct Problem<'a> {
    /// Always `about:blank`: `code` tells problems apart.
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    code: Code,
    detail: &'a str,
    /// With `already_ordered`.
    #[serde(skip_serializing_if = "Option::is_none")]
    order_id: Option<OrderId>,
}

impl Code {
    pub fn status(self) -> StatusCode {
        use Code::*;
        match self {
            InvalidRequest => StatusCode::BAD_REQUEST,
            Unauthorized => StatusCode::UNAUTHORIZED,
            Forbidden | Banned | PassRequired | ChallengeRequired => StatusCode::FORBIDDEN,
            NotFound | SaleNotFound | OrderNotFound | NotInQueue => StatusCode::NOT_FOUND,
            MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            NotStarted | Ended | Paused | SoldOut | NotEnoughStock | PriceChanged | AlreadyOrdered | AlreadyPaid
            | NotPaid | OrderExpired | OrderCancelled | SaleExists | SaleFrozen => StatusCode::CONFLICT,
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            OverLimit | IdempotencyKeyReused => StatusCode::UNPROCESSABLE_ENTITY,
            RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Unavailable | OutcomeUnknown | NotStoredYet => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl Refusal {
    pub fn response(&self) -> HttpResponse {
        let (Self { code, detail, order_id, retry_after_seconds }, status) = (self, self.code.status());
        let mut response = HttpResponse::build(status);
        response.insert_header((header::CONTENT_TYPE, header::HeaderValue::from_static("application/problem+json")));
        match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                response.insert_header((header::RETRY_AFTER, retry_after_seconds.unwrap_or(1)))
            }
            StatusCode::UNAUTHORIZED => response.insert_header((header::WWW_AUTHENTICATE, "Bearer")),
            // The rest of the body may still be on its way.
            StatusCode::REQUEST_TIMEOUT | StatusCode::PAYLOAD_TOO_LARGE => response.force_close(),
            _ => &mut response,
        };
        let title = status.canonical_reason().unwrap_or_default();
        let problem =
            Problem { kind: "about:blank", title, status: status.as_u16(), code: *code, detail, order_id: *order_id };
        response.body(serde_json::to_vec(&problem).expect("JSON"))
    }
}

impl Error {
    pub fn code(&self) -> Code {
        match self {
            Self::Refused(refusal) => refusal.code,
            Self::Outage(outage) if outage.maybe_done => Code::OutcomeUnknown,
            Self::Outage(_) => Code::Unavailable,
        }
    }

    /// What the caller is told. The cause of an outage goes only to the log.
    pub fn refusal(&self) -> Refusal {
        match self {
            Self::Refused(refusal) => refusal.clone(),
            Self::Outage(outage) if outage.maybe_done => {
                self.code().because(format!("{} did not answer; send the same request again", outage.store))
            }
            Self::Outage(outage) => self.code().because(format!("{} is unavailable; nothing was done", outage.store)),
        }
    }
}

impl ResponseError for Error {
    fn error_response(&self) -> HttpResponse {
        if let Self::Outage(outage) = self {
            outage.log();
        }
        self.refusal().response()
    }
}

pub async fn no_such_route() -> HttpResponse {
    Code::NotFound.because("there is no such route").response()
}

/// A path with its methods. Any other method gets a problem that lists them.
pub fn resource<const N: usize>(path: &str, routes: [(Method, Route); N]) -> Resource {
    let allowed = routes.iter().map(|(method, _)| method.as_str()).collect::<Vec<_>>().join(", ");
    let resource =
        routes.into_iter().fold(web::resource(path), |resource, (method, route)| resource.route(route.method(method)));
    resource.default_service(web::to(move || {
        let mut response = Code::MethodNotAllowed.because(format!("this path takes {allowed}")).response();
        response.headers_mut().insert(header::ALLOW, allowed.parse().expect("method names are a valid header"));
        std::future::ready(response)
    }))
}
