//! The evidence about one example, collected in one pass over the history. Every list here has a fixed limit.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use highwater_checker::availability::SendInfo;
use highwater_checker::{Cause, Example, Finding, Kind};
use highwater_history::{
    ClientId, Entry, Epoch, Event, NodeId, Offset, Outcome, Partition, Position, ProtocolStep, ReadRecord,
    Stamp, Value,
};

use super::cluster_state::{ClusterState, Fault, Probe, Probes, StateChange};
use super::transaction::Transaction;
use crate::html::MAX_REPLICAS;
use crate::html::words::quoted;

/// The offsets shown on each side of the example's.
const NEARBY_OFFSETS: Offset = 3;
const MAX_LISTED: usize = 96;
const MAX_TRANSACTIONS: usize = 3;
/// The timeline keeps full detail around this many changes after the send, since the one to blame is known only at
/// the end.
const DETAILED_CHANGES: usize = 8;

pub struct DeliveryReport {
    pub t: Stamp,
    pub outcome: Outcome,
    pub offset: Option<Offset>,
    pub broker: Option<NodeId>,
    pub error: Option<String>,
}

/// A broker served a record at an offset to a consumer, or acknowledged it there to its producer.
#[derive(Clone, Copy)]
pub struct Observation {
    pub t: Stamp,
    pub offset: Offset,
    pub value: Value,
    pub broker: Option<NodeId>,
    pub epoch: Option<Epoch>,
    pub consumer: Option<ClientId>,
}

/// One replica in the final read.
#[derive(Default)]
pub struct FinalLog {
    pub t: Stamp,
    pub records: BTreeMap<Offset, (Value, Option<Epoch>)>,
    /// Where it holds the example's record.
    pub copies: Vec<Offset>,
    /// None unless it was read whole.
    pub extent: Option<Range<Offset>>,
    pub leader: bool,
}

#[derive(Default)]
pub struct Evidence {
    pub partition: Partition,
    pub offset: Option<Offset>,
    pub value: Option<Value>,
    pub cause: Option<Cause>,
    /// The finding is that it was read above the high watermark.
    pub read_early: bool,
    pub sent: Option<SendInfo>,
    /// The last probes from before the send.
    pub at_send: Probes,
    pub report: Option<DeliveryReport>,
    /// Those of this record at any offset, and of any record near its offset.
    pub observations: Vec<Observation>,
    /// When a probe was first served the record at that offset, and by whom.
    pub served: Option<(Stamp, NodeId)>,
    /// From shortly before the send on.
    pub changes: Vec<StateChange>,
    /// Those in force at the send, and later ones.
    pub faults: Vec<Fault>,
    /// After the send, each node's first log end above the offset in each epoch.
    pub reached: Vec<Probe>,
    /// The same for the high watermark.
    pub passed: Vec<Probe>,
    /// Each time that a log end fell to the offset or below: the new probe and the one before it.
    pub falls: Vec<(Probe, Probe)>,
    pub truncations: Vec<(Stamp, NodeId)>,
    /// The first probes that were sent after a consumer had read the record.
    pub after_read: Probes,
    pub finals: BTreeMap<NodeId, FinalLog>,
    /// The transaction markers near the offset in the leader's final log. True is a commit.
    pub markers: BTreeMap<Offset, bool>,
    /// The record's transaction or, if the finding is about its outputs, their transactions.
    pub transactions: Vec<Transaction>,
    is_input: bool,
    first_read: Option<Stamp>,
    changes_before_send: usize,
}

impl Evidence {
    pub fn new(finding: &Finding, example: &Example) -> Option<Self> {
        let (partition, offset, value) = (example.partition?, example.offset, example.value);
        let read_early = finding.kind == Kind::AboveHighWatermark;
        let is_input = matches!(finding.kind, Kind::DuplicateOutput | Kind::MissingOutput);
        Some(Self { partition, offset, value, cause: finding.cause, read_early, is_input, ..Self::default() })
    }

    pub fn nearby(&self) -> Option<RangeInclusive<Offset>> {
        self.offset.map(|offset| {
            offset.saturating_sub(NEARBY_OFFSETS).max(offset.min(0))..=offset.saturating_add(NEARBY_OFFSETS)
        })
    }

