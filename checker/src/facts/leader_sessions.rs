//! Leader sessions: periods in which one process leads one epoch without interruption.
//!
//! Only within a session is a log append-only and its high watermark monotonic. Two probe responses with the same epoch
//! show that the session lasted from one to the other. Take a record that was sent after the first response, and that
//! this broker acknowledged or served before the second probe was sent. If the second high watermark is above the
//! record, it is committed. If it is not, and a consumer was given the record, the broker has contradicted itself.
//!
//! The high watermark in the fetch response itself proves nothing: Kafka samples it before it reads.

use std::collections::{BTreeMap, VecDeque};

use highwater_history::{Entry, Epoch, Event, NodeId, Offset, Partition, Position, Stamp};

use super::records::{Record, RecordId, Records};
use crate::cluster::faults::Faults;

/// A broker served a record, and later reported a high watermark at or below its offset.
pub struct Contradiction {
    pub record: RecordId,
    pub offset: Offset,
    pub node: NodeId,
    pub answer: Position,
}

#[derive(Clone, Copy)]
struct SeenRecord {
    at: Stamp,
    offset: Offset,
    record: RecordId,
}

struct LeaderSession {
    epoch: Epoch,
    first_asked: Stamp,
    first_answered: Stamp,
    acknowledged: VecDeque<SeenRecord>,
    served: VecDeque<SeenRecord>,
}

impl LeaderSession {
    fn covers(&self, partition: Partition, record: &Record) -> bool {
        record.was_sent_to(partition) && record.sent_at > self.first_answered
    }
}

#[derive(Default)]
pub struct LeaderSessions {
    current: BTreeMap<(Partition, NodeId), LeaderSession>,
    pub contradictions: Vec<Contradiction>,
}

impl LeaderSessions {
    /// Call this after `records` and `faults` have taken the same entry.
    pub fn push(&mut self, entry: &Entry, records: &mut Records, faults: &Faults) {
        match &entry.event {
            Event::Sent { value, broker: Some(broker), .. } => {
                let Some(record) = records.find(*value) else { return };
                let sent = &records[record];
                if let Some(offset) = sent.acknowledged_offset()
                    && let Some(session) = self.current.get_mut(&(sent.partition, *broker))
                    && session.covers(sent.partition, sent)
                {
                    session.acknowledged.push_back(SeenRecord { at: entry.t, offset, record });
                }
            }
            Event::Poll { partition, broker: Some(broker), records: served, .. } => {
                let Some(session) = self.current.get_mut(&(*partition, *broker)) else { return };
                for (offset, value) in served {
                    let Some(record) = records.find(*value) else { continue };
                    if session.covers(*partition, &records[record]) {
                        session.served.push_back(SeenRecord { at: entry.t, offset: *offset, record });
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
        let unbroken = |session: &&mut LeaderSession| {
            session.epoch == epoch && faults.same_process_since(node, session.first_asked)
        };
        let Some(session) = self.current.get_mut(&(mark.partition, node)).filter(unbroken) else {
            let (acknowledged, served) = Default::default();
            let session =
                LeaderSession { epoch, first_asked: asked, first_answered: answered, acknowledged, served };
            self.current.insert((mark.partition, node), session);
            return;
        };
        let is_committed = |ack: &mut SeenRecord| ack.at < asked && ack.offset < mark.offset;
        while let Some(ack) = session.acknowledged.pop_front_if(is_committed) {
            records[ack.record].below_watermark_at = answered;
        }
        while let Some(SeenRecord { offset, record, .. }) =
            session.served.pop_front_if(|read| read.at < asked)
        {
            if offset >= mark.offset {
                self.contradictions.push(Contradiction { record, offset, node, answer: mark });
            }
        }
    }
}
