//! `corrupt-record`, `phantom-read`, `G1a` and `replica-divergence`: a log contains something that it should not.

use std::collections::BTreeSet;

use highwater_history::{Entry, Event, NodeId, Offset, Outcome, Partition};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::facts::log::{Replica, Stored};
use crate::facts::records::{NOWHERE, Record, RecordId};
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Example, Kind};

const CORRUPT: &str = "A reader was given bytes that no producer wrote.";
const INHERITED: &str = "A recreated topic holds records of the topic that was deleted.";
const DIVERGED: &str = "In-sync replicas hold different records below the high watermark, so what a consumer reads \
    depends on which one leads.";

#[derive(Default)]
pub struct CorruptReads(Vec<(Partition, Example)>);

impl CorruptReads {
    pub fn push(&mut self, entry: &Entry) {
        let Event::Corrupt { partition, offset, broker, problem } = &entry.event else { return };
        let from = broker.map(|node| format!(" (from broker {node})")).unwrap_or_default();
        let detail = format!("{problem}{from}");
        let example = Example::in_partition(*partition, *offset, detail);
        self.0.push((*partition, example));
    }
}

pub fn find(facts: &RunFacts, corrupt_reads: CorruptReads, judge: &mut Judge) {
    for (partition, example) in corrupt_reads.0 {
        judge.report(Anomaly::new(Kind::CorruptRecord, CORRUPT, partition, Subject::Reports), || example);
    }
    // Every copy is looked up, and this compact list fits the CPU cache far better than the records do.
    let destination =
        |record: &Record| if record.outcome == Outcome::Failed { NOWHERE } else { record.partition };
    let destinations: Vec<Partition> = facts.records.iter().map(|(_, record)| destination(record)).collect();
    for (partition, log) in &facts.logs {
        let is_unexpected = |(_, id): &(Offset, RecordId)| destinations[id.0 as usize] != *partition;
        for (offset, id) in log.copies().filter(is_unexpected).collect::<BTreeSet<_>>() {
            report_unexpected(facts, judge, *partition, offset, id);
        }
        if let Some(leader) = log.final_log() {
            for (node, replica) in log.replicas.iter().filter(|(node, _)| **node != leader.0) {
                report_divergence(facts, judge, *partition, leader, (*node, replica));
            }
        }
    }
}

fn report_unexpected(
    facts: &RunFacts,
    judge: &mut Judge,
    partition: Partition,
    offset: Offset,
    id: RecordId,
) {
    let record = &facts.records[id];
    if facts.cluster.later_partitions.succeeds(partition, record.partition) {
        let detail = format!(
            "sent at {} to partition {}, of the deleted topic",
            time(record.sent_at),
            record.partition
        );
        let anomaly = Anomaly::new(Kind::PhantomRead, INHERITED, partition, Subject::Inherited(id));
        judge.report(anomaly.of_copy(id), || Example::at(partition, offset, record.value, detail));
        return;
    }
    let phantom = "A partition holds records that no producer had sent to it.";
    let (kind, explanation, detail) = if record.producer.is_none() {
        (Kind::PhantomRead, phantom, "never sent".to_owned())
    } else if record.partition != partition {
        (Kind::PhantomRead, phantom, format!("sent to partition {}", record.partition))
    } else {
        (
            Kind::AbortedRead,
            "A partition holds records whose send had definitely failed.",
            "its send failed".to_owned(),
        )
    };
    judge.report(Anomaly::new(kind, explanation, partition, Subject::Reports).of_copy(id), || {
        Example::at(partition, offset, record.value, detail)
    });
}

fn report_divergence(
    facts: &RunFacts,
    judge: &mut Judge,
    partition: Partition,
    (leader, leaders): (NodeId, &Replica),
    (follower, followers): (NodeId, &Replica),
) {
    let (Some(ours), Some(theirs)) = (&leaders.offsets, &followers.offsets) else { return };
    // An in-sync follower must have everything that the leader has committed, except what it may have deleted.
    let is_in_sync =
        facts.cluster.leadership(partition).latest().is_none_or(|state| state.isr.contains(&follower));
    let start = if is_in_sync && !facts.cluster.settings.may_delete {
        ours.start
    } else {
        ours.start.max(theirs.start)
    };
    let shared = start..if is_in_sync { ours.end } else { ours.end.min(theirs.end) };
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
        // Each replica compacts its log on its own schedule.
        let is_compacted =
            || ours.xor(theirs).is_some_and(|stored| facts.may_be_compacted(stored.record, offset));
        if ours != theirs && shared.contains(&offset) && !is_compacted() {
            let detail = || {
                format!("leader {leader} has {}, broker {follower} has {}", describe(ours), describe(theirs))
            };
            let of_one =
                ours.xor(theirs).map(|stored| Subject::OnReplica { node: follower, record: stored.record });
            judge.report(
                Anomaly::new(
                    Kind::ReplicaDivergence,
                    DIVERGED,
                    partition,
                    of_one.unwrap_or(Subject::Brokers),
                ),
                || Example::in_partition(partition, Some(offset), detail()),
            );
        }
    }
}
