//! A replica serves consumers only what is committed, so what it has served must be in the final log.

use std::collections::BTreeMap;

use highwater_history::{Entry, Epoch, Event, NodeId, Offset, Partition, Stamp, Value};

use super::blame::LossyElections;
use super::watermark::EXPLANATION;
use crate::facts::Facts;
use crate::facts::records::NEVER;
use crate::findings::{Findings, Key, time};
use crate::{Example, Kind};

/// Who first served each record at each offset, and when.
#[derive(Default)]
pub struct ReplicaReads(BTreeMap<(Partition, Offset, Value), (NodeId, Stamp)>);

impl ReplicaReads {
    pub fn push(&mut self, entry: &Entry) {
        let Event::ReplicaRead { node, partition, records } = &entry.event else { return };
        for (offset, value) in records {
            self.0.entry((*partition, *offset, *value)).or_insert((*node, entry.t));
        }
    }

    /// Call this after losses are judged: where committed records were lost, these may be among them.
    pub fn judge(self, facts: &Facts, lossy: &LossyElections, findings: &mut Findings) {
        if findings.has_violation(Kind::LostWrite) || findings.has_violation(Kind::LostRead) {
            return;
        }
        for ((partition, offset, value), (node, at)) in self.0 {
            let Some((_, log)) = facts.partitions[&partition].log.final_log() else { continue };
            let Some(stored) = log.records.get(offset).map(|stored| facts.records[stored.record].value)
            else {
                continue;
            };
            // After such an election, even a watermark from a checkpoint can lie above what is committed.
            if stored == value || lossy.between(partition, (-1, Epoch::MAX), NEVER).is_some() {
                continue;
            }
            let proof = format!(
                "broker {node} served it at {}, but the final log has value {stored} there, and no election \
                 can have taken a committed record",
                time(at)
            );
            findings.add(
                Key::violation(Kind::AboveHighWatermark),
                || EXPLANATION.to_owned(),
                || Example::at(partition, offset, value, proof),
            );
        }
    }
}
