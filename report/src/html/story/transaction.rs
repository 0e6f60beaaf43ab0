//! One whole transaction: its records on every partition, how its producer ended it, and what the markers say.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use highwater_history::{ClientId, Entry, Event, Offset, Partition, Stamp, Value};
use maud::{Markup, Render, html};

use super::producers::{EndCall, MAX_RECORDS, Producer};
use super::steps::{Role, Step};
use crate::html::markup;
use crate::html::words::{list, quoted, time, verb};
use crate::text::counted;

const MAX_ROWS: usize = 24;
/// More numbers than this are given as a range.
const MAX_NUMBERS: usize = 4;

/// What the final read shows of a record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FinalState {
    Marked {
        offset: Offset,
        commit: bool,
    },
    Unmarked,
    Missing,
    /// It is missing from a log whose start has been deleted.
    MissingOrDeleted,
    NotRead,
}

impl FinalState {
    fn words(self) -> String {
        match self {
            Self::Marked { offset, commit: true } => format!("committed by the marker at offset {offset}"),
            Self::Marked { offset, commit: false } => format!("aborted by the marker at offset {offset}"),
            Self::Unmarked => "stored, and no marker was found".to_owned(),
            Self::Missing => "missing".to_owned(),
            Self::MissingOrDeleted => "missing or deleted".to_owned(),
            Self::NotRead => "not read".to_owned(),
        }
    }

    fn commit(self) -> Option<bool> {
        if let Self::Marked { commit, .. } = self { Some(commit) } else { None }
    }
}

struct TxnRecord {
    value: Value,
    partition: Partition,
    sent: Stamp,
    /// The offset of its first copy in the final read.
    offset: Option<Offset>,
    state: FinalState,
}

#[derive(Default)]
pub struct Transaction {
    pub client: ClientId,
    pub began: Stamp,
    /// When its producer got the answer to its commit or abort.
    pub ended: Option<Stamp>,
    /// Its producer's earlier calls whose EndTxn request may still be in flight.
    pub retried_calls: Vec<EndCall>,
    /// The record that the story is about: the example's own, or an output made from it.
    subject: Value,
    pub holds_output: bool,
    is_open: bool,
    steps: Vec<Step>,
    sent: u64,
    /// In the order of sending. The maps below hold indexes into it.
    records: Vec<TxnRecord>,
    by_value: BTreeMap<Value, usize>,
    by_offset: BTreeMap<(Partition, Offset), usize>,
    /// The records that wait for the next marker of each partition and producer id.
    unmarked: BTreeMap<(Partition, i64), Vec<usize>>,
    /// The final read gives a batch just before its records.
    batch: Option<(Partition, i64, RangeInclusive<Offset>)>,
    read_at: Option<Stamp>,
}

impl Transaction {
    /// The transaction that `producer` has open, just before it sends `subject`.
    pub fn new(client: ClientId, producer: &Producer, subject: Value, holds_output: bool) -> Self {
        let mut transaction = Self {
            client,
            began: producer.began,
            retried_calls: producer.retried_calls(),
            subject,
            holds_output,
            is_open: true,
            sent: producer.sent,
            ..Self::default()
        };
        producer.records.iter().for_each(|&(value, partition, t)| transaction.add(value, partition, t));
        transaction
    }

    /// Takes the entries from that send on.
    pub fn push(&mut self, entry: &Entry) {
        let (t, own) = (entry.t, self.client);
        let step = |label, text| Step::new(t, Role::Record, label, text);
        match entry.event {
            Event::Send { client, partition, value, .. } if client == own && self.is_open => {
                self.sent += 1;
                self.add(value, partition, t);
            }
            Event::TxnEnding { client, commit } if client == own && self.is_open => {
                self.is_open = false;
                self.steps.push(step(
                    "Ending",
                    format!("producer {client} asked to {} its transaction", verb(commit)),
                ));
            }
            Event::TxnEnded { client, ref error } if client == own && self.ended.is_none() => {
                self.ended = Some(t);
                self.steps.push(match error {
                    Some(error) => step("No ack", format!("the outcome is unknown: {}", quoted(error))),
                    None => step("Ended", "the coordinator acknowledged the request".to_owned()),
                });
            }
            Event::Closed { client, crashed } if client == own && self.is_open => {
                self.is_open = false;
                let how = if crashed { "crashed" } else { "was closed" };
                self.steps.push(step(
                    "Left open",
                    format!("producer {client} {how} without ending its transaction"),
                ));
            }
            Event::TxnBegin { client, .. } if client == own => self.is_open = false,
            Event::Healed { .. } => self.retried_calls.iter_mut().for_each(|call| call.follow_release(entry)),
            _ => self.read_finally(entry),
        }
    }

    /// For each of its records that has a marker, in the order of sending, whether that is a commit.
    pub fn commits(&self) -> impl Iterator<Item = bool> {
        self.records.iter().filter_map(|record| record.state.commit())
    }

