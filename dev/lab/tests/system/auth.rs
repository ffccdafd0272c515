use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use lab::receiver::Receiver;
use lab::site::{claims, sign};

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn only_a_sound_token_or_key_gets_in() {
    let mut site = Site::new().await;
    site.set("AUTH__SERVICE_KEYS", "the-new-service-key, the-old-service-key");
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5).await;
    let with = |token: &str| gateway.request(Method::POST, "/v1/sales/phone/orders").bearer_auth(token);
    let (now, signed) = (chrono::Utc::now().timestamp(), |claims: Value| sign(&gateway.secret, &claims));
    let encode = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());

    for (token, named) in [
        (sign("another secret of thirty-two bytes", &claims("u1")), "signature"),
        (signed(json!({"sub": "u1", "exp": now - 2})), "expired"),
        (signed(json!({"sub": "u1", "exp": now + 99, "nbf": now + 60})), "not valid yet"),
        (signed(json!({"sub": "u1"})), "exp"),
        (signed(json!({"exp": now + 99})), "sub"),
        (signed(claims(&"x".repeat(129))), "sub"),
        (signed(json!({"sub": "u1", "exp": now + 99, "aud": "another-service"})), "audience"),
        (format!("{}.{}.", encode(json!({"alg": "none"})), encode(claims("u1"))), "alg none"),
        (worker.key.clone(), "neither"),
    ] {
        let answer = with(&token).ask().await;
        assert!(answer.refused(401, "unauthorized").contains(named), "{named}: {}", answer.text);
    }
    gateway.request(Method::POST, "/v1/sales/phone/orders").ask().await.refused(401, "unauthorized");
    gateway.purchase("phone", "u1").header("X-Buyer-Id", "u2").ask().await.refused(403, "forbidden");
    assert!(with("the-old-service-key").ask().await.refused(400, "invalid_request").contains("X-Buyer-Id"));
    worker
        .request(Method::GET, "/admin/v1/sales")
        .bearer_auth("the-new-service-key")
        .ask()
        .await
        .refused(401, "unauthorized");

    let id = with("the-old-service-key").header("X-Buyer-Id", "张三".as_bytes()).ask().await.accepted();
    let token = site.try_cli("token --buyer 张三").await.out;
    assert_eq!(with(token.trim()).ask().await.accepted(), id);
    gateway.stored(&id).await;
    for (method, path) in [(Method::POST, "confirm"), (Method::POST, "refund"), (Method::POST, "extend")] {
        gateway.as_buyer("张三", method, &format!("/v1/orders/{id}/{path}")).ask().await.refused(403, "forbidden");
    }
    gateway.as_buyer("张三", Method::GET, "/v1/events").ask().await.refused(403, "forbidden");
    gateway
        .as_buyer("u2", Method::POST, &format!("/v1/orders/{id}/cancel"))
        .ask()
        .await
        .refused(404, "order_not_found");
    has(&site.check_books().await["phone"], json!({"orders": 1, "unpaid": 1}));
}

struct Signer(Algorithm, &'static str, EncodingKey);

impl Signer {
    async fn generate(site: &Site, algorithm: Algorithm, id: &'static str) -> Self {
        let kind = if algorithm == Algorithm::RS256 { "RSA" } else { "EC -pkeyopt ec_paramgen_curve:P-256" };
        let mut openssl = site.command(servers::install::OPENSSL.find().unwrap());
        let pem = openssl.args(["genpkey", "-algorithm"]).args(kind.split(' ')).output().await.unwrap().stdout;
        Self(algorithm, id, EncodingKey::from_rsa_pem(&pem).or_else(|_| EncodingKey::from_ec_pem(&pem)).unwrap())
    }

    fn public(&self) -> Value {
        let mut jwk = serde_json::to_value(Jwk::from_encoding_key(&self.2, self.0).unwrap()).unwrap();
        jwk["kid"] = self.1.into();
        jwk
    }

    fn token(&self, key_id: &str, issuer: &str) -> String {
        let claims =
            json!({"sub": "u1", "exp": chrono::Utc::now().timestamp() + 600, "iss": issuer, "aud": "doorbuster"});
        let mut header = Header::new(self.0);
        header.kid = Some(key_id.into());
        jsonwebtoken::encode(&header, &claims, &self.2).unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_rotate_and_unknown_key_ids_do_not_flood_the_provider() {
    let mut site = Site::new().await;
    let (old, new) = (
        Signer::generate(&site, Algorithm::RS256, "old").await,
        Signer::generate(&site, Algorithm::ES256, "new").await,
    );
    let provider = Receiver::start();
    provider.answer(200, json!({"keys": [old.public(), {"kty": "unheard-of"}]}));
    site.settings.remove("DOORBUSTER_AUTH__JWT_SECRET");
    site.set("AUTH__JWKS_URL", &provider.url).set("AUTH__ISSUER", "shop").set("AUTH__AUDIENCE", "doorbuster");
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5).await;
    let buy = |token: String| gateway.request(Method::POST, "/v1/sales/phone/orders").bearer_auth(token).ask();

    buy(old.token("old", "shop")).await.accepted();
    assert!(buy(old.token("old", "another")).await.refused(401, "unauthorized").contains("issuer"));
    buy(new.token("old", "shop")).await.refused(401, "unauthorized");
    buy(sign(old.public()["n"].as_str().unwrap(), &claims("u1"))).await.refused(401, "unauthorized");

    let (started, before) = (Instant::now(), provider.requests().len());
    for answer in join_all((0..300).map(|attempt| buy(new.token(&format!("guess-{attempt}"), "shop")))).await {
        assert!(answer.refused(401, "unauthorized").contains("kid"));
    }
    assert!((provider.requests().len() - before) as u64 <= started.elapsed().as_secs() + 2);

    provider.answer(200, json!({"keys": [new.public()]}));
    buy(new.token("new", "shop")).await.accepted();
    buy(old.token("old", "shop")).await.refused(401, "unauthorized");
    provider.answer(500, json!({}));
    buy(new.token("newer", "shop")).await.refused(503, "unavailable");
    buy(new.token("new", "shop")).await.accepted();
}
