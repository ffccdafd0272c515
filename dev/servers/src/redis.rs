//! Redis or Valkey: alone, as a pair under three sentinels, or as a cluster of three masters.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::install::{REDIS, VALKEY};
use crate::stack::Plan;
use crate::{Flavor, RedisLayout, Server, free_port, secret};

const CLUSTER_SLOTS: [&str; 3] = ["0-5460", "5461-10922", "10923-16383"];

pub fn prepare(plan: &mut Plan) -> Result<()> {
    let program = match plan.topology.flavor {
        Flavor::RedisAndMysql => REDIS.find()?,
        Flavor::ValkeyAndMariadb => VALKEY.find()?,
    };
    let password = secret();
    let scheme = if plan.certificates.is_some() { "rediss" } else { "redis" };
    let url = |port: u16| format!("{scheme}://:{password}@127.0.0.1:{port}");
    let add = |plan: &mut Plan, name: &str, port, extra: &str| add_node(plan, &program, name, port, &password, extra);

    let first = free_port();
    let mut urls = vec![url(first)];
    match plan.topology.redis {
        RedisLayout::Single => add(plan, "redis", first, "")?,
        RedisLayout::Sentinel => {
            let data = format!("masterauth {password}\nrepl-diskless-sync-delay 0\n");
            add(plan, "redis", first, &data)?;
            add(plan, "redis-2", free_port(), &format!("{data}replicaof 127.0.0.1 {first}\n"))?;
            let watch = format!(
                "sentinel monitor doorbuster 127.0.0.1 {first} 2\nsentinel auth-pass doorbuster {password}\n\
                 sentinel down-after-milliseconds doorbuster 1000\nsentinel failover-timeout doorbuster 2000\n"
            );
            let ports = [free_port(), free_port(), free_port()];
            for (index, port) in ports.into_iter().enumerate() {
                add(plan, &format!("sentinel-{}", index + 1), port, &watch)?;
            }
            plan.set("REDIS__SENTINELS", ports.map(url).join(","));
            plan.set("REDIS__SENTINEL_MASTER", "doorbuster");
        }
        RedisLayout::Cluster => {
            let ports = [first, free_port(), free_port()];
            let nodes = ports.map(|port| (secret()[..40].to_owned(), port, free_port()));
            for (index, name) in ["redis", "redis-2", "redis-3"].into_iter().enumerate() {
                let bus = nodes[index].2;
                add(plan, name, ports[index], &format!("cluster-enabled yes\ncluster-port {bus}\n"))?;
                fs::write(plan.dir.join(format!("{name}-data/nodes.conf")), cluster_map(&nodes, index))?;
            }
            urls = ports.map(url).into();
            plan.set("REDIS__CLUSTER", "true");
        }
    }
    plan.set("REDIS__URL", urls.join(","));
    if let Some(authority) = plan.authority() {
        plan.set("REDIS__CA_FILE", authority);
    }
    Ok(())
}

fn add_node(plan: &mut Plan, program: &Path, name: &str, port: u16, password: &str, extra: &str) -> Result<()> {
    let data = plan.dir.join(format!("{name}-data"));
    fs::create_dir_all(&data)?;
    let listen = match &plan.certificates {
        None => format!("port {port}"),
        Some(tls) => format!(
            "port 0\ntls-port {port}\ntls-cert-file {:?}\ntls-key-file {:?}\ntls-ca-cert-file {:?}\n\
             tls-auth-clients no\ntls-replication yes\ntls-cluster yes",
            tls.certificate, tls.key, tls.authority
        ),
    };
    let file = plan.dir.join(format!("{name}.conf"));
    fs::write(&file, format!("bind 127.0.0.1\n{listen}\nrequirepass {password}\ndir {data:?}\nsave \"\"\n{extra}"))?;
    let mut args = vec![file.display().to_string()];
    if name.starts_with("sentinel") {
        args.push("--sentinel".into());
    }
    plan.servers.push(Server::new(name, &plan.dir, program, args, port));
    Ok(())
}

/// The `nodes.conf` of one node of a formed cluster, which spares a client to form it.
fn cluster_map(nodes: &[(String, u16, u16); 3], own: usize) -> String {
    let lines = nodes.iter().enumerate().map(|(index, (id, port, bus))| {
        let flags = if index == own { "myself,master" } else { "master" };
        format!("{id} 127.0.0.1:{port}@{bus} {flags} - 0 0 {} connected {}\n", index + 1, CLUSTER_SLOTS[index])
    });
    lines.collect::<String>() + "vars currentEpoch 3 lastVoteEpoch 0\n"
}
