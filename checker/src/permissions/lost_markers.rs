//! Which truncations of the run's own partitions may have removed part of a transaction.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Offset, Partition};

use super::Judge;
use super::truncations::{Truncation, most_lenient};
use crate::facts::RunFacts;
use crate::facts::markers::TxnOutcome;
use crate::facts::records::NEVER;

/// The highest offsets that a transaction's records, and its marker, may have had in one partition.
type Extent = (Offset, Offset);

/// By transaction and partition.
#[derive(Default)]
pub struct TransactionExtents(OnceCell<BTreeMap<(usize, Partition), Extent>>);

impl TransactionExtents {
    fn all(&self, facts: &RunFacts) -> &BTreeMap<(usize, Partition), Extent> {
        self.0.get_or_init(|| {
            let mut all = BTreeMap::<_, Extent>::new();
            for (index, transaction) in facts.transactions.all.iter().enumerate() {
                for &id in &transaction.records {
                    let record = &facts.records[id];
                    let stored = facts.markers.stored.get(&id).map(|stored| stored.offset);
                    let marker = stored.and_then(|offset| facts.markers.after(record.partition, offset));
                    let offset = stored.max(record.acknowledged_offset()).unwrap_or(Offset::MAX);
                    let (records, markers) = all.entry((index, record.partition)).or_default();
                    (*records, *markers) =
                        (offset.max(*records), marker.map_or(Offset::MAX, |it| it.offset).max(*markers));
                }
            }
            all
        })
    }
}

impl<'a> Judge<'a> {
    /// The truncations that may have removed a record or a marker of this transaction.
    pub(super) fn affecting(&self, index: usize) -> impl Iterator<Item = &Truncation<'a>> {
        let partitions =
            self.extents.all(self.facts).range((index, Partition::MIN)..=(index, Partition::MAX));
        partitions.flat_map(move |((_, partition), _)| self.affecting_in(index, *partition))
    }

    /// The same, for one of its partitions.
    pub(super) fn affecting_in(
        &self,
        index: usize,
        partition: Partition,
    ) -> impl Iterator<Item = &Truncation<'a>> {
        let (facts, transaction) = (self.facts, &self.facts.transactions.all[index]);
        let (records, markers) = self.extents.all(facts)[&(index, partition)];
        // If an EndTxn was acknowledged, any marker from before that call was written for a late request.
        let marked_from =
            transaction.ending.filter(|_| transaction.ended != NEVER).map_or(transaction.began, |(at, _)| at);
        self.truncations.after(partition, transaction.began).filter(move |it| {
            let is_reached =
                it.offsets.start <= records || (it.offsets.start <= markers && marked_from < it.ended_at);
            is_reached && it.may_have_removed(facts, transaction.began, facts.markers.settled_at(index))
        })
    }

    /// A truncation affects only its own partition, so each partition whose records have this outcome needs its own.
    pub(super) fn affecting_each(&self, index: usize, outcome: TxnOutcome) -> Option<&Truncation<'a>> {
        let facts = self.facts;
        let records = facts.transactions.all[index]
            .records
            .iter()
            .filter(|id| facts.markers.has_outcome(**id, outcome));
        let partitions = BTreeSet::from_iter(records.map(|id| facts.records[*id].partition));
        let each = partitions.into_iter().map(|partition| most_lenient(self.affecting_in(index, partition)));
        each.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|it| it.explanation.by_design)
    }
}
