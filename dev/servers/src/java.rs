//! Servers that run on Java, from their Maven artifacts.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::install::{JAVA, MAVEN, cached};
use crate::process::run;

const OLDEST_JAVA: u32 = 17;

/// Java, and a class path with these `group:artifact:version`s and all that they need.
pub fn with_artifacts(artifacts: &[&str]) -> Result<(PathBuf, String)> {
    let java = JAVA.find_where(|java| version(java).is_some_and(|version| version >= OLDEST_JAVA))?;
    let dir = cached(&artifacts[0].replace(':', "-"), |dir| {
        let maven = MAVEN.find()?;
        eprintln!("Fetching {} with Maven into {}", artifacts[0], dir.display());
        let dependency = |artifact: &&str| {
            let tags = ["groupId", "artifactId", "version"].into_iter().zip(artifact.split(':'));
            format!(
                "<dependency>{}</dependency>",
                tags.map(|(tag, value)| format!("<{tag}>{value}</{tag}>")).collect::<String>()
            )
        };
        fs::create_dir_all(dir)?;
        let dependencies: String = artifacts.iter().map(dependency).collect();
        fs::write(dir.join("pom.xml"), include_str!("pom.xml").replace("{dependencies}", &dependencies))?;
        let mut fetch = Command::new(maven);
        fetch.args(["--batch-mode", "dependency:copy-dependencies", "-DoutputDirectory=."]).current_dir(dir);
        if let Some(home) = java.canonicalize()?.ancestors().nth(2).filter(|home| home.join("release").exists()) {
            fetch.env("JAVA_HOME", home);
        }
        run(&mut fetch).map(drop)
    })?;
    Ok((java, format!("{}/*", dir.display())))
}

fn version(java: &Path) -> Option<u32> {
    let printed = run(Command::new(java).arg("-version")).ok()?;
    printed.split('"').nth(1)?.split('.').next()?.parse().ok()
}
