//! Running statements so that neither a caller that goes away nor a server that stalls leaves harm.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use arc_swap::ArcSwap;
use sea_orm::{AccessMode, ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, DbErr, IsolationLevel};
use sea_orm::{QueryResult, RuntimeErr, SqlxMySqlConnector, Statement, TransactionTrait, TryGetable, Value};
use sqlx::mysql::{MySqlConnectOptions, MySqlDatabaseError, MySqlPoolOptions};
use sqlx::{ConnectOptions, Executor};
use tokio::runtime::Handle;

use crate::domain::{OrderId, Time};
use crate::error::{Error, Outage, Refusal, Result};
use crate::settings;

/// `wait_timeout` frees the locks of a process that hangs inside a transaction.
const SESSION: &str = "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED; \
                       SET SESSION wait_timeout = 10, innodb_lock_wait_timeout = 5";
const MAX_ATTEMPTS: u32 = 5;

#[derive(Debug)]
pub enum Failure {
    /// Another transaction was in the way. Running this one again may work.
    Conflict(Outage),
    /// The server will never take these values. Only the statement is undone.
    Rejected {
        duplicate: bool,
        message: String,
    },
    Other(Error),
}

pub type DbResult<T> = Result<T, Failure>;

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Conflict(outage) => outage.into(),
            Failure::Rejected { message, .. } => outage(message).into(),
            Failure::Other(error) => error,
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Other(refusal.into())
    }
}

impl From<DbErr> for Failure {
    fn from(error: DbErr) -> Self {
        let server = match &error {
            DbErr::Exec(RuntimeErr::SqlxError(error)) | DbErr::Query(RuntimeErr::SqlxError(error)) => {
                error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>())
            }
            _ => None,
        };
        let Some(server) = server else { return Self::Other(outage(error).into()) };
        // SQLSTATE classes: 22 bad data, 23 a constraint, 45 a trigger's signal. MySQL's CHECK is 3819.
        let bad_values = matches!(server.code().and_then(|state| state.get(..2)), Some("22" | "23" | "45"));
        match server.number() {
            1020 | 1205 | 1213 => Self::Conflict(outage(server)),
            number if bad_values || matches!(number, 1366 | 3819) => {
                Self::Rejected { duplicate: number == 1062, message: server.message().into() }
            }
            _ => Self::Other(outage(server).into()),
        }
    }
}

pub fn outage(cause: impl std::fmt::Display) -> Outage {
    Outage::new("MySQL", cause)
}

pub fn unreadable(what: impl std::fmt::Display) -> Failure {
    Failure::Other(outage(format_args!("a row is unreadable: {what}")).into())
}

/// Runs a whole transaction again when it has lost a conflict.
pub async fn retrying<T, F: Future<Output = DbResult<T>>>(mut transaction: impl FnMut() -> F) -> Result<T> {
    let mut attempt = 1;
    loop {
        match transaction().await {
            Err(Failure::Conflict(_)) if attempt < MAX_ATTEMPTS => attempt += 1,
            done => return Ok(done?),
        }
    }
}

pub struct Pool {
    pub options: MySqlConnectOptions,
    max_connections: u32,
    timeout: Duration,
    runtime: Handle,
    current: ArcSwap<DatabaseConnection>,
}

impl Pool {
    pub fn new(settings: &settings::Mysql) -> anyhow::Result<Self> {
        let url = settings.url.as_ref().map(|url| url.expose()).filter(|url| url.starts_with("mysql://"));
        let options = url
            .and_then(|url| MySqlConnectOptions::from_str(url).ok())
            .filter(|options| options.get_database().is_some());
        let options = options
            .ok_or_else(|| anyhow!("setting mysql.url: not a URL like mysql://user:password@host:3306/database"))?;
        let (options, max_connections) = (options.disable_statement_logging(), settings.max_connections.get());
        let current = ArcSwap::from_pointee(connect_lazily(&options, max_connections));
        Ok(Self {
            options,
            max_connections,
            timeout: settings::millis(settings.timeout_ms),
            runtime: Handle::current(),
            current,
        })
    }

    /// Runs the work in a task of its own, because sqlx does not survive every cancellation. After a
    /// time-out the pool is replaced, so that a connection in an unknown state is never used again.
    async fn guard<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T, DbErr>> + Send + 'static,
    ) -> DbResult<T> {
        let (pool, used) = (self.clone(), self.current.load_full());
        let task = self.runtime.spawn(async move {
            match tokio::time::timeout(pool.timeout, work).await {
                Ok(Err(DbErr::ConnectionAcquire(_))) => {
                    Err(outage("cannot get a connection; `order-worker doctor` says why"))
                }
                Ok(done) => Ok(done),
                Err(_) => Err(outage("no answer in time")),
            }
            .inspect_err(|_| {
                pool.current.compare_and_swap(&used, Arc::new(connect_lazily(&pool.options, pool.max_connections)));
            })
        });
        Ok(task.await.map_err(outage).flatten().map_err(|outage| Failure::Other(outage.into()))??)
    }
}

