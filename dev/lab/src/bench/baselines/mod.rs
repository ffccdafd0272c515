//! The usual ways to build a flash sale, on the same actix-web, servers and durability settings.
//!
//! Each does the same job: it checks the buyer's JWT, allows one order for each buyer, and ends with the
//! order in MySQL and the stock there lowered.

mod conditional_update;
mod for_update;
mod lua_and_kafka;
mod mutex;
mod no_lock;
mod redis_decr;
mod redis_list;
mod redis_lock;
mod redis_watch;
mod redlock;
mod shop;
mod version_column;
mod zookeeper_lock;

use actix_web::web::{self, Data, Json, Path};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use anyhow::{Result, bail};
use jsonwebtoken::{DecodingKey, Validation};
use serde::{Deserialize, Serialize};

pub use self::shop::TABLES;
use self::shop::{Order, Shop, setting};

pub trait Design: Sized + Send + Sync + 'static {
    fn new(shop: &Shop) -> impl Future<Output = Result<Self>>;

    /// Returns false if the sale is sold out, or the buyer has an order.
    fn buy(&self, shop: &Shop, order: &Order) -> impl Future<Output = Result<bool>>;

    /// Loads what the design keeps outside MySQL.
    fn preheat(&self, _shop: &Shop, _sale: &str, _stock: u32) -> impl Future<Output = Result<()>> {
        async { Ok(()) }
    }
}

/// Each design's name for `lab baseline`, and its row in the report.
pub const DESIGNS: [(&str, &str); 14] = [
    ("no-lock", "1. Read, check, update"),
    ("mutex", "2. Mutex in the process"),
    ("for-update", "3. SELECT … FOR UPDATE"),
    ("conditional-update", "4. Conditional update"),
    ("version-column", "5. Version column"),
    ("redis-lock", "6. Redis lock"),
    ("redlock", "7. Redlock"),
    ("zookeeper-lock", "8. ZooKeeper lock"),
    ("redis-decr", "9a. DECR, MySQL in the request"),
    ("redis-decr-pool", "9b. DECR, MySQL through a pool"),
    ("redis-decr-only", "9c. DECR, no stock in MySQL"),
    ("redis-watch", "10. WATCH/MULTI"),
    ("redis-list", "11. List of units"),
    ("lua-and-kafka", "12. Lua and Kafka for each request"),
];

pub async fn serve(name: &str) -> Result<()> {
    match name {
        "bare" => serve_bare().await,
        "no-lock" => serve_design::<no_lock::NoLock>().await,
        "mutex" => serve_design::<mutex::ProcessMutex>().await,
        "for-update" => serve_design::<for_update::ForUpdate>().await,
        "conditional-update" => serve_design::<conditional_update::ConditionalUpdate>().await,
        "version-column" => serve_design::<version_column::VersionColumn>().await,
        "redis-lock" => serve_design::<redis_lock::RedisLock>().await,
        "redlock" => serve_design::<redlock::Redlock>().await,
        "zookeeper-lock" => serve_design::<zookeeper_lock::ZookeeperLock>().await,
        "redis-decr" => serve_design::<redis_decr::InRequest>().await,
        "redis-decr-pool" => serve_design::<redis_decr::ThroughPool>().await,
        "redis-decr-only" => serve_design::<redis_decr::OrdersOnly>().await,
        "redis-watch" => serve_design::<redis_watch::RedisWatch>().await,
        "redis-list" => serve_design::<redis_list::RedisList>().await,
        "lua-and-kafka" => serve_design::<lua_and_kafka::LuaAndKafka>().await,
        _ => bail!("there is no baseline {name}"),
    }
}

#[derive(Deserialize, Serialize)]
struct Body {
    quantity: u32,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
}

async fn listen(routes: impl Fn(&mut web::ServiceConfig) + Clone + Send + 'static) -> Result<()> {
    let app = move || App::new().configure(routes.clone()).route("/readyz", web::get().to(HttpResponse::Ok));
    Ok(HttpServer::new(app).tcp_nodelay(true).backlog(16_384).bind(setting("GATEWAY__LISTEN"))?.run().await?)
}

/// Small JSON in and out, and no work: the most that HTTP allows here.
async fn serve_bare() -> Result<()> {
    listen(|routes| {
        _ = routes.route(
            "/v1/sales/{sale}/orders",
            web::post().to(async |body: Json<Body>| HttpResponse::Accepted().json(body.0)),
        )
    })
    .await
}

struct Service<D> {
    design: D,
    shop: Shop,
    key: DecodingKey,
    rules: Validation,
}

async fn serve_design<D: Design>() -> Result<()> {
    let (shop, key) = (Shop::connect().await?, DecodingKey::from_secret(setting("AUTH__JWT_SECRET").as_bytes())?);
    let service = Data::new(Service { design: D::new(&shop).await?, shop, key, rules: Validation::default() });
    listen(move |routes| {
        routes.app_data(service.clone()).route("/v1/sales/{sale}/orders", web::post().to(buy::<D>));
        routes.route("/sales/{sale}/{stock}", web::post().to(create::<D>));
    })
    .await
}

async fn buy<D: Design>(
    service: Data<Service<D>>,
    request: HttpRequest,
    sale: Path<String>,
    body: Json<Body>,
) -> HttpResponse {
    let token = request.headers().get("authorization").and_then(|header| header.as_bytes().strip_prefix(b"Bearer "));
    let Some(Ok(token)) = token.map(|token| jsonwebtoken::decode::<Claims>(token, &service.key, &service.rules)) else {
        return HttpResponse::Unauthorized().finish();
    };
    let order = Order { sale: sale.into_inner(), buyer: token.claims.sub };
    match service.design.buy(&service.shop, &order).await {
        Ok(true) => HttpResponse::Accepted().json(body.0),
        Ok(false) => HttpResponse::Conflict().finish(),
        Err(error) => {
            eprintln!("{error:#}");
            HttpResponse::InternalServerError().finish()
        }
    }
}

async fn create<D: Design>(service: Data<Service<D>>, path: Path<(String, u32)>) -> HttpResponse {
    let (sale, stock) = path.into_inner();
    service.shop.create_sale(&sale, stock).await.unwrap();
    service.design.preheat(&service.shop, &sale, stock).await.unwrap();
    HttpResponse::Created().finish()
}
