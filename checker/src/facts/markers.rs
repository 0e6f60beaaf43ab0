//! Whether each transaction's records were committed or aborted, according to the markers in the final logs.

use std::collections::BTreeMap;

use foldhash::HashMap;
use highwater_history::{Entry, Event, Offset, Partition, Stamp};

use super::clients::Clients;
use super::log::Log;
use super::records::{NEVER, RecordId, Records};
use super::transactions::Transactions;

/// What the final log says of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TxnOutcome {
    Committed,
    Aborted,
    /// No marker follows it.
    Open,
}

#[derive(Clone, Copy)]
pub struct Marker {
    pub offset: Offset,
    commit: bool,
    new_epoch: bool,
    /// When the newest record before it in the log was sent. The marker was written later.
    pub not_before: Stamp,
    /// The transaction of its producer's last record before it. The marker also ends any earlier one that had none.
    pub transaction: Option<usize>,
}

/// A record's first copy in the final log, or the place from which compaction removed it as aborted.
#[derive(Clone, Copy)]
pub struct Stored {
    pub offset: Offset,
    pub outcome: TxnOutcome,
}

/// Query it only after [`Self::close`].
#[derive(Default)]
pub struct Markers {
    /// By partition and last offset: the first offset and the producer id.
    batches: BTreeMap<(Partition, Offset), (Offset, i64)>,
    /// By partition, producer id and offset.
    markers: BTreeMap<(Partition, i64, Offset), Marker>,
    /// The commit markers that have a new producer epoch, minus those that do not.
    new_epochs: i64,
    /// Empty if the run has no transactions.
    pub stored: BTreeMap<RecordId, Stored>,
    /// For each transaction, when its coordinator had certainly written all its markers.
    settled_at: Vec<Stamp>,
    /// For each transaction, when it certainly had its markers in the run's own partitions.
    marked_by: Vec<Stamp>,
}

impl Markers {
    pub fn push(&mut self, entry: &Entry) {
        match entry.event {
            Event::FinalTxnBatch { partition, producer, first, last } => {
                self.batches.insert((partition, last), (first, producer));
            }
            Event::FinalMarker { partition, producer, offset, commit, new_epoch } => {
                let marker = Marker { offset, commit, new_epoch, not_before: 0, transaction: None };
                self.markers.insert((partition, producer, offset), marker);
            }
            _ => {}
        }
    }

    pub fn close(
        &mut self,
        records: &Records,
        logs: &BTreeMap<Partition, Log>,
        transactions: &Transactions,
        clients: &Clients,
        may_compact: bool,
    ) {
        let mut producer_ids = vec![None; transactions.all.len()];
        for (&partition, log) in logs.iter().filter(|_| !transactions.all.is_empty()) {
            // The running maximum of the send times, with the offset at which each new maximum occurs.
            let mut latest_sends = vec![(Offset::MIN, 0)];
            for (offset, stored) in log.final_records() {
                let (id, outcome) = (stored.record, self.outcome(partition, offset));
                self.stored.entry(id).or_insert(Stored { offset, outcome });
                if records[id].sent_at > latest_sends[latest_sends.len() - 1].1 {
                    latest_sends.push((offset, records[id].sent_at));
                }
                let Some((index, producer)) = transactions.of(id).zip(self.producer_at(partition, offset))
                else {
                    continue;
                };
                producer_ids[index] = Some(producer);
                let mut later = self
                    .markers
                    .range_mut((partition, producer, offset)..=(partition, producer, Offset::MAX));
                later.next().into_iter().for_each(|(_, marker)| marker.transaction = Some(index));
            }
            let all = (partition, i64::MIN, Offset::MIN)..=(partition, i64::MAX, Offset::MAX);
            for (_, marker) in self.markers.range_mut(all) {
                let before = latest_sends.partition_point(|(offset, _)| *offset < marker.offset);
                marker.not_before = latest_sends[before.saturating_sub(1)].1;
            }
        }
        // Where compaction has removed a marker's records, its producer's last batch says nothing of it.
        let commits =
            self.markers.values().filter(|it| it.commit && (it.transaction.is_some() || !may_compact));
        self.new_epochs = commits.map(|it| if it.new_epoch { 1 } else { -1 }).sum();
        self.settled_at = settling_times(records, transactions, &producer_ids);
        self.marked_by = self.marking_times(records, logs, transactions, clients);
    }

