//! The MySQL schema. A released migration never changes; add another.

use sea_orm_migration::prelude::*;
use sea_orm_migration::sea_orm::{DbBackend, Statement};

/// In order. MySQL cannot roll back a change of schema, so each statement must be safe to run twice.
const MIGRATIONS: &[Script] = &[Script { name: "m0001_first_schema", sql: include_str!("m0001_first_schema.sql") }];

pub struct Migrator;

impl MigratorTrait for Migrator {
    fn migrations() -> Vec<Box<dyn MigrationTrait>> {
        MIGRATIONS.iter().map(|script| Box::new(*script) as _).collect()
    }
}

/// The name of the last migration that this version knows.
pub fn latest() -> &'static str {
    MIGRATIONS[MIGRATIONS.len() - 1].name
}

#[derive(Clone, Copy)]
struct Script {
    name: &'static str,
    sql: &'static str,
}

impl MigrationName for Script {
    fn name(&self) -> &str {
        self.name
    }
}

#[async_trait::async_trait]
impl MigrationTrait for Script {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        let connection = manager.get_connection();
        // The collation that tells all different texts apart has another name in MariaDB.
        let mariadb = Statement::from_string(DbBackend::MySql, "SELECT 1 FROM DUAL WHERE VERSION() LIKE '%MariaDB%'");
        let exact =
            if connection.query_one_raw(mariadb).await?.is_some() { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" };
        for statement in self.sql.replace("{exact}", exact).split_terminator(";\n") {
            connection.execute_unprepared(statement).await?;
        }
        Ok(())
    }
}
