//! Plain HTTP clients for the two APIs.

use std::ops::Deref;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use nix::sys::signal::Signal;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use servers::Server;

use crate::site::{claims, sign};
use crate::{until, within};

/// An answer. Its status is 0 if none came.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

impl Answer {
    pub fn code(&self) -> &str {
        self.body["code"].as_str().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Requires this status, and returns the body.
    #[track_caller]
    pub fn is(&self, status: u16) -> &Value {
        assert_eq!(self.status, status, "{}", self.text);
        &self.body
    }

    /// Requires a problem with this status and code, and returns its detail.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> &str {
        assert_eq!((self.status, self.code()), (status, code), "{}", self.text);
        assert_eq!(self.header("content-type"), "application/problem+json");
        assert_eq!(self.headers.contains_key("retry-after"), matches!(status, 429 | 503));
        self.body["detail"].as_str().unwrap()
    }

    /// Requires an accepted order, and returns its id.
    #[track_caller]
    pub fn accepted(&self) -> String {
        self.is(202)["id"].as_str().unwrap().into()
    }

    /// Whether the client is meant to send the same request again.
    pub fn is_transient(&self) -> bool {
        matches!(self.status, 0 | 408 | 429 | 503)
    }
}

pub trait Ask {
    fn ask(self) -> impl Future<Output = Answer> + Send;
}

impl Ask for RequestBuilder {
    async fn ask(self) -> Answer {
        let answer = async {
            let response = self.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let text = response.text().await?;
            reqwest::Result::Ok(Answer { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text })
        };
        answer.await.unwrap_or_else(|error| Answer { text: format!("{error:?}"), ..Answer::default() })
    }
}

/// A process of the product, and a way to call it.
#[derive(Clone)]
pub struct Client {
    pub server: Server,
    pub url: String,
    http: reqwest::Client,
}

