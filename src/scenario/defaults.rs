//! Fills in what neither the scenario nor a flag has set, and refuses settings that contradict each other.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use highwater_history::{Acks, Coordinated, FaultKind, Guarantee};
use highwater_interfaces::{ClusterPlan, Needs};
use highwater_nemesis::{Condition, Length, Step};
use highwater_workloads::{Rate, TopicPlan, WorkloadPlan, check_client_settings};

use super::limits::check_simulated_load;
use super::{
    AcksList, ClientChoice, Config, Drawn, ExternalPlan, FaultList, RateSetting, SandboxMode, Scenario,
    Workload,
};
use crate::target::{BUNDLED, SIMULATOR};

pub(super) const TOPIC: &str = "highwater";
pub(super) const MIN_ISR: &str = "min.insync.replicas";
const DEFAULT_TIME: Duration = Duration::from_secs(20);
const DEFAULT_RATE: u32 = 300;
/// The simulator's network has no limit of its own, and its logs are in memory.
const SIMULATED_MAX_RATE: u32 = 20_000;
const DEFAULT_CONSUMERS: u32 = 2;

/// A run with nothing left open.
pub struct Spec {
    /// The same again, as the run folder stores it.
    pub scenario: Scenario,
    pub target: String,
    pub sandbox: SandboxMode,
    pub seed: u64,
    pub guarantee: Guarantee,
    pub cluster: ClusterPlan,
    pub external: Option<ExternalPlan>,
    /// On an external target, its counts are 0 until the cluster has told them.
    pub topic: TopicPlan,
    pub workload: Workload,
    pub client: ClientChoice,
    pub clients: WorkloadPlan,
    /// Empty for random faults.
    pub steps: Vec<Step>,
    pub faults: Vec<FaultKind>,
    pub overlap: u32,
    pub time: Duration,
}

impl Spec {
    /// Such a run cannot pass.
    pub fn acknowledges_nothing(&self) -> bool {
        self.clients.acks.iter().all(|acks| *acks == Acks::None)
    }

    /// False if every step with this kind of fault is optional, in a scenario that means them to be.
    pub fn counts_on(&self, kind: FaultKind) -> bool {
        let insists =
            |step: &Step| matches!(step, Step::Fault(fault) if fault.kind() == kind && !fault.optional);
        self.steps.is_empty() || self.scenario.optional_faults || self.steps.iter().any(insists)
    }
}

impl Scenario {
    pub fn into_spec(self) -> Result<Spec> {
        self.check_nothing_is_withheld()?;
        self.hide_secrets();
        self.without_secrets(self.clone().resolve())
    }

    fn resolve(mut self) -> Result<Spec> {
        self.check_limits()?;
        let seed = *self.seed.insert(super::seed_or_random(self.seed)?);
        // TOML's integers are signed.
        ensure!(i64::try_from(seed).is_ok(), "--seed must be below 2^63");
        let target = self.target.get_or_insert_with(|| BUNDLED.to_owned()).clone();
        let workload = *self.workload.insert(self.given_workload().unwrap_or(Workload::Log));
        let client = self.choose_client(&target, workload)?;
        let app = self.plan_app(&target, workload)?;
        let (external, of_client_file) = self.plan_external(&target, workload)?.unzip();
        let (broker_config, client_config) = self.draw(seed, &target, of_client_file.unwrap_or_default());
        let steps = self.steps()?;
        let (faults, overlap, time) =
            if steps.is_empty() { self.random_faults() } else { self.scripted_faults(&steps)? };
        if external.is_none() {
            self.brokers.get_or_insert(3);
            self.controllers.get_or_insert(1);
        }
        let mut cluster = self.cluster_plan(workload, &faults, broker_config);
        let name = external.as_ref().map_or(TOPIC.to_owned(), |external| external.prefix.new_run_name());
        let mut topic =
            if external.is_some() { self.external_topic(&name) } else { self.own_topic(&cluster)? };
        if let Some(app) = &app {
            let mut names = app.input.iter().chain(&app.output).cloned();
            (topic.name, topic.twin) = (names.next().unwrap_or(topic.name), names.next());
            default_to(&topic, &mut cluster);
        }
        let consumers = self.consumer_count();
        let tries_writes = tries_writes(&steps, workload)?;
        let record_size = self.record_size.unwrap_or_default();
        let RateSetting(rate) = *self.rate.get_or_insert(RateSetting(Rate::PerSecond(DEFAULT_RATE)));
        let clients = WorkloadPlan {
            workload,
            name,
            shared_from: None,
            seed,
            record_size,
            keys: self.keys.unwrap_or_default(),
            acks: self.acks.get_or_insert_with(|| AcksList(workload.default_acks())).0.clone(),
            consumers,
            rate: match rate {
                Rate::Max if self.is_simulated() => Rate::PerSecond(SIMULATED_MAX_RATE),
                rate => rate,
            },
            client_config: client_config.0,
            is_driven: self.is_driven(),
            app,
            tries_writes,
            reads_replicas: self.guarantee == Some(Guarantee::Kafka),
        };
        if self.is_simulated() {
            check_simulated_load(clients.rate, record_size)?;
        }
        check_client_settings(&clients)?;
        check_awaited_acks(&steps, &clients.acks)?;
        Ok(Spec {
            sandbox: *self.sandbox.get_or_insert(SandboxMode::Auto),
            guarantee: *self.guarantee.get_or_insert(Guarantee::Committed),
            workload,
            client,
            scenario: self,
            target,
            seed,
            cluster,
            external,
            topic,
            clients,
            steps,
            faults,
            overlap,
            time,
        })
    }

