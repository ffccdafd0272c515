//! Doorbuster's worker: the consumer, the keeper loops, notices, the admin API and operator commands.

mod admin;
mod cli;
mod consumer;
mod keeper;
mod loops;
mod metrics;
mod notices;
mod ops;
mod service;
mod sheets;
mod stores;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
