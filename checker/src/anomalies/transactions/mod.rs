//! Checks that a transaction is atomic, and that read_committed consumers see none of it until it commits.

mod cycles;
mod outputs;

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{ClientId, Entry, Event, Offset, Stamp, Suspect};

use super::{Anomaly, Subject};
use crate::facts::RunFacts;
use crate::facts::markers::TxnOutcome;
use crate::facts::records::{NEVER, RecordId};
use crate::facts::transactions::Transaction;
use crate::findings::time;
use crate::permissions::Judge;
use crate::{Counts, Example, Kind};

/// The first time that each transactional record was given to a read_committed consumer.
#[derive(Default)]
pub struct CommittedReads(BTreeMap<RecordId, (Stamp, Offset, ClientId)>);

impl CommittedReads {
    pub fn push(&mut self, facts: &RunFacts, entry: &Entry) {
        let Event::Poll { client, records, .. } = &entry.event else { return };
        for (offset, value) in records.iter().filter(|_| facts.clients.read_committed.contains(client)) {
            if let Some(id) = facts.records.find(*value).filter(|id| facts.transactions.of(*id).is_some()) {
                self.0.entry(id).or_insert((entry.t, *offset, *client));
            }
        }
    }
}

struct TransactionChecker<'a, 'b> {
    facts: &'a RunFacts,
    judge: &'a mut Judge<'b>,
    /// The transactions that were not applied as their producers asked.
    broken: BTreeSet<usize>,
    /// The transactions that were read before their commit, where an event in the history explains that.
    excused: BTreeSet<usize>,
}

pub fn find(facts: &RunFacts, reads: &CommittedReads, judge: &mut Judge, counts: &mut Counts) {
    let transactions = &facts.transactions.all;
    if transactions.is_empty() {
        return;
    }
    let mut checker = TransactionChecker { facts, judge, broken: BTreeSet::new(), excused: BTreeSet::new() };
    for (index, transaction) in transactions.iter().enumerate() {
        counts.transactions_committed += u64::from(transaction.is_acknowledged_commit());
        counts.transactions_aborted +=
            u64::from(transaction.ended != NEVER && !transaction.is_acknowledged_commit());
        checker.markers(index, transaction);
        checker.reads(index, transaction, reads);
    }
    counts.transformed = checker.outputs();
    checker.cycles();
}

impl TransactionChecker<'_, '_> {
    /// Compares the markers with what the producer asked for and was told.
    fn markers(&mut self, index: usize, transaction: &Transaction) {
        let with_outcome =
            |outcome| transaction.records.iter().copied().find(|id| self.has_outcome(*id, outcome));
        let [committed, aborted, open] =
            [TxnOutcome::Committed, TxnOutcome::Aborted, TxnOutcome::Open].map(with_outcome);
        let (asked, told) = (transaction.asked_to_commit().is_some(), transaction.is_acknowledged_commit());
        let missing = || transaction.records.iter().copied().find(|id| self.is_missing(*id));
        let (kind, what, record, early_ends): (_, _, _, &[bool]) = match (committed, aborted) {
            (Some(_), Some(record)) => (
                Kind::TornTransaction,
                "Part of a transaction was committed, and the rest aborted.",
                record,
                &[false, true],
            ),
            (Some(record), _) if !asked => (
                Kind::AbortedRead,
                "A transaction was committed although its producer never asked to commit it.",
                record,
                &[true],
            ),
            (_, Some(record)) if told => (
                Kind::LostWrite,
                "A transaction was aborted though its commit had been acknowledged.",
                record,
                &[false],
            ),
            // Had the commit been acknowledged, the missing record would be reported as `lost-write`.
            (Some(_), _) if !told && let Some(record) = missing() => (
                Kind::TornTransaction,
                "Part of a transaction was committed, and the rest is gone.",
                record,
                &[],
            ),
            _ => {
                if let Some(record) = open.filter(|id| told && !self.was_watched(*id)) {
                    let what = "A transaction's commit was acknowledged, but a partition never got its marker, so \
                        read_committed consumers stop there.";
                    self.report(
                        Kind::HangingTransaction,
                        what,
                        (transaction, record),
                        Subject::Hanging { transaction: index },
                    );
                }
                return;
            }
        };
        self.broken.insert(index);
        self.report(kind, what, (transaction, record), Subject::Markers { transaction: index, early_ends });
    }

