//! Tells others of order events, at least once. Each receiver has its own loop and its own place in
//! the feed, so a slow one delays no order and no other receiver.

mod delivery;
mod email;
mod webhook;

use std::sync::Arc;

use anyhow::{Context, ensure};
use common::domain::{Event, EventKind, Terms, check_name};
use common::error::Result;
use common::settings::Settings;

use self::email::Email;
use self::webhook::Webhook;
use crate::loops::Loops;
use crate::stores::Stores;

enum Channel {
    Webhook(Webhook),
    Email(Box<Email>),
}

pub struct Receiver {
    name: String,
    /// All kinds if empty.
    kinds: Vec<EventKind>,
    channel: Channel,
}

pub enum Failure {
    Passing(String),
    /// No later attempt can work.
    Lasting(String),
}

impl Receiver {
    /// Returns false if the event calls for no notice.
    async fn send(&self, event: &Event, terms: &Terms) -> Result<bool, Failure> {
        match &self.channel {
            Channel::Webhook(webhook) => webhook.send(event).await.map(|()| true),
            Channel::Email(email) => email.send(event, terms).await,
        }
    }
}

pub struct Receivers(Vec<Arc<Receiver>>);

impl Receivers {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let mut receivers = Vec::new();
        for (name, webhook) in &settings.webhooks {
            check_name("the name of a webhook", name)?;
            ensure!(name != "email", "setting webhooks.email: that name is taken by the email to buyers");
            let kind = |kind: &String| kind.parse().with_context(|| format!("setting webhooks.{name}.events"));
            let kinds = webhook.events.iter().map(kind).collect::<Result<_, _>>()?;
            let channel = Channel::Webhook(Webhook::new(name, webhook, &settings.notices)?);
            receivers.push(Arc::new(Receiver { name: name.clone(), kinds, channel }));
        }
        if let Some(email) = Email::new(&settings.email, &settings.notices)? {
            receivers.push(Arc::new(Receiver {
                name: "email".into(),
                kinds: Vec::new(),
                channel: Channel::Email(Box::new(email)),
            }));
        }
        Ok(Self(receivers))
    }

    /// Before the consumer starts, so that a new receiver misses none of this worker's orders.
    pub async fn register(&self, stores: &Stores) -> Result<()> {
        for receiver in &self.0 {
            stores.ledger.add_receiver(&receiver.name).await?;
        }
        Ok(())
    }

    pub fn start(&self, stores: &Stores, loops: &Loops) {
        for receiver in &self.0 {
            loops.unwatched(delivery::Delivery::new(stores, receiver));
        }
    }
}
