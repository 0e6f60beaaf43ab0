//! Fills in what neither the scenario nor a flag has set, and refuses settings that contradict each other.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use highwater_cluster::TargetSpec;
use highwater_history::{Acks, Coordinated, FaultKind, Guarantee};
use highwater_interfaces::{ClusterPlan, Needs};
use highwater_nemesis::{Condition, Length, Step};
use highwater_workloads::{Rate, TopicPlan, WorkloadPlan, check_client_settings};

use super::external::ExternalDraft;
use super::faults::{FaultPlan, Schedule};
use super::limits::check_simulated_load;
use crate::scenario::{
    AcksList, ClientChoice, Config, Drawn, FaultList, RateSetting, SandboxMode, Scenario, TimeoutsChoice,
    Workload, seed_or_random,
};

pub(super) const TOPIC: &str = "highwater";
pub(super) const MIN_ISR: &str = "min.insync.replicas";
const DEFAULT_TIME: Duration = Duration::from_secs(20);
const DEFAULT_RATE: u32 = 300;
/// The simulator's network has no limit of its own, and its logs are in memory.
const SIMULATED_MAX_RATE: u32 = 20_000;
const DEFAULT_CONSUMERS: u32 = 2;
/// Records leave the brokers' own disks within seconds.
const TIERED_TOPIC: &[(&str, &str)] =
    &[("remote.storage.enable", "true"), ("local.retention.ms", "1000"), ("segment.ms", "2000")];

/// The half-way point between a scenario and its plan: every default is filled in, and nothing has been fetched or
/// contacted yet.
pub struct Draft {
    pub(super) target: TargetSpec,
    pub(super) guarantee: Guarantee,
    pub(super) cluster: ClusterDraft,
    pub(super) client: ClientChoice,
    pub(super) clients: WorkloadPlan,
    pub(super) faults: FaultPlan,
    /// The scenario with those defaults, for the run folder.
    pub(super) completed: Scenario,
}

pub(super) enum ClusterDraft {
    Started(StartedDraft),
    External(ExternalDraft),
}

/// A cluster that Highwater is to start.
pub(super) struct StartedDraft {
    pub cluster: ClusterPlan,
    pub topic: TopicPlan,
    pub sandbox: SandboxMode,
}

impl Draft {
    pub fn seed(&self) -> u64 {
        self.clients.seed
    }

    /// Settings that will have no effect.
    pub fn warnings(&self) -> &[String] {
        if let ClusterDraft::External(external) = &self.cluster { &external.warnings } else { &[] }
    }
}

impl Scenario {
    /// The first half of [`Scenario::plan`], which is quick and touches no cluster.
    pub fn draft(&self) -> Result<Draft> {
        self.check_nothing_is_withheld()?;
        self.hide_secrets();
        self.without_secrets(self.clone().complete())
    }

