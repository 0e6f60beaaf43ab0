//! A sweep is a round that holds every kind of fault, in shuffled order.

use highwater_history::{Cut, FaultKind, Interception};
use highwater_interfaces::Trap;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::{MOVES_LEADERS, RandomPlan, recover};
use crate::{Condition, FaultStep, Role, Step};

#[derive(Clone, Copy, PartialEq)]
enum Episode {
    Plain(FaultKind),
    /// A leader loses its followers and the controller but keeps its clients, until another is elected. It is
    /// the surest way to make a broker acknowledge or serve what it must not.
    CutOffLeader,
}

impl RandomPlan {
    pub(super) fn sweep(&mut self) -> Vec<Step> {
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
        self.sweeps_drawn += 1;
        steps
    }

    /// A round for the kinds of fault that earlier ones left out, or had to skip.
    pub(crate) fn make_up_for(&mut self, owed: &[FaultKind]) -> Vec<Step> {
        let others = owed.iter().copied().filter(|kind| *kind != FaultKind::Elect);
        let episodes = Vec::from_iter(others.map(Episode::Plain));
        let mut steps = match self.sweeps_drawn {
            _ if episodes.is_empty() => Vec::new(),
            0 => self.overlapping(&episodes),
            // Then no other fault is in the way.
            _ => self.one_at_a_time(&episodes),
        };
        if owed.contains(&FaultKind::Elect) {
            steps.extend(self.election());
        }
        self.sweeps_drawn += 1;
        steps
    }

    /// The preferred replica is out of office either before a leader is displaced, or after.
    fn election(&mut self) -> Vec<Step> {
        let elect = [Episode::Plain(FaultKind::Elect)];
        let mut steps = self.one_at_a_time(&elect);
        if let Some(kind) = MOVES_LEADERS.iter().find(|kind| self.kinds.contains(kind)) {
            let fault = self.fault(*kind, Role::Leader, Some(Cut::Peers));
            steps.extend([
                Step::Fault(fault.clone()),
                self.if_it_comes(Condition::NewLeader, fault.partition),
            ]);
            steps.extend(recover());
            steps.extend(self.one_at_a_time(&elect));
        }
        steps
    }

    fn one_at_a_time(&mut self, episodes: &[Episode]) -> Vec<Step> {
        let mut steps = Vec::new();
        for episode in episodes {
            let fault = self.fault_for(*episode, None);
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
            let fault = self.fault_for(*episode, aim);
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

    fn fault_for(&mut self, episode: Episode, aim: Option<Role>) -> FaultStep {
        match episode {
            Episode::CutOffLeader => self.fault(FaultKind::Partition, Role::Leader, Some(Cut::Peers)),
            Episode::Plain(kind) => {
                let on = aim.or(Role::usual_for(kind)).unwrap_or_else(|| self.role(kind));
                self.fault(kind, on, None)
            }
        }
    }

    fn role(&mut self, kind: FaultKind) -> Role {
        let mut roles = vec![Role::Leader; 4];
        if self.has_followers {
            roles.extend([Role::Follower; 3]);
        }
        // A controller has nothing unflushed, and even a one-round run should discard something.
        let may_lose_power = self.controller_may_lose_power && self.sweeps_drawn > 0;
        roles.extend(self.coordinators.iter().flat_map(|role| [*role; 2]));
        // One with little to write would not notice trouble with its disk.
        let is_for_disks = matches!(kind, FaultKind::DiskLoss | FaultKind::DiskFull | FaultKind::SlowDisk);
        let suits_controllers = !is_for_disks && !self.reaches_only_clients(kind);
        if self.has_controllers && suits_controllers && (kind != FaultKind::PowerLoss || may_lose_power) {
            roles.extend([Role::Controller; 2]);
        }
        // Kafka does not promise to survive that on all its in-sync replicas at once.
        let takes_records = matches!(kind, FaultKind::PowerLoss | FaultKind::DiskLoss);
        if self.overlap > 1 && !(self.keeps_to_promises && takes_records) {
            roles.push(Role::InSync);
            roles.extend(self.has_followers.then_some(Role::Followers));
        }
        self.pick(&roles)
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
                    Step::Fault(self.fault_for(Episode::Plain(kind), Some(Role::Trigger))),
                    self.wait(25, 200),
                ]
            }
        }
    }
}
