//! Finds the programs that development needs, and installs those that are missing.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::process::run;

/// A program and the packages that provide it.
pub struct Tool {
    program: &'static str,
    conda: Option<&'static str>,
    debian: Option<&'static str>,
}

const fn tool(program: &'static str, conda: Option<&'static str>, debian: Option<&'static str>) -> Tool {
    Tool { program, conda, debian }
}

pub const REDIS: Tool = tool("redis-server", Some("redis-server"), Some("redis-server"));
pub const VALKEY: Tool = tool("valkey-server", Some("valkey-server"), Some("valkey-server"));
pub const MYSQL: Tool = tool("mysqld", Some("mysql-server=8.4"), Some("mariadb-server"));
pub const MARIADB: Tool = tool("mariadbd", None, Some("mariadb-server"));
pub const JAVA: Tool = tool("java", Some("openjdk=21"), Some("default-jre-headless"));
pub const MAVEN: Tool = tool("mvn", Some("maven"), Some("maven"));
pub const OPENSSL: Tool = tool("openssl", Some("openssl"), Some("openssl"));
pub const WRK: Tool = tool("wrk", None, Some("wrk"));
pub const NODE: Tool = tool("node", Some("nodejs=22"), Some("npm"));
pub const CHROMIUM: Tool = tool("chromium", None, Some("chromium"));
pub const PYTHON: Tool = tool("python3", Some("python=3.12"), Some("python3-venv"));
pub const JQ: Tool = tool("jq", Some("jq"), Some("jq"));
pub const CURL: Tool = tool("curl", Some("curl"), Some("curl"));
pub const PROMETHEUS: Tool = tool("prometheus", Some("prometheus"), Some("prometheus"));
pub const KUBECTL: Tool = tool("kubectl", Some("kubernetes-client"), Some("kubernetes-client"));
pub const COMPOSE: Tool = tool("docker-compose", Some("docker-compose"), None);
pub const K6: Tool = tool("k6", Some("k6"), None);
pub const SHELLCHECK: Tool = tool("shellcheck", Some("shellcheck"), Some("shellcheck"));
pub const SELENE: Tool = tool("selene", Some("selene"), None);
pub const LUA_LANGUAGE_SERVER: Tool = tool("lua-language-server", Some("lua-language-server"), None);

impl Tool {
    /// The program's path: from `PATH`, else from the cache, else freshly installed.
    pub fn find(&self) -> Result<PathBuf> {
        self.find_where(|_| true)
    }

    /// Like [`Tool::find`], but passes over a program on `PATH` that is not `suitable`.
    pub(crate) fn find_where(&self, suitable: impl Fn(&Path) -> bool) -> Result<PathBuf> {
        let name = self.program;
        let installed = || on_path(name).filter(|path| suitable(path));
        if let Some(path) = installed() {
            return Ok(path);
        }
        if let (Some(package), Some(micromamba)) = (self.conda, on_path("micromamba")) {
            let prefix = cached(name, |prefix| {
                eprintln!("Installing {package} from conda-forge into {}", prefix.display());
                let mut create = Command::new(micromamba);
                create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
                run(create.arg("--prefix").arg(prefix).arg(package)).map(drop)
            })?;
            return Ok(prefix.join("bin").join(name));
        }
        if let (None, Some(package)) = (installed(), self.debian) {
            apt_install(package)?;
        }
        installed().with_context(|| {
            let debian = self.debian.map(|package| format!(", or run `sudo apt-get install {package}`"));
            let conda = self.conda.map(|_| ", or install micromamba and this command will fetch it");
            format!(
                "{name} is missing or unsuitable: put it on PATH{}{}",
                debian.unwrap_or_default(),
                conda.unwrap_or_default()
            )
        })
    }
}

/// A program of a Python package, like `schemathesis==4.32.5`, in an environment of its own.
pub fn python_program(package: &str, program: &str) -> Result<PathBuf> {
    let can_make_environments = |python: &Path| run(Command::new(python).args(["-c", "import ensurepip"])).is_ok();
    let environment = cached(&package.replace("==", "-"), |dir| {
        eprintln!("Installing {package} with pip into {}", dir.display());
        run(Command::new(PYTHON.find_where(can_make_environments)?).args(["-m", "venv"]).arg(dir))?;
        run(Command::new(dir.join("bin/pip")).args(["install", "--quiet", package])).map(drop)
    })?;
    Ok(environment.join("bin").join(program))
}

/// Installs a system package if that needs no password.
fn apt_install(package: &str) -> Result<()> {
    let as_root: &[&str] = if nix::unistd::geteuid().is_root() { &["env"] } else { &["sudo", "-n", "env"] };
    let apt = |args: &[&str]| {
        run(Command::new(as_root[0]).args(&as_root[1..]).args(["DEBIAN_FRONTEND=noninteractive", "apt-get"]).args(args))
    };
    let _lock = lock("apt")?;
    if apt(&["--version"]).is_ok() {
        eprintln!("Installing {package} with apt-get");
        apt(&["update"])?;
        apt(&["install", "--yes", "--no-install-recommends", package])?;
    }
    Ok(())
}

pub(crate) fn on_path(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    // Debian keeps database servers in sbin, which is not on an ordinary user's PATH.
    env::split_paths(&path).chain(["/usr/sbin".into()]).map(|dir| dir.join(program)).find(|path| path.is_file())
}

fn cache_dir() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let Some(dir) = base.map(|base| base.join("doorbuster")) else { bail!("set HOME or XDG_CACHE_HOME") };
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(dir)
}

fn lock(name: &str) -> Result<File> {
    let file = File::create(cache_dir()?.join(format!("{name}.lock")))?;
    file.lock()?;
    Ok(file)
}

/// A directory in the cache that `fill` creates once. An interrupted attempt is started afresh.
pub(crate) fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let _lock = lock(name)?;
    let dir = cache_dir()?.join(name);
    let complete = dir.join(".complete");
    if !complete.exists() {
        let _ = fs::remove_dir_all(&dir);
        fill(&dir)?;
        File::create(complete)?;
    }
    Ok(dir)
}