    fn complete(mut self) -> Result<Draft> {
        self.check_limits()?;
        self.resolve_bug_none();
        let seed = *self.seed.insert(seed_or_random(self.seed)?);
        // TOML's integers are signed.
        ensure!(i64::try_from(seed).is_ok(), "--seed must be below 2^63");
        let target = self.target.get_or_insert_default().clone();
        ensure!(
            self.timeouts.is_none() || !matches!(target, TargetSpec::Command(_)),
            "a command: target has the timeouts that its file gives it; leave --timeouts out"
        );
        ensure!(
            self.combined != Some(true) || self.controllers.is_none_or(|count| count == 1),
            "with --combined every broker is a controller too; leave --controllers out"
        );
        let workload = *self.workload.insert(self.given_workload().unwrap_or(Workload::Log));
        let client = self.choose_client(workload)?;
        let app = self.plan_app(workload)?;
        let (external, of_client_file) = self.draft_external(workload)?.unzip();
        let extras = self.plan_extras(workload, seed)?;
        let (broker_config, client_config) = self.draw(seed, of_client_file.unwrap_or_default());
        let mut faults = self.plan_faults(seed)?;
        self.keep_possible_operations(&mut faults, workload)?;
        let sandbox = *self.sandbox.get_or_insert(SandboxMode::Auto);
        let (name, cluster) = match external {
            Some(external) => (external.prefix.new_run_name(), ClusterDraft::External(external)),
            None => {
                let mut cluster = self.cluster_plan(workload, &faults.kinds, broker_config);
                super::extras::prepare_cluster(&mut cluster, &extras);
                super::operations::prepare_cluster(&mut cluster, &faults.kinds, &target);
                let mut topic = self.own_topic(&cluster)?;
                if let Some(app) = &app {
                    let mut names = app.input.iter().chain(&app.output).cloned();
                    (topic.name, topic.twin) = (names.next().unwrap_or(topic.name), names.next());
                    make_default(&topic, &mut cluster);
                }
                (TOPIC.to_owned(), ClusterDraft::Started(StartedDraft { cluster, topic, sandbox }))
            }
        };
        let consumers = self.consumer_count();
        let RateSetting(rate) = *self.rate.get_or_insert(RateSetting(Rate::PerSecond(DEFAULT_RATE)));
        let clients = WorkloadPlan {
            workload,
            name,
            shared_from: None,
            seed,
            record_size: self.record_size.unwrap_or_default(),
            keys: self.keys.unwrap_or_default(),
            acks: self.acks.get_or_insert_with(|| AcksList(workload.default_acks())).0.clone(),
            consumers,
            extras,
            rate: if rate == Rate::Max && target.is_simulated() {
                Rate::PerSecond(SIMULATED_MAX_RATE)
            } else {
                rate
            },
            client_config: client_config.0,
            is_driven: self.is_driven(),
            app,
            tries_writes: tries_writes(faults.steps(), workload)?,
            reads_replicas: self.guarantee == Some(Guarantee::Kafka),
        };
        if target.is_simulated() {
            check_simulated_load(clients.rate, clients.record_size)?;
        }
        check_client_settings(&clients)?;
        check_awaited_acks(faults.steps(), &clients.acks)?;
        Ok(Draft {
            guarantee: *self.guarantee.get_or_insert(Guarantee::Committed),
            completed: self,
            target,
            cluster,
            client,
            clients,
            faults,
        })
    }

    fn choose_client(&mut self, workload: Workload) -> Result<ClientChoice> {
        if workload == Workload::Share {
            ensure!(
                self.target().has_kafka_jars(),
                "share groups need Apache Kafka 4.2 or later, as in --target kafka:4.2.2, and the target is {}",
                self.target()
            );
            self.client.get_or_insert(ClientChoice::Java(None));
            ensure!(self.is_driven(), "the built-in librdkafka has no share consumer; use --client java");
        }
        ensure!(
            !self.target().is_simulated() || !self.is_driven(),
            "sim has only its own model of librdkafka; leave --client out"
        );
        Ok(self.client.clone().unwrap_or_default())
    }

    /// Makes the seed's draws. Returns the brokers' and the clients' settings, with the user's over the drawn ones.
    fn draw(&mut self, seed: u64, of_client_file: Config) -> (Config, Config) {
        self.draw_shape(seed);
        let is_simulated = self.target().is_simulated();
        let batching = self.draw_records(seed, is_simulated, of_client_file);
        let drawn = if is_simulated {
            self.draw_from_seed(seed, batching)
        } else {
            Drawn { client_config: batching, ..Drawn::default() }
        };
        let Drawn { mut broker_config, mut client_config, .. } = self.drawn.insert(drawn).clone();
        broker_config.0.extend(self.broker_config.0.clone());
        client_config.0.extend(self.client_config.0.clone());
        (broker_config, client_config)
    }

    fn cluster_plan(
        &mut self,
        workload: Workload,
        faults: &[FaultKind],
        broker_config: Config,
    ) -> ClusterPlan {
        let [combined, tiered] = [self.combined, self.tiered].map(Option::unwrap_or_default);
        ClusterPlan {
            brokers: *self.brokers.get_or_insert(3),
            controllers: if combined { 1 } else { *self.controllers.get_or_insert(1) },
            combined,
            extra_log_dirs: self.log_dirs.map_or(0, |count| count - 1),
            upgrade_to: self.upgrade_to.as_ref().map(ToString::to_string),
            metadata_version: self.metadata_version.clone(),
            tiered,
            elr: self.elr.map(|elr| elr.0),
            bug: self.bug.clone(),
            broker_config: broker_config.0,
            has_kafka_timeouts: self.timeouts == Some(TimeoutsChoice::Kafka),
            needs: Needs {
                groups: workload.coordinators().contains(&Coordinated::Groups),
                shares: workload == Workload::Share,
                cleanup: workload == Workload::Retention || tiered,
                relay: faults.contains(&FaultKind::Request),
                clock: faults.contains(&FaultKind::Clock),
                dynamic_quorum: faults.contains(&FaultKind::ChangeQuorum),
            },
        }
    }

