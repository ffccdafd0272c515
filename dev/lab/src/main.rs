//! What `cargo xtask demo`, `bench` and `chaos` run.

use clap::Parser;
use lab::{bench, chaos, demo};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Start everything, run a sale under load, print the audit, and stay up until Ctrl-C
    Demo(demo::Options),
    /// Measure throughput against bare HTTP and the usual designs
    Bench(bench::Options),
    /// Run a seeded fault test
    Chaos(chaos::Options),
    /// Serve one of the benchmark's baselines
    #[command(hide = true)]
    Baseline { name: String },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    match Command::parse() {
        Command::Demo(options) => demo::run(options).await,
        Command::Bench(options) => bench::run(options).await,
        Command::Chaos(options) => chaos::run(options).await,
        Command::Baseline { name } => bench::baselines::serve(&name).await,
    }
}
