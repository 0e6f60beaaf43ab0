//! One partition's records at a producer, from being queued until they are settled.

use std::collections::VecDeque;

use highwater_history::{NodeId, Partition, Value};
use highwater_wire::batch::HEADER_BYTES;

use crate::clients::settings::Settings;
use crate::timeline::{NEVER, Nanos};

/// About what a record adds to a batch, besides its payload.
pub const RECORD_OVERHEAD: usize = 10;
/// A broker remembers only this many batches of an idempotent producer.
const MAX_NUMBERED_IN_FLIGHT: usize = 5;

pub struct Record {
    /// Its place in the order of sending, which a retry goes back to.
    pub serial: u64,
    pub value: Value,
    pub key: Option<Box<[u8]>>,
    pub payload: Box<[u8]>,
    pub tombstone: bool,
    pub queued_at: Nanos,
    pub retries: u32,
    pub retry_at: Nanos,
}

pub struct Batch {
    pub partition: Partition,
    pub records: Vec<Record>,
    /// Set only by an idempotent producer.
    pub sequence: Option<i32>,
}

#[derive(Default)]
pub struct Queue {
    /// Those in no batch, oldest first.
    records: VecDeque<Record>,
    bytes: usize,
    /// Batches with a sequence number, to be sent again unchanged, oldest first.
    retries: VecDeque<Batch>,
    /// The sequence of each numbered batch in flight, and the broker that has them.
    in_flight: Vec<i32>,
    in_flight_to: Option<NodeId>,
    next_sequence: i32,
}

impl Record {
    fn size(&self) -> usize {
        self.payload.len() + RECORD_OVERHEAD
    }

    pub fn deadline(&self, settings: &Settings) -> Nanos {
        self.queued_at.saturating_add(settings.message_timeout)
    }
}

impl Queue {
    pub fn insert(&mut self, record: Record) {
        self.bytes += record.size();
        self.records.insert(self.records.partition_point(|queued| queued.serial < record.serial), record);
    }

    pub fn pop_if(&mut self, test: impl FnOnce(&Record) -> bool) -> Option<Record> {
        self.records.pop_front_if(|record| test(record)).inspect(|record| self.bytes -= record.size())
    }

    pub fn oldest(&self) -> Option<&Record> {
        self.retries.front().map(|batch| &batch.records[0]).or(self.records.front())
    }

    /// When the next batch may leave.
    pub fn ready_at(&self, settings: &Settings) -> Nanos {
        let Some(oldest) = self.oldest() else { return NEVER };
        let full = self.records.len() >= settings.batch_records || self.bytes >= settings.batch_bytes;
        oldest.retry_at.max(oldest.queued_at + if full { 0 } else { settings.linger })
    }

    /// Batches with a sequence number go to one broker at a time, and a retry is sent alone.
    pub fn may_send_to(&self, node: NodeId) -> bool {
        let has_room = self.retries.is_empty() && self.in_flight.len() < MAX_NUMBERED_IN_FLIGHT;
        self.in_flight.is_empty() || (has_room && self.in_flight_to == Some(node))
    }

    pub fn take_batch(
        &mut self,
        partition: Partition,
        node: NodeId,
        now: Nanos,
        settings: &Settings,
    ) -> Batch {
        let batch = self.retries.pop_front().unwrap_or_else(|| {
            let records = self.take_records(now, settings);
            let sequence = settings.idempotent.then_some(self.next_sequence);
            self.next_sequence += sequence.map_or(0, |_| records.len() as i32);
            Batch { partition, records, sequence }
        });
        self.in_flight.extend(batch.sequence);
        self.in_flight_to = Some(node);
        batch
    }

    /// The batch is no longer in flight.
    pub fn remove_in_flight(&mut self, batch: &Batch) {
        self.in_flight.retain(|sequence| Some(*sequence) != batch.sequence);
    }

    pub fn has_earlier(&self, batch: &Batch) -> bool {
        let unsettled =
            self.retries.iter().filter_map(|other| other.sequence).chain(self.in_flight.iter().copied());
        unsettled.min().is_some_and(|earliest| Some(earliest) < batch.sequence)
    }

    pub fn retry_whole(&mut self, batch: Batch) {
        self.retries.insert(self.retries.partition_point(|other| other.sequence < batch.sequence), batch);
    }

    pub fn into_records(self) -> impl Iterator<Item = Record> {
        self.retries.into_iter().flat_map(|batch| batch.records).chain(self.records)
    }

    fn take_records(&mut self, now: Nanos, settings: &Settings) -> Vec<Record> {
        let limit = settings.batch_bytes.min(settings.max_message_bytes);
        let (mut records, mut bytes) = (Vec::new(), HEADER_BYTES);
        while records.len() < settings.batch_records
            && let Some(record) = self
                .pop_if(|next| records.is_empty() || (next.retry_at <= now && bytes + next.size() <= limit))
        {
            bytes += record.size();
            records.push(record);
        }
        records
    }
}
