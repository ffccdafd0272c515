//! Doorbuster's public HTTP service.

mod app;
mod auth;
mod brake;
mod cached;
mod catalogue;
mod challenge;
mod limits;
mod metrics;
mod middleware;
mod orders;
mod pass;
mod purchases;
mod room;
mod routes;
mod server;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::program;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Doorbuster's public HTTP service: it reserves stock in Redis and publishes orders to Kafka
#[derive(Parser)]
#[command(name = "gateway", version)]
struct Arguments {
    /// A TOML file of settings; DOORBUSTER_<SECTION>__<KEY> variables override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print completions for this shell, and exit
    #[arg(long, value_name = "SHELL")]
    completions: Option<clap_complete::Shell>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    match arguments.completions {
        Some(shell) => program::print_completions::<Arguments>(shell),
        None => program::run(program::Role::Service("gateway"), arguments.config.as_deref(), server::serve),
    }
}
