//! What `cargo xtask test` runs.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use servers::install::{LUA_LANGUAGE_SERVER, NODE, SELENE, SHELLCHECK};
use servers::{Flavor, Stack, Topology};

use crate::run::{Scratch, cargo, to_end, workspace};

pub fn lint() -> Result<()> {
    to_end(&mut cargo("fmt --all --check"))?;
    to_end(&mut cargo("clippy --locked --workspace --all-targets -- -D warnings"))?;
    let scripts = workspace().join("common/src/stock/lua");
    to_end(Command::new(SELENE.find()?).arg(".").current_dir(&scripts))?;
    let logs = Scratch::new()?;
    let mut type_check = Command::new(LUA_LANGUAGE_SERVER.find()?);
    type_check.arg("--check").arg(scripts).arg("--checklevel=Warning");
    to_end(type_check.arg("--logpath").arg(logs.path()).arg("--metapath").arg(logs.path()))?;
    to_end(Command::new(SHELLCHECK.find()?).arg(workspace().join(".ci/run")))?;
    to_end(npm()?.args(["run", "lint"]))
}

/// npm in `dev/web`, with that folder's packages installed.
fn npm() -> Result<Command> {
    let (web, node) = (workspace().join("dev/web"), NODE.find()?);
    let path = env::join_paths(
        node.parent().map(PathBuf::from).into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap_or_default())),
    )?;
    let npm = || {
        let mut npm = Command::new("npm");
        npm.env("PATH", &path).current_dir(&web);
        npm
    };
    let changed_at = |file: &str| web.join(file).metadata().and_then(|file| file.modified()).ok();
    if changed_at("node_modules/.package-lock.json") < changed_at("package-lock.json") {
        to_end(npm().args(["ci", "--no-audit", "--no-fund"]))?;
    }
    Ok(npm())
}

pub fn test(flavor: Flavor, filter: Option<String>) -> Result<()> {
    to_end(&mut cargo("build --locked --workspace --all-targets"))?;
    // The browser tests use its packages.
    npm()?;
    let scratch = Scratch::new()?;
    Stack::up(scratch.path(), Topology { flavor, ..Topology::default() })?;
    scratch.run(cargo("test --locked --workspace --no-fail-fast").args(filter).env("RUST_TEST_THREADS", "3"))
}
