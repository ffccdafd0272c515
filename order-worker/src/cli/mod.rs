//! The command line. Each command reads its arguments, calls an action of `ops` and prints the result.

mod audit;
mod buyers;
mod dead_letters;
mod import;
mod notices;
mod orders;
mod replay;
mod sale;
mod sale_flags;
mod setup;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use common::program::{self, Role};
use common::settings::{DEFAULTS, Settings};

use self::terminal::Terminal;
use crate::service;
use crate::stores::Stores;

/// Doorbuster's worker, which stores orders in MySQL, and the operator's commands
#[derive(Parser)]
#[command(name = "order-worker", version)]
struct Arguments {
    /// A TOML file of settings; DOORBUSTER_<SECTION>__<KEY> variables override it
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Who is acting, for the record [default: your user name]
    #[arg(long, global = true, value_name = "NAME")]
    operator: Option<String>,
    #[command(subcommand)]
    command: Top,
}

#[derive(Subcommand)]
enum Top {
    /// Run the worker. It migrates the schema and creates its topics first
    Run,
    #[command(flatten)]
    Operator(Box<Command>),
    /// Print every setting with its default, as a start for a --config file
    Settings,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum Command {
    /// Create, change and list sales
    #[command(subcommand)]
    Sale(sale::Command),
    /// List, export and cancel orders
    #[command(subcommand)]
    Orders(orders::Command),
    /// Ban buyers, or lift their ban
    #[command(subcommand)]
    Buyers(buyers::Command),
    /// Records that could not be stored
    #[command(subcommand)]
    DeadLetters(dead_letters::Command),
    /// Webhooks and emails that have not been delivered
    #[command(subcommand)]
    Notices(notices::Command),
    /// Check the three stores against each other; exit 1 on a fault
    Audit(audit::Arguments),
    /// Read the orders topic again and store what MySQL lacks; safe to repeat
    Replay(replay::Arguments),
    /// Bring the schema up to date and create the topics
    Migrate,
    /// Check the settings and the servers; exit 1 on a fault
    Doctor,
    /// Print a buyer's token, for trying things
    Token(setup::TokenArguments),
}

pub fn main() -> ExitCode {
    let Arguments { config, json, operator, command } = Arguments::parse();
    let config = config.as_deref();
    match command {
        Top::Completions { shell } => program::print_completions::<Arguments>(shell),
        Top::Settings => terminal::print(DEFAULTS.trim_end()).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
        Top::Run => program::run(Role::Service("order-worker"), config, async |settings| {
            service::run(Stores::new(settings)?).await
        }),
        Top::Operator(command) => program::run(Role::Command, config, async |settings| {
            let all_well = run(*command, settings, &Terminal::new(json, operator)?).await?;
            Ok(if all_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }),
    }
}

/// Returns false if the command ran and found a fault.
async fn run(command: Command, settings: Settings, terminal: &Terminal) -> Result<bool> {
    let stores = || Stores::new(settings.clone());
    match command {
        Command::Sale(command) => sale::run(command, &stores()?, terminal).await?,
        Command::Orders(command) => orders::run(command, &stores()?, terminal).await?,
        Command::Buyers(command) => buyers::run(command, &stores()?, terminal).await?,
        Command::DeadLetters(command) => return dead_letters::run(command, &stores()?, terminal).await,
        Command::Notices(command) => notices::run(command, &stores()?, terminal).await?,
        Command::Audit(arguments) => return audit::run(arguments, &stores()?, terminal).await,
        Command::Replay(arguments) => replay::run(arguments, &stores()?, terminal).await?,
        Command::Migrate => setup::migrate(&stores()?, terminal).await?,
        Command::Doctor => return setup::doctor(&stores()?, terminal).await,
        Command::Token(arguments) => setup::token(arguments, &settings, terminal)?,
    }
    Ok(true)
}
