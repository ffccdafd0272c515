//! Real Redis, Kafka and MySQL on loopback, without Docker.
//!
//! A [`Stack`] lives in one directory, which holds its data, logs, process ids and settings.

mod certificates;
pub mod install;
mod java;
mod kafka;
mod mysql;
mod process;
mod redis;
mod stack;
mod zookeeper;

pub use process::{Process, Server, free_port, stop_all};
pub use stack::{Flavor, RedisLayout, Stack, Topology};
pub use zookeeper::zookeeper;

/// A random secret that needs no quoting in a URL, a shell or a configuration file.
pub fn secret() -> String {
    format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())
}
