//! What transactions promise: all of one or none of it, and nothing of it under read_committed until it commits.

mod cycles;
mod outputs;

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{ClientId, Coordinated, Entry, Event, Guarantee, Offset, Partition, Stamp};

use super::Anomaly;
use super::loss::Losses;
use crate::facts::Facts;
use crate::facts::records::{NEVER, RecordId};
use crate::facts::transactions::{Fate, Transaction};
use crate::findings::{Findings, Key, time};
use crate::{Cause, Counts, Example, Kind};

const LATE_REQUEST: &str = "Its producer had earlier had reason to send a request to end a transaction twice. Such a \
    request does not say which transaction it is for, so the late copy acts on whichever is open. That is KAFKA-17754. \
    Transaction protocol version 2 (Kafka 4.0 brokers with 4.0 Java clients) is meant to prevent it; librdkafka does \
    not use it.";

/// The first time that each transactional record was given to a read_committed consumer.
#[derive(Default)]
pub struct CommittedReads(BTreeMap<RecordId, (Stamp, Offset, ClientId)>);

impl CommittedReads {
    pub fn push(&mut self, facts: &Facts, entry: &Entry) {
        let Event::Poll { client, records, .. } = &entry.event else { return };
        for (offset, value) in records.iter().filter(|_| facts.read_committed.contains(client)) {
            if let Some(id) = facts.records.find(*value).filter(|id| facts.transactions.of(*id).is_some()) {
                self.0.entry(id).or_insert((entry.t, *offset, *client));
            }
        }
    }
}

/// A record's first copy in the final log.
#[derive(Clone, Copy)]
struct Stored {
    offset: Offset,
    fate: Fate,
}

struct Judge<'a> {
    facts: &'a Facts,
    losses: &'a Losses<'a>,
    findings: &'a mut Findings,
    stored: BTreeMap<RecordId, Stored>,
    /// For each producer and each way to end, when it first may have asked twice.
    repeated_ends: BTreeMap<(ClientId, bool), Stamp>,
    /// The transactions that were not applied as their producers asked.
    broken: BTreeSet<usize>,
}

pub fn judge(
    facts: &Facts,
    reads: &CommittedReads,
    losses: &Losses,
    findings: &mut Findings,
    counts: &mut Counts,
) {
    let transactions = &facts.transactions.all;
    if transactions.is_empty() {
        return;
    }
    let mut judge = Judge {
        facts,
        losses,
        findings,
        stored: stored(facts),
        repeated_ends: repeated_ends(facts),
        broken: BTreeSet::new(),
    };
    for (index, transaction) in transactions.iter().enumerate() {
        counts.transactions_committed += u64::from(transaction.is_acknowledged_commit());
        counts.transactions_aborted +=
            u64::from(transaction.ended != NEVER && !transaction.is_acknowledged_commit());
        judge.markers(index, transaction);
        judge.reads(index, transaction, reads);
    }
    counts.transformed = judge.outputs();
    judge.cycles();
}

fn stored(facts: &Facts) -> BTreeMap<RecordId, Stored> {
    let mut all = BTreeMap::new();
    for (partition, known) in &facts.partitions {
        for (offset, stored) in known.log.final_records() {
            all.entry(stored.record)
                .or_insert(Stored { offset, fate: facts.transactions.fate(*partition, offset) });
        }
    }
    all
}

fn repeated_ends(facts: &Facts) -> BTreeMap<(ClientId, bool), Stamp> {
    let mut first = BTreeMap::new();
    // There, a late end bears an old epoch and is refused.
    if facts.transactions.have_second_protocol() {
        return first;
    }
    for Transaction { client, ending, ended, next_ending, .. } in &facts.transactions.all {
        let Some((asked, commit)) = *ending else { continue };
        let may_have_repeated = |of: &Coordinated| {
            facts.coordinators.may_have_repeated(*client, *of, [asked, *ended, *next_ending])
        };
        if Coordinated::EXACTLY_ONCE.iter().any(may_have_repeated) {
            first.entry((*client, commit)).or_insert(asked);
        }
    }
    first
}

