//! `above-high-watermark`: a consumer was given a record that was not committed.
//!
//! Each of the three proofs uses only responses to probes that were sent after the read:
//! - the broker that served the record contradicts itself (see [`crate::facts::leader_sessions`]);
//! - too few replicas have it to satisfy `min.insync.replicas`, which Kafka rules out from 3.7;
//! - a replica that was in the ISR the whole time lacks it, which every version rules out.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use highwater_history::{
    Entry, Epoch, Event, FaultKind, NodeId, Offset, Partition, Position, Replication, Stamp,
};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::facts::leader_sessions::Contradiction;
use crate::facts::log::Read;
use crate::facts::records::RecordId;
use crate::findings::{list, time};
use crate::permissions::{Judge, Truncations};
use crate::{Example, Kind};

pub(super) const EXPLANATION: &str = "A consumer was given records that were not yet replicated, so a failover could \
    still have lost them. Kafka serves consumers only records below the high watermark, and advances it only once the \
    in-sync replicas have them.";

/// A replica's response to a probe of its log end offset.
struct Answer {
    node: NodeId,
    answered: Stamp,
    end: Position,
}

/// A replica said that its log ends at or below a record that had been read.
struct ShortLog {
    offset: Offset,
    read_at: Stamp,
    /// An index into `ShortLogs::answers`.
    answer: usize,
}

/// One partition's reads, starting with the oldest after which some replica has not been probed yet.
#[derive(Default)]
struct Unanswered {
    reads: VecDeque<(Offset, Stamp)>,
    /// For each replica, how many of those reads came before its latest probe.
    answered: BTreeMap<NodeId, usize>,
}

impl Unanswered {
    /// Calls `each` for the reads that came after this node's previous probe and before the one sent at `asked`.
    fn settle(&mut self, node: NodeId, asked: Stamp, mut each: impl FnMut(Offset, Stamp)) {
        let Some(answered) = self.answered.get_mut(&node) else { return };
        for (offset, at) in self.reads.range(*answered..).take_while(|(_, at)| *at < asked) {
            each(*offset, *at);
            *answered += 1;
        }
        let settled = self.answered.values().copied().min().unwrap_or(0);
        self.reads.drain(..settled);
        self.answered.values_mut().for_each(|answered| *answered -= settled);
    }
}

/// Compares each read with each replica's first probe after it. Later probes add nothing: a log that was long enough
/// gets shorter only through a loss, which is reported as a loss.
#[derive(Default)]
pub struct ShortLogs {
    unanswered: BTreeMap<Partition, Unanswered>,
    answers: Vec<Answer>,
    found: Vec<ShortLog>,
}

impl ShortLogs {
    pub fn push(&mut self, facts: &RunFacts, entry: &Entry) {
        match &entry.event {
            Event::PartitionState(state) if facts.header.target.replication == Replication::Isr => {
                let Unanswered { reads, answered } = self.unanswered.entry(state.partition).or_default();
                answered.retain(|node, _| state.replicas.contains(node));
                state.replicas.iter().for_each(|node| _ = answered.entry(*node).or_insert(reads.len()));
            }
            Event::Poll { partition, .. } => {
                let Some(unanswered) = self.unanswered.get_mut(partition) else { return };
                unanswered.reads.extend(facts.newly_read.iter().map(|offset| (*offset, entry.t)));
            }
            Event::LogEnds { node, asked, ends } => {
                for end in ends {
                    let Some(unanswered) = self.unanswered.get_mut(&end.partition) else { continue };
                    let (answer, found_before) = (self.answers.len(), self.found.len());
                    unanswered.settle(*node, *asked, |offset, read_at| {
                        self.found.extend((offset >= end.offset).then_some(ShortLog {
                            offset,
                            read_at,
                            answer,
                        }));
                    });
                    if self.found.len() > found_before {
                        self.answers.push(Answer { node: *node, answered: entry.t, end: *end });
                    }
                }
            }
            _ => {}
        }
    }
}

/// A record at an offset.
type CopyKey = (Partition, Offset, RecordId);