    fn consumer_count(&mut self) -> u32 {
        // At full rate, a second reader would take its share of the machine from the writers.
        let is_at_max = self.rate == Some(RateSetting(Rate::Max));
        *self.consumers.get_or_insert(if is_at_max { 1 } else { DEFAULT_CONSUMERS })
    }

    fn plan_faults(&mut self, seed: u64) -> Result<FaultPlan> {
        let steps = self.steps()?;
        let (kinds, schedule) = if steps.is_empty() {
            self.optional_faults |= self.faults.is_none();
            self.time.get_or_insert(Length(DEFAULT_TIME));
            let kinds = self.faults.get_or_insert_with(|| FaultList(FaultKind::DEFAULT.to_vec())).0.clone();
            let overlap = *self.overlap.get_or_insert(1);
            (kinds, Schedule::Random { overlap, within_promises: self.keeps_to_promises(seed) })
        } else {
            ensure!(
                self.faults.is_none() && self.overlap.is_none(),
                "--faults and --overlap shape random plans, but this scenario has steps of its own; drop one or the other"
            );
            let kinds = steps
                .iter()
                .filter_map(|step| if let Step::Fault(fault) = step { Some(fault.kind()) } else { None });
            let kinds = Vec::from_iter(kinds.collect::<BTreeSet<_>>());
            (kinds, Schedule::Script { steps, paced_for: self.paced_for.map(|length| length.0) })
        };
        Ok(FaultPlan {
            // A stored run spells the list out, with the faults that its release had.
            asks_for_all: FaultKind::ALL
                .iter()
                .take_while(|kind| !kind.is_operation())
                .all(|kind| kinds.contains(kind)),
            kinds,
            schedule,
            are_optional: self.optional_faults,
            left_out: Vec::new(),
            time: self.time.unwrap_or_default().0,
            writeback: self.writeback.map(|interval| interval.0),
        })
    }

    fn own_topic(&mut self, cluster: &ClusterPlan) -> Result<TopicPlan> {
        let brokers = cluster.brokers;
        let partitions = *self.partitions.get_or_insert(3);
        let replication_factor = *self.replication_factor.get_or_insert(brokers.min(3));
        ensure!(
            (1..=brokers).contains(&replication_factor),
            "--replication-factor must be from 1 to the number of brokers, {brokers}, not {replication_factor}"
        );
        if !cluster.broker_config.contains_key(MIN_ISR) {
            self.topic_config.set_default(MIN_ISR, replication_factor.min(2));
        }
        let of_tiers = TIERED_TOPIC.iter().filter(|_| cluster.tiered && self.target().has_kafka_jars());
        let of_tiers = of_tiers.map(|(key, value)| ((*key).to_owned(), (*value).to_owned()));
        let config = of_tiers.chain(self.topic_config.0.clone()).collect();
        Ok(TopicPlan { name: TOPIC.to_owned(), twin: None, partitions, replication_factor, config })
    }
}

/// Topics that a service or a command makes should be as safe as the run's own.
pub(super) fn make_default(topic: &TopicPlan, cluster: &mut ClusterPlan) {
    let defaults = [
        ("num.partitions", Some(topic.partitions.to_string())),
        ("default.replication.factor", Some(topic.replication_factor.to_string())),
        (MIN_ISR, topic.config.get(MIN_ISR).cloned()),
    ];
    for (key, value) in defaults.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        cluster.broker_config.entry(key.to_owned()).or_insert(value);
    }
}

/// Whether a step waits for `written` or `late-write`, which only some workloads can answer.
fn tries_writes(steps: &[Step], workload: Workload) -> Result<bool> {
    let waits_for =
        |wanted| steps.iter().any(|step| matches!(step, Step::Until(it) if it.condition == wanted));
    ensure!(
        !waits_for(Condition::Written) || matches!(workload, Workload::Log | Workload::Idempotent),
        "until = \"written\" goes with the log and idempotent workloads, not with {workload}"
    );
    ensure!(
        !waits_for(Condition::LateWrite) || workload == Workload::Txn,
        "until = \"late-write\" goes with the txn workload, not with {workload}"
    );
    Ok(waits_for(Condition::Written) || waits_for(Condition::LateWrite))
}

fn check_awaited_acks(steps: &[Step], producers: &[Acks]) -> Result<()> {
    for (number, step) in (1..).zip(steps) {
        if let Step::Until(until) = step
            && let Some(acks) = until.acks
        {
            ensure!(
                producers.contains(&acks),
                "step {number} ({step}) waits for acks={acks}, which --acks leaves out"
            );
        }
    }
    Ok(())
}
