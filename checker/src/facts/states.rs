//! The states of the replication protocol that a run reached. A campaign uses them to favour seeds that reach rare
//! states. No verdict depends on them.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Entry, Event, FaultId, NodeId, Partition, PartitionState};

/// A state is a partition's latest three changes, a byte each.
const REMEMBERED: u32 = 0x00ff_ffff;

#[derive(Default)]
pub struct States {
    pub reached: BTreeSet<u32>,
    latest: BTreeMap<Partition, (PartitionState, u32)>,
    /// The nodes of each fault in force, and how many faults each node is under.
    faults: BTreeMap<FaultId, Vec<NodeId>>,
    faulted: BTreeMap<NodeId, usize>,
}

impl States {
    pub fn push(&mut self, entry: &Entry) {
        match &entry.event {
            Event::Fault { id, nodes, .. } => {
                nodes.iter().for_each(|node| *self.faulted.entry(*node).or_default() += 1);
                self.faults.insert(*id, nodes.clone());
            }
            Event::Healed { id } => {
                for node in self.faults.remove(id).unwrap_or_default() {
                    self.faulted.entry(node).and_modify(|count| *count -= 1);
                }
            }
            Event::PartitionState(now) => {
                let state = match self.latest.get(&now.partition) {
                    Some((before, state)) if (before.leader, &before.isr) == (now.leader, &now.isr) => *state,
                    Some((before, state)) => (state << 8 | u32::from(self.change(before, now))) & REMEMBERED,
                    None => 0,
                };
                self.reached.extend((state != 0).then_some(state));
                self.latest.insert(now.partition, (now.clone(), state));
            }
            _ => {}
        }
    }

    /// Leaves out which broker is which, so that runs can be compared.
    fn change(&self, before: &PartitionState, now: &PartitionState) -> u8 {
        let kind = match now.leader {
            None => 1,
            _ if now.leader == before.leader => 2 + u8::from(now.isr.len() > before.isr.len()),
            Some(leader) if before.isr.contains(&leader) => 4,
            Some(leader) if before.elr.contains(&leader) => 5,
            Some(_) => 6,
        };
        let is_faulted = |node: &NodeId| self.faulted.get(node).is_some_and(|count| *count > 0);
        let leader_is_faulted = now.leader.as_ref().is_some_and(is_faulted);
        let follower_is_faulted = now.isr.iter().any(|node| Some(*node) != now.leader && is_faulted(node));
        kind | (now.isr.len().min(3) as u8) << 3
            | u8::from(leader_is_faulted) << 5
            | u8::from(follower_is_faulted) << 6
    }
}
