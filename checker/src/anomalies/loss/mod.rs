//! `lost-write`, `lost-read` and `inconsistent-offsets`: a record is gone from the offset where it was seen.

mod aftermath;

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Acks, Epoch, Guarantee, Offset, Partition, Stamp};

use super::blame::{Blame, LostCopy, blame};
use super::explain::explain;
use crate::facts::Facts;
use crate::facts::leadership::Reign;
use crate::facts::log::{Log, Read, Stored};
use crate::facts::records::{NEVER, Record, RecordId};
use crate::findings::{Findings, Key, time};
use crate::{Cause, Counts, Example, Kind};
pub use aftermath::{Losses, Window};

struct Loss<'a> {
    id: RecordId,
    copy: LostCopy<'a>,
    acknowledged: bool,
    read_at: Option<Stamp>,
    /// What holds its offset now.
    successor: Option<RecordId>,
}

pub fn judge<'a>(facts: &'a Facts, findings: &mut Findings, counts: &mut Counts) -> Losses<'a> {
    let lost = find_lost_copies(facts);
    let highest_lost = highest_committed_losses(facts, &lost);
    let mut losses = Losses::new(facts);
    let mut committed = BTreeSet::new();
    for loss in &lost {
        let record = loss.copy.record;
        let highest = |reign: &Reign| highest_lost.get(&(record.partition, *reign.epochs.start())).copied();
        let blame = blame(facts, &loss.copy, &highest);
        let swallowed = losses.report_if_epoch_was_reused(findings, loss, &blame);
        let key = swallowed.unwrap_or_else(|| report(facts, findings, loss, &blame));
        if loss.successor.is_some() && key.kind != Kind::InconsistentOffsets {
            findings.echo(key, Kind::InconsistentOffsets);
        }
        losses.by_copy.insert((loss.id, loss.copy.offset), key);
        if loss.copy.committed_at.is_some() && key.kind != Kind::InconsistentOffsets {
            committed.insert(loss.id);
            match blame.reign {
                Some(reign) => losses.by_election.insert((record.partition, *reign.epochs.start()), key),
                None => losses.unexplained.insert(record.partition, key),
            };
        }
        if let Some(acks) = record.acks().filter(|_| loss.acknowledged && record.final_copies == 0) {
            counts.lost += 1;
            counts.by_acks.entry(acks).or_default().missing += 1;
        }
    }
    counts.lost_committed = committed.len() as u64;
    report_never_sent(facts, findings, counts);
    losses
}

fn find_lost_copies(facts: &Facts) -> Vec<Loss<'_>> {
    let mut lost = Vec::new();
    // What a transaction wrote is owed to nobody until it is known to have committed.
    let is_owed = |id: RecordId| {
        let transaction = facts.transactions.of(id).map(|index| &facts.transactions.all[index]);
        facts.records[id].consumed || transaction.is_none_or(|it| it.is_acknowledged_commit())
    };
    for (id, record) in facts.records.iter().filter(|(id, record)| record.is_acknowledged() && is_owed(*id)) {
        lost.extend(check_copy(facts, id, record.acknowledged_offset(), true));
    }
    for (partition, known) in &facts.partitions {
        // One copy can have been read in several epochs.
        let mut seen = BTreeSet::new();
        for (offset, read) in known.log.reads() {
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
fn check_copy(facts: &Facts, id: RecordId, offset: Option<Offset>, acknowledged: bool) -> Option<Loss<'_>> {
    let record = &facts.records[id];
    let log = &facts.partitions[&record.partition].log;
    let own_read = || log.last_read_of(offset?, id);
    let final_log = log.final_log().filter(|_| !retention_may_have_taken(facts, log, offset));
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
    let copy = LostCopy { record, offset, epoch, committed_at, displaced_in };
    Some(Loss { id, copy, acknowledged, read_at, successor })
}

/// With no offset to go by, anything later supersedes it.
fn was_compacted(facts: &Facts, record: RecordId, offset: Option<Offset>) -> bool {
    facts.may_be_compacted(record, offset.unwrap_or(-1))
}

fn retention_may_have_taken(facts: &Facts, log: &Log, offset: Option<Offset>) -> bool {
    facts.header.topic.retention && offset.unwrap_or(0) < log.final_start().unwrap_or(0)
}

/// The newest read at this offset, if it is certainly no older than the copy. Epochs decide, not arrival:
/// a deposed leader can answer last.
fn later_read<'a>(facts: &'a Facts, record: &Record, own: Option<&Read>, offset: Offset) -> Option<&'a Read> {
    let known = &facts.partitions[&record.partition];
    let newest = known.log.newest_read(offset)?;
    let authors = || known.leadership.possible_authors(record.broker, record.sent_at, record.delivered_at);
    let later =
        own.is_some() || authors().next_back().is_some_and(|last| newest.epoch > Some(*last.epochs.end()));
    later.then_some(newest)
}

