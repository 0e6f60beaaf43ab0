//! A chain is a round in which each fault is applied while the cluster is still dealing with the one before.

use std::collections::BTreeSet;

use highwater_history::{Cut, FaultKind, Interception, Partition};
use highwater_interfaces::{Capability, InterceptRule};
use highwater_wire::ApiKey;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{RandomPlan, recover};
use crate::faults::Request;
use crate::{Condition, Fault, FaultStep, RaiseStep, Role, Step};

/// What a fault should do to its node. The seed picks among the run's kinds of fault that do so.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// The node drops out of the cluster.
    Down,
    /// Its process ends, and it may lose what it had written.
    Crash,
    /// Its process ends, and it forgets only what it had in memory.
    Restart,
    /// It falls behind in replication.
    Lag,
    /// It does not hear what the controller decides.
    MissMetadata,
    /// Aimed at a controller: its answers come late.
    Stall,
}

impl Goal {
    fn ways(self) -> &'static [(FaultKind, Cut)] {
        use Cut::*;
        use FaultKind::*;
        match self {
            Self::Down => &[
                (Kill, Isolate),
                (Kill, Isolate),
                (PowerLoss, Isolate),
                (Pause, Isolate),
                (Partition, Peers),
                (Stop, Isolate),
            ],
            Self::Crash => {
                &[(Kill, Isolate), (PowerLoss, Isolate), (PowerLoss, Isolate), (DiskLoss, Isolate)]
            }
            Self::Restart => &[(Kill, Isolate), (Kill, Isolate), (Kill, Isolate), (Stop, Isolate)],
            Self::Lag => {
                &[(Partition, Replication), (Partition, Replication), (Delay, Replication), (Pause, Isolate)]
            }
            Self::MissMetadata => &[(Partition, Controller), (Partition, Controller), (Delay, Controller)],
            Self::Stall => &[(Pause, Isolate), (Partition, Outbound), (Delay, Outbound)],
        }
    }

    pub(super) fn kinds(self) -> impl Iterator<Item = FaultKind> {
        self.ways().iter().map(|(kind, _)| *kind)
    }
}

/// The name of a fault, or none if the run has no kind of fault that fits.
pub(super) type FaultName = Option<String>;

pub(super) struct Chain<'a> {
    plan: &'a mut RandomPlan,
    partition: Partition,
    steps: Vec<Step>,
    /// Oldest first.
    in_force: Vec<String>,
    /// The one among them that is an operation.
    operation: FaultName,
}

impl<'a> Chain<'a> {
    pub fn draw(plan: &'a mut RandomPlan, script: fn(&mut Chain)) -> Vec<Step> {
        let partition = plan.rng.random_range(0..plan.partitions) as Partition;
        let mut chain = Self { plan, partition, steps: Vec::new(), in_force: Vec::new(), operation: None };
        if chain.may_operate(2) {
            chain.wait(0, 60);
        }
        script(&mut chain);
        chain.wait(0, 60);
        chain.recover();
        chain.steps
    }

    pub fn replicas(&self) -> u32 {
        self.plan.replicas
    }

    pub fn nodes(&self) -> usize {
        let target = &self.plan.cluster.target;
        BTreeSet::from_iter(target.brokers.iter().chain(&target.controllers)).len()
    }

    /// Whether [`Self::inject`] may be used while another fault is in force.
    pub fn overlaps(&self) -> bool {
        self.plan.overlaps() && self.plan.has_followers
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.plan.rng.random_ratio(1, chances)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.plan.pick(choices)
    }

    pub fn inject(&mut self, goal: Goal, on: Role) -> FaultName {
        let needs_controller = matches!(goal, Goal::MissMetadata | Goal::Stall);
        let is_possible = |(kind, _): &(FaultKind, Cut)| {
            self.plan.kinds.contains(kind) && (self.plan.has_controllers() || !needs_controller)
        };
        let ways = Vec::from_iter(goal.ways().iter().copied().filter(is_possible));
        let (kind, cut) = *ways.choose(&mut self.plan.rng)?;
        let fault = self.plan.fault_in(self.partition, kind, on, Some(cut));
        self.apply(fault)
    }

