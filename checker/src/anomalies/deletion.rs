//! `early-deletion`: the log start offset has moved past records that should still be there.

use std::collections::BTreeMap;

use highwater_history::{Entry, Event, NodeId, Offset, Partition};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::facts::cleanup::Deletion;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Counts, Example, Kind};

const EARLY: &str = "Records were deleted although they were within retention.ms and retention.bytes, and no \
    DeleteRecords request covered them.";

#[derive(Default)]
pub struct Deletions {
    /// Each log start offset that looked too high when first seen, with the broker that reported it. It is judged again
    /// at the end, because the settings change that allows it may be seen later.
    suspect: BTreeMap<(Partition, Offset), (Deletion, NodeId)>,
}

impl Deletions {
    pub fn push(&mut self, facts: &RunFacts, entry: &Entry) {
        let mut check = |node: NodeId, partition: Partition, start: Offset| {
            let deletion = facts.deletion(partition, start, entry.t);
            if let Some(deletion) = deletion.filter(|it| !it.is_allowed(facts)) {
                self.suspect.entry((partition, start)).or_insert((deletion, node));
            }
        };
        match &entry.event {
            Event::LogStarts { node, starts, .. } => {
                starts.iter().for_each(|it| check(*node, it.partition, it.offset))
            }
            Event::FinalReadDone { node, partition, start, .. } => check(*node, *partition, *start),
            _ => {}
        }
    }

    /// Returns why the run is inconclusive, if it is.
    pub fn find(&self, facts: &RunFacts, judge: &mut Judge, counts: &mut Counts) -> Option<String> {
        for (&(partition, start), (deletion, node)) in &self.suspect {
            let took_own_records =
                facts.cleanup.first_acknowledged(partition).is_some_and(|first| first < start);
            if took_own_records && !deletion.is_allowed(facts) {
                let detail =
                    format!("broker {node} reported this log start offset at {}", time(deletion.seen_at));
                judge.report(
                    Anomaly::new(Kind::EarlyDeletion, EARLY, partition, Subject::Deletion(*deletion)),
                    || Example::in_partition(partition, Some(start), detail),
                );
            }
        }
        count_removed(facts, counts)
    }
}

fn count_removed(facts: &RunFacts, counts: &mut Counts) -> Option<String> {
    let (settings, mut unjudged) = (&facts.cluster.settings, 0);
    let may_remove = settings.may_delete || settings.may_compact;
    for (id, record) in facts.records.iter().filter(|(_, record)| may_remove && record.final_copies == 0) {
        let Some(offset) = record.acknowledged_offset() else { continue };
        match facts.logs[&record.partition].final_start() {
            Some(start) if offset < start => counts.deleted += 1,
            Some(_) if facts.lacks_keys(record.partition) => unjudged += 1,
            Some(_) => counts.compacted += u64::from(facts.may_be_compacted(id, offset)),
            None => {}
        }
    }
    (unjudged > 0).then(|| {
        format!("compaction was turned on during the run, so {unjudged} missing records may have been either compacted \
            or lost")
    })
}
