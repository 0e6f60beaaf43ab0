//! What the nemesis did to each node, and when.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Entry, Event, FaultId, FaultKind, NodeId, Stamp, Target};

use crate::facts::InvalidHistory;
use crate::facts::records::NEVER;
use crate::findings::time;

/// Used in place of a fault's index for a broker that is unreachable for an unknown reason.
const UNKNOWN_FAULT: usize = usize::MAX;
/// How many faults back a finding looks for one on its own node.
const RECENT: usize = 8;

#[derive(Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub nodes: Vec<NodeId>,
    pub began: Stamp,
    pub confirmed: Stamp,
    pub healed: Stamp,
    discarded_bytes: BTreeMap<NodeId, u64>,
    /// The bytes that all its nodes lost.
    pub discarded: u64,
}

impl Fault {
    /// How many bytes this node lost. None if the history ends before that was recorded.
    pub fn discarded_from(&self, node: NodeId) -> Option<u64> {
        self.discarded_bytes.get(&node).copied()
    }
}

#[derive(Default)]
pub struct Faults {
    brokers: BTreeSet<NodeId>,
    controllers: BTreeSet<NodeId>,
    /// In the order in which they began.
    all: Vec<Fault>,
    by_id: BTreeMap<FaultId, usize>,
    /// The faults by kind and node. The key `None` lists those on any node.
    by_node: BTreeMap<(FaultKind, Option<NodeId>), Vec<usize>>,
    /// The power losses that may have dropped bytes, by node in the same way. Filled by [`Self::close`].
    lossy: BTreeMap<Option<NodeId>, Vec<usize>>,
    in_force: BTreeSet<usize>,
    /// Each node that is down, with each fault that keeps it down.
    down: BTreeSet<(NodeId, usize)>,
    /// How many of those entries are for brokers.
    broker_outages: usize,
    /// When each node was last started again after a fault or an exit of its own.
    last_start: BTreeMap<NodeId, Stamp>,
    /// The periods in which some broker may have been down, in order and without overlap.
    broker_downtime: Vec<(Stamp, Stamp)>,
    /// Each broker's log folder that has been made to fail, until the fault with this id is healed.
    failed_folders: BTreeMap<NodeId, (FaultId, String)>,
    pub last_healed: Stamp,
}

impl Faults {
    pub fn new(target: &Target) -> Self {
        let set = |nodes: &[NodeId]| nodes.iter().copied().collect();
        Self { brokers: set(&target.brokers), controllers: set(&target.controllers), ..Self::default() }
    }

    pub fn push(&mut self, entry: &Entry) -> Result<(), InvalidHistory> {
        let index_of = |id: &FaultId| self.by_id.get(id).copied().ok_or(InvalidHistory::UnknownFault(*id));
        match &entry.event {
            Event::Fault { id, kind, nodes, .. } => self.begin(entry.t, *id, *kind, nodes),
            Event::FaultEffect { id, discarded_bytes } => {
                let index = index_of(id)?;
                let fault = &mut self.all[index];
                fault.confirmed = entry.t;
                fault.discarded_bytes =
                    fault.nodes.iter().copied().zip(discarded_bytes.iter().copied()).collect();
                fault.discarded = discarded_bytes.iter().fold(0, |sum, bytes| sum.saturating_add(*bytes));
            }
            Event::Healed { id } => {
                let index = index_of(id)?;
                self.failed_folders.retain(|_, (fault, _)| fault != id);
                (self.last_healed, self.all[index].healed) = (entry.t, entry.t);
                if self.in_force.remove(&index) && self.all[index].kind.ends_process() {
                    for node in &self.all[index].nodes {
                        self.last_start.insert(*node, entry.t);
                        self.broker_outages -=
                            usize::from(self.down.remove(&(*node, index)) && self.is_broker(*node));
                    }
                }
            }
            Event::LogDirFailing { id, node, folder } => {
                drop(self.failed_folders.insert(*node, (*id, folder.clone())))
            }
            Event::Exited { node, .. } => {
                self.last_start.insert(*node, entry.t);
                // An exit is noticed late, so assume that the broker has been down since the previous period began.
                if self.is_broker(*node) && !self.is_down(*node) {
                    let began = self.broker_downtime.pop().map_or(0, |(began, _)| began);
                    self.broker_downtime.push((began, NEVER));
                }
            }
            Event::Unreachable { node, since, .. } => {
                self.broker_outages += usize::from(self.down.insert((*node, UNKNOWN_FAULT)));
                let mut began = *since;
                while let Some((earlier, _)) = self.broker_downtime.pop_if(|(_, end)| *end >= began) {
                    began = began.min(earlier);
                }
                self.broker_downtime.push((began, NEVER));
            }
            Event::BrokerJoined { node } if !self.brokers.is_empty() => drop(self.brokers.insert(*node)),
            Event::Reachable { node } | Event::BrokerLeft { node } => {
                self.last_start.insert(*node, entry.t);
                self.broker_outages -= usize::from(self.down.remove(&(*node, UNKNOWN_FAULT)));
            }
            _ => return Ok(()),
        }
        let any_down = self.broker_outages > 0;
        match self.broker_downtime.last_mut() {
            Some((_, end @ NEVER)) if !any_down => *end = entry.t,
            Some((_, NEVER)) => {}
            _ => self.broker_downtime.extend(any_down.then_some((entry.t, NEVER))),
        }
        Ok(())
    }

