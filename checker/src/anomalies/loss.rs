//! `lost-write`, `lost-read` and `inconsistent-offsets`: a record is gone from the offset where it was seen.

use std::collections::BTreeSet;

use highwater_history::{Acks, Epoch, Offset, Stamp};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::facts::log::{Log, Read, Stored};
use crate::facts::records::{NEVER, Record, RecordId};
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Counts, Example, Kind};

const UNSENT: &str = "Records sent with acks=0 are missing.";

/// A record that is gone from an offset.
pub struct Loss<'a> {
    pub id: RecordId,
    pub record: &'a Record,
    /// None if its acknowledgement gave none.
    pub offset: Option<Offset>,
    /// The leader epoch of its batch, known only if it was read.
    pub epoch: Option<Epoch>,
    pub acknowledged: bool,
    pub read_at: Option<Stamp>,
    /// When it was first shown to be committed.
    pub committed_at: Option<Stamp>,
    /// The record that is at its offset now.
    pub successor: Option<RecordId>,
    /// If no final read covers the offset: the leader epoch in which `successor` was read.
    pub displaced_in: Option<Epoch>,
}

/// Call this after `judge` has judged the losses.
pub fn count(facts: &RunFacts, lost: &[Loss], judge: &mut Judge, counts: &mut Counts) {
    let mut committed = BTreeSet::new();
    for loss in lost {
        let has_only_moved =
            || judge.loss_of(loss.id, loss.offset).is_some_and(|it| it.kind == Kind::InconsistentOffsets);
        if loss.committed_at.is_some() && !has_only_moved() {
            committed.insert(loss.id);
        }
        if let Some(acks) = loss.record.acks().filter(|_| loss.acknowledged && loss.record.final_copies == 0)
        {
            counts.lost += 1;
            counts.by_acks.entry(acks).or_default().missing += 1;
        }
    }
    counts.lost_committed = committed.len() as u64;
    find_unsent(facts, judge, counts);
}

pub fn find(facts: &RunFacts) -> Vec<Loss<'_>> {
    let mut lost = Vec::new();
    // A transaction's records must survive only if it is known to have committed, or a consumer was given them.
    let is_owed = |id: RecordId| {
        facts.records[id].consumed
            || facts.transactions.containing(id).is_none_or(|it| it.is_acknowledged_commit())
    };
    for (id, record) in facts.records.iter().filter(|(id, record)| record.is_acknowledged() && is_owed(*id)) {
        lost.extend(check_copy(facts, id, record.acknowledged_offset(), true));
    }
    for (partition, log) in &facts.logs {
        // One copy may have been read in several epochs.
        let mut seen = BTreeSet::new();
        for (offset, read) in log.reads() {
            let record = &facts.records[read.record];
            if record.was_sent_to(*partition) && record.acknowledged_offset() != Some(offset) {
                let loss = check_copy(facts, read.record, Some(offset), false);
                lost.extend(loss.filter(|_| seen.insert((offset, read.record))));
            }
        }
    }
    lost
}

/// A copy is lost only if a complete final read lacks it, or another record was certainly read there later.
fn check_copy(
    facts: &RunFacts,
    id: RecordId,
    offset: Option<Offset>,
    acknowledged: bool,
) -> Option<Loss<'_>> {
    let record = &facts.records[id];
    let log = &facts.logs[&record.partition];
    let own_read = || log.last_read_of(offset?, id);
    let final_log = log.final_log().filter(|_| !retention_may_have_removed(facts, log, offset));
    let (successor, displaced_in) = match (final_log, offset) {
        (Some(_), None) if record.final_copies > 0 => return None,
        (Some((_, replica)), _) => (offset.and_then(|offset| replica.records.get(offset)).copied(), None),
        (None, _) => {
            let later = later_read(facts, record, own_read(), offset?)?;
            (Some(Stored { record: later.record, epoch: later.epoch }), later.epoch)
        }
    };
    let successor = successor.map(|stored| stored.record);
    if successor == Some(id) || (successor.is_none() && was_compacted(facts, id, offset)) {
        return None;
    }
    let read_at = own_read().map(|read| read.at);
    let by_ack = match record.acks() {
        _ if !acknowledged => NEVER,
        Some(Acks::All) => record.delivered_at,
        _ => record.below_watermark_at,
    };
    let committed_at = Some(by_ack.min(read_at.unwrap_or(NEVER))).filter(|at| *at != NEVER);
    let epoch = own_read().and_then(|read| read.epoch);
    Some(Loss { id, record, offset, epoch, acknowledged, read_at, committed_at, successor, displaced_in })
}

