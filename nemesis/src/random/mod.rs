//! Random plans. Their rounds come from the seed: sweeps over every kind of fault, or chains in one style.

mod chain;
mod roll;
mod style;
mod sweep;

use std::time::Duration;

use highwater_history::{
    Coordinated, Cut, Discard, FaultKind, Partition, Replication, Subtopic, Target, Topic, TopicSettings,
};
use highwater_interfaces::{Capabilities, Capability, ClusterInfo};
use highwater_wire::ApiKey;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::faults::{FaultType, profile, with_inner};
use crate::{Condition, Fault, FaultStep, Role, Step, UntilStep};
use chain::Chain;
pub use style::Style;

/// Keeps the choice of a rolling upgrade apart from the other draws that come from the same seed.
const ROLL_STREAM: u64 = 20;

/// What a fault draws its options from.
pub struct Draw<'a> {
    pub random: &'a mut RandomPlan,
    /// One that suits the cluster and the fault's role.
    pub cut: Cut,
    pub discard: Discard,
    pub partition: Partition,
}

/// Each `stream` of a seed is independent of the others, so a new draw in one changes no other.
pub fn seeded_rng(seed: u64, stream: u64) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(stream);
    rng
}

pub struct RandomPlan {
    rng: ChaCha8Rng,
    style: Style,
    kinds: Vec<FaultKind>,
    overlap: usize,
    cluster: ClusterInfo,
    partitions: u32,
    replicas: u32,
    has_followers: bool,
    coordinators: Vec<Role>,
    /// Those whose requests it catches.
    pub(crate) apis: &'static [ApiKey],
    subtopics: Vec<Subtopic>,
    keeps_to_promises: bool,
    /// Its next round is a rolling upgrade.
    rolls: bool,
    upgrades_drawn: u64,
    faults_drawn: u64,
    sweeps_drawn: u64,
}

