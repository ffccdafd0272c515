//! One ZooKeeper server, for a baseline of the benchmark.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::{Server, free_port, java};

/// The server needs the last two at run time, and its own artifact leaves them to the user.
const ARTIFACTS: [&str; 3] = [
    "org.apache.zookeeper:zookeeper:3.9.4",
    "io.dropwizard.metrics:metrics-core:4.1.12.1",
    "org.xerial.snappy:snappy-java:1.1.10.5",
];

pub fn zookeeper(dir: &Path) -> Result<Server> {
    let ((java, class_path), port) = (java::with_artifacts(&ARTIFACTS)?, free_port());
    let settings =
        format!("dataDir=zookeeper-data\nclientPortAddress=127.0.0.1\nclientPort={port}\nadmin.enableServer=false\n");
    fs::write(dir.join("zookeeper.cfg"), settings)?;
    let main = "org.apache.zookeeper.server.ZooKeeperServerMain";
    let args = ["-Xmx512m", "-XX:+UseSerialGC", "-cp", &class_path, main, "./zookeeper.cfg"];
    Ok(Server::new("zookeeper", dir, &java, args.map(String::from).into(), port))
}
