//! `duplicate` and `nonmonotonic-send`: a record is stored twice, or out of its producer's order.

use std::collections::BTreeMap;

use highwater_history::Offset;

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::permissions::Judge;
use crate::{Example, Kind};

pub fn find(facts: &RunFacts, judge: &mut Judge) {
    find_duplicates(facts, judge);
    find_reordered(facts, judge);
}

fn find_duplicates(facts: &RunFacts, judge: &mut Judge) {
    for (&partition, log) in &facts.logs {
        let mut offsets_of = BTreeMap::<_, Vec<_>>::new();
        for (offset, stored) in log.final_records() {
            if facts.records[stored.record].final_copies > 1 {
                offsets_of.entry(stored.record).or_default().push(offset);
            }
        }
        for (id, offsets) in offsets_of {
            let record = &facts.records[id];
            // Prefer two copies within one producer epoch, because a new epoch could explain the others.
            let spans_epochs =
                |pair: &&[Offset]| log.producer_epoch_starts.range(pair[0] + 1..=pair[1]).next().is_some();
            if let Some(&[first, second]) = offsets.windows(2).min_by_key(spans_epochs)
                && record.was_sent_to(partition)
            {
                let subject = Subject::Resend { record: id, overtaken_by: None, between: first..second };
                let what = "Records are in the log more than once.";
                judge.report(Anomaly::new(Kind::Duplicate, what, partition, subject), || {
                    Example::at(partition, second, record.value, format!("also at offset {first}"))
                });
            }
        }
    }
}

fn find_reordered(facts: &RunFacts, judge: &mut Judge) {
    let mut last = BTreeMap::new();
    for (id, record) in facts.records.iter() {
        let Some(offset) = record.acknowledged_offset() else { continue };
        let Some((earlier, earlier_offset)) = last.insert(record.stream(), (id, offset)) else { continue };
        if offset > earlier_offset {
            continue;
        }
        // Outside the range of the final read, an unobserved truncation would look the same.
        let was_read = facts.logs[&record.partition].final_start().is_some_and(|start| start <= offset);
        if was_read
            || judge.loss_of(earlier, Some(earlier_offset)).or(judge.loss_of(id, Some(offset))).is_some()
        {
            let what =
                "Records are in the log in a different order from the one in which their producer sent them.";
            let subject =
                Subject::Resend { record: earlier, overtaken_by: Some(id), between: offset..earlier_offset };
            judge.report(Anomaly::new(Kind::NonmonotonicSend, what, record.partition, subject), || {
                let detail = format!(
                    "sent after record {}, which is at offset {earlier_offset}",
                    facts.records[earlier].value
                );
                Example::at(record.partition, offset, record.value, detail)
            });
        }
    }
}
