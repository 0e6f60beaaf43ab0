//! Disturbances: faults, exits, and changes of leader, ISR or settings. Each lasts until the next recovery.

use std::collections::BTreeMap;

use highwater_history::{Coordinated, Entry, Event, NodeId, Partition, Stamp};

use super::LogId;
use crate::facts::records::NEVER;

/// For each event of one kind: its earliest possible time, and when it was seen. Both increase along the list.
#[derive(Default)]
pub struct EventTimes {
    all: Vec<(Stamp, Stamp)>,
    /// How many of the events were followed by a recovery.
    ended: usize,
}

impl EventTimes {
    fn add(&mut self, not_before: Stamp, seen_at: Stamp) {
        // Events that were followed by a recovery are never merged with this one.
        let floor = self.all[..self.ended].last().map_or(0, |(began, _)| *began);
        let not_before = not_before.max(floor);
        // This event replaces those that began after it, since it also ends no sooner.
        self.all.truncate(self.all.partition_point(|(began, _)| *began <= not_before));
        self.all.push((not_before, seen_at));
    }

    /// Of the events that may have happened before `t`, when the last one was seen.
    pub fn last_before(&self, t: Stamp) -> Option<Stamp> {
        self.all[..self.all.partition_point(|(began, _)| *began < t)].last().map(|(_, seen_at)| *seen_at)
    }

    /// How many may have happened between the two times.
    pub fn count_between(&self, from: Stamp, to: Stamp) -> usize {
        let begun = self.all.partition_point(|(began, _)| *began < to);
        begun.saturating_sub(self.all.partition_point(|(_, seen_at)| *seen_at < from))
    }

    pub fn open_since(&self) -> Option<Stamp> {
        self.all.get(self.ended).map(|(began, _)| *began)
    }
}

#[derive(Default)]
pub struct Disturbances {
    pub anywhere: EventTimes,
    /// Faults, exits and outages, on any node and by node.
    pub of_any_node: EventTimes,
    pub by_node: BTreeMap<NodeId, EventTimes>,
    /// Changes of leader, ISR or replicas.
    pub by_partition: BTreeMap<Partition, EventTimes>,
    pub of_settings: EventTimes,
    /// Changes of coordinator.
    pub by_coordinator: BTreeMap<Coordinated, EventTimes>,
    pub recoveries: Vec<Stamp>,
    /// Times that a broker of an external cluster stopped answering.
    pub outages: u64,
    /// The coordinators whose first location is known, so that a further `coordinator` event means a move.
    located: Vec<Coordinated>,
}

impl Disturbances {
    pub fn push(&mut self, &Entry { t, ref event }: &Entry) {
        match event {
            Event::Fault { nodes, .. } => self.of_nodes(nodes, t, t),
            // An exit is noticed late.
            Event::Exited { node, .. } => self.of_nodes(&[*node], self.last_recovery(), t),
            Event::Unreachable { node, since, .. } => {
                self.outages += 1;
                self.of_nodes(&[*node], *since, t);
            }
            Event::Coordinator { of, .. } if !self.located.contains(of) => self.located.push(*of),
            Event::Coordinator { of, .. } => {
                let since = self.last_recovery();
                self.anywhere.add(since, t);
                self.by_coordinator.entry(*of).or_default().add(since, t);
            }
            Event::Recovered => {
                self.recoveries.push(t);
                self.anywhere.ended = self.anywhere.all.len();
            }
            _ => {}
        }
    }

    pub fn of_log(&mut self, log: LogId, has_new_leader: bool, not_before: Stamp, seen_at: Stamp) {
        self.anywhere.add(not_before, seen_at);
        match log {
            LogId::Data(partition) => {
                self.by_partition.entry(partition).or_default().add(not_before, seen_at)
            }
            LogId::Internal(of, _) if has_new_leader => {
                self.by_coordinator.entry(of).or_default().add(not_before, seen_at)
            }
            LogId::Internal(..) => {}
        }
    }

    pub fn everywhere(&mut self, not_before: Stamp, seen_at: Stamp) {
        self.anywhere.add(not_before, seen_at);
        self.of_settings.add(not_before, seen_at);
    }

    fn of_nodes(&mut self, nodes: &[NodeId], not_before: Stamp, seen_at: Stamp) {
        self.anywhere.add(not_before, seen_at);
        if !nodes.is_empty() {
            self.of_any_node.add(not_before, seen_at);
        }
        nodes.iter().for_each(|node| self.by_node.entry(*node).or_default().add(not_before, seen_at));
    }

    pub fn last_recovery(&self) -> Stamp {
        self.recovery_before(NEVER)
    }

    pub fn recovery_before(&self, t: Stamp) -> Stamp {
        self.recoveries[..self.recoveries.partition_point(|at| *at < t)].last().copied().unwrap_or(0)
    }

    pub fn recovery_after(&self, t: Stamp) -> Stamp {
        self.recoveries.get(self.recoveries.partition_point(|at| *at < t)).copied().unwrap_or(NEVER)
    }

    /// Whether nothing was wrong between the two times.
    pub fn was_undisturbed(&self, from: Stamp, to: Stamp) -> bool {
        self.anywhere
            .last_before(to.saturating_add(1))
            .is_none_or(|seen_at| self.recovery_after(seen_at) < from)
    }

    /// Each period from a disturbance to the recovery that ended it.
    pub fn periods(&self) -> Vec<(Stamp, Stamp)> {
        let each = self.anywhere.all.iter().map(|(began, seen_at)| (*began, self.recovery_after(*seen_at)));
        let mut periods = Vec::from_iter(each);
        periods.dedup_by_key(|(_, recovered)| *recovered);
        periods
    }
}
