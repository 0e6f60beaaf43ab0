//! The flags that several commands share. A flag overrides the scenario file.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use highwater_campaign::pool;
use highwater_checker::SubVia;
use highwater_experiments::RunLauncher;
use highwater_history::{Expectation, FaultKind, Guarantee};
use highwater_nemesis::Length;
use highwater_runner::TargetSpec;
use highwater_runner::scenario::{
    AcksList, ClientChoice, Config, ExtraList, FaultList, RateSetting, SandboxMode, Scenario, Switch,
    TimeoutsChoice, Workload, seed_or_random,
};
use highwater_runner::store::CheckOptions;

#[derive(Args)]
pub struct Output {
    /// Print JSON on stdout, and nothing else there.
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct TrustFlag {
    /// Let the file, and those that it names, run commands, load code and contact clusters.
    #[arg(long)]
    pub trust: bool,
}

#[derive(Args)]
pub struct CheckFlags {
    /// For Highwater's histories: committed, acknowledged or kafka [default: the run's own].
    #[arg(long)]
    guarantee: Option<Guarantee>,
    /// For Highwater's histories: a partition that takes no write for longer is a violation [default: the run's own].
    #[arg(long, value_name = "T")]
    max_outage: Option<Length>,
    /// For Jepsen's histories: assign, subscribe or both, as in the test [default: what the operations show].
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    sub_via: Option<Vec<SubVia>>,
    /// For Jepsen's histories: ignore the order of writes when looking for cycles, and count G1c as a violation.
    #[arg(long)]
    no_ww_deps: bool,
}

impl CheckFlags {
    pub fn options(&self) -> CheckOptions {
        CheckOptions {
            guarantee: self.guarantee,
            max_outage: self.max_outage.map(|limit| limit.0),
            sub_via: self.sub_via.clone(),
            no_ww_deps: self.no_ww_deps,
        }
    }
}

/// The flags that make a stored run elsewhere, or with other settings.
#[derive(Args)]
pub struct Changes {
    /// [default: the run's own]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    workload: WorkloadFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

/// Every setting of a run.
#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    workload: WorkloadFlags,
    #[command(flatten)]
    faults: FaultFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// bundled, sim, kafka:VERSION, kafka:DIR, command:FILE, docker:IMAGE or external:HOST:PORT[,...] [default: bundled].
    #[arg(long)]
    target: Option<String>,
    /// auto, on or off [default: auto, which uses namespaces where the machine allows them].
    #[arg(long, value_name = "MODE")]
    sandbox: Option<SandboxMode>,
    /// [default: 3]
    #[arg(long, value_name = "N")]
    brokers: Option<u32>,
    /// More than one make a quorum, on real Kafka [default: 1].
    #[arg(long, value_name = "N")]
    controllers: Option<u32>,
    /// Make every broker a controller too, on real Kafka.
    #[arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    combined: Option<bool>,
    /// How many log folders each broker has, on real Kafka [default: 1].
    #[arg(long, value_name = "N")]
    log_dirs: Option<u32>,
    /// Give the topics a remote tier and a local retention of seconds, on real Kafka.
    #[arg(long, value_name = "true|false", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    tiered: Option<bool>,
    /// The release that the fault upgrade gives a node: kafka:VERSION or kafka:DIR. It may be an older one.
    #[arg(long, value_name = "TARGET")]
    upgrade_to: Option<String>,
    /// Format real Kafka at this metadata.version, such as 3.6 [default: the newest that its releases share].
    #[arg(long, value_name = "LEVEL")]
    metadata_version: Option<String>,
    /// [default: 3, or the number of brokers if that is fewer]
    #[arg(long, value_name = "N")]
    replication_factor: Option<u32>,
    /// [default: 3]
    #[arg(long, value_name = "N")]
    partitions: Option<u32>,
    /// Eligible leader replicas: on or off [default: the target's own].
    #[arg(long, value_name = "on|off")]
    elr: Option<Switch>,
    /// The brokers' timeouts: short, or kafka for Kafka's defaults. --broker-config overrides both [default: short].
    #[arg(long, value_name = "short|kafka")]
    timeouts: Option<TimeoutsChoice>,
    /// A topic setting under Kafka's name; repeatable [default: min.insync.replicas=2].
    #[arg(long, value_name = "K=V")]
    topic_config: Vec<String>,
    /// A broker setting under Kafka's name; repeatable.
    #[arg(long, value_name = "K=V")]
    broker_config: Vec<String>,
    /// Plant a bug in the bundled broker; `highwater bugs` lists them. `--bug none` removes a scenario's.
    #[arg(long, value_name = "NAME")]
    bug: Option<String>,
    #[command(flatten)]
    external: ExternalFlags,
}

#[derive(Args)]
#[command(next_help_heading = "External cluster")]
pub struct ConnectionFlags {
    /// TLS and SASL settings, and a producer's, in Java's or librdkafka's form.
    #[arg(long, value_name = "FILE")]
    pub client_properties: Option<PathBuf>,
    /// A shell command that prints an OAuth token, and is run again before that expires.
    #[arg(long, value_name = "CMD")]
    pub token_command: Option<String>,
}

#[derive(Args)]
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
    format!(
        "Some of {names}, with commas; or all; or none [default: kill, pause, power-loss, partition; on sim, drawn from the seed; for exec and on an external cluster, none]"
    )
}