fn connect_lazily(options: &MySqlConnectOptions, max_connections: u32) -> DatabaseConnection {
    let pool = MySqlPoolOptions::new()
        .max_connections(max_connections)
        .acquire_timeout(Duration::from_secs(3))
        .idle_timeout(Duration::from_secs(4))
        .after_connect(|connection, _| Box::pin(async move { connection.execute(SESSION).await.map(drop) }));
    SqlxMySqlConnector::from_sqlx_mysql_pool(pool.connect_lazy_with(options.clone()))
}

/// The pool, or one transaction. A transaction that is dropped rolls back.
#[derive(Clone)]
pub struct Db {
    pool: Arc<Pool>,
    transaction: Option<Arc<DatabaseTransaction>>,
}

macro_rules! on_connection {
    ($db:expr, $method:ident($($argument:expr),*)) => {{
        let (transaction, pool) = ($db.transaction.clone(), $db.pool.current.load_full());
        $db.pool.guard(async move {
            match transaction {
                Some(transaction) => transaction.$method($($argument),*).await,
                None => pool.$method($($argument),*).await,
            }
        })
    }};
}

impl Db {
    pub fn autocommit(pool: &Arc<Pool>) -> Self {
        Self { pool: pool.clone(), transaction: None }
    }

    pub async fn begin(&self) -> DbResult<Self> {
        self.begin_with(None, None).await
    }

    /// Every read in it sees the database as it was at the first one.
    pub async fn begin_snapshot(&self) -> DbResult<Self> {
        self.begin_with(Some(IsolationLevel::RepeatableRead), Some(AccessMode::ReadOnly)).await
    }

    async fn begin_with(&self, level: Option<IsolationLevel>, mode: Option<AccessMode>) -> DbResult<Self> {
        let pool = self.pool.current.load_full();
        let transaction = self.pool.guard(async move { pool.begin_with_config(level, mode).await }).await?;
        Ok(Self { pool: self.pool.clone(), transaction: Some(Arc::new(transaction)) })
    }

    pub async fn commit(self) -> DbResult<()> {
        let transaction = self.transaction.and_then(Arc::into_inner).expect("a transaction with no statement running");
        self.pool.guard(transaction.commit()).await.map_err(|failure| match failure {
            Failure::Other(Error::Outage(outage)) => Failure::Other(outage.maybe_done().into()),
            other => other,
        })
    }

    pub async fn rows(&self, sql: impl Into<String>, values: impl IntoIterator<Item = Value>) -> DbResult<Vec<Row>> {
        let statement = Statement::from_sql_and_values(DbBackend::MySql, sql, values);
        Ok(on_connection!(self, query_all_raw(statement)).await?.into_iter().map(|row| Row(row, 0)).collect())
    }

    /// The first column of the first row, if there is a row and the value is not NULL.
    pub async fn value<T: TryGetable>(
        &self,
        sql: &str,
        values: impl IntoIterator<Item = Value>,
    ) -> DbResult<Option<T>> {
        self.rows(sql, values).await?.first_mut().map_or(Ok(None), Row::take)
    }

    /// Returns how many rows the statement matched.
    pub async fn execute(&self, sql: &str, values: impl IntoIterator<Item = Value>) -> DbResult<u64> {
        let statement = Statement::from_sql_and_values(DbBackend::MySql, sql, values);
        Ok(on_connection!(self, execute_raw(statement)).await?.rows_affected())
    }

    /// For statements whose size varies, which would otherwise each stay prepared in the server.
    pub async fn execute_rendered(&self, sql: String) -> DbResult<u64> {
        Ok(on_connection!(self, execute_unprepared(&sql)).await?.rows_affected())
    }
}

/// A row whose columns are read from left to right.
pub struct Row(QueryResult, usize);

impl Row {
    pub fn take<T: TryGetable>(&mut self) -> DbResult<T> {
        self.1 += 1;
        Ok(self.0.try_get_by_index(self.1 - 1)?)
    }

    pub fn time(&mut self) -> DbResult<Time> {
        self.take::<chrono::NaiveDateTime>().map(Time::from)
    }

    pub fn optional_time(&mut self) -> DbResult<Option<Time>> {
        Ok(self.take::<Option<chrono::NaiveDateTime>>()?.map(Time::from))
    }

    pub fn id(&mut self) -> DbResult<OrderId> {
        self.take::<Vec<u8>>()?.try_into().map(OrderId::from_bytes).map_err(|_| unreadable("an id"))
    }

    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> DbResult<T> {
        serde_json::from_slice(&self.take::<Vec<u8>>()?).map_err(unreadable)
    }
}
