//! Bringing the schema up to date, and saying what is wrong with the server.

use std::time::Duration;

use migrations::Migrator;
use sea_orm::{ConnectionTrait, DbBackend, SqlxMySqlConnector, Statement};
use sea_orm_migration::MigratorTrait;
use sqlx::ConnectOptions;
use sqlx::mysql::MySqlPoolOptions;

use super::Ledger;
use super::connection::{Failure, outage};
use crate::error::{Outage, Result};

impl Ledger {
    /// Connects once, which unlike the pool tells why that fails. The outer error may pass; the inner
    /// one is a wrong password, database or certificate.
    pub async fn check_connection(&self) -> Result<anyhow::Result<()>, Outage> {
        match tokio::time::timeout(Duration::from_secs(5), self.pool.options.connect()).await.map_err(outage)? {
            Ok(connection) => sqlx::Connection::close(connection).await.map(Ok).map_err(outage),
            Err(sqlx::Error::Database(error)) if matches!(error.code().as_deref(), Some("28000" | "42000")) => {
                Ok(Err(outage(error).into()))
            }
            Err(error @ sqlx::Error::Tls(_)) => Ok(Err(outage(error).into())),
            Err(error) => Err(outage(error)),
        }
    }

    /// True if the schema has every migration that this version knows. It may have newer ones too,
    /// as it does during a rolling deploy.
    pub async fn is_migrated(&self) -> Result<bool> {
        let table = "SELECT 1 FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'seaql_migrations'";
        let applied = "SELECT 1 FROM seaql_migrations WHERE version = ?";
        Ok(!self.db().rows(table, []).await?.is_empty()
            && !self.db().rows(applied, [migrations::latest().into()]).await?.is_empty())
    }

    pub async fn migrate(&self) -> Result<()> {
        if self.is_migrated().await? {
            return Ok(());
        }
        // One connection of its own: it holds the lock, and a migration may outlast any time-out.
        let pool = MySqlPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
        let connection = SqlxMySqlConnector::from_sqlx_mysql_pool(pool.connect_lazy_with(self.pool.options.clone()));
        let lock = Statement::from_string(
            DbBackend::MySql,
            "SELECT 1 FROM DUAL WHERE GET_LOCK(MD5(CONCAT('doorbuster', DATABASE())), 5)",
        );
        while connection.query_one_raw(lock.clone()).await.map_err(Failure::from)?.is_none() {
            tracing::info!("waiting for another process to finish migrating");
        }
        let migrated = if self.is_migrated().await? { Ok(()) } else { Migrator::up(&connection, None).await };
        let closed = connection.close().await;
        Ok(migrated.and(closed).map_err(Failure::from)?)
    }

    /// Server settings under which a commit may be lost.
    pub async fn durability_risks(&self) -> Result<Vec<String>> {
        let sql = "SELECT CAST(@@innodb_flush_log_at_trx_commit AS SIGNED)";
        let flushes = self.db().value::<i64>(sql, []).await? == Some(1);
        Ok(Vec::from_iter(
            (!flushes).then(|| "innodb_flush_log_at_trx_commit must be 1, or a crash loses payments".into()),
        ))
    }
}