    /// A marker was certainly there once a later record had been acknowledged or read, or a read_committed consumer had
    /// been given a record of its transaction.
    fn marking_times(
        &self,
        records: &Records,
        logs: &BTreeMap<Partition, Log>,
        transactions: &Transactions,
        clients: &Clients,
    ) -> Vec<Stamp> {
        let read_at = |partition: Partition, offset, id| {
            logs[&partition].reads_at(offset).find(|read| read.record == id).map_or(NEVER, |read| read.at)
        };
        let mut seen_from = Vec::new();
        for (&partition, log) in logs.iter().filter(|_| !transactions.all.is_empty()) {
            for (offset, stored) in log.final_records() {
                let record = &records[stored.record];
                let acknowledged_at =
                    if record.acknowledged_offset() == Some(offset) { record.delivered_at } else { NEVER };
                let at = acknowledged_at.min(read_at(partition, offset, stored.record));
                // For each offset, only the earliest time at or above it matters.
                while seen_from.pop_if(|((of, _), earlier)| *of == partition && *earlier >= at).is_some() {}
                seen_from.push(((partition, offset), at));
            }
        }
        let marked_by = |&id: &RecordId| {
            let (partition, offset) = (records[id].partition, self.stored.get(&id)?.offset);
            let marker = (partition, self.after(partition, offset)?.offset);
            let later = seen_from.get(seen_from.partition_point(|(place, _)| *place < marker));
            let own = if clients.has_read_uncommitted { NEVER } else { read_at(partition, offset, id) };
            Some(later.filter(|((of, _), _)| *of == partition).map_or(own, |(_, at)| own.min(*at)))
        };
        let each = transactions
            .all
            .iter()
            .map(|it| it.records.iter().map(|id| marked_by(id).unwrap_or(NEVER)).max());
        each.map(|at| at.unwrap_or(NEVER)).collect()
    }

    pub fn marked_by(&self, transaction: usize) -> Stamp {
        self.marked_by[transaction]
    }

    /// Under transaction protocol 2, every commit starts a producer epoch. Under 1, only a loss can look like that.
    pub fn have_second_protocol(&self) -> bool {
        self.new_epochs > 0
    }

    /// A record outside any transaction counts as committed.
    pub fn outcome(&self, partition: Partition, offset: Offset) -> TxnOutcome {
        match (self.producer_at(partition, offset), self.after(partition, offset)) {
            (None, _) | (_, Some(Marker { commit: true, .. })) => TxnOutcome::Committed,
            (_, Some(_)) => TxnOutcome::Aborted,
            (_, None) => TxnOutcome::Open,
        }
    }

    /// Whether a transactional batch at or below this offset has no marker.
    pub fn is_open_at(&self, partition: Partition, offset: Offset) -> bool {
        let batches = self.batches.range((partition, Offset::MIN)..=(partition, Offset::MAX));
        let mut begun = batches.take_while(|(_, (first, _))| *first <= offset);
        begun.any(|((_, last), _)| self.after(partition, *last).is_none())
    }

    pub fn has_outcome(&self, id: RecordId, outcome: TxnOutcome) -> bool {
        self.stored.get(&id).is_some_and(|stored| stored.outcome == outcome)
    }

    /// The marker that decides the record at this offset.
    pub fn after(&self, partition: Partition, offset: Offset) -> Option<&Marker> {
        let producer = self.producer_at(partition, offset)?;
        let mut later =
            self.markers.range((partition, producer, offset)..=(partition, producer, Offset::MAX));
        later.next().map(|(_, marker)| marker)
    }

    pub fn settled_at(&self, transaction: usize) -> Stamp {
        self.settled_at[transaction]
    }

    fn producer_at(&self, partition: Partition, offset: Offset) -> Option<i64> {
        let (_, (first, producer)) =
            self.batches.range((partition, offset)..=(partition, Offset::MAX)).next()?;
        (*first <= offset).then_some(*producer)
    }
}

/// A coordinator lets a transactional id write again only once its last transaction has all its markers.
fn settling_times(
    records: &Records,
    transactions: &Transactions,
    producer_ids: &[Option<i64>],
) -> Vec<Stamp> {
    let (mut by_client, mut by_producer_id) = (HashMap::default(), HashMap::default());
    let mut times = vec![NEVER; transactions.all.len()];
    for (index, transaction) in transactions.all.iter().enumerate().rev() {
        let acknowledged =
            transaction.records.iter().map(|id| &records[*id]).filter(|it| it.is_acknowledged());
        let first_ack = acknowledged.map(|record| record.delivered_at).min().unwrap_or(NEVER);
        let of_client = by_client.entry(transaction.client).or_insert(NEVER);
        let of_producer_id = producer_ids[index].map(|id| by_producer_id.entry(id).or_insert(NEVER));
        for next_ack in of_producer_id.into_iter().chain([of_client]) {
            times[index] = times[index].min(*next_ack);
            *next_ack = first_ack.min(*next_ack);
        }
    }
    times
}
