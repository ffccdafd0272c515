//! What both listeners do around a request.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use actix_web::HttpMessage;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::http::header::{HeaderName, HeaderValue, TRANSFER_ENCODING};
use actix_web::web::Bytes;
use futures_util::{StreamExt, stream};

use crate::domain::name_of;
use crate::error::{Code, Error};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub struct Access {
    pub code: Option<Code>,
    pub duration: Duration,
}

pub struct Started {
    at: Instant,
    chunked_body: Option<Rc<RefCell<Payload>>>,
}

impl Access {
    /// actix-web reads a chunked body that a handler has dropped to its end, which may never come.
    /// Holding on to it until the response is out makes it close the connection instead.
    pub fn start(request: &mut ServiceRequest) -> Started {
        let chunked_body = request.headers().contains_key(TRANSFER_ENCODING).then(|| {
            let body = Rc::new(RefCell::new(request.take_payload()));
            let reader = body.clone();
            let stream = stream::poll_fn(move |context| reader.borrow_mut().poll_next_unpin(context));
            request.set_payload(Payload::Stream { payload: stream.boxed_local() });
            body
        });
        Started { at: Instant::now(), chunked_body }
    }

    /// Gives the response the caller's request id or a new one, and logs one request in `one_in`.
    /// The log has neither the query nor any other header, so it can hold no credential.
    pub fn finish(mut response: ServiceResponse, started: Started, one_in: u32) -> (ServiceResponse, Self) {
        let random: u64 = rand::random();
        let offered = response.request().headers().get(REQUEST_ID).filter(|id| id.len() <= 128 && id.to_str().is_ok());
        let id = offered.cloned().unwrap_or_else(|| {
            let mut digits = [0; 16];
            hex::encode_to_slice(random.to_be_bytes(), &mut digits).expect("two digits for each byte");
            HeaderValue::from_bytes(&digits).expect("hex digits are a valid header")
        });
        let code = response.response().error().and_then(|error| error.as_error::<Error>()).map(Error::code);
        let duration = started.at.elapsed();
        if one_in > 0 && random.is_multiple_of(one_in.into()) {
            let request = response.request();
            tracing::info!(
                target: "access",
                request_id = id.to_str().unwrap_or_default(),
                method = request.method().as_str(),
                path = &request.path()[..request.path().floor_char_boundary(256)],
                status = response.status().as_u16(),
                code = code.map(name_of),
                duration_ms = duration.as_micros() as f64 / 1000.0,
                "request"
            );
        }
        response.headers_mut().insert(REQUEST_ID, id);
        if let Some(request_body) = started.chunked_body {
            response = response.map_body(|_, body| Holding { body, _request_body: request_body }.boxed());
        }
        (response, Self { code, duration })
    }
}

struct Holding {
    body: BoxBody,
    _request_body: Rc<RefCell<Payload>>,
}

impl MessageBody for Holding {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(context)
    }
}