    fn begin(&mut self, began: Stamp, id: FaultId, kind: FaultKind, nodes: &[NodeId]) {
        let index = self.all.len();
        self.all.push(Fault {
            kind,
            nodes: nodes.to_vec(),
            began,
            confirmed: NEVER,
            healed: NEVER,
            discarded_bytes: BTreeMap::new(),
            discarded: 0,
        });
        self.by_id.insert(id, index);
        self.in_force.insert(index);
        for node in nodes.iter().filter(|_| kind.ends_process()) {
            self.broker_outages += usize::from(self.down.insert((*node, index)) && self.is_broker(*node));
        }
        let kind = match kind {
            // For a replica's log, a lost disk is a power loss that drops everything.
            FaultKind::DiskLoss => FaultKind::PowerLoss,
            // Its writes fail, and what it holds stays.
            FaultKind::FailLogDir => FaultKind::DiskFull,
            FaultKind::Upgrade => FaultKind::Stop,
            kind => kind,
        };
        for affected in nodes.iter().copied().map(Some).chain([None]) {
            self.by_node.entry((kind, affected)).or_default().push(index);
        }
    }

    pub fn close(&mut self) {
        for ((_, affected), faults) in
            self.by_node.iter().filter(|((kind, _), _)| *kind == FaultKind::PowerLoss)
        {
            let dropped_bytes =
                |index: &usize| affected.is_none_or(|node| self.all[*index].discarded_from(node) != Some(0));
            self.lossy.insert(*affected, faults.iter().copied().filter(dropped_bytes).collect());
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.all.iter()
    }

    pub fn count_begun(&self, from: Stamp, to: Stamp) -> usize {
        let before = |t: Stamp| self.all.partition_point(|fault| fault.began < t);
        before(to).saturating_sub(before(from))
    }

    pub fn nearest(&self, t: Stamp) -> Option<&Fault> {
        let next = self.all.partition_point(|fault| fault.began < t);
        self.all[next.saturating_sub(1)..].iter().take(2).min_by_key(|fault| fault.began.abs_diff(t))
    }

    pub fn first_after(&self, t: Stamp) -> Option<&Fault> {
        self.all.get(self.all.partition_point(|fault| fault.began <= t))
    }

    /// Such as ` (last fault: kill on [2] at 1.50s)`. Of the faults just before `t`, one on `node` is preferred.
    pub fn describe_last(&self, node: Option<NodeId>, t: Stamp) -> String {
        let earlier = &self.all[..self.all.partition_point(|fault| fault.began <= t)];
        let own =
            earlier.iter().rev().take(RECENT).find(|it| node.is_some_and(|node| it.nodes.contains(&node)));
        own.or(earlier.last()).map_or(String::new(), |fault| {
            format!(" (last fault: {} on {:?} at {})", fault.kind, fault.nodes, time(fault.began))
        })
    }

    pub fn any_in_force_after(&self, t: Stamp) -> bool {
        !self.in_force.is_empty() || self.last_healed > t
    }

    pub fn is_in_force(&self, kind: FaultKind, node: NodeId) -> bool {
        self.in_force
            .iter()
            .map(|index| &self.all[*index])
            .any(|fault| fault.kind == kind && fault.nodes.contains(&node))
    }

    /// Whether these lines of a node's log name a folder of its own that is now under a `fail-log-dir`.
    pub fn names_failed_folder(&self, node: NodeId, log: &str) -> bool {
        self.failed_folders.get(&node).is_some_and(|(_, folder)| {
            log.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == folder)
        })
    }

