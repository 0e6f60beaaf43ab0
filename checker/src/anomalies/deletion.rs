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

const DAY_MS: f64 = 86_400_000.0;

#[derive(Default)]
pub struct Deletions {
    /// Each log start offset that looked too high when first seen, with the broker that reported it. It is judged again
    /// at the end, because the settings change that allows it may be seen later.
    suspect: BTreeMap<(Partition, Offset), (Vec<Deletion>, NodeId)>,
}

impl Deletions {
    pub fn push(&mut self, facts: &RunFacts, entry: &Entry) {
        let mut check = |node: NodeId, partition: Partition, start: Offset| {
            let early =
                Vec::from_iter(facts.deletions(partition, start, entry.t).filter(|it| !it.is_allowed(facts)));
            if !early.is_empty() {
                self.suspect.entry((partition, start)).or_insert((early, node));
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
        for (&(partition, start), (deletions, node)) in &self.suspect {
            let took_own_records =
                facts.cleanup.first_acknowledged(partition).is_some_and(|first| first < start);
            if took_own_records && let Some(deletion) = deletions.iter().find(|it| !it.is_allowed(facts)) {
                let (seen_at, stamped) = (time(deletion.seen_at), describe_stamp(facts, deletion));
                let detail = format!("broker {node} reported this log start offset at {seen_at}{stamped}");
                judge.report(
                    Anomaly::new(Kind::EarlyDeletion, EARLY, partition, Subject::Deletion(*deletion)),
                    || Example::in_partition(partition, Some(start), detail),
                );
            }
        }
        count_removed(facts, counts)
    }
}

/// Empty unless the record that went too early had a timestamp of its own.
fn describe_stamp(facts: &RunFacts, deletion: &Deletion) -> String {
    let Some(sent_at) = deletion.newest_sent_at.filter(|_| deletion.ahead_ms != 0) else {
        return String::new();
    };
    let days = |millis: u64| format!("{:.1} days", millis as f64 / DAY_MS);
    let (distance, way) =
        (days(deletion.ahead_ms.unsigned_abs()), if deletion.ahead_ms < 0 { "ago" } else { "ahead" });
    let limit = facts.cluster.settings_of(deletion.partition, sent_at, deletion.seen_at).retention_ms;
    let limit = limit.map_or("unlimited".to_owned(), |millis| format!("{millis} ({})", days(millis)));
    format!(
        "; the record at offset {} was stamped {distance} {way}, and retention.ms was {limit}",
        deletion.start - 1
    )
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
