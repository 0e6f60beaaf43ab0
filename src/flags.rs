//! The flags that several commands share. A flag overrides the scenario file.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use highwater_history::{Expectation, FaultKind, Guarantee};
use highwater_nemesis::Length;

use crate::parallel;
use crate::scenario::{
    AcksList, ClientChoice, FaultList, RateSetting, SandboxMode, Scenario, Switch, Workload,
};
use crate::target::is_external;

#[derive(Args)]
pub struct Output {
    /// Print JSON on stdout, and nothing else there.
    #[arg(long)]
    pub json: bool,
}

/// Every setting of a run.
#[derive(Args, Clone)]
pub struct RunFlags {
    #[command(flatten)]
    workload: WorkloadFlags,
    #[command(flatten)]
    faults: FaultFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// bundled, sim, kafka:VERSION, kafka:DIR, command:FILE, docker:IMAGE or external:HOST:PORT[,...] [default: bundled].
    #[arg(long)]
    pub target: Option<String>,
    /// auto, on or off [default: auto, which uses namespaces where the machine allows them].
    #[arg(long, value_name = "MODE")]
    sandbox: Option<SandboxMode>,
    /// [default: 3]
    #[arg(long, value_name = "N")]
    brokers: Option<u32>,
    /// More than one make a quorum, on real Kafka [default: 1].
    #[arg(long, value_name = "N")]
    controllers: Option<u32>,
    /// [default: 3, or the number of brokers if that is fewer]
    #[arg(long, value_name = "N")]
    replication_factor: Option<u32>,
    /// [default: 3]
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,
    /// Eligible leader replicas: on or off [default: the target's own].
    #[arg(long, value_name = "on|off")]
    elr: Option<Switch>,
    /// A topic setting under Kafka's name; repeatable [default: min.insync.replicas=2].
    #[arg(long, value_name = "K=V")]
    topic_config: Vec<String>,
    /// A broker setting under Kafka's name; repeatable.
    #[arg(long, value_name = "K=V")]
    broker_config: Vec<String>,
    /// Plant a bug in the bundled broker; `highwater bugs` lists them. With none, a scenario's is taken out.
    #[arg(long, value_name = "NAME")]
    bug: Option<String>,
    #[command(flatten)]
    external: ExternalFlags,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "External cluster")]
pub struct ConnectionFlags {
    /// TLS and SASL settings, and a producer's, in Java's or librdkafka's form.
    #[arg(long, value_name = "FILE")]
    pub client_properties: Option<PathBuf>,
    /// A shell command that prints an OAuth token, and is run again before that expires.
    #[arg(long, value_name = "CMD")]
    pub token_command: Option<String>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "External cluster")]
struct ExternalFlags {
    #[command(flatten)]
    connection: ConnectionFlags,
    /// The start of the name of each topic, group and transactional id that the run makes [default: highwater-].
    #[arg(long, value_name = "PREFIX")]
    topic_prefix: Option<String>,
    /// Write to this existing topic, and create and delete none.
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Give the run's topic the settings of this one [default: the cluster's defaults].
    #[arg(long, value_name = "NAME")]
    like_topic: Option<String>,
    /// Your commands that make and undo each fault. Only those named in --faults are run.
    #[arg(long, value_name = "FILE")]
    fault_commands: Option<PathBuf>,
}