impl Judge<'_> {
    /// Holds the markers against what the producer asked for and was told.
    fn markers(&mut self, index: usize, transaction: &Transaction) {
        let with_fate = |fate| transaction.records.iter().copied().find(|id| self.has_fate(*id, fate));
        let [committed, aborted, open] = [Fate::Committed, Fate::Aborted, Fate::Open].map(with_fate);
        let (asked, told) = (transaction.asked_to_commit().is_some(), transaction.is_acknowledged_commit());
        let missing = || transaction.records.iter().copied().find(|id| self.is_missing(*id));
        let (kind, what, record, late_end) = match (committed, aborted) {
            (Some(_), Some(record)) => (
                Kind::TornTransaction,
                "Part of a transaction was committed, and the rest aborted.",
                record,
                None,
            ),
            (Some(record), _) if !asked => (
                Kind::AbortedRead,
                "A transaction was committed though its producer never asked for that.",
                record,
                Some(true),
            ),
            (_, Some(record)) if told => (
                Kind::LostWrite,
                "A transaction was aborted though its commit had been acknowledged.",
                record,
                Some(false),
            ),
            // With an acknowledged commit, that is reported as a loss.
            (Some(_), _) if !told && let Some(record) = missing() => (
                Kind::TornTransaction,
                "Part of a transaction was committed, and the rest is gone.",
                record,
                None,
            ),
            _ => {
                if let Some(record) = open.filter(|_| told) {
                    self.hanging(transaction, record);
                }
                return;
            }
        };
        self.broken.insert(index);
        let anomaly =
            Anomaly { kind, what, example: self.example(transaction, record, self.tally(transaction)) };
        self.report(transaction, anomaly, &late_end.map_or(vec![true, false], |commit| vec![commit]));
    }

    /// Holds what read_committed consumers were given against the markers, and against when the end was asked for.
    fn reads(&mut self, index: usize, transaction: &Transaction, reads: &CommittedReads) {
        for (id, (at, offset, client)) in
            transaction.records.iter().filter_map(|id| Some((*id, *reads.0.get(id)?)))
        {
            let fate = self.stored.get(&id).map(|stored| stored.fate);
            let is_aborted = fate == Some(Fate::Aborted);
            let was_open = match transaction.ending {
                // Nothing tells when a successor or a timeout aborted it.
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
            // A late commit shows in the log. Without one there, the broker served what it should not have.
            self.report(
                transaction,
                Anomaly { kind, what, example },
                if fate == Some(Fate::Committed) { &[true] } else { &[] },
            );
        }
    }

    /// On a real clock, a marker that has not come is only a timeout.
    fn hanging(&mut self, transaction: &Transaction, record: RecordId) {
        let what = "A transaction's commit was acknowledged, but a partition never got its marker, so read_committed consumers stop there.";
        let anomaly = Anomaly {
            kind: Kind::NoRecovery,
            what,
            example: self.example(transaction, record, self.tally(transaction)),
        };
        if let Some(Anomaly { kind, example, .. }) = self.unless_state_was_lost(transaction, anomaly) {
            let key = Key { kind, cause: None, permitted: !self.facts.header.target.simulated };
            self.findings.add(key, || what.to_owned(), || example);
        }
    }

    /// `late_ends` are the ways to end whose late copy would explain it.
    fn report(&mut self, transaction: &Transaction, anomaly: Anomaly, late_ends: &[bool]) {
        let Some(anomaly) = self.unless_state_was_lost(transaction, anomaly) else { return };
        if late_ends.iter().any(|commit| self.follows_repeated_end(transaction, *commit)) {
            self.report_as_late_request(anomaly);
        } else {
            anomaly.report_as_defect(self.facts, self.findings);
        }
    }

    fn follows_repeated_end(&self, transaction: &Transaction, commit: bool) -> bool {
        self.repeated_ends.get(&(transaction.client, commit)).is_some_and(|asked| *asked < transaction.began)
    }

    fn report_as_late_request(&mut self, anomaly: Anomaly) {
        let permitted = self.facts.header.guarantee == Guarantee::Kafka;
        anomaly.report(self.findings, Some(Cause::LateRequest), permitted, LATE_REQUEST);
    }

    fn unless_state_was_lost(&mut self, transaction: &Transaction, anomaly: Anomaly) -> Option<Anomaly> {
        let partitions: BTreeSet<Partition> =
            transaction.records.iter().map(|id| self.facts.records[*id].partition).collect();
        self.losses.report_if_state_was_lost(self.findings, partitions, &[Coordinated::Transactions], anomaly)
    }

    fn has_fate(&self, id: RecordId, fate: Fate) -> bool {
        self.stored.get(&id).is_some_and(|stored| stored.fate == fate)
    }

    /// It was acknowledged, and the final read shows that it is gone.
    fn is_missing(&self, id: RecordId) -> bool {
        let record = &self.facts.records[id];
        let start = self.facts.partitions[&record.partition].log.final_start();
        record.final_copies == 0
            && start.zip(record.acknowledged_offset()).is_some_and(|(start, offset)| start <= offset)
    }

    fn tally(&self, transaction: &Transaction) -> String {
        let count = |fate| transaction.records.iter().filter(|id| self.has_fate(**id, fate)).count();
        let (committed, aborted) = (count(Fate::Committed), count(Fate::Aborted));
        format!(
            "the markers commit {committed} of its {} records and abort {aborted}",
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
        Example {
            partition: Some(record.partition),
            offset: self.stored.get(&id).map(|stored| stored.offset).or(record.acknowledged_offset()),
            value: Some(record.value),
            detail: format!(
                "producer {} began its transaction at {} and {end}; {detail}",
                transaction.client,
                time(transaction.began)
            ),
            ..Example::default()
        }
    }
}
