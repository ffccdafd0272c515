//! A load generator that is cheap enough to share two cores with what it measures.
//!
//! It speaks just enough HTTP/1.1: one request at a time on each kept-alive connection, and answers
//! with a `Content-Length`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::site::{claims, sign};

/// Writes request number `n`.
pub type Requests = Arc<dyn Fn(usize, &mut Vec<u8>) + Send + Sync>;

/// Tokens for distinct buyers, signed ahead so that signing is not measured.
pub struct Tokens {
    text: String,
    ends: Vec<usize>,
}

impl Tokens {
    pub fn sign(secret: &str, count: usize) -> Arc<Self> {
        let mut tokens = Self { text: String::new(), ends: vec![0] };
        for buyer in 0..count {
            tokens.text += &sign(secret, &claims(&buyer_name(buyer)));
            tokens.ends.push(tokens.text.len());
        }
        Arc::new(tokens)
    }

    pub fn count(&self) -> usize {
        self.ends.len() - 1
    }

    pub fn get(&self, buyer: usize) -> &str {
        let buyer = buyer % self.count();
        &self.text[self.ends[buyer]..self.ends[buyer + 1]]
    }
}

/// Scattered, because real buyers do not arrive in the order of their ids, and an index notices.
pub fn buyer_name(number: usize) -> String {
    format!("u{:010}", (number as u32).wrapping_mul(2_654_435_761))
}

pub fn write_request(out: &mut Vec<u8>, method: &str, path: &str, credential: &str, body: &str) {
    for part in [method, " ", path, " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ", credential, "\r\n"] {
        out.extend(part.as_bytes());
    }
    if method == "POST" {
        write!(out, "Content-Type: application/json\r\nContent-Length: {}\r\n", body.len()).unwrap();
    }
    out.extend(b"\r\n".iter().chain(body.as_bytes()));
}

/// Purchases by distinct buyers, spread over these sales.
pub fn purchases(tokens: &Arc<Tokens>, sales: &[String], first_buyer: usize) -> Requests {
    let (tokens, paths): (_, Vec<_>) =
        (tokens.clone(), sales.iter().map(|sale| format!("/v1/sales/{sale}/orders")).collect());
    Arc::new(move |n, out| {
        write_request(out, "POST", &paths[n % paths.len()], tokens.get(first_buyer + n), r#"{"quantity":1}"#)
    })
}

#[derive(Clone)]
pub struct Load {
    /// Connections are spread over these.
    pub ports: Vec<u16>,
    pub connections: usize,
    /// It ends after this long or this many requests, whichever comes first.
    pub duration: Duration,
    pub max_requests: usize,
    /// With a rate the load is open: requests are due on a schedule whatever the answers do, and
    /// latency counts from when they were due.
    pub per_second: Option<f64>,
    /// Whether a connection rests after a 503 for as long as `Retry-After` asks.
    pub obeys_retry_after: bool,
}

impl Load {
    pub fn new(port: u16, seconds: f64) -> Self {
        let duration = Duration::from_secs_f64(seconds);
        Self {
            ports: vec![port],
            connections: 256,
            duration,
            max_requests: usize::MAX,
            per_second: None,
            obeys_retry_after: false,
        }
    }

    pub fn counted(port: u16, max_requests: usize) -> Self {
        Self { max_requests, ..Self::new(port, 600.0) }
    }

    /// Runs on one thread of its own.
    pub async fn run(&self, requests: Requests) -> Report {
        let load = self.clone();
        let run = move || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build_local(Default::default())
                .unwrap()
                .block_on(drive(load, requests))
        };
        tokio::task::spawn_blocking(run).await.unwrap()
    }
}

pub struct Report {
    /// By status. A connection that failed counts as status 0.
    answers: BTreeMap<u16, Answers>,
    pub started: Instant,
}

struct Answers {
    micros: Histogram<u64>,
    last_at: Instant,
}

impl Answers {
    fn new() -> Self {
        Self { micros: Histogram::new(3).unwrap(), last_at: Instant::now() }
    }

