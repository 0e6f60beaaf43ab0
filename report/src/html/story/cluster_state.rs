//! The cluster as the history last showed it, which `Evidence` copies from when something happens to its record.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use highwater_history::{
    Cut, Entry, Epoch, Event, FaultId, FaultKind, NodeId, Offset, Partition, PartitionState, Position, Stamp,
    Target,
};

use super::producers::Producers;
use crate::html::MAX_REPLICAS;
use crate::html::words::{befell, intercepted, no_effect, several, time};
use crate::words::discarded;

const MAX_FAULT_NODES: usize = 64;
const MAX_IN_FORCE: usize = 16;
/// A former leader can still accept a record several epochs after it was replaced.
const RECENT_STATES: usize = 16;

/// A node's answer about its log end or its high watermark.
#[derive(Clone, Copy)]
pub struct Probe {
    pub t: Stamp,
    pub node: NodeId,
    pub offset: Offset,
    pub epoch: Option<Epoch>,
}

impl Probe {
    pub fn new(t: Stamp, node: NodeId, position: &Position) -> Self {
        Self { t, node, offset: position.offset, epoch: position.epoch }
    }
}

/// One log end for each replica, and one high watermark.
#[derive(Clone, Default)]
pub struct Probes {
    pub log_ends: BTreeMap<NodeId, Probe>,
    pub high_watermark: Option<Probe>,
}

impl Probes {
    pub fn note_log_end(&mut self, probe: Probe) {
        if self.log_ends.len() < MAX_REPLICAS || self.log_ends.contains_key(&probe.node) {
            self.log_ends.insert(probe.node, probe);
        }
    }
}

/// A partition's new state, with the last probes from before it.
#[derive(Clone)]
pub struct StateChange {
    pub t: Stamp,
    pub state: PartitionState,
    pub probes: Probes,
}

#[derive(Clone)]
pub struct Fault {
    pub id: FaultId,
    pub t: Stamp,
    pub kind: FaultKind,
    pub nodes: Vec<NodeId>,
    pub cut: Option<Cut>,
    /// Such as `broker 1 lost power`.
    pub what: String,
    pub took_effect: bool,
    pub discarded_bytes: Vec<u64>,
    pub healed: Option<Stamp>,
    /// The last probes from before it. Only the copy in `Evidence` has them.
    pub probes: Probes,
}

impl Fault {
    pub fn begun_by(entry: &Entry, cluster: &ClusterState) -> Option<Self> {
        let Event::Fault { id, kind, nodes, cut, .. } = &entry.event else { return None };
        let nodes: Vec<_> = nodes.iter().copied().take(MAX_FAULT_NODES).collect();
        let noun = match nodes.iter().filter(|node| cluster.is_broker(**node)).count() {
            brokers if brokers == nodes.len() => "broker",
            0 => "controller",
            _ => "node",
        };
        let what = if nodes.is_empty() {
            befell(*kind, *cut).to_owned()
        } else {
            format!("{} {}", several(noun, &nodes), befell(*kind, *cut))
        };
        let (took_effect, discarded_bytes, healed, probes) = Default::default();
        Some(Self {
            id: *id,
            t: entry.t,
            kind: *kind,
            nodes,
            cut: *cut,
            what,
            took_effect,
            discarded_bytes,
            healed,
            probes,
        })
    }

    pub fn follow(&mut self, entry: &Entry) {
        match &entry.event {
            Event::FaultEffect { id, discarded_bytes } if *id == self.id => {
                self.took_effect = true;
                self.discarded_bytes = discarded_bytes.iter().copied().take(self.nodes.len()).collect();
            }
            event
                if let Some((id, node, what)) = intercepted(event)
                    && id == self.id =>
            {
                (self.t, self.nodes, self.what) = (entry.t, vec![node], format!("{what}, at broker {node}"));
            }
            Event::Healed { id } if *id == self.id => self.healed = self.healed.or(Some(entry.t)),
            _ => {}
        }
    }

