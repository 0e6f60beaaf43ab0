//! Finding a record by its timestamp. Timestamps need not rise, and a marker counts as a record, as in Kafka.

use highwater_wire::batch::Batch;

use super::Log;

#[derive(Clone, Copy)]
pub(crate) struct Stamped {
    pub offset: i64,
    pub timestamp: i64,
    pub leader_epoch: i32,
}

impl Log {
    /// The first record at or after a time. Like Kafka, this searches only the first segment that reaches that time,
    /// and so finds nothing if all such records there are below the log's start.
    pub fn first_since(&self, timestamp: i64) -> Option<Stamped> {
        let places =
            (0..self.segments.len()).filter(|place| self.segments[*place].max_timestamp >= timestamp);
        let mut matches = places.map(|place| {
            let batches =
                self.batches_in(self.bytes_of(place)).filter(|batch| batch.max_timestamp() >= timestamp);
            batches.flat_map(stamps).filter(|record| record.timestamp >= timestamp).peekable()
        });
        let mut first = matches.find_map(|mut records| records.peek().is_some().then_some(records))?;
        first.find(|record| record.offset >= self.start_offset)
    }

    /// The first record that has the largest timestamp. As in Kafka, it may be below the log's start.
    pub fn newest(&self) -> Option<Stamped> {
        let mut newest = None::<Stamped>;
        // From the end, because then few batches need to be opened. Compaction can leave a batch's maximum too high.
        for batch in Vec::from_iter(self.batches()).into_iter().rev() {
            if batch.max_timestamp() >= newest.map_or(0, |record| record.timestamp) {
                newest = stamps(batch).chain(newest).max_by_key(|record| (record.timestamp, -record.offset));
            }
        }
        newest
    }
}

fn stamps(batch: Batch<&[u8]>) -> impl Iterator<Item = Stamped> + use<> {
    let (leader_epoch, records) =
        (batch.leader_epoch(), batch.copied().records().into_iter().flatten().flatten());
    records.map(move |record| Stamped { offset: record.offset, timestamp: record.timestamp, leader_epoch })
}