fn highest_committed_losses(facts: &Facts, lost: &[Loss]) -> BTreeMap<(Partition, Epoch), Offset> {
    let mut highest = BTreeMap::new();
    if facts.header.topic.flush_messages.is_none() {
        return highest;
    }
    for copy in lost.iter().map(|loss| &loss.copy).filter(|copy| copy.committed_at.is_some()) {
        if let (Some(reign), Some(offset)) = (blame(facts, copy, &|_| None).reign, copy.offset) {
            let known = highest.entry((copy.record.partition, *reign.epochs.start())).or_insert(offset);
            *known = offset.max(*known);
        }
    }
    highest
}

/// Returns the finding under which this loss's echoes belong.
fn report(facts: &Facts, findings: &mut Findings, loss: &Loss, blame: &Blame) -> Key {
    let record = loss.copy.record;
    let example = || example(facts, loss);
    // Nothing was cut and the record is still there, so it is the offset that was wrong.
    if blame.cause == Cause::Unexplained && blame.reign.is_none() && record.final_copies > 0 {
        let key = Key::violation(Kind::InconsistentOffsets);
        let explanation = "A record was acknowledged or read at one offset but is stored at another, and no \
                           truncation explains it. An offset must name one record for good.";
        findings.add(key, || explanation.to_owned(), example);
        return key;
    }
    let committed = loss.copy.committed_at.is_some();
    let key = |kind| blame.key(kind, facts.header.guarantee, committed);
    if loss.read_at.is_some() {
        let what = "Records that consumers had already been given are gone.";
        findings.add(key(Kind::LostRead), || explain(facts, what, record.partition, blame), example);
    }
    if loss.acknowledged {
        // Under the other guarantees, one finding can hold both committed records and others.
        let none_committed =
            facts.header.guarantee == Guarantee::Committed && blame.permits(Guarantee::Committed, committed);
        let what = if none_committed {
            "Records that were acknowledged under acks=1, and not yet committed, are gone."
        } else {
            "Acknowledged records are gone."
        };
        findings.add(key(Kind::LostWrite), || explain(facts, what, record.partition, blame), example);
    }
    key(if loss.acknowledged { Kind::LostWrite } else { Kind::LostRead })
}

fn example(facts: &Facts, loss: &Loss) -> Example {
    Example {
        partition: Some(loss.copy.record.partition),
        offset: loss.copy.offset,
        value: Some(loss.copy.record.value),
        detail: story(facts, loss),
        ..Example::default()
    }
}

fn story(facts: &Facts, loss: &Loss) -> String {
    let record = loss.copy.record;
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
        Some(successor) => format!("its offset now holds record {}", facts.records[successor].value),
        None => "the final log does not have it there".to_owned(),
    };
    let elsewhere = if record.final_copies > 0 { ", and it survives at another offset" } else { "" };
    format!("{}; {now}{elsewhere}", parts.join(", "))
}

/// Records that an acks=0 producer let go of, that nobody read and that are not in the final log.
fn report_never_sent(facts: &Facts, findings: &mut Findings, counts: &mut Counts) {
    for (id, record) in facts.records.iter() {
        if record.acks() != Some(Acks::None) || !record.handed_over || record.final_copies > 0 {
            continue;
        }
        let log = &facts.partitions[&record.partition].log;
        if log.final_log().is_none()
            || retention_may_have_taken(facts, log, None)
            || was_compacted(facts, id, None)
        {
            continue;
        }
        counts.by_acks.entry(Acks::None).or_default().missing += 1;
        if !record.consumed {
            findings.add(
                Key { kind: Kind::LostWrite, cause: Some(Cause::NeverSent), permitted: true },
                || {
                    explain(
                        facts,
                        "Records sent with acks=0 are missing.",
                        record.partition,
                        &Blame::NEVER_SENT,
                    )
                },
                || Example {
                    partition: Some(record.partition),
                    value: Some(record.value),
                    detail: format!("sent at {}", time(record.sent_at)),
                    ..Example::default()
                },
            );
        }
    }
}