/// Reports the findings, and returns how many records were read while under-replicated.
pub fn find(facts: &RunFacts, short_logs: ShortLogs, judge: &mut Judge) -> u64 {
    let mut proofs = BTreeMap::<CopyKey, String>::new();
    for Contradiction { record, offset, node, answer } in &facts.leader_sessions.contradictions {
        let proof = format!(
            "broker {node} served it, but later in the same leader epoch reported a high watermark of {}",
            answer.offset
        );
        proofs.insert((answer.partition, *offset, *record), proof);
    }

    let mut under_replicated = BTreeSet::new();
    let ShortLogs { answers, mut found, .. } = short_logs;
    let read_of = |short: &ShortLog| (answers[short.answer].end.partition, short.offset, short.read_at);
    found.sort_unstable_by_key(|short| (read_of(short), answers[short.answer].node));
    for shorts in found.chunk_by(|one, other| read_of(one) == read_of(other)) {
        let (partition, offset, read_at) = read_of(&shorts[0]);
        let Some(read) = facts.logs[&partition].read_made_at(offset, read_at) else { continue };
        let (copy, sent_at) = ((partition, offset, read.record), facts.records[read.record].sent_at);
        let witnesses = shorts.iter().map(|short| &answers[short.answer]);
        let witnesses = witnesses.filter(|answer| never_held(facts, judge.truncations(), read, answer));
        let mut lacking = Vec::from_iter(witnesses.map(|answer| answer.node));
        lacking.dedup();
        let Some(replicas) = facts.cluster.log(partition).assignments.during(sent_at, read.at) else {
            continue;
        };
        let settings = facts.cluster.settings_of(partition, sent_at, read.at);
        let min_isr = settings.min_insync_replicas.min(replicas.fewest);
        let holders = replicas.at_some_time.iter().filter(|node| !lacking.contains(node)).count() as u32;
        under_replicated.extend((holders < min_isr).then_some(read.record));
        let proof = if holders < min_isr && facts.cluster.features.has_strict_min_isr(sent_at, read.at) {
            let (plural, nodes) = (if lacking.len() == 1 { "" } else { "s" }, list(&lacking));
            format!(
                "broker{plural} {nodes} did not have it yet, so it had at most {holders} of the {min_isr} required \
                    copies"
            )
        } else if let Some(node) = lacking.iter().find(|node| was_in_sync(facts, partition, **node, read)) {
            format!("broker {node} was in the ISR and did not have it yet")
        } else {
            continue;
        };
        proofs.entry(copy).or_insert_with(|| format!("read at {}, but {proof}", time(read.at)));
    }

    for ((partition, offset, record), proof) in proofs {
        let anomaly = Anomaly::new(Kind::AboveHighWatermark, EXPLANATION, partition, Subject::Brokers);
        judge.report(anomaly.of_copy(record), || {
            Example::at(partition, offset, facts.records[record].value, proof)
        });
    }
    under_replicated.len() as u64
}

/// Whether a short log means that the replica never had the record, rather than that it had the record and lost it.
fn never_held(facts: &RunFacts, truncations: &Truncations, read: &Read, answer: &Answer) -> bool {
    let Answer { node, end: Position { partition, epoch, .. }, .. } = *answer;
    let record = &facts.records[read.record];
    let epochs = (read.epoch.unwrap_or(-1), epoch.unwrap_or(Epoch::MAX));
    let (log, external) = (facts.cluster.log(partition), facts.header.target.external);
    record.was_sent_to(partition)
        // A broker deletes its copy of a partition that is reassigned away from it.
        && log.assignments.during(record.sent_at, answer.answered).is_some_and(|it| it.throughout.contains(&node))
        && facts.cluster.faults.that_hit(FaultKind::PowerLoss, Some(node), record.sent_at, answer.answered).next().is_none()
        && truncations.between(partition, epochs, answer.answered).next().is_none()
        // A restarted broker takes its high watermark from a checkpoint. After an earlier loss, that checkpoint can be
        // above records that were written since.
        && !facts.cluster.faults.any_broker_down(record.sent_at, read.at)
        // On an external cluster, the history does not show what an outage or an election removed from a log.
        && !(external && facts.cluster.faults.any_broker_down(read.at, answer.answered))
        && !(external && (epochs.0 != epochs.1 && read.epoch.is_some() || log.leadership.may_have_changed_epoch(record.sent_at, answer.answered)))
}

fn was_in_sync(facts: &RunFacts, partition: Partition, node: NodeId, read: &Read) -> bool {
    let leadership = facts.cluster.leadership(partition);
    let sent_at = facts.records[read.record].sent_at;
    facts.cluster.controller_seen_until > read.at
        && read.epoch.is_some_and(|epoch| leadership.in_sync_throughout(node, epoch, sent_at, read.at))
}
