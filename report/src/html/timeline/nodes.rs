//! What happened to each node: faults, fencing, restarts and exits.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Event, FaultId, FaultKind, NodeId, Stamp, Target};
use serde_json::{Value as Json, json};

use super::length;
use super::track::Track;
use crate::html::words::{befell, intercepted, no_effect, problem, quoted, seconds};
use crate::words::discarded;

const MAX_NODES: usize = 64;
const MAX_IN_FORCE: usize = 1_000;

/// One fault on one node.
struct NodeFault {
    node: NodeId,
    kind: FaultKind,
    from: Stamp,
    what: Cow<'static, str>,
    role: String,
    took_effect: bool,
    discarded: Option<u64>,
}

pub struct Nodes {
    brokers: Vec<NodeId>,
    controllers: Vec<NodeId>,
    in_force: BTreeMap<FaultId, Vec<NodeFault>>,
    /// The operations among them that were healed before they took effect.
    finishing: BTreeSet<FaultId>,
    fenced_since: BTreeMap<NodeId, Stamp>,
    /// Spans enter their tracks when they end.
    faults: Track<NodeFault>,
    fences: Track<(NodeId, Stamp)>,
    routine: Track<(Option<NodeId>, &'static str)>,
    problems: Track<(Option<NodeId>, String)>,
}

impl Nodes {
    pub fn new(target: &Target) -> Self {
        Self {
            brokers: joined(&[], &target.brokers),
            controllers: joined(&[], &target.controllers),
            in_force: BTreeMap::new(),
            finishing: BTreeSet::new(),
            fenced_since: BTreeMap::new(),
            faults: Track::new(4_000),
            fences: Track::new(2_000),
            routine: Track::new(3_000),
            problems: Track::new(200),
        }
    }

    pub fn push(&mut self, t: Stamp, event: &Event) {
        match event {
            Event::Fault { id, kind, role, nodes, cut, .. } if self.in_force.len() < MAX_IN_FORCE => {
                let (kind, what, role) = (*kind, befell(*kind, *cut), quoted(role));
                let fault = |node: &NodeId| {
                    let role = role.clone();
                    NodeFault {
                        node: *node,
                        kind,
                        from: t,
                        what: what.into(),
                        role,
                        took_effect: false,
                        discarded: None,
                    }
                };
                // An operation that is aimed at no node concerns every broker.
                let nodes = if nodes.is_empty() && kind.is_operation() { &self.brokers } else { nodes };
                self.in_force.insert(*id, nodes.iter().take(MAX_NODES).map(fault).collect());
            }
            Event::FaultEffect { id, discarded_bytes } => {
                for (index, fault) in self.in_force.get_mut(id).into_iter().flatten().enumerate() {
                    fault.took_effect = true;
                    fault.discarded = discarded_bytes.get(index).copied();
                }
                if self.finishing.remove(id) {
                    self.heal(t, *id);
                }
            }
            Event::Target(target) => {
                self.brokers = joined(&self.brokers, &target.brokers);
                self.controllers = joined(&self.controllers, &target.controllers);
            }
            Event::Healed { id } if self.is_unfinished_operation(*id) => drop(self.finishing.insert(*id)),
            Event::Recovered if !self.finishing.is_empty() => {
                std::mem::take(&mut self.finishing).into_iter().for_each(|id| self.heal(t, id));
                self.push(t, event);
            }
            Event::Healed { id } => self.heal(t, *id),
            // A request fault is set on several brokers, and fires on one.
            _ if let Some((id, node, what)) = intercepted(event) => {
                let Some(faults) = self.in_force.get_mut(&id) else { return };
                faults.retain(|fault| fault.node == node);
                faults.iter_mut().for_each(|fault| (fault.from, fault.what) = (t, what.clone().into()));
            }
            Event::Closed { crashed: true, .. } => self.routine.push(t, 0, (None, "crashed")),
            Event::Fenced { node, fenced: true } if self.brokers.contains(node) => {
                self.fenced_since.entry(*node).or_insert(t);
            }
            Event::Fenced { node, fenced: false } => self.unfence(t, *node),
            Event::Registered { node } => self.routine.push(t, 0, (Some(*node), "registered")),
            Event::BrokerJoined { node } => {
                self.brokers = joined(&self.brokers, &[*node]);
                self.routine.push(t, 0, (Some(*node), "joined"));
            }
            Event::BrokerLeft { node } => self.routine.push(t, 0, (Some(*node), "left")),
            Event::ActiveController { node } => self.routine.push(t, 0, (Some(*node), "active")),
            Event::Recovered => self.routine.push(t, 0, (None, "recovered")),
            _ => {
                if let Some(problem) = problem(event) {
                    self.problems.push(t, 0, problem);
                }
            }
        }
    }

    pub fn keep_detail(&mut self) {
        self.faults.keep_detail();
        self.fences.keep_detail();
        self.routine.keep_detail();
        self.problems.keep_detail();
    }

    pub fn into_json(mut self, end: Stamp) -> Json {
        while let Some(id) = self.in_force.keys().next().copied() {
            self.heal(end, id);
        }
        while let Some(node) = self.fenced_since.keys().next().copied() {
            self.unfence(end, node);
        }
        let thinned = self.fences.is_thinned() || self.routine.is_thinned() || self.problems.is_thinned();
        let mut faults_dropped = 0;
        let faults = self.faults.finish().map(|(dropped, sample)| {
            faults_dropped += dropped;
            let NodeFault { node, kind, from, what, role, took_effect, discarded: bytes } = sample.item;
            let bytes = bytes.map(|bytes| format!(", {}", discarded(bytes))).unwrap_or_default();
            let what = if took_effect { format!("{what}{bytes}") } else { no_effect(kind) };
            json!([seconds(from), seconds(sample.t), node, kind, what, role, took_effect])
        });
        let faults: Json = faults.collect();
        let fences =
            self.fences.finish().map(|(_, it)| json!([seconds(it.item.1), seconds(it.t), it.item.0]));
        let routine = self.routine.finish().map(|(_, it)| json!([seconds(it.t), it.item.0, it.item.1]));
        let problems =
            self.problems.finish().map(|(_, it)| json!([seconds(it.t), it.item.0, "trouble", it.item.1]));
        json!({
            "brokers": self.brokers,
            "controllers": self.controllers,
            "faults": faults,
            "faultsDropped": faults_dropped,
            "thinned": thinned,
            "fences": fences.collect::<Json>(),
            "marks": routine.chain(problems).collect::<Json>(),
        })
    }

    fn is_unfinished_operation(&self, id: FaultId) -> bool {
        self.in_force
            .get(&id)
            .into_iter()
            .flatten()
            .any(|fault| fault.kind.is_operation() && !fault.took_effect)
    }

    fn heal(&mut self, t: Stamp, id: FaultId) {
        for fault in self.in_force.remove(&id).into_iter().flatten() {
            self.faults.push(t, length(fault.from, t), fault);
        }
    }

    fn unfence(&mut self, t: Stamp, node: NodeId) {
        if let Some(from) = self.fenced_since.remove(&node) {
            self.fences.push(t, length(from, t), (node, from));
        }
    }
}

fn joined(known: &[NodeId], others: &[NodeId]) -> Vec<NodeId> {
    known.iter().chain(others.iter().filter(|node| !known.contains(node))).copied().take(MAX_NODES).collect()
}