#[derive(Args)]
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

#[derive(Args)]
#[command(next_help_heading = "Workload")]
pub struct WorkloadFlags {
    /// What must hold. committed: no committed record is lost. acknowledged: nor is one acknowledged under acks=1.
    /// kafka: nothing happens that Kafka's design forbids [default: committed].
    #[arg(long)]
    guarantee: Option<Guarantee>,
    /// A partition that takes no write for longer than this is a violation [default: outages are only reported].
    #[arg(long, value_name = "T")]
    max_outage: Option<Length>,
    /// log, idempotent, group, txn, exactly-once, retention, share, consumer or lapsed-consumer [default: log; a
    /// campaign of random faults runs the first six].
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
    /// Records a second over all producers, up to 1000000, or max [default: 300; 100 for a service, at most 100
    /// on an external cluster, and drawn from the seed on sim].
    #[arg(long, value_name = "N|max")]
    rate: Option<RateSetting>,
    /// The size to which each record's value is padded [default: drawn from the seed].
    #[arg(long, value_name = "BYTES")]
    record_size: Option<u32>,
    /// How many keys the records share, or 0 for none [default: drawn from the seed].
    #[arg(long, value_name = "N")]
    keys: Option<u32>,
    /// What the clients do as well: some of old-timestamps, future-timestamps, large-batches, seeks, giving-up,
    /// overdue-transactions, large-metadata, static-members, compaction and each-leader, with commas; or none
    /// [default: none; drawn from the seed under --guarantee kafka with --overlap].
    #[arg(long, value_name = "LIST")]
    extras: Option<ExtraList>,
    /// A client setting under librdkafka's name or, with another --client, under Java's; repeatable.
    #[arg(long, value_name = "K=V")]
    client_config: Vec<String>,
    #[command(flatten)]
    app: AppFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Your own service")]
struct AppFlags {
    /// A shell command that runs your service. It gets KAFKA_BOOTSTRAP_SERVERS and HIGHWATER_LEDGER.
    #[arg(long, value_name = "CMD")]
    app: Option<String>,
    /// The topic that it reads. Without one, it must append each id that it has sent to $HIGHWATER_LEDGER.
    #[arg(long, value_name = "TOPIC")]
    input: Option<String>,
    /// The topic that it writes. Without one, it must append each id that it has handled to $HIGHWATER_LEDGER.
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
pub struct ExperimentFlags {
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

impl ExperimentFlags {
    /// What every run shares.
    pub fn scenario(&self) -> Result<Scenario> {
        let (target, seed) = (parse_target(self.target.as_deref())?, Some(seed_or_random(self.seed)?));
        ensure!(
            !target.as_ref().is_some_and(TargetSpec::is_external),
            "these experiments destroy data, so they run only on a cluster of Highwater's own. To try an external \
             cluster's settings, use: highwater verify --from external:HOST:PORT --topic NAME"
        );
        Ok(Scenario { target, seed, sandbox: self.sandbox, ..Scenario::default() })
    }

