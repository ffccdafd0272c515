//! Apache Kafka in KRaft mode, run from its Maven artifacts.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::process::run;
use crate::stack::Plan;
use crate::{Server, free_port, java, secret};

const ARTIFACTS: [&str; 2] = ["org.apache.kafka:kafka_2.13:4.1.2", "org.slf4j:slf4j-simple:1.7.36"];

pub fn prepare(plan: &mut Plan) -> Result<()> {
    let (java, class_path) = java::with_artifacts(&ARTIFACTS)?;
    let count = plan.topology.kafka_brokers;
    let ports: Vec<[u16; 3]> = (0..count).map(|_| [free_port(), free_port(), free_port()]).collect();
    let voters: Vec<_> =
        ports.iter().enumerate().map(|(node, ports)| format!("{node}@127.0.0.1:{}", ports[2])).collect();
    let (cluster_id, password) = (format!("{}A", &secret()[..21]), secret());

    for (node, [client, internal, controller]) in ports.iter().enumerate() {
        let name = if node == 0 { "kafka".to_owned() } else { format!("kafka-{}", node + 1) };
        let protocol = if plan.certificates.is_some() { "SASL_SSL" } else { "PLAINTEXT" };
        let mut properties = format!(
            "process.roles=broker,controller\nnode.id={node}\ncontroller.quorum.voters={voters}\n\
             listeners=CLIENT://127.0.0.1:{client},INTERNAL://127.0.0.1:{internal},CONTROLLER://127.0.0.1:{controller}\n\
             listener.security.protocol.map=CLIENT:{protocol},INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT\n\
             inter.broker.listener.name=INTERNAL\ncontroller.listener.names=CONTROLLER\nlog.dirs={name}-data\n\
             auto.create.topics.enable=false\noffsets.topic.replication.factor={count}\n\
             offsets.topic.num.partitions=1\ngroup.initial.rebalance.delay.ms=0\n\
             log.cleaner.dedupe.buffer.size=8388608\nnum.network.threads=2\nnum.io.threads=2\n\
             broker.heartbeat.interval.ms=500\nbroker.session.timeout.ms=4000\n",
            voters = voters.join(","),
        );
        let file = format!("{name}.properties");
        let mut format = Command::new(&java);
        format.args(["-XX:TieredStopAtLevel=1", "-cp", &class_path, "kafka.tools.StorageTool", "format"]);
        format.args(["--cluster-id", &cluster_id, "--config", &file]).current_dir(&plan.dir);
        if let Some(certificates) = &plan.certificates {
            properties += &format!(
                "ssl.keystore.type=PEM\nssl.keystore.location={}\nsasl.enabled.mechanisms=SCRAM-SHA-512\n\
                 listener.name.client.scram-sha-512.sasl.jaas.config=\
                 org.apache.kafka.common.security.scram.ScramLoginModule required;\n",
                certificates.bundle
            );
            format.args(["--add-scram", &format!("SCRAM-SHA-512=[name=doorbuster,password={password}]")]);
        }
        fs::write(plan.dir.join(&file), properties)?;
        run(&mut format)?;

        let args = ["-Xms256m", "-Xmx768m", "-XX:+UseSerialGC", "-cp", &class_path, "kafka.Kafka", &file];
        let server = Server::new(&name, &plan.dir, &java, args.map(String::from).into(), *client);
        plan.servers.push(Server { ready_line: Some("Kafka Server started".into()), ..server });
    }

    let brokers: Vec<_> = ports.iter().map(|ports| format!("127.0.0.1:{}", ports[0])).collect();
    plan.set("KAFKA__BROKERS", brokers.join(","));
    if let Some(authority) = plan.authority() {
        plan.set("KAFKA__TLS", "true");
        plan.set("KAFKA__CA_FILE", authority);
        plan.set("KAFKA__USERNAME", "doorbuster");
        plan.set("KAFKA__PASSWORD", password);
    }
    Ok(())
}
