//! What handlers work with.

use std::cell::RefCell;
use std::collections::HashMap;
use std::future::{Ready, ready};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use actix_web::{FromRequest, HttpRequest, dev};
use common::batcher::{self, Batcher, Batches};
use common::error::{Error, Result};
use common::journal::{Directory, Journal, Listing};
use common::ledger::Ledger;
use common::settings::Settings;
use common::stock::{MAX_BATCH, Stock};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use crate::auth::Authenticator;
use crate::brake::Brake;
use crate::catalogue::Catalogue;
use crate::challenge::Challenges;
use crate::limits::Limits;
use crate::orders::Orders;
use crate::{metrics, purchases, room};

/// Shared by all threads.
pub struct Services {
    pub settings: Settings,
    pub journal: Journal,
    pub directory: Directory,
    pub stock: Stock,
    pub auth: Authenticator,
    pub limits: Limits,
    pub catalogue: Catalogue,
    pub orders: Orders,
    pub challenges: Challenges,
    pub stopping: CancellationToken,
}

impl Services {
    pub fn new(settings: Settings, stopping: CancellationToken) -> anyhow::Result<Self> {
        let auth = Authenticator::new(&settings.auth)?;
        let (journal, stock, ledger) = (Journal::new(&settings)?, Stock::new(&settings)?, Ledger::new(&settings)?);
        let directory = journal.directory();
        Ok(Self {
            limits: Limits::new(&settings),
            challenges: Challenges::start(),
            catalogue: Catalogue::new(&stock, &ledger, &directory),
            orders: Orders::new(&settings, &stock, &ledger, &directory, &stopping),
            settings,
            journal,
            directory,
            stock,
            auth,
            stopping,
        })
    }
}

/// One HTTP thread's own state. Its batches and its Redis connection stay on that thread, so a
/// purchase crosses threads only to reach Kafka.
pub struct Thread {
    services: Arc<Services>,
    pub stock: Stock,
    pub purchases: Lanes<purchases::Question, purchases::Answer>,
    pub visits: Lanes<room::Question, room::Answer>,
    pub requests: metrics::Requests,
    pub brake: Brake,
    in_flight: Semaphore,
}

impl Thread {
    /// One of `gateway.max_in_flight`.
    pub fn take_place(&self) -> Result<SemaphorePermit<'_>> {
        Ok(self.in_flight.try_acquire().map_err(|_| batcher::overloaded())?)
    }
}

impl Deref for Thread {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.services
    }
}

#[derive(Clone)]
pub struct App(Rc<Thread>);

impl App {
    pub fn new(services: Arc<Services>) -> Self {
        Self(Rc::new(Thread {
            stock: services.stock.with_own_connection(),
            purchases: Lanes::default(),
            visits: Lanes::default(),
            requests: metrics::Requests::default(),
            brake: Brake::new(),
            in_flight: Semaphore::new(services.settings.gateway.max_in_flight.get() as usize),
            services,
        }))
    }

    pub fn of(request: &HttpRequest) -> &Self {
        request.app_data().expect("the server registers it")
    }
}

impl Deref for App {
    type Target = Thread;

    fn deref(&self) -> &Thread {
        &self.0
    }
}

impl FromRequest for App {
    type Error = Error;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut dev::Payload) -> Self::Future {
        ready(Ok(Self::of(request).clone()))
    }
}

/// A queue for each sale, whose task starts with its first request.
pub struct Lanes<Q, A>(RefCell<HashMap<u32, Batcher<Q, A>>>);

impl<Q, A> Default for Lanes<Q, A> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<Q, A> Lanes<Q, A> {
    pub async fn ask<F: Future<Output = ()> + 'static>(
        &self,
        app: &App,
        listing: &Arc<Listing>,
        question: Q,
        serve: fn(App, Arc<Listing>, Batches<Q, A>) -> F,
    ) -> Result<A> {
        let _place = app.take_place()?;
        let start = || {
            let (lane, batches) = batcher::channel(MAX_BATCH, app.settings.gateway.max_in_flight.get() as usize);
            actix_web::rt::spawn(serve(app.clone(), listing.clone(), batches));
            lane
        };
        let lane = self.0.borrow_mut().entry(listing.product.number).or_insert_with(start).clone();
        lane.ask(question).await
    }
}