    pub fn open(&self, base: &Scenario) -> Result<RunLauncher> {
        let jobs = self.jobs.map_or(pool::cores().min(8), |jobs| jobs as usize);
        RunLauncher::open(self.out.as_deref(), seed_or_random(base.seed)?, jobs)
    }
}

/// Not left to clap, which would echo a mistyped one, with any password in it.
fn parse_target(text: Option<&str>) -> Result<Option<TargetSpec>> {
    text.map(str::parse).transpose()
}

// Each group becomes a scenario of its own, which holds only what its flags set.

impl RunFlags {
    pub fn into_scenario(self) -> Result<Scenario> {
        let Self { workload, faults, cluster } = self;
        Ok(cluster.into_scenario()?.overlaid(&faults.into_scenario()).overlaid(&workload.into_scenario()?))
    }
}

impl Changes {
    pub fn into_scenario(self) -> Result<Scenario> {
        let Self { seed, workload, cluster } = self;
        Ok(Scenario { seed, ..cluster.into_scenario()?.overlaid(&workload.into_scenario()?) })
    }
}

impl ClusterFlags {
    pub fn into_scenario(self) -> Result<Scenario> {
        let ExternalFlags { connection, topic_prefix, topic, like_topic, fault_commands } = self.external;
        Ok(Scenario {
            target: parse_target(self.target.as_deref())?,
            sandbox: self.sandbox,
            brokers: self.brokers,
            controllers: self.controllers,
            combined: self.combined,
            log_dirs: self.log_dirs,
            tiered: self.tiered,
            upgrade_to: parse_target(self.upgrade_to.as_deref()).context("--upgrade-to")?,
            metadata_version: self.metadata_version,
            replication_factor: self.replication_factor,
            partitions: self.partitions,
            elr: self.elr,
            timeouts: self.timeouts,
            topic_config: Config::from_flags("--topic-config", &self.topic_config)?,
            broker_config: Config::from_flags("--broker-config", &self.broker_config)?,
            bug: self.bug,
            client_properties: connection.client_properties,
            token_command: connection.token_command,
            topic_prefix,
            topic,
            like_topic,
            fault_commands,
            ..Scenario::default()
        })
    }
}

impl ConnectionFlags {
    pub fn is_given(&self) -> bool {
        self.client_properties.is_some() || self.token_command.is_some()
    }
}

impl FaultFlags {
    pub fn into_scenario(self) -> Scenario {
        let Self { seed, time, faults, overlap, writeback } = self;
        Scenario { seed, time, faults, overlap, writeback, ..Scenario::default() }
    }
}

impl WorkloadFlags {
    fn into_scenario(self) -> Result<Scenario> {
        let Self {
            guarantee,
            max_outage,
            workload,
            client,
            acks,
            consumers,
            rate,
            record_size,
            keys,
            extras,
            client_config,
            app,
        } = self;
        let AppFlags { app, input, output, template, id, output_id, expect, app_timeout } = app;
        let client_config = Config::from_flags("--client-config", &client_config)?;
        let service = Scenario {
            app,
            input,
            output,
            template,
            id,
            output_id,
            expect,
            app_timeout,
            ..Scenario::default()
        };
        Ok(Scenario {
            guarantee,
            max_outage,
            workload,
            client,
            acks,
            consumers,
            rate,
            record_size,
            keys,
            extras,
            client_config,
            ..service
        })
    }
}