fn faults_help() -> String {
    let names = Vec::from_iter(FaultKind::ALL.iter().map(|kind| kind.name())).join(", ");
    format!("Some of {names}, with commas; or all; or none [default for run: the first four]")
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Faults")]
pub struct FaultFlags {
    /// [default: random, printed first]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The length of the faulty phase, which is never less than one round of faults [default: 20s].
    #[arg(long, value_name = "T")]
    time: Option<Length>,
    #[arg(long, value_name = "LIST", help = faults_help())]
    faults: Option<FaultList>,
    /// How many faults are in force at once [default: 1, and the cluster recovers between them].
    #[arg(long, value_name = "N")]
    overlap: Option<u32>,
    /// Flush every node's page cache this often, as a kernel does; from 10ms to 1h [default: never, so only fsyncs count].
    #[arg(long, value_name = "T")]
    writeback: Option<Length>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Workload")]
pub struct WorkloadFlags {
    /// What counts as a violation: committed, acknowledged or kafka [default: committed].
    #[arg(long)]
    guarantee: Option<Guarantee>,
    /// log, idempotent, group, txn, exactly-once, retention, share, consumer or lapsed-consumer [default: log].
    #[arg(long)]
    workload: Option<Workload>,
    /// librdkafka, java, java:VERSION or command:CMD [default: librdkafka, or java for the share workload].
    #[arg(long)]
    client: Option<ClientChoice>,
    /// One producer for each, all on the same partitions [default: 0,1,all for log, else all,all,all].
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    acks: Option<AcksList>,
    /// How many consumers read every partition, and how many each group has [default: 2, or 1 at --rate max].
    #[arg(long, value_name = "N")]
    consumers: Option<u32>,
    /// Records a second over all producers, up to 1000000, or max [default: 300].
    #[arg(long, value_name = "N|max")]
    rate: Option<RateSetting>,
    /// The size to which each record's value is padded [default: drawn from the seed].
    #[arg(long, value_name = "BYTES")]
    record_size: Option<u32>,
    /// How many keys the records share, or 0 for none [default: drawn from the seed].
    #[arg(long, value_name = "N")]
    keys: Option<u32>,
    /// A client setting under librdkafka's name or, with another --client, under Java's; repeatable.
    #[arg(long, value_name = "K=V")]
    client_config: Vec<String>,
    #[command(flatten)]
    app: AppFlags,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Your own service")]
struct AppFlags {
    /// A shell command that runs your service. It gets KAFKA_BOOTSTRAP_SERVERS and HIGHWATER_LEDGER.
    #[arg(long, value_name = "CMD")]
    app: Option<String>,
    /// The topic that it reads. Without one, it appends each id that it has sent to its ledger.
    #[arg(long, value_name = "TOPIC")]
    input: Option<String>,
    /// The topic that it writes. Without one, it appends each id that it has handled to its ledger.
    #[arg(long, value_name = "TOPIC")]
    output: Option<String>,
    /// A JSON record of which each input is a copy, with an id of its own [default: {"id": N}].
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    /// The field that holds the id in inputs and outputs, such as order.id [default: id].
    #[arg(long, value_name = "FIELD")]
    id: Option<String>,
    /// The field that holds it in outputs, if that is another.
    #[arg(long, value_name = "FIELD")]
    output_id: Option<String>,
    /// at-least-once or exactly-once [default: at-least-once].
    #[arg(long, value_name = "PROMISE")]
    expect: Option<Expectation>,
    /// How long it may take to start, and to catch up [default: 2m].
    #[arg(long, value_name = "T")]
    app_timeout: Option<Length>,
}

/// For commands that make runs of their own design.
#[derive(Args)]
#[command(next_help_heading = "Runs")]
pub struct BenchFlags {
    /// bundled, sim, kafka:VERSION, kafka:DIR or command:FILE [default: bundled].
    #[arg(long)]
    target: Option<String>,
    /// auto, on or off [default: auto, which uses namespaces where the machine allows them].
    #[arg(long, value_name = "MODE")]
    sandbox: Option<SandboxMode>,
    /// [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many clusters run at once [default: one for each core, up to 8].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=64))]
    jobs: Option<u32>,
    /// The folder for the result and the runs [default: a new one under results/runs].
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

impl BenchFlags {
    /// What every run shares.
    pub fn scenario(&self) -> Result<Scenario> {
        ensure!(
            !self.target.as_deref().is_some_and(is_external),
            "these experiments destroy data, so they run only on a cluster of Highwater's own. To try an external \
             cluster's settings, use: highwater verify --from external:HOST:PORT --topic NAME"
        );
        let seed = crate::scenario::seed_or_random(self.seed)?;
        let mut scenario = Scenario::default().with_seed(seed);
        (scenario.target, scenario.sandbox) = (self.target.clone(), self.sandbox);
        Ok(scenario)
    }

    pub fn jobs(&self) -> usize {
        self.jobs.map_or(parallel::cores().min(8), |jobs| jobs as usize)
    }
}

fn set<T>(field: &mut Option<T>, flag: Option<T>) {
    *field = flag.or(field.take());
}

impl RunFlags {
    pub fn apply(self, scenario: &mut Scenario) -> Result<()> {
        self.cluster.apply(scenario)?;
        self.faults.apply(scenario);
        self.workload.apply(scenario)
    }

    /// The flags alone, for [`Scenario::overlaid`].
    pub fn to_overlay(&self) -> Result<Scenario> {
        let mut overlay = Scenario::default();
        self.clone().apply(&mut overlay)?;
        // `--bug none` has yet to meet the bug that it takes out.
        overlay.bug.clone_from(&self.cluster.bug);
        Ok(overlay)
    }
}

impl ClusterFlags {
    pub fn apply(self, scenario: &mut Scenario) -> Result<()> {
        set(&mut scenario.target, self.target);
        set(&mut scenario.sandbox, self.sandbox);
        set(&mut scenario.brokers, self.brokers);
        set(&mut scenario.controllers, self.controllers);
        set(&mut scenario.replication_factor, self.replication_factor);
        set(&mut scenario.partitions, self.partitions);
        set(&mut scenario.elr, self.elr);
        set(&mut scenario.bug, self.bug);
        scenario.resolve_bug_none();
        self.external.apply(scenario);
        scenario.topic_config.set_all("--topic-config", &self.topic_config)?;
        scenario.broker_config.set_all("--broker-config", &self.broker_config)
    }
}

impl ExternalFlags {
    fn apply(self, scenario: &mut Scenario) {
        set(&mut scenario.client_properties, self.connection.client_properties);
        set(&mut scenario.token_command, self.connection.token_command);
        set(&mut scenario.topic_prefix, self.topic_prefix);
        set(&mut scenario.topic, self.topic);
        set(&mut scenario.like_topic, self.like_topic);
        set(&mut scenario.fault_commands, self.fault_commands);
    }
}

impl FaultFlags {
    pub fn apply(self, scenario: &mut Scenario) {
        scenario.optional_faults &= self.faults.is_none();
        set(&mut scenario.seed, self.seed);
        set(&mut scenario.time, self.time);
        set(&mut scenario.faults, self.faults);
        set(&mut scenario.overlap, self.overlap);
        set(&mut scenario.writeback, self.writeback);
    }
}

impl AppFlags {
    fn apply(self, scenario: &mut Scenario) {
        set(&mut scenario.app, self.app);
        set(&mut scenario.input, self.input);
        set(&mut scenario.output, self.output);
        set(&mut scenario.template, self.template);
        set(&mut scenario.id, self.id);
        set(&mut scenario.output_id, self.output_id);
        set(&mut scenario.expect, self.expect);
        set(&mut scenario.app_timeout, self.app_timeout);
    }
}

impl WorkloadFlags {
    pub fn apply(self, scenario: &mut Scenario) -> Result<()> {
        set(&mut scenario.guarantee, self.guarantee);
        set(&mut scenario.workload, self.workload);
        set(&mut scenario.client, self.client);
        self.app.apply(scenario);
        set(&mut scenario.acks, self.acks);
        set(&mut scenario.consumers, self.consumers);
        set(&mut scenario.rate, self.rate);
        set(&mut scenario.record_size, self.record_size);
        set(&mut scenario.keys, self.keys);
        scenario.client_config.set_all("--client-config", &self.client_config)
    }
}