    fn record(&mut self, sent: Instant) {
        self.last_at = Instant::now();
        self.micros.record((self.last_at - sent).as_micros() as u64).unwrap();
    }
}

impl Report {
    pub fn count(&self, status: u16) -> u64 {
        self.answers.get(&status).map_or(0, |answers| answers.micros.len())
    }

    pub fn total(&self) -> u64 {
        self.answers.values().map(|answers| answers.micros.len()).sum()
    }

    /// From the start to the last answer with this status.
    pub fn rate(&self, status: u16) -> f64 {
        let rate = |answers: &Answers| answers.micros.len() as f64 / (answers.last_at - self.started).as_secs_f64();
        self.answers.get(&status).map_or(0.0, rate)
    }

    /// The rate, which counts only if every answer had this status.
    #[track_caller]
    pub fn rate_of_only(&self, status: u16) -> f64 {
        let counts: Vec<_> = self.answers.iter().map(|(status, answers)| (status, answers.micros.len())).collect();
        assert_eq!(self.count(status), self.total(), "expected only {status}, and got {counts:?}");
        self.rate(status)
    }

    pub fn millis(&self, status: u16, quantile: f64) -> f64 {
        self.answers.get(&status).map_or(f64::NAN, |answers| answers.micros.value_at_quantile(quantile) as f64 / 1000.0)
    }
}

async fn drive(load: Load, requests: Requests) -> Report {
    let mut sockets = Vec::new();
    for connection in 0..load.connections {
        let socket = TcpStream::connect(("127.0.0.1", load.ports[connection % load.ports.len()])).await.unwrap();
        socket.set_nodelay(true).unwrap();
        sockets.push(socket);
    }
    let (started, next, answers) = (Instant::now(), Rc::new(Cell::new(0)), Rc::new(RefCell::new(BTreeMap::new())));
    let connections = sockets.into_iter().map(|mut socket| {
        let (load, requests, next, answers) = (load.clone(), requests.clone(), next.clone(), answers.clone());
        tokio::task::spawn_local(async move {
            let mut buffer = Vec::with_capacity(1024);
            loop {
                let (number, now) = (next.replace(next.get() + 1), Instant::now());
                // The timer has a grain of a millisecond, so a request may go that much early; it then
                // counts from when it went.
                let due = load.per_second.map_or(now, |rate| started + Duration::from_secs_f64(number as f64 / rate));
                if number >= load.max_requests || due >= started + load.duration || now >= started + load.duration * 3 {
                    return socket;
                }
                if let Some(early) = due.checked_sub(Duration::from_millis(1)).filter(|early| *early > now) {
                    tokio::time::sleep_until(early.into()).await;
                }
                buffer.clear();
                requests(number, &mut buffer);
                let sent = due.min(Instant::now());
                let (status, retry_after) = exchange(&mut socket, &mut buffer).await.unwrap_or_default();
                answers.borrow_mut().entry(status).or_insert_with(Answers::new).record(sent);
                match status {
                    0 => return socket,
                    503 if load.obeys_retry_after => tokio::time::sleep(Duration::from_secs(retry_after)).await,
                    _ => {}
                }
            }
        })
    });
    futures_util::future::join_all(connections.collect::<Vec<_>>()).await;
    Report { answers: answers.take(), started }
}

/// Returns the status and the seconds of `Retry-After`.
async fn exchange(socket: &mut TcpStream, buffer: &mut Vec<u8>) -> Option<(u16, u64)> {
    socket.write_all(buffer).await.ok()?;
    buffer.clear();
    loop {
        socket.read_buf(buffer).await.ok().filter(|read| *read > 0)?;
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut response = httparse::Response::new(&mut headers);
        if let httparse::Status::Complete(head) = response.parse(buffer).ok()? {
            let number = |name: &str| {
                let header = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
                str::from_utf8(header.value).ok()?.parse::<u64>().ok()
            };
            if buffer.len() >= head + number("content-length")? as usize {
                return Some((response.code?, number("retry-after").unwrap_or(0)));
            }
        }
    }
}
