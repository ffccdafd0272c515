//! The release archive.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::run::{Scratch, cargo, target_dir, to_end, workspace};

const BINARIES: [&str; 2] = ["gateway", "order-worker"];
const FILES: [&str; 7] =
    ["README.md", "README.zh-CN.md", "CHANGELOG.md", "LICENSE-MIT", "LICENSE-APACHE", "docs", "deploy"];

pub fn archive() -> Result<()> {
    to_end(&mut cargo("build --release --locked --workspace"))?;
    let name = format!("doorbuster-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let (scratch, archive) = (Scratch::new()?, target_dir()?.join(format!("{name}.tar.gz")));
    let root = scratch.path().join(&name);
    fs::create_dir_all(root.join("bin"))?;
    for binary in BINARIES {
        fs::copy(target_dir()?.join("release").join(binary), root.join("bin").join(binary))?;
    }
    to_end(Command::new("cp").arg("-R").args(FILES).arg(&root).current_dir(workspace()))?;
    // A checkout that has been deployed from may hold secrets there.
    let mut tar = Command::new("tar");
    to_end(tar.args(["--exclude=*.env", "-czf"]).arg(&archive).arg(name).current_dir(scratch.path()))?;
    println!("{}", archive.display());
    Ok(())
}
