//! What the nemesis did to each node, and when.

use std::collections::BTreeMap;

use highwater_history::{Entry, Event, FaultId, FaultKind, NodeId, Stamp};

use super::InvalidHistory;
use super::records::NEVER;

#[derive(Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub nodes: Vec<NodeId>,
    pub began: Stamp,
    pub confirmed: Stamp,
    discarded_bytes: Vec<u64>,
}

impl Fault {
    fn ends_process(&self) -> bool {
        matches!(self.kind, FaultKind::Kill | FaultKind::PowerLoss)
    }

    /// None if the history ends before it says.
    pub fn discarded_from(&self, node: NodeId) -> Option<u64> {
        self.discarded_bytes.get(self.nodes.iter().position(|hit| *hit == node)?).copied()
    }

    pub fn discarded(&self) -> u64 {
        self.discarded_bytes.iter().fold(0, |sum, bytes| sum.saturating_add(*bytes))
    }
}

pub struct Faults {
    brokers: Vec<NodeId>,
    /// In the order in which they began.
    all: Vec<Fault>,
    by_id: BTreeMap<FaultId, usize>,
    /// The faults of each kind on each node, and under none those on any node.
    by_victim: BTreeMap<(FaultKind, Option<NodeId>), Vec<usize>>,
    in_force: Vec<usize>,
    /// When each node was last started again after a fault or an exit of its own.
    last_start: BTreeMap<NodeId, Stamp>,
    /// The stretches in which some broker may have been down, in order and without overlap.
    broker_downtime: Vec<(Stamp, Stamp)>,
    last_healed: Stamp,
}

impl Faults {
    pub fn new(brokers: Vec<NodeId>) -> Self {
        let (all, by_id, by_victim, in_force, last_start, broker_downtime) = Default::default();
        Self { brokers, all, by_id, by_victim, in_force, last_start, broker_downtime, last_healed: 0 }
    }

    pub fn push(&mut self, entry: &Entry) -> Result<(), InvalidHistory> {
        let index_of = |id: &FaultId| self.by_id.get(id).copied().ok_or(InvalidHistory::UnknownFault(*id));
        match &entry.event {
            Event::Fault { id, kind, nodes, .. } => {
                let index = self.all.len();
                let (began, confirmed, discarded_bytes) = (entry.t, NEVER, Vec::new());
                self.all.push(Fault { kind: *kind, nodes: nodes.clone(), began, confirmed, discarded_bytes });
                self.by_id.insert(*id, index);
                self.in_force.push(index);
                for victim in nodes.iter().copied().map(Some).chain([None]) {
                    self.by_victim.entry((*kind, victim)).or_default().push(index);
                }
            }
            Event::FaultEffect { id, discarded_bytes } => {
                let index = index_of(id)?;
                self.all[index].confirmed = entry.t;
                self.all[index].discarded_bytes.clone_from(discarded_bytes);
            }
            Event::Healed { id } => {
                let index = index_of(id)?;
                self.in_force.retain(|other| *other != index);
                self.last_healed = entry.t;
                if self.all[index].ends_process() {
                    self.last_start.extend(self.all[index].nodes.iter().map(|node| (*node, entry.t)));
                }
            }
            Event::Exited { node, .. } => {
                self.last_start.insert(*node, entry.t);
                // An exit is noticed late, so it counts from the last stretch on.
                if self.brokers.contains(node) {
                    let began = self.broker_downtime.pop().map_or(0, |(began, _)| began);
                    self.broker_downtime.push((began, NEVER));
                }
            }
            _ => return Ok(()),
        }
        let any_down = self.brokers.iter().any(|broker| self.is_down(*broker));
        match self.broker_downtime.last_mut() {
            Some((_, end @ NEVER)) if !any_down => *end = entry.t,
            Some((_, NEVER)) => {}
            _ => self.broker_downtime.extend(any_down.then_some((entry.t, NEVER))),
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.all.iter()
    }

    pub fn any_in_force_after(&self, t: Stamp) -> bool {
        !self.in_force.is_empty() || self.last_healed > t
    }

    /// Whether one process of `node` has certainly run from `since` until now.
    pub fn same_process_since(&self, node: NodeId, since: Stamp) -> bool {
        self.last_start.get(&node).is_none_or(|start| *start < since) && !self.is_down(node)
    }

    /// Whether any broker may have ended or started between the two stamps.
    pub fn any_broker_down(&self, from: Stamp, to: Stamp) -> bool {
        let next = self.broker_downtime.partition_point(|(_, end)| *end <= from);
        self.broker_downtime.get(next).is_some_and(|(began, _)| *began < to)
    }

    /// The kills or power losses that may have struck `node` between the two stamps; any node, if none is given.
    pub fn struck(
        &self,
        kind: FaultKind,
        node: Option<NodeId>,
        from: Stamp,
        to: Stamp,
    ) -> impl DoubleEndedIterator<Item = &Fault> {
        let faults = self.by_victim.get(&(kind, node)).map_or(&[][..], Vec::as_slice);
        let began_before = |t: Stamp| faults.partition_point(|index| self.all[*index].began < t);
        // Each is confirmed before the next begins, so only the last one before `from` can reach past it.
        let candidates = &faults[began_before(from.min(to)).saturating_sub(1)..began_before(to)];
        candidates.iter().map(|index| &self.all[*index]).filter(move |fault| fault.confirmed > from)
    }

    fn is_down(&self, node: NodeId) -> bool {
        self.in_force
            .iter()
            .any(|index| self.all[*index].ends_process() && self.all[*index].nodes.contains(&node))
    }
}
