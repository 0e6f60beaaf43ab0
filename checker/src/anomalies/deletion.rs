//! `early-deletion`: a log starts above records that nothing allows to be removed.

use std::collections::BTreeMap;

use highwater_history::{Entry, Event, NodeId, Offset, Partition, Stamp};

use super::Anomaly;
use super::loss::Losses;
use crate::facts::Facts;
use crate::findings::{Findings, time};
use crate::{Counts, Example, Kind};

#[derive(Default)]
pub struct Deletions {
    /// When each start that was too high was first seen, and on whom.
    early: BTreeMap<(Partition, Offset), (Stamp, NodeId)>,
}

impl Deletions {
    pub fn push(&mut self, facts: &Facts, entry: &Entry) {
        let mut check = |node: NodeId, partition: Partition, start: Offset| {
            if facts.cleanup.rules(partition).is_some()
                && !facts.cleanup.allows_start(&facts.records, partition, start, entry.t)
            {
                self.early.entry((partition, start)).or_insert((entry.t, node));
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

    pub fn judge(&self, facts: &Facts, losses: &Losses, findings: &mut Findings, counts: &mut Counts) {
        for (&(partition, start), (at, node)) in &self.early {
            let anomaly = Anomaly {
                kind: Kind::EarlyDeletion,
                what: "Records were deleted that were within retention.ms and retention.bytes, and that no DeleteRecords named.",
                example: Example {
                    partition: Some(partition),
                    offset: Some(start),
                    detail: format!("broker {node} said at {} that the log starts there", time(*at)),
                    ..Example::default()
                },
            };
            losses.report_as_lost_state_or_defect(findings, [partition], &[], anomaly);
        }
        let missing = facts
            .records
            .iter()
            .filter(|(_, record)| facts.header.topic.retention && record.final_copies == 0);
        for (id, record) in missing {
            let Some(offset) = record.acknowledged_offset() else { continue };
            match facts.partitions[&record.partition].log.final_start() {
                Some(start) if offset < start => counts.deleted += 1,
                Some(_) => counts.compacted += u64::from(facts.may_be_compacted(id, offset)),
                None => {}
            }
        }
    }
}
