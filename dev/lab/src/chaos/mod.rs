//! The seeded fault test: a crowd buys, retries, pays and cancels while everything around it fails.
//!
//! The seed fixes the faults and the buyers' choices, though not the timing between processes.

pub mod checker;
mod crowd;
mod faults;
mod world;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::ensure;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use servers::{RedisLayout, Topology};

use self::crowd::Crowd;
use self::faults::Fault;
use self::world::World;

#[derive(clap::Args)]
pub struct Options {
    /// [default: a random one]
    #[arg(long)]
    pub seed: Option<u64>,
    #[arg(long, default_value_t = 30)]
    pub faults: usize,
    /// The crowd goes on after the last fault until it has sent this many
    #[arg(long, default_value_t = 100_000)]
    pub requests: u64,
    /// Requests a second that the crowd aims for
    #[arg(long, default_value_t = 1500)]
    pub per_second: u32,
    /// Orders in the sale whose recovery is timed
    #[arg(long, default_value_t = 10_000)]
    pub timed_orders: usize,
    /// Only faults whose name contains one of these, separated by commas
    #[arg(long, value_delimiter = ',')]
    pub only: Vec<String>,
    /// Run on Valkey and MariaDB
    #[arg(long)]
    pub valkey_mariadb: bool,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
    println!("seed {seed}");
    let mut random = StdRng::seed_from_u64(seed);
    let flavor =
        if options.valkey_mariadb { servers::Flavor::ValkeyAndMariadb } else { servers::Flavor::RedisAndMysql };
    let world = World::start(Topology { redis: RedisLayout::Sentinel, kafka_brokers: 3, flavor, tls: false }).await?;
    let crowd = Crowd::start(&world, random.random(), &options).await;

    let mut kinds = Fault::all();
    kinds.retain(|fault| options.only.is_empty() || options.only.iter().any(|part| fault.to_string().contains(part)));
    ensure!(!kinds.is_empty(), "--only matches no fault");
    let (mut deck, mut injected, mut recoveries) = (Vec::new(), 0, BTreeMap::<String, Vec<Duration>>::new());
    while injected < options.faults {
        // The first pass through the deck is single faults, so that each is timed alone.
        let size = if injected < kinds.len() { 1 } else { random.random_range(1..=3) };
        let mut hand: Vec<Fault> = Vec::new();
        for _ in 0..size {
            if deck.is_empty() {
                deck = kinds.clone();
                deck.shuffle(&mut random);
            }
            hand.extend(deck.pop_if(|next| hand.iter().all(|held| held.goes_with(next))));
        }
        let draws: Vec<u64> = hand.iter().map(|_| random.random()).collect();
        futures_util::future::join_all(hand.iter().zip(draws).map(|(fault, draw)| fault.inject(&world, draw))).await;
        let ended = Instant::now();
        crowd.wait_until_selling().await;
        let (recovery, names) = (ended.elapsed(), hand.iter().map(Fault::to_string).collect::<Vec<_>>());
        injected += hand.len();
        println!("{injected:>4} {:>5.1} s  {}", recovery.as_secs_f64(), names.join(" + "));
        recoveries
            .entry(if hand.len() == 1 { names[0].clone() } else { "several at once".into() })
            .or_default()
            .push(recovery);
        world.settle().await;
        tokio::time::sleep(Duration::from_millis(random.random_range(0..800))).await;
    }

    let history = crowd.finish(options.requests).await;
    let books = checker::read_books(&world.site.sql().await).await;
    let violations = checker::check(&history, &books);
    println!("\n| Fault | Times | Median, s | Longest, s |\n| --- | ---: | ---: | ---: |");
    for (name, mut times) in recoveries {
        times.sort();
        println!(
            "| {name} | {} | {:.1} | {:.1} |",
            times.len(),
            times[times.len() / 2].as_secs_f64(),
            times[times.len() - 1].as_secs_f64()
        );
    }
    println!(
        "\nseed {seed}: {injected} faults, {} requests, {} accepted orders, {} payments",
        history.requests,
        history.accepted.len(),
        history.paid.len()
    );
    println!(
        "{} reservations ended void, and no client had been given any of them",
        books.void - violations.lost.len().min(books.void)
    );
    println!("{violations}");
    ensure!(violations.is_empty(), "a promise was broken: {violations:#?}");
    world.site.check_books().await;
    Ok(())
}
