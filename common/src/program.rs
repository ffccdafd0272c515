//! What both binaries do as they start and stop.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::EnvFilter;

use crate::settings::{LogFormat, Settings};

/// Libraries whose routine messages say nothing to an operator.
const QUIET: &str = "actix_server=warn,sea_orm_migration=warn,sqlx=error,redis=error,opentelemetry=warn";

pub enum Role {
    Service(&'static str),
    /// A person reads its output, so it logs only trouble, as text.
    Command,
}

/// Loads the settings, sets up logs and traces, and runs the program. An error goes to standard error
/// as one line.
pub fn run(role: Role, config: Option<&Path>, program: impl AsyncFnOnce(Settings) -> Result<ExitCode>) -> ExitCode {
    // Started by librdkafka, OpenSSL would free its state at exit, under Kafka's threads that still use it.
    openssl_sys::init();
    let outcome = Settings::load(config).and_then(|mut settings| {
        match (role, &settings.log.otlp_endpoint) {
            (Role::Service(name), Some(endpoint)) => crate::trace::export_to(endpoint, name)?,
            (Role::Service(_), None) => {}
            (Role::Command, _) => (settings.log.format, settings.log.level) = (LogFormat::Text, "warn".into()),
        }
        log_to_stderr(&settings)?;
        // The usual soft limit of 1,024 open files is far below one crowd's connections.
        let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(program(settings));
        crate::trace::flush();
        // Closing a Kafka client waits for the broker, which may be the very thing that is away.
        std::mem::forget(runtime);
        outcome
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn log_to_stderr(settings: &Settings) -> Result<()> {
    let level = &settings.log.level;
    for directive in level.split(',').filter(|directive| !directive.contains('=')) {
        directive
            .parse::<tracing::level_filters::LevelFilter>()
            .ok()
            .with_context(|| format!("setting log.level: {directive:?} is not a level"))?;
    }
    let filter = EnvFilter::try_new(format!("{QUIET},{level}")).context("setting log.level")?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match settings.log.format {
        LogFormat::Json => logs.json().flatten_event(true).init(),
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
    }
    Ok(())
}

/// Is cancelled by SIGTERM or SIGINT.
pub fn stop_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
        drop(guard);
    });
    Ok(stop)
}

pub fn print_completions<Arguments: clap::CommandFactory>(shell: clap_complete::Shell) -> ExitCode {
    let mut command = Arguments::command();
    let name = command.get_name().to_owned();
    clap_complete::generate(shell, &mut command, name, &mut std::io::stdout());
    ExitCode::SUCCESS
}
