//! `cargo xtask bench`. Every target is a ratio of two figures from one run; `docs/performance.md` gives the method.

pub mod baselines;
mod chart;
mod crowd;
mod designs;
mod fast_path;
mod latency;
mod lifecycle;
mod measures;
mod overload;
mod report;
mod rig;
mod scale;

use std::path::PathBuf;

use self::rig::Rig;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Suite {
    /// Accepting, refusing, storing and reading one hot sale, beside bare HTTP and raw inserts
    FastPath,
    /// A lone purchase, and the tail at half load
    Latency,
    /// The usual designs
    Designs,
    /// Status reads, confirming, cancelling and importing
    Lifecycle,
    /// A thousand sales at once, and the cost of notices
    Mix,
    /// Three times the clients that the gateway takes, and 10,000 connections
    Overload,
    /// A million in the waiting room
    Crowd,
    /// Expiry, rebuild, audit and export of a million orders
    Million,
    /// A backlog and a table of five million orders
    FiveMillion,
}

#[derive(clap::Args)]
pub struct Options {
    /// What to run beside fast-path, which gives the figures that the others are compared with
    #[arg(long, value_delimiter = ',', default_value = "latency,lifecycle")]
    suites: Vec<Suite>,
    /// Every suite; it takes about 20 minutes
    #[arg(long)]
    all: bool,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=20))]
    rounds: u32,
    /// Where the report, its JSON and its chart go
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let wanted = |suite| options.all || options.suites.contains(&suite);
    let mut rig = Rig::start(if wanted(Suite::FiveMillion) { 5_000_000 } else { 1_000_000 }).await?;
    fast_path::warm_up(&mut rig).await;
    for round in 1..=options.rounds {
        eprintln!("Round {round} of {}", options.rounds);
        fast_path::run(&mut rig).await?;
        designs::run(&mut rig, wanted(Suite::Designs)).await?;
        if wanted(Suite::Latency) {
            latency::run(&mut rig).await;
        }
        if wanted(Suite::Lifecycle) {
            lifecycle::run(&mut rig).await;
        }
        if wanted(Suite::Mix) {
            fast_path::many_sales(&mut rig).await;
            fast_path::with_notices(&mut rig).await;
        }
        if wanted(Suite::Crowd) {
            crowd::run(&mut rig).await;
        }
        if wanted(Suite::Overload) {
            overload::run(&mut rig).await;
        }
    }
    // These are long enough to be steady in one round.
    for suite in [Suite::Million, Suite::FiveMillion].into_iter().filter(|suite| wanted(*suite)) {
        // A run that is cut short keeps what it has measured.
        report::write(&rig.results, &options.out)?;
        match suite {
            Suite::Million => scale::million(&mut rig).await,
            _ => scale::five_million(&mut rig).await,
        }
    }
    let text = report::write(&rig.results, &options.out)?;
    println!("\n{text}\nThe report, its JSON and a chart are in {}", options.out.display());
    Ok(())
}