/// If the record's offset is unknown, any record with its key may have superseded it.
fn was_compacted(facts: &RunFacts, record: RecordId, offset: Option<Offset>) -> bool {
    facts.may_be_compacted(record, offset.unwrap_or(-1))
}

fn retention_may_have_removed(facts: &RunFacts, log: &Log, offset: Option<Offset>) -> bool {
    facts.cluster.settings.may_delete && offset.unwrap_or(0) < log.final_start().unwrap_or(0)
}

/// The newest read at this offset, if it is certainly no older than the copy. Leader epochs decide, and not the order
/// of arrival, because a former leader can answer last.
fn later_read<'a>(
    facts: &'a RunFacts,
    record: &Record,
    own: Option<&Read>,
    offset: Offset,
) -> Option<&'a Read> {
    let newest = facts.logs[&record.partition].newest_read(offset)?;
    let later = own.is_some()
        || facts
            .possible_writers(record)
            .next_back()
            .is_some_and(|last| newest.epoch > Some(*last.epochs.end()));
    later.then_some(newest)
}

pub fn example(facts: &RunFacts, loss: &Loss) -> Example {
    Example::of_record(loss.record, loss.offset, describe_loss(facts, loss))
}

fn describe_loss(facts: &RunFacts, loss: &Loss) -> String {
    let record = loss.record;
    let mut parts = Vec::new();
    if let Some(acks) = record.acks().filter(|_| loss.acknowledged) {
        let by = record.broker.map(|node| format!(" by broker {node}")).unwrap_or_default();
        parts.push(format!("acknowledged under acks={acks}{by} at {}", time(record.delivered_at)));
    }
    match loss.read_at {
        Some(at) => parts.push(format!("read at {}", time(at))),
        None if record.below_watermark_at != NEVER => {
            parts.push(format!("below the high watermark at {}", time(record.below_watermark_at)));
        }
        None => {}
    }
    let now = match loss.successor {
        Some(successor) => {
            format!("its offset now holds another record, number {}", facts.records[successor].value)
        }
        None => "the final log does not have it at that offset".to_owned(),
    };
    let elsewhere = if record.final_copies > 0 { ", and it survives at another offset" } else { "" };
    format!("{}; {now}{elsewhere}", parts.join(", "))
}

/// Records that were sent with acks=0, that nobody read and that are not in the final log.
fn find_unsent(facts: &RunFacts, judge: &mut Judge, counts: &mut Counts) {
    for (id, record) in facts.records.iter() {
        if record.acks() != Some(Acks::None) || !record.handed_over || record.final_copies > 0 {
            continue;
        }
        let log = &facts.logs[&record.partition];
        if log.final_log().is_none()
            || retention_may_have_removed(facts, log, None)
            || was_compacted(facts, id, None)
        {
            continue;
        }
        counts.by_acks.entry(Acks::None).or_default().missing += 1;
        if !record.consumed {
            let anomaly = Anomaly::new(Kind::LostWrite, UNSENT, record.partition, Subject::Unsent);
            judge.report(anomaly, || {
                Example::of_record(record, None, format!("sent at {}", time(record.sent_at)))
            });
        }
    }
}
