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
    pub healed: Stamp,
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

#[derive(Default)]
pub struct Faults {
    all: BTreeMap<FaultId, Fault>,
    in_force: Vec<FaultId>,
    /// When each node was last started again after a fault or an exit of its own.
    last_start: BTreeMap<NodeId, Stamp>,
    exits: Vec<(Stamp, NodeId)>,
}

impl Faults {
    pub fn push(&mut self, entry: &Entry) -> Result<(), InvalidHistory> {
        match &entry.event {
            Event::Fault { id, kind, nodes, .. } => {
                let fault = Fault {
                    kind: *kind,
                    nodes: nodes.clone(),
                    began: entry.t,
                    confirmed: NEVER,
                    healed: NEVER,
                    discarded_bytes: Vec::new(),
                };
                self.all.insert(*id, fault);
                self.in_force.push(*id);
            }
            Event::FaultEffect { id, discarded_bytes } => {
                let fault = self.all.get_mut(id).ok_or(InvalidHistory::UnknownFault(*id))?;
                fault.confirmed = entry.t;
                fault.discarded_bytes.clone_from(discarded_bytes);
            }
            Event::Healed { id } => {
                let fault = self.all.get_mut(id).ok_or(InvalidHistory::UnknownFault(*id))?;
                fault.healed = entry.t;
                self.in_force.retain(|other| other != id);
                if fault.ends_process() {
                    self.last_start.extend(fault.nodes.iter().map(|node| (*node, entry.t)));
                }
            }
            Event::Exited { node, .. } => {
                self.exits.push((entry.t, *node));
                self.last_start.insert(*node, entry.t);
            }
            _ => {}
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.all.values()
    }

    pub fn any_in_force(&self) -> bool {
        !self.in_force.is_empty()
    }

    /// Whether one process of `node` has certainly run from `since` until now.
    pub fn same_process_since(&self, node: NodeId, since: Stamp) -> bool {
        let down = |id| self.all[id].ends_process() && self.all[id].nodes.contains(&node);
        self.last_start.get(&node).is_none_or(|start| *start < since) && !self.in_force.iter().any(down)
    }

    /// Whether any of these nodes may have ended or started between the two stamps.
    pub fn any_restart(&self, nodes: &[NodeId], from: Stamp, to: Stamp) -> bool {
        let overlaps = |fault: &&Fault| fault.ends_process() && fault.began < to && fault.healed > from;
        self.iter().filter(overlaps).any(|fault| fault.nodes.iter().any(|node| nodes.contains(node)))
            || self.exits.iter().any(|(t, node)| *t > from && nodes.contains(node))
    }

    /// The faults of one kind that may have struck `node` between the two stamps; any node, if none is given.
    pub fn struck(
        &self,
        kind: FaultKind,
        node: Option<NodeId>,
        from: Stamp,
        to: Stamp,
    ) -> impl Iterator<Item = &Fault> {
        self.iter().filter(move |fault| {
            fault.kind == kind
                && fault.began < to
                && fault.confirmed > from
                && node.is_none_or(|node| fault.nodes.contains(&node))
        })
    }
}
