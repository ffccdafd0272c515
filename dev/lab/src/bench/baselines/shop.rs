//! The tables and statements that the baselines share.

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use serde::{Deserialize, Serialize};
use sqlx::mysql::MySqlPoolOptions;
use sqlx::{MySqlConnection, MySqlPool};

pub const TABLES: &str = "\
    CREATE TABLE IF NOT EXISTS base_stock (sale VARBINARY(64) PRIMARY KEY, stock INT NOT NULL, version INT NOT NULL DEFAULT 0);
    CREATE TABLE IF NOT EXISTS base_orders (
        id BIGINT AUTO_INCREMENT PRIMARY KEY, sale VARBINARY(64) NOT NULL, buyer VARBINARY(128) NOT NULL,
        price BIGINT NOT NULL DEFAULT 369900, status TINYINT NOT NULL DEFAULT 1,
        created_at DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6), UNIQUE KEY one_each (sale, buyer))";
pub const CONNECTIONS: usize = 32;

pub fn setting(key: &str) -> String {
    std::env::var(format!("DOORBUSTER_{key}")).unwrap()
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub sale: String,
    pub buyer: String,
}

#[derive(Clone)]
pub struct Shop {
    pub mysql: MySqlPool,
    redis: MultiplexedConnection,
}

pub async fn connect_redis(url: &str) -> Result<MultiplexedConnection> {
    let patient = redis::AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
    Ok(redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&patient).await?)
}

impl Shop {
    pub async fn connect() -> Result<Self> {
        let pool = MySqlPoolOptions::new().min_connections(CONNECTIONS as u32).max_connections(CONNECTIONS as u32);
        let mysql = pool.test_before_acquire(false).connect(&setting("MYSQL__URL")).await?;
        Ok(Self { mysql, redis: connect_redis(&setting("REDIS__URL")).await? })
    }

    pub fn redis(&self) -> MultiplexedConnection {
        self.redis.clone()
    }

    pub async fn create_sale(&self, sale: &str, stock: u32) -> Result<()> {
        sqlx::query("INSERT INTO base_stock (sale, stock) VALUES (?, ?)")
            .bind(sale)
            .bind(stock)
            .execute(&self.mysql)
            .await?;
        Ok(())
    }

    /// One transaction that cannot oversell. The hot row comes last, so its lock is held only for the commit.
    pub async fn store(&self, order: &Order) -> Result<bool> {
        let mut transaction = self.mysql.begin().await?;
        let take =
            sqlx::query("UPDATE base_stock SET stock = stock - 1 WHERE sale = ? AND stock > 0").bind(&order.sale);
        if !insert(&mut transaction, order).await? || take.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        transaction.commit().await?;
        Ok(true)
    }

    /// Reads, checks and writes. It is right only while a lock outside MySQL is held.
    pub async fn read_check_update(&self, order: &Order) -> Result<bool> {
        let mut transaction = self.mysql.begin().await?;
        let read = sqlx::query_scalar("SELECT stock FROM base_stock WHERE sale = ?").bind(&order.sale);
        let stock: i32 = read.fetch_one(&mut *transaction).await?;
        if stock <= 0 || !insert(&mut transaction, order).await? {
            return Ok(false);
        }
        sqlx::query("UPDATE base_stock SET stock = ? WHERE sale = ?")
            .bind(stock - 1)
            .bind(&order.sale)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(true)
    }
}

/// Returns false if the buyer has an order.
pub async fn insert(connection: &mut MySqlConnection, order: &Order) -> Result<bool> {
    match sqlx::query("INSERT INTO base_orders (sale, buyer) VALUES (?, ?)")
        .bind(&order.sale)
        .bind(&order.buyer)
        .execute(connection)
        .await
    {
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => Ok(false),
        inserted => Ok(inserted.map(|_| true)?),
    }
}
