use std::collections::BTreeSet;

use lab::receiver::Receiver;
use servers::{Server, free_port, install};
use standardwebhooks::Webhook;

use crate::prelude::*;

const OLD_SECRET: &str = "whsec_b2xkLW9sZC1vbGQtb2xkLW9sZC1vbGQtb2xk";
const NEW_SECRET: &str = "whsec_bmV3LW5ldy1uZXctbmV3LW5ldy1uZXctbmV3";

fn add_webhook(site: &mut Site, name: &str) -> Receiver {
    let receiver = Receiver::start();
    site.set(&format!("WEBHOOKS__{name}__URL"), format!("{}?token=hunter2", receiver.url));
    site.set(&format!("WEBHOOKS__{name}__SECRETS"), format!("{NEW_SECRET},{OLD_SECRET}"));
    receiver
}

fn delivered(receiver: &Receiver) -> BTreeSet<String> {
    let taken = receiver.requests().into_iter().filter(|request| request.answered == 200);
    taken.map(|request| request.json()["data"]["id"].as_str().unwrap().into()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn webhooks_verify_under_either_secret_and_a_slow_receiver_delays_nobody() {
    let mut site = Site::new().await;
    let (all, payments, slow) =
        (add_webhook(&mut site, "ALL"), add_webhook(&mut site, "PAYMENTS"), add_webhook(&mut site, "SLOW"));
    slow.delay(Duration::from_secs(600));
    site.set("WEBHOOKS__PAYMENTS__EVENTS", "order.confirmed").set("NOTICES__TIMEOUT_MS", 600_000);
    let ((worker, gateway), _other) = (site.start().await, site.worker().await);
    worker.sale("phone", 500).await;

    let paid = accepted_ids(&rush(&[&gateway], "phone", 0..400).await).remove(0);
    site.check_books().await;
    gateway.confirm(&paid, "pay-1").await.is(200);

    until("the webhooks", async || delivered(&all).len() == 401 && payments.count() > 0).await;
    assert_eq!((all.count(), payments.count()), (401, 1), "of two workers only one serves a receiver");
    assert!(slow.count() <= 16);
    let request = &payments.requests()[0];
    for (secret, fits) in [(OLD_SECRET, true), (NEW_SECRET, true), ("whsec_bm90LWl0", false)] {
        assert_eq!(Webhook::new(secret).unwrap().verify(&request.body, &request.headers).is_ok(), fits);
    }
    has(&request.json(), json!({"type": "order.confirmed", "data": gateway.events().await.last().unwrap()}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_notice_is_retried_across_restarts_and_redelivered_by_an_operator() {
    let mut site = Site::new().await;
    let receiver = add_webhook(&mut site, "SHOP");
    receiver.answer(500, Value::Null);
    site.set("NOTICES__RETRY_SECONDS", "1,1");
    let (worker, gateway) = site.start().await;
    let began = in_millis(0);
    worker.sale("phone", 5).await;
    gateway.buy("phone", "u1").await.accepted();

    until("the first attempt", async || receiver.count() > 0).await;
    worker.kill();
    worker.start().await;
    let given_up =
        async || Some(site.cli("notices list").await["data"][0].clone()).filter(|notice| notice["attempts"] == 3);
    has(
        &within(60, "the attempts to run out", given_up).await,
        json!({"receiver": "shop", "due_at": null, "last_error": "HTTP 500 Internal Server Error"}),
    );
    let ids: BTreeSet<_> =
        receiver.requests().iter().map(|request| request.headers["webhook-id"].to_str().unwrap().to_owned()).collect();
    assert_eq!(ids.len(), 1, "every attempt has the same id");

    receiver.answer(200, Value::Null);
    gateway.buy("phone", "u2").await.accepted();
    until("the next event", async || delivered(&receiver).len() == 1).await;
    has(&site.cli("notices redeliver --receiver shop --yes").await, json!({"retried": 1}));
    until("the redelivery", async || {
        delivered(&receiver).len() == 2 && worker.read("/notices").await["data"] == json!([])
    })
    .await;
    let before = receiver.count();
    worker.post("/notices/redeliver", json!({"receiver": "shop", "since": began})).await.is(200);
    until("both again", async || receiver.count() == before + 2).await;
    assert!(!worker.server.latest_log().contains("hunter2"));
}

/// A real SMTP server that puts each message in a file.
pub fn smtp_server(site: &mut Site) -> Server {
    let (program, port) = (install::python_program("aiosmtpd==1.4.6", "aiosmtpd").unwrap(), free_port());
    site.set("EMAIL__SMTP_URL", format!("smtp://127.0.0.1:{port}")).set("EMAIL__FROM", "The Shop <orders@example.com>");
    let args = ["-n", "-l", &format!("127.0.0.1:{port}"), "-c", "aiosmtpd.handlers.Mailbox", "mail"];
    Server::new("smtp", &site.dir, &program, args.map(String::from).into(), port)
}

pub fn mails(site: &Site) -> Vec<String> {
    let files = std::fs::read_dir(site.dir.join("mail/new")).into_iter().flatten();
    files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap().replace("=\n", "")).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_buyer_gets_email_from_the_shops_templates_once_the_server_is_up() {
    let mut site = Site::new().await;
    let smtp = smtp_server(&mut site);
    std::fs::create_dir(site.dir.join("templates")).unwrap();
    site.write("templates/order.confirmed.txt", "Thanks, {{ order.metadata.name }}\n\nPaid {{ order.total }}");
    site.write("templates/order.confirmed.html", "<p>{{ order.metadata.name }}</p>");
    site.write("templates/order.refunded.txt", "");
    site.set("EMAIL__TEMPLATES", "templates").set("NOTICES__RETRY_SECONDS", ["1"; 60].join(","));
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5).await;
    let body = json!({"email": "ann@example.com", "metadata": {"name": "<b>Ann\rBcc: eve@example.com"}});

    let id = gateway.purchase("phone", "ann").json(&body).ask().await.accepted();
    gateway.stored_order("phone", "without-email").await;
    until("a failed attempt", async || worker.read("/notices?receiver=email").await["data"] != json!([])).await;
    smtp.start().unwrap();
    let reserved = within(60, "the first mail", async || mails(&site).pop()).await;
    gateway.confirm(&id, "pay-1").await.is(200);
    gateway.act(&id, "refund", json!({})).await.is(200);
    gateway.confirm(&id, "pay-2").await.refused(409, "already_paid");

    for part in ["Subject: Reserved for you: Phone", "To: ann@example.com", "3699.00 CNY", "Please pay by 20", &id] {
        assert!(reserved.contains(part), "{part}: {reserved}");
    }
    until("the other two", async || mails(&site).len() == 3).await;
    let thanks = mails(&site).into_iter().find(|mail| mail.contains("Subject: Thanks, <b>Ann Bcc")).unwrap();
    assert!(
        thanks.contains("Paid 3699.00")
            && thanks.contains("<p>&lt;b&gt;Ann")
            && thanks.contains("X-RcptTo: ann@example.com\n"),
        "{thanks}"
    );
    assert!(mails(&site).iter().any(|mail| mail.contains("Your payment pay-2")));
}