    pub fn is_own(&self, observation: &Observation) -> bool {
        Some(observation.value) == self.value && Some(observation.offset) == self.offset
    }

    /// Whether the final read has the record at the example's offset.
    pub fn survives(&self) -> bool {
        self.finals.values().any(|log| self.offset.is_some_and(|offset| log.copies.contains(&offset)))
    }

    /// Whether the log of this leader epoch was past the offset before the send. The record cannot be there then,
    /// whatever its acknowledgement said.
    pub fn offset_was_taken(&self, epoch: Epoch, leader: Option<NodeId>) -> bool {
        let end = leader.and_then(|leader| self.at_send.log_ends.get(&leader));
        end.zip(self.offset).is_some_and(|(end, offset)| end.epoch == Some(epoch) && end.offset > offset)
    }

    /// Takes an entry that `cluster` has not seen yet. Returns whether it is a step of the story.
    pub fn push(&mut self, entry: &Entry, sending: Option<SendInfo>, cluster: &ClusterState) -> bool {
        self.follow_transactions(entry, cluster);
        let (t, known) = (entry.t, || &cluster.partitions[&self.partition]);
        match &entry.event {
            Event::Send { value, .. } if Some(*value) == self.value && self.sent.is_none() => {
                (self.at_send, self.changes) = (known().probes.clone(), known().changes.clone().into());
                (self.sent, self.changes_before_send) = (sending, self.changes.len());
                self.faults.clone_from(&cluster.in_force);
                true
            }
            Event::Sent { value, outcome, offset, broker, error } => {
                let is_own = Some(*value) == self.value;
                if is_own {
                    let error = error.as_deref().map(quoted);
                    self.report = Some(DeliveryReport {
                        t,
                        outcome: *outcome,
                        offset: *offset,
                        broker: *broker,
                        error,
                    });
                }
                let is_here =
                    *outcome == Outcome::Ok && sending.is_some_and(|it| it.partition == self.partition);
                let (value, broker) = (*value, *broker);
                let observation =
                    |offset| Observation { t, offset, value, broker, epoch: None, consumer: None };
                offset.filter(|_| is_here).is_some_and(|offset| self.observe(observation(offset))) || is_own
            }
            Event::Poll { client, partition, broker, epoch, records } if *partition == self.partition => {
                let (broker, epoch, consumer) = (*broker, *epoch, Some(*client));
                let mut is_step = false;
                for &(offset, value) in records {
                    is_step |= self.observe(Observation { t, offset, value, broker, epoch, consumer });
                }
                is_step
            }
            Event::ReplicaRead { node, partition, records } if *partition == self.partition => {
                let has_own = self.offset.zip(self.value).is_some_and(|own| records.contains(&own));
                let is_new = has_own && self.served.is_none();
                self.served = self.served.or(has_own.then_some((t, *node)));
                is_new
            }
            Event::FinalRead { node, partition, epoch, records } if *partition == self.partition => {
                self.read_finally(*node, *epoch, records);
                false
            }
            Event::FinalReadDone { node, partition, leader, start, end } if *partition == self.partition => {
                if let Some(log) = self.final_log(*node) {
                    (log.t, log.extent, log.leader) = (t, Some(*start..*end), *leader);
                }
                false
            }
            Event::FinalMarker { partition, offset, commit, .. } if *partition == self.partition => {
                let is_near = self.nearby().is_some_and(|nearby| nearby.contains(offset));
                self.markers.extend(is_near.then_some((*offset, *commit)));
                false
            }
            Event::Send { .. } | Event::Poll { .. } => false,
            _ => self.sent.is_some() && self.follow_cluster(entry, cluster),
        }
    }

    fn follow_transactions(&mut self, entry: &Entry, cluster: &ClusterState) {
        if let Event::Send { client, value, input, .. } = entry.event
            && self.value.is_some_and(|own| Some(own) == if self.is_input { input } else { Some(value) })
            && let Some(producer) = cluster.producers.get(client)
        {
            // Of many attempts to transform an input, the first and the last ones are kept.
            if self.transactions.len() == MAX_TRANSACTIONS {
                self.transactions.remove(1);
            }
            self.transactions.push(Transaction::new(client, producer, value, self.is_input));
        }
        self.transactions.iter_mut().for_each(|transaction| transaction.push(entry));
    }

