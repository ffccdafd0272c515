//! Runs commands so that nothing outlives them, even on Ctrl-C.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{SigHandler, Signal, killpg, signal};
use nix::unistd::Pid;
use tempfile::TempDir;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn catch_interrupts() -> Result<()> {
    extern "C" fn note(_: i32) {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }
    for caught in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { signal(caught, SigHandler::Handler(note)) }?;
    }
    Ok(())
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("xtask lies two levels below the workspace")
}

pub fn target_dir() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("xtask is not in a target directory")?.into())
}

pub fn cargo(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(args.split(' ')).current_dir(workspace());
    // `cargo run` set these for xtask. Build scripts that watch them would rebuild on every switch.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command
}

pub fn to_end(command: &mut Command) -> Result<()> {
    ensure!(!interrupted(), "interrupted");
    let program = command.get_program().display().to_string();
    // A group of its own, so that a signal reaches what it has started too.
    let mut child =
        command.process_group(0).stdin(Stdio::null()).spawn().with_context(|| format!("cannot run {program}"))?;
    while child.try_wait()?.is_none() {
        if interrupted() {
            killpg(Pid::from_raw(child.id().try_into()?), Signal::SIGTERM)?;
            break;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    let status = child.wait()?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}

/// A directory for one run. Dropping it ends every process that was started there.
pub struct Scratch(TempDir);

impl Scratch {
    /// It lies in the target directory because a temporary one may be in memory, where `fsync` is free.
    pub fn new() -> Result<Self> {
        Ok(Self(TempDir::with_prefix_in("run-", target_dir()?)?))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Runs a command that keeps its servers here. If it fails, their logs are kept.
    pub fn run(mut self, command: &mut Command) -> Result<()> {
        // The developer's own settings must not leak into the processes under test.
        for (name, _) in env::vars().filter(|(name, _)| name.starts_with("DOORBUSTER_")) {
            command.env_remove(name);
        }
        let outcome = to_end(command.env("LAB_DIR", self.path()));
        if outcome.is_err() && !interrupted() {
            self.0.disable_cleanup(true);
            eprintln!("Logs and data are kept in {}", self.path().display());
        }
        outcome
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        servers::stop_all(self.path(), Signal::SIGKILL);
    }
}

/// Builds the release binaries and runs one command of `lab`.
pub fn lab(command: &str, args: &[String]) -> Result<()> {
    eprintln!("Building the release binaries (the first time takes some minutes)");
    to_end(&mut cargo("build --release --locked --workspace"))?;
    Scratch::new()?.run(Command::new(target_dir()?.join("release/lab")).arg(command).args(args))
}
