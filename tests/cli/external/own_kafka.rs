//! Apache Kafka as a user would run it: from property files and a script, with no help from Highwater.

use std::path::{Path, PathBuf};
use std::process::Command;

use highwater_cluster::{Distribution, Ports};
use tempfile::TempDir;

use crate::harness::{succeed, wait_until};

const CONTROLLER: u32 = 100;
const CLUSTER_ID: &str = "b3duLWthZmthLXRlc3RzLg";
const SHARED: &str = "
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
broker.session.timeout.ms=4000
broker.heartbeat.interval.ms=500
group.initial.rebalance.delay.ms=0
log.cleaner.enable=false
num.partitions=3
offsets.topic.num.partitions=2
transaction.state.log.num.partitions=2
";

pub struct OwnKafka {
    pub distribution: Distribution,
    folder: TempDir,
    ports: Ports,
    nodes: Vec<u32>,
    /// The name of each listener, with its address on the first broker.
    listeners: Vec<(&'static str, String)>,
    /// The settings that every node has.
    shared: String,
}

impl OwnKafka {
    /// Its nodes will run in [`Self::folder`].
    pub fn prepare() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let distribution = Distribution::release("4.1.2", &mut |_| ()).unwrap();
        std::fs::write(folder.path().join("classpath"), distribution.classpath().as_encoded_bytes()).unwrap();
        for (name, contents) in [
            ("node.sh", include_str!("../fixtures/node.sh")),
            ("log4j2.properties", include_str!("../../../cluster/src/kafka/log4j2.properties")),
        ] {
            std::fs::write(folder.path().join(name), contents).unwrap();
        }
        Self {
            distribution,
            folder,
            ports: Ports::default(),
            nodes: Vec::new(),
            listeners: Vec::new(),
            shared: String::new(),
        }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Each broker has these listeners, by name and protocol, and a plaintext one named `OPEN`. One named `ASTRAY`
    /// advertises a port on which nothing listens.
    pub fn start(
        &mut self,
        brokers: u32,
        listeners: &[(&'static str, &str)],
        settings: &str,
        format_flags: &[String],
    ) {
        let listeners = [&[("OPEN", "PLAINTEXT")], listeners].concat();
        let protocols: String =
            listeners.iter().map(|(name, protocol)| format!(",{name}:{protocol}")).collect();
        let quorum = self.new_address();
        let shared = format!(
            "{SHARED}{settings}
            controller.quorum.voters={CONTROLLER}@{quorum}
            listener.security.protocol.map=CONTROLLER:PLAINTEXT{protocols}
            default.replication.factor={brokers}
            offsets.topic.replication.factor={brokers}
            transaction.state.log.replication.factor={brokers}
            min.insync.replicas=2"
        );
        let role = format!("process.roles=controller\nlisteners=CONTROLLER://{quorum}");
        self.add_controller(&format!("{shared}\n{role}"), format_flags);
        for id in 1..=brokers {
            let (mut bound, mut advertised) = (Vec::new(), Vec::new());
            for (name, _) in &listeners {
                let address = self.new_address();
                bound.push(format!("{name}://{address}"));
                advertised.push(format!(
                    "{name}://{}",
                    if *name == "ASTRAY" { self.new_address() } else { address.clone() }
                ));
                self.listeners.push((name, address));
            }
            let role = format!(
                "process.roles=broker\nlisteners={}\nadvertised.listeners={}",
                bound.join(","),
                advertised.join(",")
            );
            self.add_broker(id, &format!("{shared}\n{role}"));
        }
        self.shared = shared;
        self.nodes.iter().for_each(|id| self.await_start(*id));
    }

    /// Starts more brokers, with only the listener `OPEN`, and returns their addresses.
    pub fn add_brokers(&mut self, ids: &[u32]) -> String {
        let addresses = Vec::from_iter(ids.iter().map(|_| self.new_address()));
        for (id, address) in ids.iter().zip(&addresses) {
            self.add_broker(
                *id,
                &format!("{}\nprocess.roles=broker\nlisteners=OPEN://{address}", self.shared),
            );
        }
        ids.iter().for_each(|id| self.await_start(*id));
        addresses.join(",")
    }

    pub fn stop(&self, id: u32) {
        succeed(&mut self.script("TERM", id));
    }

    fn await_start(&self, id: u32) {
        wait_until(&format!("node {id} to start"), || {
            let log = std::fs::read_to_string(self.folder().join(format!("{id}.log"))).unwrap_or_default();
            assert!(!log.contains("Exiting Kafka"), "{log}");
            log.contains("Kafka Server started")
        });
    }

    pub fn address(&self, listener: &str) -> &str {
        &self.listeners.iter().find(|(name, _)| *name == listener).unwrap().1
    }

    fn new_address(&mut self) -> String {
        format!("127.0.0.1:{}", self.ports.reserve().unwrap())
    }

    fn add_controller(&mut self, settings: &str, format_flags: &[String]) {
        let file = self.write_settings(CONTROLLER, settings);
        let mut format = self.distribution.tool("kafka.tools.StorageTool");
        format.args(["format", "-t", CLUSTER_ID, "-c"]).arg(file).args(format_flags);
        succeed(format.current_dir(self.folder()));
        self.launch(CONTROLLER);
    }

    /// A broker needs only `meta.properties` of what the storage tool writes, so that JVM is saved.
    fn add_broker(&mut self, id: u32, settings: &str) {
        self.write_settings(id, settings);
        let data = self.folder().join(format!("data-{id}"));
        let identity = format!("version=1\ncluster.id={CLUSTER_ID}\nnode.id={id}\n");
        std::fs::create_dir(&data)
            .and_then(|()| std::fs::write(data.join("meta.properties"), identity))
            .unwrap();
        self.launch(id);
    }

    fn write_settings(&self, id: u32, settings: &str) -> PathBuf {
        let file = self.folder().join(format!("{id}.properties"));
        std::fs::write(&file, format!("{settings}\nnode.id={id}\nlog.dirs=data-{id}\n")).unwrap();
        file
    }

    fn launch(&mut self, id: u32) {
        self.nodes.push(id);
        succeed(&mut self.script("start", id));
    }

    fn script(&self, action: &str, id: u32) -> Command {
        let mut script = Command::new("sh");
        script.args(["node.sh", action, &id.to_string()]).current_dir(self.folder());
        script
    }
}

impl Drop for OwnKafka {
    fn drop(&mut self) {
        for id in &self.nodes {
            let _ = self.script("KILL", *id).status();
        }
    }
}
