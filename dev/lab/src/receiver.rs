//! An HTTP server that notes what it is sent, and answers as it is told.

use std::sync::Mutex;
use std::time::Duration;

use actix_web::dev::ServerHandle;
use actix_web::http::StatusCode;
use actix_web::web::{self, Bytes, Data};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use serde_json::Value;

#[derive(Clone)]
pub struct Received {
    pub headers: http::HeaderMap,
    pub body: Bytes,
    pub answered: u16,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

#[derive(Default)]
struct State {
    requests: Vec<Received>,
    answer: Option<(u16, Value)>,
    delay: Duration,
}

pub struct Receiver {
    pub url: String,
    state: Data<Mutex<State>>,
    handle: ServerHandle,
}

impl Receiver {
    pub fn start() -> Self {
        let (state, port) = (Data::new(Mutex::new(State::default())), servers::free_port());
        let shared = state.clone();
        let app = move || {
            App::new()
                .app_data(shared.clone())
                .app_data(web::PayloadConfig::new(16 << 20))
                .default_service(web::to(receive))
        };
        let server = HttpServer::new(app).workers(1).disable_signals().bind(("127.0.0.1", port)).unwrap().run();
        let handle = server.handle();
        tokio::spawn(server);
        Self { url: format!("http://127.0.0.1:{port}/"), state, handle }
    }

    pub fn answer(&self, status: u16, body: Value) {
        self.state.lock().unwrap().answer = Some((status, body));
    }

    pub fn delay(&self, delay: Duration) {
        self.state.lock().unwrap().delay = delay;
    }

    pub fn requests(&self) -> Vec<Received> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn count(&self) -> usize {
        self.state.lock().unwrap().requests.len()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        drop(self.handle.stop(false));
    }
}

async fn receive(state: Data<Mutex<State>>, request: HttpRequest, body: Bytes) -> HttpResponse {
    let header = |(name, value): (&actix_web::http::header::HeaderName, &actix_web::http::header::HeaderValue)| {
        (name.as_str().parse::<http::HeaderName>().unwrap(), http::HeaderValue::from_bytes(value.as_bytes()).unwrap())
    };
    let (headers, body) = (request.headers().iter().map(header).collect(), Bytes::copy_from_slice(&body));
    let ((status, answer), delay) = {
        let mut state = state.lock().unwrap();
        let answer = state.answer.clone().unwrap_or((200, Value::Null));
        state.requests.push(Received { headers, body, answered: answer.0 });
        (answer, state.delay)
    };
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    let mut response = HttpResponse::build(StatusCode::from_u16(status).unwrap());
    if answer.is_null() { response.finish() } else { response.json(answer) }
}
