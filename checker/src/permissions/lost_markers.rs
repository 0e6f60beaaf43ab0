//! Which cuts of the run's own partitions can have taken a part of a transaction.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Offset, Partition};

use super::Judge;
use super::cuts::{Cut, most_lenient};
use crate::facts::Facts;
use crate::facts::markers::Fate;
use crate::facts::records::NEVER;

/// The highest offsets that a record and that a marker can have had.
type Reach = (Offset, Offset);

/// By transaction and partition.
#[derive(Default)]
pub struct Reaches(OnceCell<BTreeMap<(usize, Partition), Reach>>);

impl Reaches {
    fn all(&self, facts: &Facts) -> &BTreeMap<(usize, Partition), Reach> {
        self.0.get_or_init(|| {
            let mut all = BTreeMap::<_, Reach>::new();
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

/// The cuts that can have taken a record or a marker of this transaction.
pub fn touching<'j, 'a>(judge: &'j Judge<'a>, index: usize) -> impl Iterator<Item = &'j Cut<'a>> {
    let partitions = judge.reaches.all(judge.facts).range((index, Partition::MIN)..=(index, Partition::MAX));
    partitions.flat_map(move |((_, partition), _)| touching_in(judge, index, *partition))
}

/// Those of one of its partitions.
pub fn touching_in<'j, 'a>(
    judge: &'j Judge<'a>,
    index: usize,
    partition: Partition,
) -> impl Iterator<Item = &'j Cut<'a>> {
    let (facts, transaction) = (judge.facts, &judge.facts.transactions.all[index]);
    let (records, markers) = judge.reaches.all(facts)[&(index, partition)];
    // Had a marker come before an end that was then acknowledged, it was a late request's.
    let marked_from =
        transaction.ending.filter(|_| transaction.ended != NEVER).map_or(transaction.began, |(at, _)| at);
    judge.cuts.after(partition, transaction.began).filter(move |cut| {
        let is_reached =
            cut.offsets.start <= records || (cut.offsets.start <= markers && marked_from < cut.over_at);
        is_reached && cut.may_have_taken(facts, transaction.began, facts.markers.settled_at(index))
    })
}

/// A cut changes no other partition's marker, so each partition where its records have this fate needs one.
pub fn touching_each<'j, 'a>(judge: &'j Judge<'a>, index: usize, fate: Fate) -> Option<&'j Cut<'a>> {
    let facts = judge.facts;
    let records =
        facts.transactions.all[index].records.iter().filter(|id| facts.markers.has_fate(**id, fate));
    let partitions = BTreeSet::from_iter(records.map(|id| facts.records[*id].partition));
    let each = partitions.into_iter().map(|partition| most_lenient(touching_in(judge, index, partition)));
    each.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|cut| cut.account.by_design)
}
