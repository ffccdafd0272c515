//! Email to the buyer, from templates.
//!
//! A template is named for its event, like `order.confirmed.txt`. Its first line is the subject. If
//! it comes out empty, nothing is sent. An `.html` beside it adds that version of the body.

use std::time::Duration;

use anyhow::{Context, ensure};
use common::domain::{Event, EventKind, Terms, name_of};
use common::settings;
use lettre::message::{Mailbox, MultiPart, SinglePart};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde_json::json;

use super::Failure;

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("templates/", $name)))),*] };
}

const BUILT_IN: [(&str, &str); 6] = built_in!(
    "order.created.txt",
    "order.confirmed.txt",
    "order.cancelled.txt",
    "order.expired.txt",
    "order.refunded.txt",
    "order.refund_due.txt"
);

pub struct Email {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    timeout: Duration,
    from: Mailbox,
    templates: Environment<'static>,
}

impl Email {
    pub fn new(settings: &settings::Email, notices: &settings::Notices) -> anyhow::Result<Option<Self>> {
        let Some(url) = &settings.smtp_url else { return Ok(None) };
        let transport = AsyncSmtpTransport::<Tokio1Executor>::from_url(url.expose()).ok();
        let transport = transport.context("setting email.smtp_url: not a URL like smtps://user:password@host")?;
        let from = settings.from.as_deref().and_then(|from| from.parse().ok());
        let from = from.context("setting email.from: needs an address like Shop <orders@example.com>")?;

        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Chainable);
        templates.set_fuel(Some(100_000));
        BUILT_IN.into_iter().try_for_each(|(name, source)| templates.add_template(name, source))?;
        for entry in settings
            .templates
            .iter()
            .map(std::fs::read_dir)
            .next()
            .transpose()
            .context("setting email.templates")?
            .into_iter()
            .flatten()
        {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let Some(kind) =
                name.strip_suffix(".txt").or(name.strip_suffix(".html")).filter(|_| !name.starts_with('.'))
            else {
                continue;
            };
            ensure!(kind.parse::<EventKind>().is_ok(), "setting email.templates: {name} is not named for an event");
            let source = std::fs::read_to_string(&path).with_context(|| format!("setting email.templates: {name}"))?;
            templates
                .add_template_owned(name, source.trim_start_matches('\u{feff}').to_owned())
                .context("setting email.templates")?;
        }
        Ok(Some(Self { transport: transport.build(), timeout: settings::millis(notices.timeout_ms), from, templates }))
    }

    pub async fn send(&self, event: &Event, terms: &Terms) -> Result<bool, Failure> {
        let Some(message) = self.compose(event, terms)? else { return Ok(false) };
        let sent = tokio::time::timeout(self.timeout, self.transport.send(message)).await;
        let sent = sent.map_err(|_| Failure::Passing("the SMTP server did not answer in time".into()))?;
        sent.map(|_| true).map_err(|error| Failure::Passing(error.to_string()))
    }

    fn compose(&self, event: &Event, terms: &Terms) -> Result<Option<Message>, Failure> {
        let Some(address) = &event.order.order.wish.extras.email else { return Ok(None) };
        let to: lettre::Address =
            address.parse().map_err(|error| Failure::Lasting(format!("the buyer's address: {error}")))?;
        let sale = json!({"id": event.order.product.id, "title": terms.title, "metadata": terms.metadata});
        let context = json!({"event": event.view(), "order": event.order.view(), "sale": sale});
        let render = |extension: &str| {
            let template = self.templates.get_template(&format!("{}.{extension}", name_of(event.kind))).ok();
            template
                .map(|template| template.render(Serde(&context)))
                .transpose()
                .map_err(|error| Failure::Passing(error.to_string()))
        };
        let text = render("txt")?.unwrap_or_default();
        let (subject, body) = text.trim().split_once('\n').unwrap_or((text.trim(), ""));
        if subject.is_empty() {
            return Ok(None);
        }

        // The same id on every attempt lets a mailbox drop a repeat.
        let id = format!("<{}.{}@{}>", event.cursor, event.order.order.id, self.from.email.domain());
        let message = Message::builder().from(self.from.clone()).to(Mailbox::new(None, to)).message_id(Some(id));
        let (message, body) =
            (message.subject(subject.trim().replace(char::is_control, " ")), body.trim_start().to_owned());
        let message = match render("html")? {
            Some(html) => message.multipart(MultiPart::alternative_plain_html(body, html)),
            None => message.singlepart(SinglePart::plain(body)),
        };
        message.map(Some).map_err(|error| Failure::Lasting(error.to_string()))
    }
}
