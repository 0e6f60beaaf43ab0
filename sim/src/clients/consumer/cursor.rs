//! A consumer's position in one partition, and how each response moves it.

use bytes::Bytes;
use highwater_history::{Epoch, NodeId, Offset, Partition};
use highwater_interfaces::{Consumed, ConsumerReport};
use highwater_wire::batch::{Batch, Marker, batches};
use highwater_wire::protocol::messages::fetch_response::AbortedTransaction;

use crate::clients::metadata::{Leader, Metadata};
use crate::timeline::Nanos;

/// What a partition has to ask its leader next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Need {
    /// Nothing: the partition is another member's.
    Nothing,
    /// Where the log starts.
    #[default]
    Start,
    /// Whether the log still reaches the position, after a change of leader epoch.
    Validation,
    Records,
}

#[derive(Default)]
pub struct Cursor {
    pub partition: Partition,
    pub need: Need,
    pub leader: Leader,
    /// The follower that the leader has told it to fetch from.
    pub follower: Option<NodeId>,
    pub offset: Offset,
    /// The leader epoch of the record before `offset`, if that is known.
    pub epoch: Option<Epoch>,
    pub fetch_bytes: i32,
    /// The request whose answer it waits for. Any other answer is out of date.
    pub awaited: Option<u64>,
    pub retry_at: Nanos,
    metadata_answers: u64,
    /// The aborted transactions in the response that is being read, in order of first offset.
    pub aborted: Vec<AbortedTransaction>,
}

impl Cursor {
    pub fn new(partition: Partition, fetch_bytes: i32) -> Self {
        Self { partition, fetch_bytes, ..Self::default() }
    }

    pub fn follow(&mut self, metadata: &Metadata) {
        if std::mem::replace(&mut self.metadata_answers, metadata.answers) == metadata.answers {
            return;
        }
        let leader = metadata.leader(self.partition);
        if leader != self.leader {
            if leader.epoch > self.leader.epoch && self.need == Need::Records && self.epoch.is_some() {
                self.need = Need::Validation;
            }
            (self.leader, self.follower, self.awaited, self.retry_at) = (leader, None, None, 0);
        } else if self.need == Need::Validation {
            self.retry_at = 0;
        }
    }

    /// The broker to send the next request to.
    pub fn source(&self) -> Option<NodeId> {
        match self.need {
            Need::Nothing => None,
            Need::Records => self.follower.or(self.leader.node),
            Need::Start | Need::Validation => self.leader.node,
        }
    }

    /// `auto.offset.reset=earliest`.
    pub fn reset(&mut self) {
        (self.need, self.epoch) = (Need::Start, None);
    }

    pub fn start_at(&mut self, offset: Offset) {
        (self.need, self.offset) = (Need::Records, offset);
    }

    /// The leader says that `epoch`, its latest one up to the cursor's, ends at `end`.
    pub fn validate(&mut self, epoch: Epoch, end: Offset) {
        if epoch < 0 || end < 0 {
            return self.reset();
        }
        if end < self.offset {
            (self.offset, self.epoch) = (end, Some(epoch));
        }
        self.need = Need::Records;
    }

    /// Hands on the records at and after the position. False if the data could not be read.
    pub fn read(
        &mut self,
        data: Bytes,
        broker: NodeId,
        check_crcs: bool,
        tell: &impl Fn(ConsumerReport),
    ) -> bool {
        let (mut batches, mut whole) = (batches(data), false);
        for batch in &mut batches {
            let read = batch.map_err(|error| error.to_string());
            if let Err(problem) = read.and_then(|batch| self.read_batch(&batch, broker, check_crcs, tell)) {
                tell(ConsumerReport::Corrupt { partition: Some(self.partition), problem });
                return false;
            }
            whole = true;
        }
        if !whole && !batches.rest().is_empty() {
            // The next batch is larger than the limit.
            self.fetch_bytes = self.fetch_bytes.saturating_mul(2);
        }
        true
    }

    fn read_batch(
        &mut self,
        batch: &Batch,
        broker: NodeId,
        check_crcs: bool,
        tell: &impl Fn(ConsumerReport),
    ) -> Result<(), String> {
        let (from, epoch) = (self.offset, Some(batch.leader_epoch()));
        let has_begun = |it: &AbortedTransaction| {
            it.producer_id.0 == batch.producer_id() && it.first_offset <= batch.last_offset()
        };
        let is_aborted = batch.is_transactional() && self.aborted.iter().any(has_begun);
        if is_aborted && Marker::of(batch).is_some_and(|marker| !marker.commit) {
            self.aborted.retain(|it| !has_begun(it));
        }
        if batch.next_offset() <= from {
            return Ok(());
        }
        // Advance even past a damaged batch, so that it is reported only once.
        (self.offset, self.epoch) = (batch.next_offset(), epoch);
        if check_crcs && !batch.crc_is_valid() {
            return Err(format!("the batch at offset {} failed its CRC check", batch.base_offset()));
        }
        for record in batch.records().map_err(|error| error.to_string())? {
            let record = record.map_err(|error| error.to_string())?;
            if record.offset >= from && !batch.is_control() && !is_aborted {
                let (partition, offset, payload) =
                    (self.partition, record.offset, record.value.or(record.header).unwrap_or_default());
                tell(ConsumerReport::Record(Consumed {
                    partition,
                    offset,
                    broker: Some(broker),
                    epoch,
                    payload,
                }));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use highwater_wire::batch::BatchBuilder;

    use super::*;

    fn batch_at(offset: Offset) -> Vec<u8> {
        let mut builder = BatchBuilder::new(0).at(offset, 4);
        builder.push(None, Some(b"first"));
        builder.push(None, Some(b"second"));
        builder.finish().into_bytes().to_vec()
    }

    fn read(cursor: &mut Cursor, data: Vec<u8>) -> Vec<ConsumerReport> {
        let reports = RefCell::new(Vec::new());
        cursor.read(data.into(), 1, true, &|report| reports.borrow_mut().push(report));
        reports.into_inner()
    }

    #[test]
    fn records_before_the_position_are_skipped() {
        let mut cursor = Cursor::new(0, 100);
        cursor.start_at(11);
        let reports = read(&mut cursor, batch_at(10));
        assert!(matches!(
            &reports[..],
            [ConsumerReport::Record(Consumed { offset: 11, epoch: Some(4), .. })]
        ));
        assert_eq!(cursor.offset, 12);
    }

    #[test]
    fn a_damaged_batch_is_reported_and_not_consumed() {
        let mut data = batch_at(0);
        let in_payload = data.len() - 3;
        data[in_payload] ^= 1;
        assert!(matches!(&read(&mut Cursor::new(0, 100), data)[..], [ConsumerReport::Corrupt { .. }]));
    }

    #[test]
    fn a_batch_that_does_not_fit_doubles_the_fetch_size() {
        let mut cursor = Cursor::new(0, 70);
        assert_eq!(read(&mut cursor, batch_at(0)[..70].to_vec()), []);
        assert_eq!((cursor.offset, cursor.fetch_bytes), (0, 140));
    }
}
