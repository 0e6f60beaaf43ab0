//! Each record as its producer saw it: when it was sent, and the outcome.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use highwater_history::{Acks, ClientId, Entry, Event, NodeId, Offset, Outcome, Partition, Stamp, Value};

use super::InvalidHistory;

/// A time after every event.
pub const NEVER: Stamp = Stamp::MAX;
/// The partition of a record that nobody sent.
pub const NOWHERE: Partition = -1;

/// Records are numbered in the order in which they were sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId(pub(crate) u32);

#[derive(Clone, Copy, Debug)]
pub struct Producer {
    pub client: ClientId,
    pub acks: Acks,
    pub idempotent: bool,
}

#[derive(Debug)]
pub struct Record {
    pub value: Value,
    /// None for a value that was read but never sent.
    pub producer: Option<Producer>,
    pub partition: Partition,
    pub sent_at: Stamp,
    pub delivered_at: Stamp,
    /// When the broker that acknowledged it first reported a high watermark above it.
    pub below_watermark_at: Stamp,
    pub outcome: Outcome,
    /// Its producer reported no error. Under acks=0, that is the only confirmation there is.
    pub handed_over: bool,
    /// The offset and broker in its acknowledgement.
    offset: Offset,
    pub broker: Option<NodeId>,
    pub consumed: bool,
    /// How often the final log of its partition holds it, up to 255.
    pub final_copies: u8,
}

impl Record {
    pub fn is_acknowledged(&self) -> bool {
        self.outcome == Outcome::Ok && self.acks() != Some(Acks::None)
    }

    pub fn acknowledged_offset(&self) -> Option<Offset> {
        Some(self.offset).filter(|offset| *offset >= 0 && self.is_acknowledged())
    }

    pub fn acks(&self) -> Option<Acks> {
        self.producer.map(|producer| producer.acks)
    }

    pub fn was_sent_to(&self, partition: Partition) -> bool {
        self.producer.is_some() && self.partition == partition
    }

    pub fn client(&self) -> Option<ClientId> {
        self.producer.map(|producer| producer.client)
    }

    pub fn is_idempotent(&self) -> bool {
        self.producer.is_some_and(|producer| producer.idempotent)
    }

    /// The producer and partition, within which Kafka keeps order.
    pub fn stream(&self) -> Option<(ClientId, Partition)> {
        self.producer.map(|producer| (producer.client, self.partition))
    }
}

#[derive(Clone, Copy)]
pub struct ProducerSettings {
    pub request_timeout: Stamp,
    pub max_in_flight: Option<u32>,
    pub newest_first: bool,
}

struct ProducerState {
    producer: Producer,
    settings: ProducerSettings,
    /// The records that it queued and then reported as failed, in that order. A record is dropped from the list if a
    /// later failure was in flight for all of its lifetime, so the list is also in the order of sending.
    given_up: Vec<RecordId>,
}

const BLOCK_LENGTH: usize = 1 << 14;

/// A list that grows in blocks, so that it never needs twice its size in memory.
#[derive(Default)]
struct Blocks {
    blocks: Vec<Vec<Record>>,
    length: usize,
}

impl Blocks {
    #[inline]
    fn get(&self, index: usize) -> Option<&Record> {
        self.blocks.get(index / BLOCK_LENGTH)?.get(index % BLOCK_LENGTH)
    }

    #[inline]
    fn at(&self, id: RecordId) -> &Record {
        &self.blocks[id.0 as usize / BLOCK_LENGTH][id.0 as usize % BLOCK_LENGTH]
    }

    fn push(&mut self, record: Record) {
        if self.length.is_multiple_of(BLOCK_LENGTH) {
            self.blocks.push(Vec::with_capacity(self.length.min(BLOCK_LENGTH)));
        }
        self.blocks[self.length / BLOCK_LENGTH].push(record);
        self.length += 1;
    }
}

#[derive(Default)]
pub struct Records {
    producers: BTreeMap<ClientId, ProducerState>,
    records: Blocks,
    first_value: Value,
    /// The records that [`Self::find_by_counting`] misses. Nothing depends on its order.
    by_value: HashTable<RecordId>,
    hasher: RandomState,
    now: Stamp,
}