    fn follow_cluster(&mut self, entry: &Entry, cluster: &ClusterState) -> bool {
        let (t, partition, known) = (entry.t, self.partition, &cluster.partitions[&self.partition]);
        let probe = |node: &NodeId, answers: &[Position]| {
            answers.iter().find(|it| it.partition == partition).map(|it| Probe::new(t, *node, it))
        };
        let follows_read = |asked: &Stamp| self.first_read.is_some_and(|read| read < *asked);
        match &entry.event {
            Event::LogEnds { node, asked, ends } => {
                let Some(probe) = probe(node, ends) else { return false };
                if follows_read(asked) && !self.after_read.log_ends.contains_key(node) {
                    self.after_read.note_log_end(probe);
                }
                note_if_above(&mut self.reached, probe, self.offset);
                let is_above = |probe: &Probe| self.offset.is_some_and(|offset| probe.offset > offset);
                let before =
                    known.probes.log_ends.get(node).filter(|last| is_above(last) && !is_above(&probe));
                return before.is_some_and(|before| push_if_room(&mut self.falls, (probe, *before)));
            }
            Event::HighWatermarks { node, asked, marks } => {
                let Some(probe) = probe(node, marks) else { return false };
                if follows_read(asked) {
                    self.after_read.high_watermark.get_or_insert(probe);
                }
                note_if_above(&mut self.passed, probe, self.offset);
            }
            Event::PartitionState(state) if state.partition == partition => {
                push_if_room(&mut self.changes, known.change_to(t, state));
                return self.cause.is_some()
                    && self.changes.len() <= self.changes_before_send + DETAILED_CHANGES;
            }
            Event::Protocol { node, partition: cut, step: ProtocolStep::Truncated } if *cut == partition => {
                push_if_room(&mut self.truncations, (t, *node));
            }
            Event::Fault { .. } => {
                if let Some(fault) = Fault::begun_by(entry, cluster) {
                    push_if_room(&mut self.faults, Fault { probes: known.probes.clone(), ..fault });
                }
            }
            Event::FaultEffect { .. } | Event::Intercepted { .. } | Event::Healed { .. } => {
                self.faults.iter_mut().for_each(|fault| fault.follow(entry));
            }
            _ => {}
        }
        false
    }

    /// Returns whether it is new, and about the example's own record or offset.
    fn observe(&mut self, new: Observation) -> bool {
        let is_record = Some(new.value) == self.value;
        if !is_record && !self.nearby().is_some_and(|nearby| nearby.contains(&new.offset)) {
            return false;
        }
        if self.is_own(&new) && new.consumer.is_some() {
            self.first_read.get_or_insert(new.t);
        }
        let key = |it: &Observation| (it.offset, it.value, it.broker, it.consumer.filter(|_| is_record));
        let is_new = !self.observations.iter().any(|old| key(old) == key(&new));
        is_new && push_if_room(&mut self.observations, new) && (is_record || Some(new.offset) == self.offset)
    }

    fn read_finally(&mut self, node: NodeId, epoch: Option<Epoch>, records: &[ReadRecord]) {
        let (nearby, own) = (self.nearby(), self.value);
        let Some(log) = self.final_log(node) else { return };
        for &(offset, value) in records {
            if nearby.as_ref().is_some_and(|nearby| nearby.contains(&offset)) {
                log.records.insert(offset, (value, epoch));
            }
            if Some(value) == own {
                push_if_room(&mut log.copies, offset);
            }
        }
    }

    fn final_log(&mut self, node: NodeId) -> Option<&mut FinalLog> {
        let has_room = self.finals.len() < MAX_REPLICAS || self.finals.contains_key(&node);
        has_room.then(|| self.finals.entry(node).or_default())
    }
}

/// Returns whether there was room.
fn push_if_room<T>(items: &mut Vec<T>, item: T) -> bool {
    let has_room = items.len() < MAX_LISTED;
    items.extend(has_room.then_some(item));
    has_room
}

fn note_if_above(probes: &mut Vec<Probe>, probe: Probe, offset: Option<Offset>) {
    let is_above = offset.is_some_and(|offset| probe.offset > offset);
    if is_above && !probes.iter().any(|old| (old.node, old.epoch) == (probe.node, probe.epoch)) {
        push_if_room(probes, probe);
    }
}