impl RandomPlan {
    pub fn new(seed: u64, kinds: &[FaultKind], overlap: u32, cluster: &ClusterInfo, topic: &Topic) -> Self {
        let can_chain = overlap > 1
            && topic.replication_factor > 1
            && cluster.target.replication == Replication::Isr
            && !cluster.target.external
            && !has_only_coarse_cuts(&cluster.capabilities)
            && kinds.iter().any(|kind| chain::Goal::Down.kinds().any(|down| down == *kind));
        Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            style: if can_chain { Style::of_seed(seed) } else { Style::Sweeps },
            replicas: topic.replication_factor,
            kinds: kinds.to_vec(),
            overlap: overlap as usize,
            cluster: cluster.clone(),
            partitions: topic.partitions,
            has_followers: topic.replication_factor > 1,
            coordinators: Vec::new(),
            apis: &[ApiKey::Produce, ApiKey::Fetch],
            subtopics: Vec::new(),
            keeps_to_promises: false,
            rolls: kinds.contains(&FaultKind::Upgrade) && seeded_rng(seed, ROLL_STREAM).random(),
            upgrades_drawn: 0,
            faults_drawn: 0,
            sweeps_drawn: 0,
        }
    }

    /// Aims at a workload's coordinators too, and catches requests of these APIs.
    pub fn for_workload(self, coordinators: &[Coordinated], apis: &'static [ApiKey]) -> Self {
        let roles = [Role::GroupCoordinator, Role::TransactionCoordinator];
        let used =
            roles.into_iter().filter(|role| role.coordinated().is_some_and(|of| coordinators.contains(&of)));
        Self { coordinators: used.collect(), apis, ..self }
    }

    /// Changes the retention and compaction of those of these topics that have any.
    pub fn for_topics(self, subtopics: &[Subtopic]) -> Self {
        Self { subtopics: subtopics.to_vec(), ..self }
    }

    /// Whether this partition's records are deleted by retention, and whether they are compacted.
    pub(crate) fn cleanup_of(&self, partition: Partition) -> (bool, bool) {
        let topic = self.subtopics.iter().rfind(|topic| topic.first <= partition);
        topic.map_or((false, false), |it| {
            (
                it.retention_bytes.is_some()
                    || it.retention_ms.is_some_and(|millis| millis < TopicSettings::WEEK_MS),
                it.compacted,
            )
        })
    }

    pub(crate) fn target(&self) -> &Target {
        &self.cluster.target
    }

    pub(crate) fn replicas(&self) -> u32 {
        self.replicas
    }

    /// With true, a power loss or a lost disk that Kafka does not promise to survive becomes a kill.
    pub fn within_promises(self, keeps_to_them: bool) -> Self {
        Self { keeps_to_promises: keeps_to_them && self.has_followers, ..self }
    }

    pub(crate) fn keeps_to_promises(&self) -> bool {
        self.keeps_to_promises
    }

    fn has_controllers(&self) -> bool {
        !self.cluster.target.controllers.is_empty()
    }

    fn reaches_only_clients(&self, kind: FaultKind) -> bool {
        kind.has_cut() && self.cluster.capabilities.cuts(kind) == [Cut::Clients]
    }

    pub(crate) fn kinds(&self) -> &[FaultKind] {
        &self.kinds
    }

    pub(crate) fn sweeps_drawn(&self) -> u64 {
        self.sweeps_drawn
    }

    pub(crate) fn has_drawn_upgrade(&self) -> bool {
        self.upgrades_drawn > 0
    }

    pub(crate) fn overlaps(&self) -> bool {
        self.overlap > 1
    }

    /// A round ends with every fault healed and the cluster recovered.
    pub fn next_round(&mut self) -> Vec<Step> {
        if std::mem::take(&mut self.rolls) {
            return Chain::draw(self, roll::roll);
        }
        match self.style.script() {
            Some(script) => Chain::draw(self, script),
            None => self.sweep(),
        }
    }

    /// With no `cut`, one is drawn.
    pub(crate) fn fault(&mut self, kind: FaultKind, on: Role, cut: Option<Cut>) -> FaultStep {
        let partition = self.rng.random_range(0..self.partitions) as Partition;
        self.fault_in(partition, kind, on, cut)
    }

    pub(crate) fn fault_in(
        &mut self,
        partition: Partition,
        kind: FaultKind,
        on: Role,
        cut: Option<Cut>,
    ) -> FaultStep {
        self.faults_drawn += 1;
        // These are drawn for every kind of fault. Leaving one out would change the plan of every seed.
        let (cut, discard) = (cut.unwrap_or_else(|| self.cut(kind, on)), self.pick(Discard::ALL));
        let mut fault = Fault::from(kind);
        with_inner!(&mut fault, fault => fault.draw(Draw { random: self, cut, discard, partition }));
        self.upgrades_drawn += u64::from(kind == FaultKind::Upgrade);
        FaultStep { partition, optional: true, ..fault.on(on).named(format!("fault-{}", self.faults_drawn)) }
    }

    /// The faults that can follow a caught request at once. Under overlap, that would be one fault too many.
    pub(crate) fn follow_up_kinds(&self) -> Vec<FaultKind> {
        self.kinds.iter().copied().filter(|kind| profile(*kind).is_instant && self.overlap == 1).collect()
    }

    fn cut(&mut self, kind: FaultKind, on: Role) -> Cut {
        if has_only_coarse_cuts(&self.cluster.capabilities) {
            return if on == Role::Controller {
                Cut::Peers
            } else {
                self.pick(self.cluster.capabilities.cuts(kind))
            };
        }
        let mut cuts = vec![Cut::Isolate];
        if self.has_followers || self.has_controllers() {
            cuts.extend([Cut::Inbound, Cut::Outbound]);
        }
        if !matches!(on, Role::Controller) {
            cuts.extend(self.has_followers.then_some(Cut::Replication));
            cuts.extend(self.has_controllers().then_some(Cut::Controller));
        }
        self.pick(&cuts)
    }

    /// An optional wait, because other faults in force can keep the cluster from ever reacting.
    fn optional_until(&self, condition: Condition, partition: Partition) -> Step {
        let usual = self.cluster.timeouts.session_timeout.max(self.cluster.timeouts.replica_lag) * 2;
        let certain = self.overlap == 1 && condition == Condition::NewLeader;
        let timeout = Some(if certain { usual * 4 } else { usual });
        Step::Until(UntilStep { partition, timeout, optional: true, ..UntilStep::new(condition) })
    }

    /// A wait of between these percentages of the session timeout.
    pub(crate) fn wait(&mut self, least: u32, most: u32) -> Step {
        Step::Wait(self.percent_of_session(least, most))
    }

    pub(crate) fn percent_of_session(&mut self, least: u32, most: u32) -> Duration {
        let length = self.cluster.timeouts.session_timeout * self.rng.random_range(least..=most) / 100;
        Duration::from_millis(length.as_millis() as u64)
    }

    pub(crate) fn flip_coin(&mut self) -> bool {
        self.rng.random()
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).expect("there is always a choice")
    }
}

/// Traffic between nodes can be cut only for a node as a whole, or not at all.
fn has_only_coarse_cuts(capabilities: &Capabilities) -> bool {
    capabilities.has(Capability::BlockClientTraffic) && !capabilities.has(Capability::BlockNodeTraffic)
}

fn recover() -> [Step; 2] {
    [Step::Heal(None), Step::Until(UntilStep::new(Condition::Recovered))]
}