    /// The followers whose fetches it stops or delays. Its nodes are also cut off from each other.
    pub fn holds_back(&self, state: &PartitionState) -> Vec<NodeId> {
        let stops_fetches = self.cut.is_some_and(|cut| !matches!(cut, Cut::Controller | Cut::Clients));
        let Some(leader) = state.leader.filter(|_| stops_fetches) else { return Vec::new() };
        let is_held =
            |node: &NodeId| *node != leader && (self.nodes.contains(node) || self.nodes.contains(&leader));
        state.replicas.iter().copied().take(MAX_REPLICAS).filter(is_held).collect()
    }

    /// What it did. `followers` names those that it held back.
    pub fn words(&self, followers: Option<&str>) -> String {
        if !self.took_effect {
            return no_effect(self.kind);
        }
        let mut words = self.what.clone();
        let bytes = self.discarded_bytes.iter().copied().reduce(u64::saturating_add);
        words.extend(bytes.map(|bytes| format!(", {}", discarded(bytes))));
        words.extend(self.healed.filter(|_| self.cut.is_some()).map(|t| format!(" until {}", time(t))));
        words.extend(followers.map(|followers| format!(", which held back {followers}")));
        words
    }

    pub fn discarded_from(&self, node: NodeId) -> Option<u64> {
        self.discarded_bytes.get(self.nodes.iter().position(|other| *other == node)?).copied()
    }
}

#[derive(Default)]
pub struct RecentPartitionState {
    pub probes: Probes,
    pub changes: VecDeque<StateChange>,
}

impl RecentPartitionState {
    pub fn change_to(&self, t: Stamp, state: &PartitionState) -> StateChange {
        StateChange { t, state: state.clone(), probes: self.probes.clone() }
    }
}

#[derive(Default)]
pub struct ClusterState {
    pub partitions: BTreeMap<Partition, RecentPartitionState>,
    pub in_force: Vec<Fault>,
    pub producers: Producers,
    brokers: BTreeSet<NodeId>,
    controllers: BTreeSet<NodeId>,
}

impl ClusterState {
    pub fn new(target: &Target) -> Self {
        let mut cluster = Self::default();
        cluster.set_nodes(target);
        cluster
    }

    fn set_nodes(&mut self, target: &Target) {
        self.brokers = target.brokers.iter().copied().collect();
        self.controllers = target.controllers.iter().copied().collect();
    }

    /// A history need not list its brokers.
    fn is_broker(&self, node: NodeId) -> bool {
        self.brokers.contains(&node) || !self.controllers.contains(&node)
    }

    pub fn watch(&mut self, partition: Option<Partition>) {
        self.partitions.extend(partition.map(|partition| (partition, RecentPartitionState::default())));
    }

    pub fn partitions(&self) -> Vec<Partition> {
        self.partitions.keys().copied().collect()
    }

    pub fn push(&mut self, entry: &Entry) {
        if !self.partitions.is_empty() {
            self.producers.push(entry);
        }
        match &entry.event {
            Event::Target(target) => self.set_nodes(target),
            Event::LogEnds { node, ends, .. } => {
                for end in ends {
                    let Some(known) = self.partitions.get_mut(&end.partition) else { continue };
                    known.probes.note_log_end(Probe::new(entry.t, *node, end));
                }
            }
            Event::HighWatermarks { node, marks, .. } => {
                for mark in marks {
                    let Some(known) = self.partitions.get_mut(&mark.partition) else { continue };
                    if known.probes.high_watermark.is_none_or(|last| last.epoch <= mark.epoch) {
                        known.probes.high_watermark = Some(Probe::new(entry.t, *node, mark));
                    }
                }
            }
            Event::PartitionState(state) => {
                let Some(known) = self.partitions.get_mut(&state.partition) else { return };
                if known.changes.len() == RECENT_STATES {
                    known.changes.pop_front();
                }
                known.changes.push_back(known.change_to(entry.t, state));
            }
            Event::Fault { .. } if self.in_force.len() < MAX_IN_FORCE => {
                self.in_force.extend(Fault::begun_by(entry, self));
            }
            Event::FaultEffect { .. } | Event::Intercepted { .. } | Event::Healed { .. } => {
                self.in_force.iter_mut().for_each(|fault| fault.follow(entry));
                self.in_force.retain(|fault| fault.healed.is_none());
            }
            _ => {}
        }
    }
}