    /// Applies this very fault, whatever options the seed would have drawn.
    pub fn inject_fault(&mut self, step: FaultStep) -> FaultName {
        let drawn = self.plan.fault_in(self.partition, step.kind(), step.on, Some(Cut::Isolate));
        self.apply(FaultStep { fault: step.fault, ..drawn })
    }

    pub fn raise_features(&mut self) {
        if self.plan.cluster.target.upgrades_forward() {
            self.steps.push(Step::Raise(RaiseStep { feature: None, optional: true }));
        }
    }

    pub fn recover(&mut self) {
        self.in_force.clear();
        self.steps.extend(recover());
    }

    /// Applies a fault, and waits for the cluster to react.
    pub fn inject_until(&mut self, goal: Goal, on: Role, reaction: Condition) -> FaultName {
        let injected = self.inject(goal, on)?;
        self.until(reaction);
        Some(injected)
    }

    /// Waits for a leader to propose an ISR change, and keeps the request or its answer from arriving.
    pub fn hold_isr_change(&mut self) -> FaultName {
        if !self.sees_isr_changes() || !self.plan.kinds.contains(&FaultKind::Request) {
            return None;
        }
        let (api, response) = (ApiKey::AlterPartition, self.one_in(4));
        let rule = InterceptRule { api, response, action: Interception::Hold, commit: None };
        let fault = self.plan.fault_in(self.partition, FaultKind::Request, Role::Leader, Some(Cut::Isolate));
        self.apply(FaultStep { fault: Fault::Request(Request(rule)), ..fault })
    }

    /// On a cluster that does not show that moment, this is a short wait.
    pub fn until_isr_change(&mut self) {
        if self.sees_isr_changes() { self.until(Condition::IsrChange) } else { self.wait(0, 40) }
    }

    pub fn until(&mut self, condition: Condition) {
        self.steps.push(self.plan.optional_until(condition, self.partition));
    }

    /// A wait of between these percentages of the session timeout.
    pub fn wait(&mut self, least: u32, most: u32) {
        self.may_operate(6);
        self.steps.push(self.plan.wait(least, most));
    }

    /// At one of so many chances, begins an operation, if the run has any and there is room for it.
    fn may_operate(&mut self, chances: u32) -> bool {
        let kinds = Vec::from_iter(self.plan.kinds.iter().copied().filter(|kind| kind.is_operation()));
        let has_one = self.operation.as_ref().is_some_and(|name| self.in_force.contains(name));
        if kinds.is_empty() || has_one || self.in_force.len() == self.plan.overlap || !self.one_in(chances) {
            return false;
        }
        let kind = self.pick(&kinds);
        let fault = self.plan.aimed_fault(kind);
        self.operation = self.apply(fault);
        true
    }

    pub fn heal(&mut self, injected: &FaultName) {
        if let Some(place) = self.in_force.iter().position(|name| Some(name) == injected.as_ref()) {
            self.steps.push(Step::Heal(Some(self.in_force.remove(place))));
        }
    }

    /// Heals one of the faults in force, but not this one.
    pub fn heal_any_but(&mut self, spared: &FaultName) {
        let others = Vec::from_iter(self.in_force.iter().filter(|name| Some(*name) != spared.as_ref()));
        let chosen = others.choose(&mut self.plan.rng).map(|name| (*name).clone());
        self.heal(&chosen);
    }

    fn sees_isr_changes(&self) -> bool {
        self.plan.cluster.capabilities.has(Capability::ObserveReplication)
    }

    fn apply(&mut self, fault: FaultStep) -> FaultName {
        if self.in_force.len() == self.plan.overlap {
            self.heal(&self.operation.clone());
        }
        if self.in_force.len() == self.plan.overlap {
            self.heal(&self.in_force.first().cloned());
        }
        let name = fault.name.clone();
        self.in_force.extend(name.clone());
        self.steps.push(Step::Fault(fault));
        name
    }
}
