//! A sweep is a round that holds every kind of fault, in shuffled order.

use highwater_history::{Cut, FaultKind};
use highwater_interfaces::Capability;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::{RandomPlan, recover};
use crate::faults::{FaultType, Hits, Loses, Profile, profile, with_inner};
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
    pub(crate) fn round_of(&mut self, missing: &[FaultKind]) -> Vec<Step> {
        let others = missing.iter().copied().filter(|kind| *kind != FaultKind::Elect);
        let episodes = Vec::from_iter(others.map(Episode::Plain));
        let mut steps = match self.sweeps_drawn {
            _ if episodes.is_empty() => Vec::new(),
            0 => self.overlapping(&episodes),
            // Then no other fault is in the way.
            _ => self.one_at_a_time(&episodes),
        };
        if missing.contains(&FaultKind::Elect) {
            steps.extend(self.election());
        }
        self.sweeps_drawn += 1;
        steps
    }

    /// An election needs a preferred replica that does not lead. That holds either before a leader is displaced, or after.
    fn election(&mut self) -> Vec<Step> {
        let elect = [Episode::Plain(FaultKind::Elect)];
        let mut steps = self.one_at_a_time(&elect);
        if let Some(kind) = self.kinds.iter().copied().filter(|kind| profile(*kind).moves_leaders).min() {
            let fault = self.fault(kind, Role::Leader, Some(Cut::Peers));
            steps.extend([
                Step::Fault(fault.clone()),
                self.optional_until(Condition::NewLeader, fault.partition),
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
            steps.extend(self.wait_under(*episode, &fault));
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
            let is_aimed = matches!(episode, Episode::Plain(kind) if profile(*kind).fixed_role().is_none());
            if index > 0 && is_aimed && self.rng.random_ratio(1, 3) {
                let triggers = [Condition::Election, Condition::IsrChange, Condition::Truncation];
                let sees_all = self.cluster.capabilities.has(Capability::ObserveReplication);
                let trigger = self.pick(if sees_all { &triggers } else { &triggers[..1] });
                steps.push(self.optional_until(trigger, 0));
                aim = self.rng.random_ratio(2, 3).then_some(Role::Trigger);
            } else if index > 0 {
                steps.push(self.wait(0, 100));
            }
            let fault = self.fault_for(*episode, aim);
            in_force.push(fault.name.clone());
            steps.push(Step::Fault(fault.clone()));
            if *episode == Episode::CutOffLeader || self.rng.random_ratio(1, 2) {
                steps.extend(self.wait_under(*episode, &fault));
            }
        }
        steps.push(self.wait(0, 150));
        steps.extend(recover());
        steps
    }

    pub(super) fn aimed_fault(&mut self, kind: FaultKind) -> FaultStep {
        self.fault_for(Episode::Plain(kind), None)
    }

    fn fault_for(&mut self, episode: Episode, aim: Option<Role>) -> FaultStep {
        match episode {
            Episode::CutOffLeader => self.fault(FaultKind::Partition, Role::Leader, Some(Cut::Peers)),
            Episode::Plain(kind @ FaultKind::ChangeQuorum) => {
                let on = self.pick(&[Role::Controller, Role::StandbyController]);
                self.fault(kind, on, None)
            }
            Episode::Plain(kind) => {
                let on = aim.or(profile(kind).fixed_role()).unwrap_or_else(|| self.role(kind));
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
        let may_lose_power = !self.cluster.target.controller_commits_before_fsync && self.sweeps_drawn > 0;
        roles.extend(self.coordinators.iter().flat_map(|role| [*role; 2]));
        let Profile { hits, loses, .. } = profile(kind);
        let suits_controllers = hits == Hits::AnyNode && !self.reaches_only_clients(kind);
        if self.has_controllers() && suits_controllers && (loses != Loses::Unflushed || may_lose_power) {
            roles.extend([Role::Controller; 2]);
        }
        // Kafka does not promise to survive a loss of records on all in-sync replicas at once.
        if self.overlap > 1 && !kind.is_operation() && !(self.keeps_to_promises && loses != Loses::Nothing) {
            roles.push(Role::InSync);
            roles.extend(self.has_followers.then_some(Role::Followers));
        }
        self.pick(&roles)
    }

    /// Some faults end before the cluster reacts and some after, since each takes another path through it.
    fn wait_under(&mut self, episode: Episode, fault: &FaultStep) -> Vec<Step> {
        if let Some(steps) = with_inner!(&fault.fault, inner => inner.draw_wait(self, fault.on)) {
            return steps;
        }
        let reaction = match (episode, fault.on) {
            (Episode::CutOffLeader, _) => Condition::NewLeader,
            _ if !profile(fault.kind()).moves_leaders => return vec![self.wait(50, 200)],
            (_, Role::Leader) => Condition::Deposed,
            (_, Role::Follower | Role::Followers) => Condition::OutOfIsr,
            _ => return vec![self.wait(25, 200)],
        };
        if episode == Episode::CutOffLeader || self.rng.random_ratio(2, 3) {
            vec![self.optional_until(reaction, fault.partition), self.wait(20, 60)]
        } else {
            vec![self.wait(10, 80)]
        }
    }
}
