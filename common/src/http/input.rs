//! Reading a request's body and query, with errors that name the cause.

use std::fmt::Display;
use std::future::{Ready, ready};
use std::str::FromStr;
use std::time::Duration;

use actix_web::http::header::CONTENT_LENGTH;
use actix_web::web::BytesMut;
use actix_web::{FromRequest, HttpRequest, dev};
use futures_util::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use crate::domain::{from_json, page_size};
use crate::error::{Code, Error, Refusal, Result, invalid};

/// actix-web's own time-out ends with the headers.
const BODY_TIMEOUT: Duration = Duration::from_secs(3);

/// A body of at most `LIMIT` bytes that has not been read yet, so that a caller is authenticated first.
pub struct Body<const LIMIT: usize> {
    payload: dev::Payload,
    declared: Option<u64>,
}

impl<const LIMIT: usize> FromRequest for Body<LIMIT> {
    type Error = Error;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut dev::Payload) -> Self::Future {
        let declared = request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        ready(Ok(Self { payload: payload.take(), declared }))
    }
}

impl<const LIMIT: usize> Body<LIMIT> {
    /// An empty body counts as `{}`.
    pub async fn json<T: DeserializeOwned>(mut self) -> Result<T, Refusal> {
        let too_large = || Code::TooLarge.because(format!("body: must be at most {LIMIT} bytes"));
        if self.declared.is_some_and(|length| length > LIMIT as u64) {
            return Err(too_large());
        }
        let mut bytes = BytesMut::new();
        let read = async {
            while let Some(chunk) = self.payload.next().await {
                bytes.extend_from_slice(&chunk.map_err(|error| invalid("body", error))?);
                if bytes.len() > LIMIT {
                    return Err(too_large());
                }
            }
            Ok(())
        };
        tokio::time::timeout(BODY_TIMEOUT, read)
            .await
            .map_err(|_| Code::RequestTimeout.because("body: did not arrive in time"))??;
        from_json(if bytes.trim_ascii().is_empty() { b"{}" } else { &bytes })
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Query<T> {
    type Error = Error;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        let pairs = form_urlencoded::parse(request.query_string().as_bytes());
        let parsed = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        ready(parsed.map(Self).map_err(|error| invalid(&error.path().to_string(), error.inner()).into()))
    }
}

/// The part of a query that every list shares.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    pub after: Option<String>,
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
}

impl Paging {
    pub fn cursor<T: FromStr<Err: Display>>(&self) -> Result<Option<T>, Refusal> {
        parse_field("after", self.after.as_deref())
    }

    pub fn size(&self) -> Result<u32, Refusal> {
        page_size(self.limit)
    }
}

pub fn parse_field<T: FromStr<Err: Display>>(field: &str, text: Option<&str>) -> Result<Option<T>, Refusal> {
    text.filter(|text| !text.is_empty()).map(|text| text.parse().map_err(|problem| invalid(field, problem))).transpose()
}
