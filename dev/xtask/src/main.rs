//! Development commands: `cargo xtask --help`.

mod checks;
mod dist;
mod run;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::{Args, Parser, Subcommand};
use nix::sys::signal::Signal;
use servers::{Flavor, RedisLayout, Stack, Topology};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about = "Doorbuster's development commands")]
enum Task {
    /// Start everything, run a sale under load, print the audit, and stay up until Ctrl-C
    Demo(Forwarded),
    /// Install what is missing, then check format and lints and run all tests
    Test {
        /// Run the system tests on Valkey and MariaDB
        #[arg(long)]
        valkey_mariadb: bool,
        /// Run only the tests whose name contains this, and no lints
        filter: Option<String>,
    },
    /// Measure throughput against bare HTTP and the usual designs
    Bench(Forwarded),
    /// Run a seeded fault test
    Chaos(Forwarded),
    /// Build the release archive
    Dist,
    #[command(flatten)]
    Servers(ServersTask),
}

#[derive(Args)]
#[command(disable_help_flag = true)]
struct Forwarded {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

#[derive(Subcommand)]
enum ServersTask {
    /// Start Redis, Kafka and MySQL in the background and write their settings to DIR/env
    Up {
        #[command(flatten)]
        place: Place,
        /// How a new stack runs Redis
        #[arg(long, default_value = "single", value_parser = ["single", "sentinel", "cluster"])]
        redis: String,
        /// How many Kafka brokers a new stack has
        #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=3))]
        brokers: u8,
        /// Require TLS and passwords on every server of a new stack
        #[arg(long)]
        tls: bool,
        /// Use Valkey and MariaDB in a new stack
        #[arg(long)]
        valkey_mariadb: bool,
    },
    /// Stop the servers and keep their data
    Down(Place),
    /// Send SIGKILL to one server
    Kill(OneServer),
    /// Start one server again, on the same port and data
    Start(OneServer),
}

#[derive(Args)]
struct Place {
    /// Where the servers keep their data, logs and settings
    #[arg(long, default_value = "target/servers")]
    dir: PathBuf,
}

#[derive(Args)]
struct OneServer {
    /// redis, kafka or mysql
    server: String,
    #[command(flatten)]
    place: Place,
}

fn main() -> ExitCode {
    perform(Task::parse()).map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn perform(task: Task) -> Result<()> {
    run::catch_interrupts()?;
    match task {
        Task::Demo(forwarded) => run::lab("demo", &forwarded.args),
        Task::Bench(forwarded) => run::lab("bench", &forwarded.args),
        Task::Chaos(forwarded) => run::lab("chaos", &forwarded.args),
        Task::Test { valkey_mariadb, filter } => {
            if filter.is_none() {
                checks::lint()?;
            }
            checks::test(flavor(valkey_mariadb), filter)
        }
        Task::Dist => dist::archive(),
        Task::Servers(task) => manage(task),
    }
}

fn flavor(valkey_mariadb: bool) -> Flavor {
    if valkey_mariadb { Flavor::ValkeyAndMariadb } else { Flavor::RedisAndMysql }
}

fn manage(task: ServersTask) -> Result<()> {
    match task {
        ServersTask::Up { place, redis, brokers, tls, valkey_mariadb } => {
            let redis = match redis.as_str() {
                "sentinel" => RedisLayout::Sentinel,
                "cluster" => RedisLayout::Cluster,
                _ => RedisLayout::Single,
            };
            let topology = Topology { redis, flavor: flavor(valkey_mariadb), kafka_brokers: brokers.into(), tls };
            let stack = Stack::up(&place.dir, topology)?;
            if run::interrupted() {
                stack.down();
                bail!("interrupted");
            }
            for server in &stack.servers {
                println!("{:<10} 127.0.0.1:{}", server.name, server.port);
            }
            println!("Load the settings with: export $(cat {})", place.dir.join("env").display());
        }
        ServersTask::Down(place) => Stack::open(&place.dir)?.down(),
        ServersTask::Kill(one) => Stack::open(&one.place.dir)?.server(&one.server)?.process().end(Signal::SIGKILL),
        ServersTask::Start(one) => Stack::open(&one.place.dir)?.server(&one.server)?.start()?,
    }
    Ok(())
}
