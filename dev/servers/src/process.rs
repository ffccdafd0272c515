//! Background processes that any later command can find, signal and restart.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

/// A process, known by its id file. It inherits a lock on that file, so the lock tells whether the
/// id still means this process: an id that the system has reused is never signalled.
pub struct Process(PathBuf);

impl Process {
    pub fn is_running(&self) -> bool {
        File::open(&self.0).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    pub fn id(&self) -> Option<i32> {
        fs::read_to_string(&self.0).ok().filter(|_| self.is_running())?.parse().ok()
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(id) = self.id() {
            let _ = kill(Pid::from_raw(id), signal);
        }
    }

    /// Sends the signal and waits for the exit. A process that lingers is killed.
    pub fn end(&self, signal: Signal) {
        for signal in [signal, Signal::SIGKILL] {
            self.signal(signal);
            self.signal(Signal::SIGCONT);
            let deadline = Instant::now() + STOP_TIMEOUT;
            while self.is_running() && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(10));
            }
        }
    }
}

/// Ends every process that was started from `dir` or a directory below it.
pub fn stop_all(dir: &Path, signal: Signal) {
    for path in fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.extension().is_some_and(|extension| extension == "process") {
            Process(path).end(signal);
        } else if path.is_dir() && !path.is_symlink() {
            stop_all(&path, signal);
        }
    }
}

/// How to start one listening process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    pub name: String,
    pub dir: PathBuf,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub port: u16,
    /// What the log says once the server serves, for those that listen earlier.
    pub ready_line: Option<String>,
}

impl Server {
    pub fn new(name: &str, dir: &Path, program: &Path, args: Vec<String>, port: u16) -> Self {
        let (name, dir, program) = (name.into(), dir.into(), program.into());
        Self { name, dir, program, args, env: BTreeMap::new(), port, ready_line: None }
    }

    pub fn process(&self) -> Process {
        Process(self.dir.join(format!("{}.process", self.name)))
    }

    pub fn log_path(&self) -> PathBuf {
        self.dir.join(format!("{}.log", self.name))
    }

    /// Starts the process unless it runs already, and does not wait for it.
    pub fn spawn(&self) -> Result<()> {
        if self.process().is_running() {
            return Ok(());
        }
        let mut id_file = File::create(self.process().0)?;
        id_file.lock()?;
        let inherited = id_file.try_clone()?;
        let mut log = File::options().create(true).append(true).open(self.log_path())?;
        writeln!(log, "{}", self.start_mark())?;
        let mut command = Command::new(&self.program);
        command.args(&self.args).envs(&self.env).current_dir(&self.dir).process_group(0);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        // SAFETY: `fcntl` is async-signal-safe, and the closure does nothing else.
        unsafe {
            command.pre_exec(move || Ok(fcntl(&inherited, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?));
        }
        let mut child = command.spawn().with_context(|| format!("cannot start {}", self.program.display()))?;
        write!(id_file, "{}", child.id())?;
        thread::spawn(move || child.wait());
        Ok(())
    }

    pub fn wait_until_ready(&self) -> Result<()> {
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            let log = self.latest_log();
            let announced = self.ready_line.as_ref().is_none_or(|line| log.contains(line));
            if announced && TcpStream::connect(("127.0.0.1", self.port)).is_ok() {
                return Ok(());
            }
            if !self.process().is_running() || Instant::now() > deadline {
                let log = self.latest_log();
                let tail = &log[log.floor_char_boundary(log.len().saturating_sub(2000))..];
                bail!("{} did not start; {} ends with:\n{tail}", self.name, self.log_path().display());
            }
            thread::sleep(Duration::from_millis(25));
        }
    }

    pub fn start(&self) -> Result<()> {
        self.spawn()?;
        self.wait_until_ready()
    }

    /// What the process has logged since it was last started.
    pub fn latest_log(&self) -> String {
        let log = String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned();
        log.rsplit(&self.start_mark()).next().unwrap_or_default().to_owned()
    }

    fn start_mark(&self) -> String {
        format!("--- starting {} ---", self.name)
    }
}

/// A free loopback port below the ephemeral range, so that no client takes it during a restart.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let port = rand::random_range(12_000..32_000);
        if TcpListener::bind(("127.0.0.1", port)).is_ok() && GIVEN.lock().unwrap().insert(port) {
            return port;
        }
    }
}

/// Runs a set-up command to its end and returns what it printed.
pub(crate) fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if !output.status.success() {
        bail!("{program} failed ({}):\n{printed}", output.status);
    }
    Ok(printed)
}
