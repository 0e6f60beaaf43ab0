//! Random plans. Their rounds come from the seed: sweeps over every kind of fault, or chains in one style.

mod chain;
mod style;
mod sweep;

use std::time::Duration;

use highwater_history::{
    Coordinated, Cut, Discard, FaultKind, Interception, Partition, Replication, Target, Topic,
};
use highwater_interfaces::{Operator, Pace, Trap, operated_cuts};
use highwater_wire::ApiKey;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Condition, FaultStep, Role, Step, UntilStep};
use chain::Chain;
pub use style::Style;

pub(crate) const MOVES_LEADERS: &[FaultKind] = &[
    FaultKind::Kill,
    FaultKind::Pause,
    FaultKind::PowerLoss,
    FaultKind::Partition,
    FaultKind::Stop,
    FaultKind::DiskLoss,
    FaultKind::DiskFull,
];

pub struct RandomPlan {
    rng: ChaCha8Rng,
    style: Style,
    kinds: Vec<FaultKind>,
    overlap: usize,
    pace: Pace,
    partitions: u32,
    replicas: u32,
    is_simulated: bool,
    has_followers: bool,
    has_controllers: bool,
    controller_may_lose_power: bool,
    triggers: &'static [Condition],
    coordinators: Vec<Role>,
    apis: &'static [ApiKey],
    /// The kinds of fault that the cluster's operator makes, if it has one.
    operated: Option<Vec<FaultKind>>,
    keeps_to_promises: bool,
    faults_drawn: u64,
    sweeps_drawn: u64,
}

impl RandomPlan {
    pub fn new(
        seed: u64,
        kinds: &[FaultKind],
        overlap: u32,
        target: &Target,
        topic: &Topic,
        pace: Pace,
    ) -> Self {
        let can_chain = overlap > 1
            && topic.replication_factor > 1
            && target.replication == Replication::Isr
            && !target.external
            && kinds.iter().any(|kind| chain::Blow::Down.kinds().any(|down| down == *kind));
        Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            style: if can_chain { Style::of_seed(seed) } else { Style::Sweeps },
            replicas: topic.replication_factor,
            is_simulated: target.simulated,
            kinds: kinds.to_vec(),
            overlap: overlap as usize,
            pace,
            partitions: topic.partitions,
            has_followers: topic.replication_factor > 1,
            has_controllers: !target.controllers.is_empty(),
            controller_may_lose_power: !target.controller_commits_before_fsync,
            triggers: if target.simulated {
                &[Condition::Election, Condition::IsrChange, Condition::Truncation]
            } else {
                &[Condition::Election]
            },
            coordinators: Vec::new(),
            apis: &[ApiKey::Produce, ApiKey::Fetch],
            operated: None,
            keeps_to_promises: false,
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

    /// Keeps to the cuts that a cluster with this operator has.
    pub fn for_operator(self, operator: Option<&dyn Operator>) -> Self {
        let made = |operator: &dyn Operator| {
            self.kinds.iter().copied().filter(|kind| operator.makes(*kind)).collect()
        };
        let style = if operator.is_some() { Style::Sweeps } else { self.style };
        Self { operated: operator.map(made), style, ..self }
    }

    /// With true, a power loss or a lost disk that Kafka does not promise to survive becomes a kill.
    pub fn within_promises(self, keeps_to_them: bool) -> Self {
        Self { keeps_to_promises: keeps_to_them && self.has_followers, ..self }
    }

    pub(crate) fn keeps_to_promises(&self) -> bool {
        self.keeps_to_promises
    }

    fn reaches_only_clients(&self, kind: FaultKind) -> bool {
        kind.has_cut() && self.operated.as_ref().is_some_and(|kinds| !kinds.contains(&kind))
    }

    pub(crate) fn kinds(&self) -> &[FaultKind] {
        &self.kinds
    }

    pub(crate) fn sweeps_drawn(&self) -> u64 {
        self.sweeps_drawn
    }

    pub(crate) fn overlaps(&self) -> bool {
        self.overlap > 1
    }

    /// A round ends with every fault healed and the cluster recovered.
    pub fn next_round(&mut self) -> Vec<Step> {
        match self.style.script() {
            Some(script) => Chain::draw(self, script),
            None => self.sweep(),
        }
    }

    fn fault(&mut self, kind: FaultKind, on: Role, cut: Option<Cut>) -> FaultStep {
        self.faults_drawn += 1;
        let mut fault = FaultStep {
            partition: self.rng.random_range(0..self.partitions) as Partition,
            cut: cut.unwrap_or_else(|| self.cut(kind, on)),
            discard: self.pick(Discard::ALL),
            name: Some(format!("fault-{}", self.faults_drawn)),
            optional: true,
            ..FaultStep::new(kind, on)
        };
        match kind {
            FaultKind::Delay => fault.by = self.share_of_session(3, 50),
            FaultKind::SlowDisk => fault.by = self.share_of_session(2, 20),
            FaultKind::Clock => (fault.by, fault.back) = (self.share_of_session(100, 400), self.rng.random()),
            FaultKind::Request => {
                let (api, response) = (self.pick(self.apis), self.rng.random());
                let can_follow_up = self.follow_up_kinds().next().is_some();
                let action = self.pick(&Interception::ALL[..if can_follow_up { 3 } else { 2 }]);
                fault.trap = Trap { api, response, action, commit: None };
            }
            _ => {}
        }
        fault
    }

    fn follow_up_kinds(&self) -> impl Iterator<Item = FaultKind> {
        // Under overlap it would be one fault too many.
        let is_sudden =
            |kind: &FaultKind| matches!(kind, FaultKind::Kill | FaultKind::PowerLoss | FaultKind::Pause);
        self.kinds.iter().copied().filter(is_sudden).filter(|_| self.overlap == 1)
    }

    fn cut(&mut self, kind: FaultKind, on: Role) -> Cut {
        if self.operated.is_some() {
            let cuts = operated_cuts(!self.reaches_only_clients(kind));
            return if on == Role::Controller { Cut::Peers } else { self.pick(cuts) };
        }
        let mut cuts = vec![Cut::Isolate];
        if self.has_followers || self.has_controllers {
            cuts.extend([Cut::Inbound, Cut::Outbound]);
        }
        if !matches!(on, Role::Controller) {
            cuts.extend(self.has_followers.then_some(Cut::Replication));
            cuts.extend(self.has_controllers.then_some(Cut::Controller));
        }
        self.pick(&cuts)
    }

    /// Other faults in force can keep a reaction from ever coming.
    fn if_it_comes(&self, condition: Condition, partition: Partition) -> Step {
        let usual = self.pace.session_timeout.max(self.pace.replica_lag) * 2;
        let certain = self.overlap == 1 && condition == Condition::NewLeader;
        let timeout = Some(if certain { usual * 4 } else { usual });
        Step::Until(UntilStep { partition, timeout, optional: true, ..UntilStep::new(condition) })
    }

    /// A wait of between these percentages of the session timeout.
    fn wait(&mut self, least: u32, most: u32) -> Step {
        Step::Wait(self.share_of_session(least, most))
    }

    fn share_of_session(&mut self, least: u32, most: u32) -> Duration {
        let length = self.pace.session_timeout * self.rng.random_range(least..=most) / 100;
        Duration::from_millis(length.as_millis() as u64)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).expect("there is always a choice")
    }
}

fn recover() -> [Step; 2] {
    [Step::Heal(None), Step::Until(UntilStep::new(Condition::Recovered))]
}
