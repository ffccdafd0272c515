//! What the gateway and the worker share: domain types, and one module for each store.
//!
//! Only [`stock`] knows a Redis key, only [`journal`] a Kafka topic, and only [`ledger`] a MySQL table.

pub mod batcher;
pub mod domain;
pub mod error;
pub mod http;
pub mod journal;
pub mod ledger;
pub mod metrics;
pub mod program;
pub mod relay;
pub mod settings;
pub mod stock;
pub mod sync;
pub mod trace;