impl Records {
    pub fn push(&mut self, &Entry { t, ref event }: &Entry) -> Result<(), InvalidHistory> {
        match *event {
            Event::Producer { client, acks, idempotent, request_timeout_ms, max_in_flight, newest_first } => {
                let request_timeout =
                    request_timeout_ms.map_or(NEVER, |millis| millis.saturating_mul(1_000_000));
                let producer = Producer { client, acks, idempotent };
                let settings = ProducerSettings { request_timeout, max_in_flight, newest_first };
                self.producers.insert(client, ProducerState { producer, settings, given_up: Vec::new() });
            }
            Event::Send { client, partition, value, .. } => {
                let state = self.producers.get(&client).ok_or(InvalidHistory::UnknownProducer(client))?;
                if self.find(value).is_some_and(|earlier| self[earlier].producer.is_some()) {
                    return Err(InvalidHistory::ValueReused(value));
                }
                self.now = t;
                self.add(value, Some(state.producer), partition);
            }
            Event::Sent { value, outcome, offset, broker, ref error } => {
                let awaited = |id: &RecordId| self[*id].producer.is_some() && self[*id].delivered_at == NEVER;
                let id = self.find(value).filter(awaited).ok_or(InvalidHistory::NeverSent(value))?;
                let record = &mut self[id];
                record.delivered_at = t;
                record.outcome = outcome;
                record.offset = offset.unwrap_or(-1);
                record.broker = broker;
                record.handed_over = error.is_none() && outcome != Outcome::Failed;
                if error.is_some() && outcome == Outcome::Unknown {
                    self.give_up(id);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn give_up(&mut self, id: RecordId) {
        let state = self[id].client().and_then(|client| self.producers.get_mut(&client));
        if let Some(ProducerState { given_up, .. }) = state {
            given_up.truncate(given_up.partition_point(|earlier| *earlier < id));
            given_up.push(id);
        }
    }

    pub fn settings_of(&self, producer: Producer) -> ProducerSettings {
        self.producers[&producer.client].settings
    }

    /// Whether its delivery took long enough for a request to have timed out.
    pub fn may_have_timed_out(&self, record: &Record) -> bool {
        record
            .producer
            .is_some_and(|it| record.delivered_at - record.sent_at >= self.settings_of(it).request_timeout)
    }

    /// Whether its producer gave up on any record that was in flight at the same time.
    pub fn producer_gave_up_meanwhile(&self, record: &Record) -> bool {
        let Some(producer) = record.producer else { return false };
        let given_up = &self.producers[&producer.client].given_up;
        let next = given_up.get(given_up.partition_point(|id| self[*id].delivered_at < record.sent_at));
        next.is_some_and(|id| self[*id].sent_at < record.delivered_at)
    }

    #[inline]
    pub fn find(&self, value: Value) -> Option<RecordId> {
        self.find_by_counting(value).or_else(|| {
            self.by_value.find(self.hasher.hash_one(value), |id| self[*id].value == value).copied()
        })
    }

    /// The fast path: Highwater's own values count up by one with each send.
    #[inline]
    fn find_by_counting(&self, value: Value) -> Option<RecordId> {
        let id = RecordId(u32::try_from(value.wrapping_sub(self.first_value)).ok()?);
        let all_are_counted = self.by_value.is_empty() && (id.0 as usize) < self.records.length;
        (all_are_counted || self.was_sent_as(id, value)).then_some(id)
    }

    #[inline]
    fn was_sent_as(&self, id: RecordId, value: Value) -> bool {
        self.records
            .get(id.0 as usize)
            .is_some_and(|record| record.value == value && record.producer.is_some())
    }

    /// The record with this value, which is created if nobody has sent one. A correct `guess` saves a search.
    #[inline]
    pub fn intern(&mut self, value: Value, guess: impl FnOnce() -> Option<RecordId>) -> RecordId {
        self.find_by_counting(value)
            .or_else(|| guess().filter(|id| self.was_sent_as(*id, value)))
            .or_else(|| self.find(value))
            .unwrap_or_else(|| self.add(value, None, NOWHERE))
    }

    pub fn iter(&self) -> impl Iterator<Item = (RecordId, &Record)> {
        (0..).map(RecordId).zip(self.records.blocks.iter().flatten())
    }

    fn add(&mut self, value: Value, producer: Option<Producer>, partition: Partition) -> RecordId {
        let id = RecordId(u32::try_from(self.records.length).expect("a history has under 2^32 records"));
        if id.0 == 0 {
            self.first_value = value;
        }
        self.records.push(Record {
            value,
            producer,
            partition,
            sent_at: self.now,
            delivered_at: NEVER,
            below_watermark_at: NEVER,
            outcome: Outcome::Unknown,
            handed_over: false,
            offset: -1,
            broker: None,
            consumed: false,
            final_copies: 0,
        });
        if producer.is_none() || value.wrapping_sub(self.first_value) != u64::from(id.0) {
            let (records, hash) = (&self.records, |value| self.hasher.hash_one(value));
            let same_value = |other: &RecordId| records.at(*other).value == value;
            self.by_value.entry(hash(value), same_value, |other| hash(records.at(*other).value)).insert(id);
        }
        id
    }
}

impl Index<RecordId> for Records {
    type Output = Record;

    #[inline]
    fn index(&self, id: RecordId) -> &Record {
        self.records.at(id)
    }
}

impl IndexMut<RecordId> for Records {
    #[inline]
    fn index_mut(&mut self, id: RecordId) -> &mut Record {
        &mut self.records.blocks[id.0 as usize / BLOCK_LENGTH][id.0 as usize % BLOCK_LENGTH]
    }
}