    /// Whether one process of `node` has certainly run from `since` until now.
    pub fn same_process_since(&self, node: NodeId, since: Stamp) -> bool {
        self.last_start.get(&node).is_none_or(|start| *start < since) && !self.is_down(node)
    }

    /// When the first kill or power loss of `node` that began after this time had certainly ended its process.
    pub fn first_death(&self, node: NodeId, after: Stamp) -> Stamp {
        let first = |kind| self.that_hit(kind, Some(node), after, NEVER).find(|fault| fault.began > after);
        [FaultKind::Kill, FaultKind::PowerLoss]
            .into_iter()
            .filter_map(first)
            .map(|it| it.confirmed)
            .min()
            .unwrap_or(NEVER)
    }

    pub fn brokers(&self) -> impl Iterator<Item = NodeId> {
        self.brokers.iter().copied()
    }

    /// Whether any broker may have ended or started between the two times.
    pub fn any_broker_down(&self, from: Stamp, to: Stamp) -> bool {
        let next = self.broker_downtime.partition_point(|(_, end)| *end <= from);
        self.broker_downtime.get(next).is_some_and(|(began, _)| *began < to)
    }

    /// The faults of this kind whose moment of striking `node` may lie between the two times; any node, if none is given.
    /// That moment is over once the fault is confirmed, however long it stays in force.
    pub fn that_hit(
        &self,
        kind: FaultKind,
        node: Option<NodeId>,
        from: Stamp,
        to: Stamp,
    ) -> impl DoubleEndedIterator<Item = &Fault> {
        self.between(self.by_node.get(&(kind, node)), from, to)
    }

    /// Like [`Self::that_hit`], for the power losses that may have dropped bytes.
    pub fn dropped_bytes(
        &self,
        node: Option<NodeId>,
        from: Stamp,
        to: Stamp,
    ) -> impl DoubleEndedIterator<Item = &Fault> + ExactSizeIterator + Clone {
        self.between(self.lossy.get(&node), from, to)
    }

    fn between<'a>(
        &'a self,
        faults: Option<&'a Vec<usize>>,
        from: Stamp,
        to: Stamp,
    ) -> impl DoubleEndedIterator<Item = &'a Fault> + ExactSizeIterator + Clone {
        let faults = faults.map_or(&[][..], Vec::as_slice);
        let began_before = |t: Stamp| faults.partition_point(|index| self.all[*index].began < t);
        // Each fault is confirmed before the next begins, so only the last one before `from` can last beyond `from`.
        let candidates = &faults[began_before(from.min(to)).saturating_sub(1)..began_before(to)];
        let first_is_over = candidates.first().is_some_and(|index| self.all[*index].confirmed <= from);
        candidates[usize::from(first_is_over)..].iter().map(|index| &self.all[*index])
    }

    fn is_broker(&self, node: NodeId) -> bool {
        if self.brokers.is_empty() { !self.controllers.contains(&node) } else { self.brokers.contains(&node) }
    }

    /// Whether a fault that ends its process is in force, or it does not answer.
    pub fn is_down(&self, node: NodeId) -> bool {
        self.down.range((node, 0)..=(node, usize::MAX)).next().is_some()
    }
}
