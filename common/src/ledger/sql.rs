//! Building statements for many rows. Text is rendered as hex, so no SQL mode can make it code.

use std::fmt::Write;

use sea_orm::Value;

use super::connection::{Db, DbResult, Row};
use crate::domain::{OrderId, Time};

pub trait Literal {
    fn render(&self, sql: &mut String);

    fn rendered(&self) -> String {
        let mut sql = String::new();
        self.render(&mut sql);
        sql
    }
}

macro_rules! plain_literals {
    ($($kind:ty),*) => {$(
        impl Literal for $kind {
            fn render(&self, sql: &mut String) {
                write!(sql, "{self}").expect("a String takes all");
            }
        }
    )*};
}

plain_literals!(u8, u32, u64, i32, i64);

impl Literal for bool {
    fn render(&self, sql: &mut String) {
        sql.push(if *self { '1' } else { '0' });
    }
}

impl Literal for [u8] {
    fn render(&self, sql: &mut String) {
        let mut digits = vec![0; self.len() * 2];
        hex::encode_to_slice(self, &mut digits).expect("two digits for each byte");
        sql.extend(["X'", str::from_utf8(&digits).expect("hex digits are ASCII"), "'"]);
    }
}

impl Literal for str {
    fn render(&self, sql: &mut String) {
        self.as_bytes().render(sql);
    }
}

impl Literal for String {
    fn render(&self, sql: &mut String) {
        self.as_bytes().render(sql);
    }
}

impl Literal for OrderId {
    fn render(&self, sql: &mut String) {
        self.with_hex(|hex| sql.extend(["X'", hex, "'"]));
    }
}

impl Literal for Time {
    fn render(&self, sql: &mut String) {
        write!(sql, "'{}'", self.utc().naive_utc()).expect("a String takes all");
    }
}

impl<T: Literal> Literal for Option<T> {
    fn render(&self, sql: &mut String) {
        match self {
            Some(value) => value.render(sql),
            None => sql.push_str("NULL"),
        }
    }
}

impl<T: Literal + ?Sized> Literal for &T {
    fn render(&self, sql: &mut String) {
        (**self).render(sql);
    }
}

/// A literal that was rendered before, for a value that many rows share.
pub struct Rendered(pub String);

impl Literal for Rendered {
    fn render(&self, sql: &mut String) {
        sql.push_str(&self.0);
    }
}

/// A statement that ends in a list of rows, such as an `INSERT`.
pub struct Rows {
    sql: String,
    count: usize,
}

impl Rows {
    pub fn after(head: &str) -> Self {
        Self { sql: head.into(), count: 0 }
    }

    pub fn add(&mut self, values: &[&dyn Literal]) {
        self.sql.push_str(if self.count == 0 { "(" } else { ",(" });
        for value in values {
            value.render(&mut self.sql);
            self.sql.push(',');
        }
        self.sql.pop();
        self.sql.push(')');
        self.count += 1;
    }

    /// Does nothing if there are no rows.
    pub async fn execute(self, db: &Db, tail: &str) -> DbResult<u64> {
        if self.count == 0 { Ok(0) } else { db.execute_rendered(self.sql + tail).await }
    }
}

pub fn list(values: impl IntoIterator<Item = impl Literal>) -> String {
    let mut sql = String::new();
    for value in values {
        value.render(&mut sql);
        sql.push(',');
    }
    sql.pop();
    sql
}

pub fn id_value(id: OrderId) -> Value {
    id.to_bytes().to_vec().into()
}

pub fn time_value(time: Time) -> Value {
    time.utc().naive_utc().into()
}

pub fn json_value(value: &impl serde::Serialize) -> Value {
    serde_json::to_vec(value).expect("JSON").into()
}

pub fn pack_ids(ids: &[OrderId]) -> Vec<u8> {
    ids.iter().flat_map(|id| id.to_bytes()).collect()
}

pub fn unpack_ids(bytes: &[u8]) -> impl Iterator<Item = OrderId> {
    bytes.as_chunks().0.iter().copied().map(OrderId::from_bytes)
}

/// The conditions of a `WHERE`, of which only the given ones count.
#[derive(Default)]
pub struct Conditions {
    sql: String,
    pub values: Vec<Value>,
}

impl Conditions {
    /// Every `?` in the condition stands for the one value.
    pub fn and(&mut self, condition: &str, value: Option<impl Into<Value>>) -> &mut Self {
        if let Some(value) = value {
            self.sql.extend([" AND ", condition]);
            self.values.extend(std::iter::repeat_n(value.into(), condition.matches('?').count()));
        }
        self
    }

    pub fn sql(&self) -> String {
        format!("TRUE{}", self.sql)
    }
}

impl Db {
    /// Runs a query whose `(?*)` stands for a list. Lists are padded to a few sizes, so that few
    /// statements get prepared, and a long one takes several queries.
    pub async fn rows_in(&self, sql: &str, values: impl IntoIterator<Item = Value>) -> DbResult<Vec<Row>> {
        let (values, mut rows): (Vec<_>, _) = (values.into_iter().collect(), Vec::new());
        for chunk in values.chunks(1024) {
            let size = chunk.len().next_power_of_two();
            let sql = sql.replace("(?*)", &format!("(?{})", ",?".repeat(size - 1)));
            rows.extend(self.rows(sql, chunk.iter().chain(std::iter::repeat(&chunk[0])).take(size).cloned()).await?);
        }
        Ok(rows)
    }

    /// Gives each row values of its own. The first column is the key.
    pub async fn update_each<const N: usize>(
        &self,
        table: &str,
        columns: [&str; N],
        rows: &[[String; N]],
    ) -> DbResult<()> {
        // A column that varies is looked up in a list, which is only quick while the list is short.
        let uniform = |rows: &[[String; N]], column: usize| rows.iter().all(|row| row[column] == rows[0][column]);
        let size = if (1..N).all(|column| uniform(rows, column)) { 2000 } else { 200 };
        for rows in rows.chunks(size) {
            let values = |column: usize| rows.iter().map(|row| row[column].as_str()).collect::<Vec<_>>().join(",");
            let (key, keys) = (columns[0], values(0));
            let assignments = (1..N).map(|column| match uniform(rows, column) {
                true => format!("{} = {}", columns[column], rows[0][column]),
                false => format!("{} = ELT(FIELD({key},{keys}),{})", columns[column], values(column)),
            });
            let assignments = assignments.collect::<Vec<_>>().join(", ");
            self.execute_rendered(format!(
                "UPDATE {table} FORCE INDEX (PRIMARY) SET {assignments} WHERE {key} IN ({keys})"
            ))
            .await?;
        }
        Ok(())
    }
}
