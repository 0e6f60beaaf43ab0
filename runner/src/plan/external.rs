//! The defaults and limits of a run on someone else's cluster, which are all on the careful side.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use highwater_cluster::TargetSpec;
use highwater_cluster::external::{Address, FaultCommands, Prefix, is_topic_name};
use highwater_history::Guarantee;
use highwater_security::Security;
use highwater_settings::{ClientFile, is_security};
use highwater_workloads::Rate;

use super::read_credentials;
use crate::scenario::{
    AcksList, Config, FaultList, RateSetting, SandboxMode, Scenario, TimeoutsChoice, Workload,
};

const RATE: u64 = 100;
/// A long run slows down to about this many, which bounds what the check at its end has to hold.
const RECORDS: u64 = 1_000_000;
const RECORD_SIZE: u32 = 100;
/// Kafka's default retention of a week is taken never to delete a run's records.
const LONGEST: Duration = Duration::from_secs(6 * 24 * 3600);
const PRODUCERS: usize = 3;

/// A run on an external cluster, as far as it is known before that cluster is asked.
pub(super) struct ExternalDraft {
    pub addresses: Vec<Address>,
    pub security: Arc<Security>,
    pub prefix: Prefix,
    pub commands: Option<FaultCommands>,
    pub topic: TopicChoice,
    pub warnings: Vec<String>,
}

pub(super) enum TopicChoice {
    Existing(String),
    /// What is left open comes from the topic that it is `like`, or else from the cluster's defaults.
    New {
        like: Option<String>,
        partitions: Option<u32>,
        replication_factor: Option<u32>,
        config: Config,
    },
}

