//! What `cargo xtask test` runs.

use std::process::Command;

use anyhow::Result;
use servers::install::{LUA_LANGUAGE_SERVER, SELENE};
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
    to_end(type_check.arg("--logpath").arg(logs.path()).arg("--metapath").arg(logs.path()))
}

pub fn test(flavor: Flavor, filter: Option<String>) -> Result<()> {
    to_end(&mut cargo("build --locked --workspace --all-targets"))?;
    let scratch = Scratch::new()?;
    Stack::up(scratch.path(), Topology { flavor, ..Topology::default() })?;
    scratch.run(cargo("test --locked --workspace --no-fail-fast").args(filter).env("RUST_TEST_THREADS", "3"))
}
