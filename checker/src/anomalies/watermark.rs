//! `above-high-watermark`: a consumer was given a record that was not committed.
//!
//! Each witness rests on answers to questions put after the read:
//! - the broker that served it contradicts itself (see [`super::tenure`]);
//! - too few replicas hold it to satisfy `min.insync.replicas`, which Kafka rules out from 3.7;
//! - a replica that was in the ISR all along lacks it, which every version rules out.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{
    Entry, Epoch, Event, FaultKind, NodeId, Offset, Partition, Position, Replication, Stamp,
};

use super::blame::lossy_election;
use super::tenure::Contradiction;
use crate::facts::Facts;
use crate::facts::log::Read;
use crate::facts::records::RecordId;
use crate::findings::{Findings, Key, time};
use crate::{Example, Kind};

const EXPLANATION: &str = "A consumer was given records that were not yet committed, so a fail-over could \
    still have taken them away. Kafka serves consumers nothing at or above the high watermark, and moves it only \
    once the in-sync replicas hold the record. No setting allows this: it is a defect in the broker.";

/// A replica's answer that its log ends at or below an offset that had been read.
struct ShortLog {
    asked: Stamp,
    answered: Stamp,
    end: Position,
    highest_read: Offset,
}

#[derive(Default)]
pub struct ShortLogs(BTreeMap<(Partition, NodeId), Vec<ShortLog>>);

impl ShortLogs {
    pub fn push(&mut self, facts: &Facts, entry: &Entry) {
        let Event::LogEnds { node, asked, ends } = &entry.event else { return };
        for end in ends {
            let highest_read = facts.partitions[&end.partition].log.highest_read;
            let Some(highest_read) = highest_read.filter(|read| *read >= end.offset) else { continue };
            let answers = self.0.entry((end.partition, *node)).or_default();
            // The same answer from the same process proves all that the earlier one did.
            answers.pop_if(|last| last.end == *end && facts.faults.same_process_since(*node, last.asked));
            answers.push(ShortLog { asked: *asked, answered: entry.t, end: *end, highest_read });
        }
    }
}

/// A record at an offset.
type CopyKey = (Partition, Offset, RecordId);

/// Reports the findings, and returns how many records were read while under-replicated.
pub fn judge(
    facts: &Facts,
    contradictions: &[Contradiction],
    short_logs: &ShortLogs,
    findings: &mut Findings,
) -> u64 {
    let mut proofs = BTreeMap::<CopyKey, String>::new();
    for Contradiction { record, offset, node, answer } in contradictions {
        let proof = format!(
            "broker {node} served it, and later in the same leader epoch put the high watermark at {}",
            answer.offset
        );
        proofs.insert((answer.partition, *offset, *record), proof);
    }

    let topic = &facts.header.topic;
    let min_isr = topic.effective_min_isr();
    let mut under_replicated = 0;
    for (copy, (read, lacking)) in replicas_lacking_reads(facts, short_logs) {
        let holders = topic.replication_factor.saturating_sub(lacking.len() as u32);
        under_replicated += u64::from(holders < min_isr);
        let proof = if holders < min_isr && facts.header.target.strict_min_isr {
            let nodes = lacking.iter().map(NodeId::to_string).collect::<Vec<_>>().join(" and ");
            format!(
                "brokers {nodes} did not have it yet, which leaves {holders} of the {min_isr} copies required"
            )
        } else if let Some(node) = lacking.iter().find(|node| was_in_sync(facts, copy.0, **node, &read)) {
            format!("broker {node} was in the ISR and did not have it yet")
        } else {
            continue;
        };
        proofs.entry(copy).or_insert_with(|| format!("read at {}, but {proof}", time(read.at)));
    }

    for ((partition, offset, record), proof) in proofs {
        findings.add(
            Key::violation(Kind::AboveHighWatermark),
            || EXPLANATION.to_owned(),
            || Example::at(partition, offset, facts.records[record].value, proof),
        );
    }
    under_replicated
}

/// For each read, the replicas that are shown never to have held it by then.
fn replicas_lacking_reads(
    facts: &Facts,
    short_logs: &ShortLogs,
) -> BTreeMap<CopyKey, (Read, BTreeSet<NodeId>)> {
    let mut lacking = BTreeMap::<CopyKey, (Read, BTreeSet<NodeId>)>::new();
    if facts.header.target.replication != Replication::Isr {
        return lacking;
    }
    for ((partition, node), answers) in &short_logs.0 {
        for answer in answers {
            let reads = facts.partitions[partition].log.reads_from(answer.end.offset);
            for (offset, read) in reads.take_while(|(offset, _)| *offset <= answer.highest_read) {
                let copy = (*partition, offset, read.record);
                let known = lacking.get(&copy).is_some_and(|(_, nodes)| nodes.contains(node));
                if !known && never_held(facts, *node, answer, read) {
                    lacking.entry(copy).or_insert_with(|| (*read, BTreeSet::new())).1.insert(*node);
                }
            }
        }
    }
    lacking
}

/// Whether a short log means that the replica never had the record, rather than that it had it and lost it.
fn never_held(facts: &Facts, node: NodeId, answer: &ShortLog, read: &Read) -> bool {
    let partition = answer.end.partition;
    let record = &facts.records[read.record];
    let epochs = (read.epoch.unwrap_or(-1), answer.end.epoch.unwrap_or(Epoch::MAX));
    read.at < answer.asked
        && record.was_sent_to(partition)
        && facts.faults.struck(FaultKind::PowerLoss, Some(node), record.sent_at, answer.answered).next().is_none()
        && lossy_election(facts, partition, epochs, answer.answered).is_none()
        // A restarted broker takes its high watermark from a checkpoint, which after an earlier loss can lie
        // above records that were written since.
        && !facts.faults.any_restart(&facts.header.target.brokers, record.sent_at, read.at)
}

fn was_in_sync(facts: &Facts, partition: Partition, node: NodeId, read: &Read) -> bool {
    let leadership = &facts.partitions[&partition].leadership;
    let sent_at = facts.records[read.record].sent_at;
    facts.controller_seen_until > read.at
        && read.epoch.is_some_and(|epoch| leadership.in_sync_throughout(node, epoch, sent_at, read.at))
}
