//! Random plans. They come from the seed alone, in shuffled rounds that each hold every kind of fault.

use std::time::Duration;

use highwater_history::{Coordinated, Cut, Discard, FaultKind, Interception, Partition, Target, Topic};
use highwater_interfaces::{Operator, Pace, Trap, operated_cuts};
use highwater_wire::ApiKey;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Condition, FaultStep, Role, Step, UntilStep};

pub(crate) const MOVES_LEADERS: &[FaultKind] = &[
    FaultKind::Kill,
    FaultKind::Pause,
    FaultKind::PowerLoss,
    FaultKind::Partition,
    FaultKind::Stop,
    FaultKind::DiskLoss,
    FaultKind::DiskFull,
];

#[derive(Clone, Copy, PartialEq)]
enum Episode {
    Plain(FaultKind),
    /// A leader loses its followers and the controller but keeps its clients, until another is elected. It is
    /// the surest way to make a broker acknowledge or serve what it must not.
    CutOffLeader,
}

pub struct RandomPlan {
    rng: ChaCha8Rng,
    kinds: Vec<FaultKind>,
    overlap: usize,
    pace: Pace,
    partitions: u32,
    has_followers: bool,
    has_controllers: bool,
    controller_may_lose_power: bool,
    triggers: &'static [Condition],
    coordinators: Vec<Role>,
    apis: &'static [ApiKey],
    /// The kinds of fault that the cluster's operator makes, if it has one.
    operated: Option<Vec<FaultKind>>,
    faults_drawn: u64,
    rounds_drawn: u64,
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
        Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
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
            faults_drawn: 0,
            rounds_drawn: 0,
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
        Self { operated: operator.map(made), ..self }
    }

    fn reaches_only_clients(&self, kind: FaultKind) -> bool {
        matches!(kind, FaultKind::Partition | FaultKind::Delay)
            && self.operated.as_ref().is_some_and(|kinds| !kinds.contains(&kind))
    }

    pub(crate) fn kinds(&self) -> usize {
        self.kinds.len()
    }

    /// A round ends with every fault healed and the cluster recovered.
    pub fn next_round(&mut self) -> Vec<Step> {
        let mut episodes: Vec<Episode> = self.kinds.iter().copied().map(Episode::Plain).collect();
        let cuts_nodes =
            self.kinds.contains(&FaultKind::Partition) && !self.reaches_only_clients(FaultKind::Partition);
        if cuts_nodes && self.has_followers {
            episodes.push(Episode::CutOffLeader);
        }
        if self.overlap > 1 {
            // Too few faults in a round could never be in force together.
            let extra = self.kinds.iter().copied().map(Episode::Plain).cycle();
            episodes.extend(extra.take((self.overlap * 2).saturating_sub(episodes.len())));
        }
        episodes.shuffle(&mut self.rng);
        // An election needs a leader that another fault has displaced.
        episodes.sort_by_key(|episode| *episode == Episode::Plain(FaultKind::Elect));
        let steps =
            if self.overlap > 1 { self.overlapping(&episodes) } else { self.one_at_a_time(&episodes) };
        self.rounds_drawn += 1;
        steps
    }

    fn one_at_a_time(&mut self, episodes: &[Episode]) -> Vec<Step> {
        let mut steps = Vec::new();
        for episode in episodes {
            let fault = self.fault(*episode, None);
            steps.push(Step::Fault(fault.clone()));
            steps.extend(self.hold(*episode, &fault));
            steps.extend(recover());
        }
        steps
    }

    fn overlapping(&mut self, episodes: &[Episode]) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut in_force: Vec<Option<String>> = Vec::new();
        for (index, episode) in episodes.iter().enumerate() {
            if in_force.len() == self.overlap || (!in_force.is_empty() && self.rng.random_ratio(1, 4)) {
                let healed = in_force.swap_remove(self.rng.random_range(0..in_force.len() as u32) as usize);
                steps.push(Step::Heal(healed));
            }
            let mut aim = None;
            let is_aimed = matches!(episode, Episode::Plain(kind) if Role::usual_for(*kind).is_none());
            if index > 0 && is_aimed && self.rng.random_ratio(1, 3) {
                let trigger = self.pick(self.triggers);
                steps.push(self.if_it_comes(trigger, 0));
                aim = self.rng.random_ratio(2, 3).then_some(Role::Trigger);
            } else if index > 0 {
                steps.push(self.wait(0, 100));
            }
            let fault = self.fault(*episode, aim);
            in_force.push(fault.name.clone());
            steps.push(Step::Fault(fault.clone()));
            if *episode == Episode::CutOffLeader || self.rng.random_ratio(1, 2) {
                steps.extend(self.hold(*episode, &fault));
            }
        }
        steps.push(self.wait(0, 150));
        steps.extend(recover());
        steps
    }

    fn fault(&mut self, episode: Episode, aim: Option<Role>) -> FaultStep {
        let (kind, on) = match episode {
            Episode::CutOffLeader => (FaultKind::Partition, Role::Leader),
            Episode::Plain(kind) => (kind, aim.or(Role::usual_for(kind)).unwrap_or_else(|| self.role(kind))),
        };
        self.faults_drawn += 1;
        let mut fault = FaultStep {
            partition: self.rng.random_range(0..self.partitions) as Partition,
            cut: if episode == Episode::CutOffLeader { Cut::Peers } else { self.cut(kind, on) },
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

    /// A message that is let pass marks the moment for another fault.
    fn hold_trap(&mut self, trap: Trap) -> Vec<Step> {
        match trap.action {
            Interception::Drop => vec![self.wait(10, 60)],
            // Some outlast the client's patience, so that they arrive after their own retry.
            Interception::Hold => vec![self.wait(10, 600)],
            Interception::Pass => {
                let kind = self.pick(&Vec::from_iter(self.follow_up_kinds()));
                vec![
                    Step::Heal(None),
                    Step::Fault(self.fault(Episode::Plain(kind), Some(Role::Trigger))),
                    self.wait(25, 200),
                ]
            }
        }
    }

    fn role(&mut self, kind: FaultKind) -> Role {
        let mut roles = vec![Role::Leader; 4];
        if self.has_followers {
            roles.extend([Role::Follower; 3]);
        }
        // A controller has nothing unflushed, and even a one-round run should discard something.
        let may_lose_power = self.controller_may_lose_power && self.rounds_drawn > 0;
        roles.extend(self.coordinators.iter().flat_map(|role| [*role; 2]));
        // One with little to write would not notice trouble with its disk.
        let is_for_disks = matches!(kind, FaultKind::DiskLoss | FaultKind::DiskFull | FaultKind::SlowDisk);
        let suits_controllers = !is_for_disks && !self.reaches_only_clients(kind);
        if self.has_controllers && suits_controllers && (kind != FaultKind::PowerLoss || may_lose_power) {
            roles.extend([Role::Controller; 2]);
        }
        if self.overlap > 1 {
            roles.push(Role::InSync);
            roles.extend(self.has_followers.then_some(Role::Followers));
        }
        self.pick(&roles)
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

    /// Some faults end before the cluster reacts and some after, since each takes another path through it.
    fn hold(&mut self, episode: Episode, fault: &FaultStep) -> Vec<Step> {
        let reaction = match (episode, fault.on) {
            (Episode::CutOffLeader, _) => Condition::NewLeader,
            _ if fault.kind == FaultKind::Request => return self.hold_trap(fault.trap),
            _ if !MOVES_LEADERS.contains(&fault.kind) => return vec![self.wait(50, 200)],
            _ if (fault.kind, fault.cut) == (FaultKind::Partition, Cut::Clients) => {
                return vec![self.wait(50, 200)];
            }
            (_, Role::Leader) if fault.kind != FaultKind::Partition || fault.cut != Cut::Replication => {
                Condition::Deposed
            }
            (_, Role::Follower | Role::Followers) => Condition::OutOfIsr,
            _ => return vec![self.wait(25, 200)],
        };
        if episode == Episode::CutOffLeader || self.rng.random_ratio(2, 3) {
            vec![self.if_it_comes(reaction, fault.partition), self.wait(20, 60)]
        } else {
            vec![self.wait(10, 80)]
        }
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