    /// Makes the seed's draws. Returns the brokers' and the clients' settings, with the user's over the drawn ones.
    fn draw(&mut self, seed: u64, target: &str, of_client_file: Config) -> (Config, Config) {
        self.draw_shape(seed, target);
        let batching = self.draw_records(seed, target == SIMULATOR, of_client_file);
        let drawn = match target {
            SIMULATOR => self.draw_from_seed(seed, batching),
            _ => Drawn { client_config: batching, ..Drawn::default() },
        };
        let Drawn { mut broker_config, mut client_config, .. } = self.drawn.insert(drawn).clone();
        broker_config.0.extend(self.broker_config.0.clone());
        client_config.0.extend(self.client_config.0.clone());
        (broker_config, client_config)
    }

    fn cluster_plan(&self, workload: Workload, faults: &[FaultKind], broker_config: Config) -> ClusterPlan {
        ClusterPlan {
            brokers: self.brokers.unwrap_or_default(),
            controllers: self.controllers.unwrap_or_default(),
            elr: self.elr.map(|elr| elr.0),
            bug: self.bug.clone(),
            broker_config: broker_config.0,
            needs: Needs {
                groups: workload.coordinators().contains(&Coordinated::Groups),
                shares: workload == Workload::Share,
                cleanup: workload == Workload::Retention,
                relay: faults.contains(&FaultKind::Request),
                clock: faults.contains(&FaultKind::Clock),
            },
        }
    }

    fn consumer_count(&mut self) -> u32 {
        // At full rate, a second reader would take its share of the machine from the writers.
        let is_at_max = self.rate == Some(RateSetting(Rate::Max));
        *self.consumers.get_or_insert(if is_at_max { 1 } else { DEFAULT_CONSUMERS })
    }

    fn random_faults(&mut self) -> (Vec<FaultKind>, u32, Duration) {
        self.optional_faults |= self.faults.is_none();
        let faults = self.faults.get_or_insert_with(|| FaultList(FaultKind::DEFAULT.to_vec())).0.clone();
        (faults, *self.overlap.get_or_insert(1), self.time.get_or_insert(Length(DEFAULT_TIME)).0)
    }

    fn scripted_faults(&self, steps: &[Step]) -> Result<(Vec<FaultKind>, u32, Duration)> {
        ensure!(
            self.faults.is_none() && self.overlap.is_none(),
            "--faults and --overlap shape random plans, but this scenario has steps of its own; drop one or the other"
        );
        let kinds = steps.iter().filter_map(|step| match step {
            Step::Fault(fault) => Some(fault.kind()),
            _ => None,
        });
        Ok((
            Vec::from_iter(kinds.collect::<BTreeSet<_>>()),
            1,
            self.time.map_or(Duration::ZERO, |time| time.0),
        ))
    }

    fn external_topic(&self, run_name: &str) -> TopicPlan {
        TopicPlan {
            name: self.topic.as_deref().unwrap_or(run_name).to_owned(),
            twin: None,
            partitions: 0,
            replication_factor: 0,
            config: self.topic_config.0.clone(),
        }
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
        let config = self.topic_config.0.clone();
        Ok(TopicPlan { name: TOPIC.to_owned(), twin: None, partitions, replication_factor, config })
    }
}

/// A service may make further topics, and those should be as safe as the run's own.
fn default_to(topic: &TopicPlan, cluster: &mut ClusterPlan) {
    let defaults = [
        ("num.partitions", Some(topic.partitions.to_string())),
        ("default.replication.factor", Some(topic.replication_factor.to_string())),
        (MIN_ISR, topic.config.get(MIN_ISR).cloned()),
    ];
    for (key, value) in defaults.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        cluster.broker_config.entry(key.to_owned()).or_insert(value);
    }
}

/// Whether a step waits for `written`, which only some workloads can answer.
fn tries_writes(steps: &[Step], workload: Workload) -> Result<bool> {
    let tries_writes =
        steps.iter().any(|step| matches!(step, Step::Until(until) if until.condition == Condition::Written));
    ensure!(
        !tries_writes || matches!(workload, Workload::Log | Workload::Idempotent),
        "until = \"written\" goes with the log and idempotent workloads, not with {workload}"
    );
    Ok(tries_writes)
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