impl Client {
    pub fn new(server: Server) -> Self {
        let http =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(60)).build().unwrap();
        Self { url: format!("http://127.0.0.1:{}", server.port), server, http }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.request(Method::GET, path).ask().await
    }

    pub async fn start(&self) {
        self.server.start().unwrap();
        until(&format!("{} to be ready", self.server.log_path().display()), async || {
            self.get("/readyz").await.status == 200
        })
        .await;
    }

    pub fn kill(&self) {
        self.server.process().end(Signal::SIGKILL);
    }

    pub fn stop(&self) {
        self.server.process().end(Signal::SIGTERM);
    }

    pub async fn metrics(&self) -> String {
        let own = self
            .server
            .args
            .is_empty()
            .then(|| format!("http://{}", self.server.env["DOORBUSTER_GATEWAY__METRICS_LISTEN"]));
        self.http.get(format!("{}/metrics", own.as_ref().unwrap_or(&self.url))).ask().await.text
    }

    /// The sum of the series that start like this.
    pub async fn metric(&self, series: &str) -> f64 {
        let text = self.metrics().await;
        let lines =
            text.lines().filter(|line| line.strip_prefix("doorbuster_").is_some_and(|line| line.starts_with(series)));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

#[derive(Clone)]
pub struct Gateway {
    pub client: Client,
    pub secret: String,
    pub service_key: String,
}

impl Deref for Gateway {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Gateway {
    pub fn as_buyer(&self, buyer: &str, method: Method, path: &str) -> RequestBuilder {
        self.request(method, path).bearer_auth(sign(&self.secret, &claims(buyer)))
    }

    pub fn as_shop(&self, method: Method, path: &str) -> RequestBuilder {
        self.request(method, path).bearer_auth(&self.service_key)
    }

    pub fn purchase(&self, sale: &str, buyer: &str) -> RequestBuilder {
        self.as_buyer(buyer, Method::POST, &format!("/v1/sales/{sale}/orders"))
    }

    pub async fn buy(&self, sale: &str, buyer: &str) -> Answer {
        self.purchase(sale, buyer).ask().await
    }

    /// Retries as the docs tell a client to.
    pub async fn buy_patiently(&self, sale: &str, buyer: &str) -> Answer {
        within(60, "a final answer", async || Some(self.buy(sale, buyer).await).filter(|answer| !answer.is_transient()))
            .await
    }

    /// Buys, and waits until the order is stored.
    pub async fn stored_order(&self, sale: &str, buyer: &str) -> String {
        let id = self.buy_patiently(sale, buyer).await.accepted();
        self.stored(&id).await;
        id
    }

    pub async fn stored(&self, id: &str) -> Value {
        let stored = |answer: &Answer| answer.status == 200 && answer.body["status"] != "queued";
        within(60, "the order to be stored", async || Some(self.order(&format!("{id}?wait=1")).await).filter(stored))
            .await
            .body
    }

    pub async fn order(&self, id: &str) -> Answer {
        self.as_shop(Method::GET, &format!("/v1/orders/{id}")).ask().await
    }

    /// The shop confirms, extends, cancels or refunds.
    pub async fn act(&self, id: &str, action: &str, body: Value) -> Answer {
        self.as_shop(Method::POST, &format!("/v1/orders/{id}/{action}")).json(&body).ask().await
    }

    pub async fn confirm(&self, id: &str, payment_ref: &str) -> Answer {
        self.act(id, "confirm", json!({"payment_ref": payment_ref})).await
    }

    /// The whole feed.
    pub async fn events(&self) -> Vec<Value> {
        let (mut events, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.as_shop(Method::GET, &format!("/v1/events?limit=1000&after={after}")).ask().await;
            match page.is(200)["data"].as_array().unwrap() {
                data if data.is_empty() => return events,
                data => events.extend(data.iter().cloned()),
            }
            after = page.body["next"].as_str().unwrap().into();
        }
    }

    /// The types of one order's events, without their prefix.
    pub async fn story(&self, id: &str) -> Vec<String> {
        let events = self.events().await.into_iter().filter(|event| event["order_id"] == id);
        events.map(|event| event["type"].as_str().unwrap().trim_start_matches("order.").into()).collect()
    }
}

/// Sends the buyers at these gateways in turn, 500 at a time, and returns the answers in their order.
pub async fn rush(gateways: &[&Gateway], sale: &str, buyers: std::ops::Range<usize>) -> Vec<Answer> {
    stream::iter(buyers)
        .map(|buyer| gateways[buyer % gateways.len()].purchase(sale, &format!("u{buyer}")).ask())
        .buffered(500)
        .collect()
        .await
}

pub fn accepted_ids(answers: &[Answer]) -> Vec<String> {
    let mut ids: Vec<_> = answers.iter().filter(|answer| answer.status == 202).map(Answer::accepted).collect();
    ids.sort();
    ids
}

#[derive(Clone)]
pub struct Admin {
    pub client: Client,
    pub key: String,
}

impl Deref for Admin {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// An open sale, with these fields laid over the usual ones.
pub fn sale_spec(id: &str, stock: u64, fields: Value) -> Value {
    let mut spec = json!({
        "id": id, "title": "Phone", "sku": "23", "price": "3699.00", "currency": "CNY", "stock": stock,
        "starts_at": "2020-01-01T00:00:00Z",
    });
    fields.as_object().into_iter().flatten().for_each(|(name, value)| spec[name] = value.clone());
    spec
}

impl Admin {
    pub async fn call(&self, method: Method, path: &str, body: Value) -> Answer {
        let request = self.request(method, &format!("/admin/v1{path}")).bearer_auth(&self.key);
        if body.is_null() { request } else { request.json(&body) }.ask().await
    }

    pub async fn read(&self, path: &str) -> Value {
        self.call(Method::GET, path, Value::Null).await.is(200).clone()
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        self.call(Method::POST, path, body).await
    }

    pub async fn edit(&self, sale: &str, patch: Value) -> Answer {
        self.call(Method::PATCH, &format!("/sales/{sale}"), patch).await
    }

    pub async fn sale(&self, id: &str, stock: u64) {
        self.sale_with(id, stock, Value::Null).await;
    }

    pub async fn sale_with(&self, id: &str, stock: u64, fields: Value) {
        self.post("/sales", sale_spec(id, stock, fields)).await.is(201);
    }
}

/// An RFC 3339 time this many milliseconds from now.
pub fn in_millis(millis: i64) -> String {
    (chrono::Utc::now() + chrono::Duration::milliseconds(millis)).to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
