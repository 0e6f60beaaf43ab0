//! `corrupt-record`, `phantom-read`, `G1a` and `replica-divergence`: a log holds what it should not.

use std::collections::BTreeSet;

use highwater_history::{Entry, Event, NodeId, Offset, Outcome, Partition};

use crate::facts::Facts;
use crate::facts::log::{Replica, Stored};
use crate::facts::records::{NOWHERE, Record, RecordId};
use crate::findings::{Findings, Key};
use crate::{Example, Kind};

pub fn push(entry: &Entry, findings: &mut Findings) {
    let Event::Corrupt { partition, offset, broker, problem } = &entry.event else { return };
    let from = broker.map(|node| format!(" (from broker {node})")).unwrap_or_default();
    findings.add(
        Key::violation(Kind::CorruptRecord),
        || "A reader was given bytes that are not what any producer wrote.".to_owned(),
        || Example {
            partition: Some(*partition),
            offset: *offset,
            detail: format!("{problem}{from}"),
            ..Example::default()
        },
    );
}

pub fn judge(facts: &Facts, findings: &mut Findings) {
    // Every copy is looked up, and this fits the processor's cache far better than the records do.
    let home = |record: &Record| if record.outcome == Outcome::Failed { NOWHERE } else { record.partition };
    let homes: Vec<Partition> = facts.records.iter().map(|(_, record)| home(record)).collect();
    for (partition, known) in &facts.partitions {
        let read = known.log.reads().map(|(offset, read)| (offset, read.record));
        let stored = known.log.replicas.values().flat_map(|replica| replica.records.iter());
        let illegitimate = |(_, id): &(Offset, RecordId)| homes[id.0 as usize] != *partition;
        let copies = read.chain(stored.map(|(offset, stored)| (offset, stored.record)));
        for (offset, id) in copies.filter(illegitimate).collect::<BTreeSet<_>>() {
            report_illegitimate(facts, findings, *partition, offset, id);
        }
        if let Some(leader) = known.log.final_log() {
            for (node, replica) in known.log.replicas.iter().filter(|(node, _)| **node != leader.0) {
                report_divergence(facts, findings, *partition, leader, (*node, replica));
            }
        }
    }
}

fn report_illegitimate(
    facts: &Facts,
    findings: &mut Findings,
    partition: Partition,
    offset: Offset,
    id: RecordId,
) {
    let record = &facts.records[id];
    let phantom = "A partition holds records that no producer had sent to it.";
    let (kind, explanation, detail) = if record.producer.is_none() {
        (Kind::PhantomRead, phantom, "never sent".to_owned())
    } else if record.partition != partition {
        (Kind::PhantomRead, phantom, format!("sent to partition {}", record.partition))
    } else {
        (
            Kind::AbortedRead,
            "A partition holds records whose send had definitely failed.",
            "failed".to_owned(),
        )
    };
    findings.add(
        Key::violation(kind),
        || explanation.to_owned(),
        || Example::at(partition, offset, record.value, detail),
    );
}

fn report_divergence(
    facts: &Facts,
    findings: &mut Findings,
    partition: Partition,
    (leader, leaders): (NodeId, &Replica),
    (follower, followers): (NodeId, &Replica),
) {
    let (Some(ours), Some(theirs)) = (&leaders.offsets, &followers.offsets) else { return };
    let shared = ours.start.max(theirs.start)..ours.end.min(theirs.end);
    let describe = |stored: Option<&Stored>| match stored {
        Some(Stored { record, epoch: Some(epoch) }) => {
            format!("record {} of epoch {epoch}", facts.records[*record].value)
        }
        Some(Stored { record, epoch: None }) => format!("record {}", facts.records[*record].value),
        None => "nothing".to_owned(),
    };
    let on_leader =
        leaders.records.iter().map(|(offset, stored)| (offset, Some(stored), followers.records.get(offset)));
    let only_on_follower =
        followers.records.iter().filter(|(offset, _)| leaders.records.get(*offset).is_none());
    for (offset, ours, theirs) in
        on_leader.chain(only_on_follower.map(|(offset, stored)| (offset, None, Some(stored))))
    {
        // Each replica compacts its log in its own time.
        let is_compacted =
            || ours.xor(theirs).is_some_and(|stored| facts.may_be_compacted(stored.record, offset));
        if ours != theirs && shared.contains(&offset) && !is_compacted() {
            let detail = || {
                format!("leader {leader} has {}, broker {follower} has {}", describe(ours), describe(theirs))
            };
            findings.add(
                Key::violation(Kind::ReplicaDivergence),
                || {
                    "In-sync replicas hold different records below the high watermark, so what a consumer reads \
                     depends on which one leads."
                        .to_owned()
                },
                || Example { partition: Some(partition), offset: Some(offset), detail: detail(), ..Example::default() },
            );
        }
    }
}
