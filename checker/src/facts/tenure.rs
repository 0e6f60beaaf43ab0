//! What follows from one process leading one epoch without a break.
//!
//! Only within such a tenure is a log append-only and its high watermark monotonic. Two answers in the same
//! epoch bracket one. A record sent after the first answer, and acknowledged or served by that broker before the
//! second was asked for, therefore sits in the very log that the second answer describes. If the high watermark
//! is above it, it is committed. If a consumer was given it and the high watermark is not, the broker has
//! contradicted itself.
//!
//! The high watermark in the fetch response itself proves nothing: Kafka samples it before it reads.

use std::collections::{BTreeMap, VecDeque};

use highwater_history::{Entry, Epoch, Event, NodeId, Offset, Partition, Position, Stamp};

use super::records::{Record, RecordId, Records};
use crate::cluster::faults::Faults;

/// A broker served a record and later put the high watermark at or below it.
pub struct Contradiction {
    pub record: RecordId,
    pub offset: Offset,
    pub node: NodeId,
    pub answer: Position,
}

#[derive(Clone, Copy)]
struct Sighting {
    at: Stamp,
    offset: Offset,
    record: RecordId,
}

struct Tenure {
    epoch: Epoch,
    first_asked: Stamp,
    first_answered: Stamp,
    acknowledged: VecDeque<Sighting>,
    served: VecDeque<Sighting>,
}

impl Tenure {
    fn covers(&self, partition: Partition, record: &Record) -> bool {
        record.was_sent_to(partition) && record.sent_at > self.first_answered
    }
}

#[derive(Default)]
pub struct Tenures {
    current: BTreeMap<(Partition, NodeId), Tenure>,
    pub contradictions: Vec<Contradiction>,
}

impl Tenures {
    /// Call this after `records` and `faults` have taken the same entry.
    pub fn push(&mut self, entry: &Entry, records: &mut Records, faults: &Faults) {
        match &entry.event {
            Event::Sent { value, broker: Some(broker), .. } => {
                let Some(record) = records.find(*value) else { return };
                let sent = &records[record];
                if let Some(offset) = sent.acknowledged_offset()
                    && let Some(tenure) = self.current.get_mut(&(sent.partition, *broker))
                    && tenure.covers(sent.partition, sent)
                {
                    tenure.acknowledged.push_back(Sighting { at: entry.t, offset, record });
                }
            }
            Event::Poll { partition, broker: Some(broker), records: served, .. } => {
                let Some(tenure) = self.current.get_mut(&(*partition, *broker)) else { return };
                for (offset, value) in served {
                    let Some(record) = records.find(*value) else { continue };
                    if tenure.covers(*partition, &records[record]) {
                        tenure.served.push_back(Sighting { at: entry.t, offset: *offset, record });
                    }
                }
            }
            Event::HighWatermarks { node, asked, marks } => {
                for mark in marks {
                    self.answer(records, faults, *node, [*asked, entry.t], *mark);
                }
            }
            _ => {}
        }
    }

    fn answer(
        &mut self,
        records: &mut Records,
        faults: &Faults,
        node: NodeId,
        [asked, answered]: [Stamp; 2],
        mark: Position,
    ) {
        let Some(epoch) = mark.epoch else { return };
        let unbroken = |tenure: &&mut Tenure| {
            tenure.epoch == epoch && faults.same_process_since(node, tenure.first_asked)
        };
        let Some(tenure) = self.current.get_mut(&(mark.partition, node)).filter(unbroken) else {
            let (acknowledged, served) = Default::default();
            let tenure = Tenure { epoch, first_asked: asked, first_answered: answered, acknowledged, served };
            self.current.insert((mark.partition, node), tenure);
            return;
        };
        let is_committed = |ack: &mut Sighting| ack.at < asked && ack.offset < mark.offset;
        while let Some(ack) = tenure.acknowledged.pop_front_if(is_committed) {
            records[ack.record].below_watermark_at = answered;
        }
        while let Some(Sighting { offset, record, .. }) = tenure.served.pop_front_if(|read| read.at < asked) {
            if offset >= mark.offset {
                self.contradictions.push(Contradiction { record, offset, node, answer: mark });
            }
        }
    }
}