    pub fn steps(&self) -> Vec<Step> {
        let Some(subject) = self.by_value.get(&self.subject).map(|place| &self.records[*place]) else {
            return Vec::new();
        };
        let sent = |TxnRecord { value, partition, sent, .. }: &TxnRecord, label, how: &str| {
            Step::new(*sent, Role::Record, label, format!("record {value} to partition {partition}, {how}"))
        };
        let read = |TxnRecord { value, partition, state, .. }: &TxnRecord| {
            let text = format!("in partition {partition}, record {value} is {}", state.words());
            self.read_at.map(|t| Step::new(t, Role::Record, "Final read", text).in_final_read())
        };
        // In a torn transaction, the first record whose outcome differs from the subject's.
        let is_committed = |record: &TxnRecord| record.state.commit() == Some(true);
        let is_known =
            |record: &&TxnRecord| !matches!(record.state, FinalState::NotRead | FinalState::MissingOrDeleted);
        let other = self.records.iter().filter(is_known).find(|it| is_committed(it) != is_committed(subject));
        let other = other.filter(|_| is_known(&subject));

        let mut steps = self.steps.clone();
        steps.extend(
            self.holds_output.then(|| sent(subject, "Output", &format!("by producer {}", self.client))),
        );
        steps.extend(other.map(|other| sent(other, "Also sent", "in the same transaction")));
        steps.extend(read(subject).filter(|_| subject.offset.is_some() || self.holds_output));
        steps.extend(other.and_then(read));
        steps
    }

    /// A row for each partition and marker.
    pub fn html(&self) -> Markup {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        self.records.iter().for_each(|it| parts.entry((it.partition, it.state)).or_default().push(it));
        let mut parts = Vec::from_iter(parts.into_values());
        parts.sort_by_key(|records| records[0].sent);
        parts.truncate(MAX_ROWS);
        let row = |records: &Vec<&TxnRecord>| {
            let TxnRecord { partition, sent, state, .. } = *records[0];
            let values = numbers(records.iter().map(|it| it.value));
            let own = records.iter().any(|it| it.value == self.subject);
            [
                time(sent).render(),
                partition.render(),
                html! { @if own { b { (values) } } @else { (values) } },
                numbers(records.iter().filter_map(|it| it.offset)).render(),
                state.words().render(),
            ]
        };
        let headings = ["First sent", "Partition", "Records", "Offsets", "In the final read"];
        let rest = self.sent.saturating_sub(parts.iter().map(|records| records.len() as u64).sum());
        html! {
            div.transaction {
                h3 {
                    "The transaction of producer " (self.client) ": " (counted(self.sent, "record"))
                    ", begun at " (time(self.began))
                }
                (markup::table(&headings, parts.iter().map(row)))
                @if rest > 0 { p.key { (counted(rest, "more record")) " not shown." } }
            }
        }
    }

    fn add(&mut self, value: Value, partition: Partition, sent: Stamp) {
        let has_room = self.records.len() < MAX_RECORDS || value == self.subject;
        if has_room && !self.by_value.contains_key(&value) {
            self.by_value.insert(value, self.records.len());
            self.records.push(TxnRecord { value, partition, sent, offset: None, state: FinalState::NotRead });
        }
    }

    fn read_finally(&mut self, entry: &Entry) {
        match entry.event {
            Event::FinalTxnBatch { partition, producer, first, last } if first <= last => {
                self.batch = Some((partition, producer, first..=last));
                self.match_batch();
            }
            Event::FinalRead { partition, ref records, .. } => {
                for (offset, value) in records {
                    let Some(&place) = self.by_value.get(value) else { continue };
                    let record = &mut self.records[place];
                    if record.partition == partition && record.offset.is_none() {
                        (record.offset, record.state) = (Some(*offset), FinalState::Unmarked);
                        self.by_offset.insert((partition, *offset), place);
                    }
                }
                self.match_batch();
            }
            Event::FinalMarker { partition, producer, offset, commit, .. } => {
                let Some(places) = self.unmarked.get_mut(&(partition, producer)) else { return };
                let marked =
                    Vec::from_iter(places.extract_if(.., |it| self.records[*it].offset < Some(offset)));
                marked
                    .into_iter()
                    .for_each(|place| self.records[place].state = FinalState::Marked { offset, commit });
            }
            Event::FinalReadDone { partition, leader: true, start, .. } => {
                self.read_at = Some(entry.t);
                let absent =
                    self.records.iter_mut().filter(|it| it.partition == partition && it.offset.is_none());
                absent.for_each(|it| {
                    it.state = if start > 0 { FinalState::MissingOrDeleted } else { FinalState::Missing }
                });
            }
            _ => {}
        }
    }

    /// Gives the records in the latest batch its producer id.
    fn match_batch(&mut self) {
        let Some((partition, producer, offsets)) = self.batch.clone() else { return };
        let in_batch = (partition, *offsets.start())..=(partition, *offsets.end());
        for (_, place) in self.by_offset.extract_if(in_batch, |_, _| true) {
            self.unmarked.entry((partition, producer)).or_default().push(place);
        }
    }
}

/// Such as `3 and 5`, or `12 between 3 and 40`.
fn numbers<T: Ord + std::fmt::Display>(all: impl Iterator<Item = T>) -> String {
    let mut all = Vec::from_iter(all);
    all.sort_unstable();
    match &all[..] {
        [first, .., last] if all.len() > MAX_NUMBERS => format!("{} between {first} and {last}", all.len()),
        _ => list(all),
    }
}