impl Scenario {
    /// The flags that are set and that only an external target takes.
    fn external_flags(&self) -> impl Iterator<Item = &'static str> {
        given([
            ("--client-properties", self.client_properties.is_some()),
            ("--token-command", self.token_command.is_some()),
            ("--topic-prefix", self.topic_prefix.is_some()),
            ("--topic", self.topic.is_some()),
            ("--like-topic", self.like_topic.is_some()),
            ("--fault-commands", self.fault_commands.is_some()),
        ])
    }

    /// The flags that are set and that shape a cluster of Highwater's own.
    fn own_cluster_flags(&self) -> impl Iterator<Item = &'static str> {
        given([
            ("--brokers", self.brokers.is_some()),
            ("--controllers", self.controllers.is_some()),
            ("--elr", self.elr.is_some()),
            ("--timeouts short", self.timeouts == Some(TimeoutsChoice::Short)),
            ("--broker-config", !self.broker_config.is_empty()),
            ("--bug", self.bug.is_some()),
            ("--writeback", self.writeback.is_some()),
            ("--sandbox on", self.sandbox == Some(SandboxMode::On)),
        ])
        .chain(self.kafka_flags())
    }

    /// The flags that are set and that only a `kafka:` target takes.
    fn kafka_flags(&self) -> impl Iterator<Item = &'static str> + use<> {
        given([
            ("--upgrade-to", self.upgrade_to.is_some()),
            ("--metadata-version", self.metadata_version.is_some()),
            ("--combined", self.combined == Some(true)),
            ("--log-dirs", self.log_dirs > Some(1)),
            ("--tiered", self.tiered == Some(true)),
        ])
    }

    /// Each run keeps within its own `--overlap`, and knows nothing of another's faults on the same brokers.
    pub fn check_jobs(&self, jobs: usize) -> Result<()> {
        ensure!(
            jobs == 1 || self.fault_commands.is_none(),
            "runs with --fault-commands share one cluster, so they go one at a time; leave --jobs out"
        );
        Ok(())
    }

    /// Drops the settings that `target` does not take, and returns their flags.
    pub fn fit_to(&mut self, target: &TargetSpec) -> Vec<&'static str> {
        let mut dropped = Vec::new();
        if !target.has_kafka_jars() {
            dropped.extend(self.kafka_flags());
            (self.upgrade_to, self.metadata_version, self.combined, self.log_dirs, self.tiered) =
                Default::default();
        }
        if target.is_external() {
            dropped.extend(self.own_cluster_flags());
            (self.brokers, self.controllers, self.elr, self.bug) = (None, None, None, None);
            (self.broker_config, self.writeback, self.sandbox, self.timeouts) = Default::default();
            return dropped;
        }
        dropped.extend(self.external_flags());
        (self.client_properties, self.token_command, self.fault_commands) = (None, None, None);
        (self.topic_prefix, self.topic, self.like_topic) = (None, None, None);
        dropped
    }

    /// For an external target, fills in its defaults and returns the client file's settings for producers.
    pub(super) fn draft_external(&mut self, workload: Workload) -> Result<Option<(ExternalDraft, Config)>> {
        let target = self.target();
        let Some(addresses) = target.external_addresses().map(Vec::from) else {
            match self.external_flags().next() {
                Some(flag) => bail!("{flag} is for --target external:HOST:PORT, and the target is {target}"),
                None => return Ok(None),
            }
        };
        self.check_for_external(workload)?;
        let (security, file) =
            read_credentials(self.client_properties.as_deref(), self.token_command.as_deref())?;
        ensure!(
            !self.is_driven() || (security.tls.is_none() && security.sasl.is_none()),
            "only librdkafka can reach an external cluster through TLS or SASL; leave --client out"
        );
        let commands = self.fault_commands.as_deref().map(FaultCommands::read).transpose()?;
        let mut warnings = Vec::new();
        if self.steps.is_empty() && self.faults.is_none() {
            self.faults = Some(FaultList(Vec::new()));
            warnings.extend(
                commands.is_some().then(|| "no fault is applied unless --faults names it".to_owned()),
            );
        }
        let time = self.time.unwrap_or_default().0;
        ensure!(time <= LONGEST, "--time on an external cluster must be at most 6 days");
        let rate = (RECORDS / time.as_secs().max(1)).clamp(1, RATE) as u32;
        self.rate.get_or_insert(RateSetting(Rate::PerSecond(rate)));
        self.record_size.get_or_insert(RECORD_SIZE);
        self.keys.get_or_insert(0);
        let producer = self.adopt_producer(file, workload, &mut warnings);
        let prefix = Prefix::new(self.topic_prefix.as_deref())?;
        let topic = self.topic.clone().map(TopicChoice::Existing).unwrap_or(TopicChoice::New {
            like: self.like_topic.clone(),
            partitions: self.partitions,
            replication_factor: self.replication_factor,
            config: self.topic_config.clone(),
        });
        Ok(Some((ExternalDraft { addresses, security, prefix, commands, topic, warnings }, producer)))
    }

    fn check_for_external(&self, workload: Workload) -> Result<()> {
        if let Some(flag) = self.own_cluster_flags().next() {
            bail!(
                "{flag} shapes a cluster that Highwater starts, and an external one is already running; leave it out"
            );
        }
        ensure!(
            self.guarantee != Some(Guarantee::Kafka),
            "--guarantee kafka excuses a loss by its cause, which an external cluster does not show; use committed \
             or acknowledged"
        );
        if let Some(key) = self.client_config.0.keys().find(|key| is_security(key)) {
            bail!(
                "--client-config {key} would not reach the probes; put it in the file of --client-properties"
            );
        }
        for name in self.topic.iter().chain(&self.like_topic) {
            ensure!(is_topic_name(name), "{name:?} cannot be the name of a topic");
        }
        let Some(topic) = &self.topic else { return Ok(()) };
        ensure!(
            !topic.starts_with("__"),
            "--topic {topic} is one of Kafka's own; name a topic made for Highwater"
        );
        let mut shaping = given([
            ("--like-topic", self.like_topic.is_some()),
            ("--partitions", self.partitions.is_some()),
            ("--replication-factor", self.replication_factor.is_some()),
            ("--topic-config", !self.topic_config.is_empty()),
        ]);
        if let Some(flag) = shaping.next() {
            bail!("{flag} shapes a new topic, and --topic uses one as it is; drop one or the other");
        }
        ensure!(
            matches!(workload, Workload::Log | Workload::Idempotent),
            "--topic goes with the log and idempotent workloads; {workload} needs topics of its own"
        );
        Ok(())
    }

    fn adopt_producer(&mut self, file: ClientFile, workload: Workload, warnings: &mut Vec<String>) -> Config {
        let ClientFile { acks, mut producer, mut unused, .. } = file;
        let wanted = acks.map(|acks| AcksList(vec![acks; PRODUCERS]));
        // The other workloads set these themselves, and a flag overrides the file.
        if workload == Workload::Log && (self.acks.is_none() || self.acks == wanted) {
            self.acks = wanted;
        } else {
            let is_batching = |key: &str| matches!(key, "linger.ms" | "batch.size" | "compression.type");
            unused.extend(acks.map(|_| "acks".to_owned()));
            producer.retain(|key, _| is_batching(key));
        }
        if !unused.is_empty() {
            warnings.push(format!("these settings of the client file are not used: {}", unused.join(", ")));
        }
        Config(producer)
    }
}

pub(super) fn given<const N: usize>(flags: [(&'static str, bool); N]) -> impl Iterator<Item = &'static str> {
    flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag))
}