    fn report(
        &mut self,
        kind: Kind,
        what: &'static str,
        (transaction, record): (&Transaction, RecordId),
        subject: Subject,
    ) {
        let example = self.example(transaction, record, self.describe_markers(transaction));
        self.judge
            .report(Anomaly::new(kind, what, self.facts.records[record].partition, subject), || example);
    }

    /// Compares what read_committed consumers were given with the markers, and with the time of the EndTxn call.
    fn reads(&mut self, index: usize, transaction: &Transaction, reads: &CommittedReads) {
        for (id, (at, offset, client)) in
            transaction.records.iter().filter_map(|id| Some((*id, *reads.0.get(id)?)))
        {
            let is_aborted = self.has_outcome(id, TxnOutcome::Aborted);
            let was_open = match transaction.ending {
                // The history does not show when a new producer or a timeout aborted it.
                None => !is_aborted,
                Some((asked, _)) if asked > at => true,
                Some((_, commit)) if is_aborted || (!commit && !self.broken.contains(&index)) => false,
                Some(_) => continue,
            };
            let (kind, what) = if was_open {
                (
                    Kind::OpenTxnRead,
                    "A read_committed consumer was given records of a transaction that was still open.",
                )
            } else {
                (Kind::AbortedRead, "A read_committed consumer was given records of an aborted transaction.")
            };
            let example = Example {
                offset: Some(offset),
                ..self.example(transaction, id, format!("consumer {client} was given it at {}", time(at)))
            };
            let subject = Subject::TransactionRead { transaction: index, record: id, at };
            if self
                .judge
                .report(Anomaly::new(kind, what, self.facts.records[id].partition, subject), || example)
            {
                self.excused.insert(index);
            }
        }
    }

    /// The last stable offset of its partition is reported as a stall, at a record of the same transaction.
    fn was_watched(&self, id: RecordId) -> bool {
        let (facts, partition) = (self.facts, self.facts.records[id].partition);
        let stall = facts.stalls.current.get(&Suspect::Transaction { partition });
        let first_open = stall.and_then(|it| facts.logs.get(&partition)?.final_record_at(it.offset?));
        first_open.is_some_and(|first| facts.transactions.of(first) == facts.transactions.of(id))
    }

    fn has_outcome(&self, id: RecordId, outcome: TxnOutcome) -> bool {
        self.facts.markers.has_outcome(id, outcome)
    }

    /// It was acknowledged, and the final read shows that it is gone.
    fn is_missing(&self, id: RecordId) -> bool {
        let record = &self.facts.records[id];
        let start = self.facts.logs[&record.partition].final_start();
        record.final_copies == 0
            && !self.facts.was_compacted_away(id)
            && start.zip(record.acknowledged_offset()).is_some_and(|(start, offset)| start <= offset)
    }

    fn describe_markers(&self, transaction: &Transaction) -> String {
        let count = |outcome| transaction.records.iter().filter(|id| self.has_outcome(**id, outcome)).count();
        let (committed, aborted) = (count(TxnOutcome::Committed), count(TxnOutcome::Aborted));
        let is_inferred = |id: &RecordId| {
            self.has_outcome(*id, TxnOutcome::Aborted) && self.facts.records[*id].final_copies == 0
        };
        let inferred = if transaction.records.iter().any(is_inferred) {
            ", counting those that are gone from a compacted log although nothing replaced them"
        } else {
            ""
        };
        format!(
            "the markers commit {committed} of its {} records and abort {aborted}{inferred}",
            transaction.records.len()
        )
    }

    fn example(&self, transaction: &Transaction, id: RecordId, detail: String) -> Example {
        let record = &self.facts.records[id];
        let end = match transaction.ending {
            None => "never asked to end it".to_owned(),
            Some((at, commit)) => {
                let answer = if transaction.ended == NEVER { "" } else { ", which was acknowledged" };
                format!("asked to {} at {}{answer}", if commit { "commit" } else { "abort" }, time(at))
            }
        };
        let stored_at = self.facts.markers.stored.get(&id).map(|stored| stored.offset);
        let (client, began) = (transaction.client, time(transaction.began));
        let detail = format!("producer {client} began its transaction at {began} and {end}; {detail}");
        Example::of_record(record, stored_at.or(record.acknowledged_offset()), detail)
    }
}
