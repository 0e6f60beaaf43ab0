//! A replica serves consumers only what is committed, so what it has served must be in the final log.

use std::collections::BTreeMap;

use highwater_history::{Entry, Event, NodeId, Offset, Partition, Stamp, Value};

use super::watermark::EXPLANATION;
use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::findings::time;
use crate::permissions::Judge;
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

    pub fn find(self, facts: &RunFacts, judge: &mut Judge) {
        for ((partition, offset, value), (node, at)) in self.0 {
            let Some((_, log)) = facts.logs[&partition].final_log() else { continue };
            let Some(stored) = log.records.get(offset).map(|stored| facts.records[stored.record].value)
            else {
                continue;
            };
            if stored == value {
                continue;
            }
            let record = facts.records.find(value);
            let subject = Subject::ReplicaRead { record, offset, at };
            let anomaly = Anomaly::new(Kind::AboveHighWatermark, EXPLANATION, partition, subject);
            judge.report(Anomaly { copy_of: record, ..anomaly }, || {
                let proof = format!(
                    "broker {node} served it at {}, but the final log has value {stored} there",
                    time(at)
                );
                Example::at(partition, offset, value, proof)
            });
        }
    }
}
