//! One whole transaction: its records on every partition, how its producer ended it, and what the markers say.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use highwater_history::{ClientId, Entry, Event, Offset, Partition, Stamp, Value};
use maud::{Markup, Render, html};

use super::producers::{EndCall, MAX_RECORDS, Producer};
use super::steps::{Role, Step};
use crate::html::markup;
use crate::html::words::{list, quoted, time, verb};
use crate::text::{counted, number};

const MAX_ROWS: usize = 24;
/// More numbers than this are given as a range.
const MAX_NUMBERS: usize = 4;

/// What the final read shows of a record.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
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

impl Fate {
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

struct Member {
    value: Value,
    partition: Partition,
    sent: Stamp,
    /// Of its first copy in the final read.
    offset: Option<Offset>,
    fate: Fate,
}

pub struct Transaction {
    pub client: ClientId,
    pub began: Stamp,
    /// When its producer had the answer to its end.
    pub ended: Option<Stamp>,
    /// Its producer's earlier calls that may have left a copy.
    pub retried_calls: Vec<EndCall>,
    /// The record for whose sake it is followed: the example's own, or else an output of that.
    subject: Value,
    pub holds_output: bool,
    is_open: bool,
    steps: Vec<Step>,
    sent: u64,
    /// In the order of sending. The maps below hold places in it.
    members: Vec<Member>,
    by_value: BTreeMap<Value, usize>,
    by_offset: BTreeMap<(Partition, Offset), usize>,
    /// Those that await the next marker of a producer id.
    unmarked: BTreeMap<(Partition, i64), Vec<usize>>,
    /// The final read gives a batch just before its records.
    batch: Option<(Partition, i64, RangeInclusive<Offset>)>,
    read_at: Option<Stamp>,
}

impl Transaction {
    /// The one that `producer` has open, just before it sends `subject`.
    pub fn new(client: ClientId, producer: &Producer, subject: Value, holds_output: bool) -> Self {
        let (steps, members, by_value, by_offset, unmarked, batch, read_at) = Default::default();
        let mut transaction = Self {
            client,
            began: producer.began,
            ended: None,
            retried_calls: producer.retried_calls(),
            subject,
            holds_output,
            is_open: true,
            steps,
            sent: producer.sent,
            members,
            by_value,
            by_offset,
            unmarked,
            batch,
            read_at,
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
                    Some(error) => step("No outcome", quoted(error)),
                    None => step("Ended", "the coordinator acknowledged that".to_owned()),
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
        self.members.iter().filter_map(|member| member.fate.commit())
    }

    pub fn steps(&self) -> Vec<Step> {
        let Some(subject) = self.by_value.get(&self.subject).map(|place| &self.members[*place]) else {
            return Vec::new();
        };
        let sent = |Member { value, partition, sent, .. }: &Member, label, how: &str| {
            Step::new(*sent, Role::Record, label, format!("record {value} to partition {partition}, {how}"))
        };
        let read = |Member { value, partition, fate, .. }: &Member| {
            let text = format!("in partition {partition}, record {value} is {}", fate.words());
            self.read_at.map(|t| Step::new(t, Role::Record, "Final read", text).in_final_read())
        };
        // Of a torn transaction, the first record of the other part.
        let is_committed = |member: &Member| member.fate.commit() == Some(true);
        let is_known = |member: &&Member| !matches!(member.fate, Fate::NotRead | Fate::MissingOrDeleted);
        let other = self.members.iter().filter(is_known).find(|it| is_committed(it) != is_committed(subject));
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
        self.members.iter().for_each(|it| parts.entry((it.partition, it.fate)).or_default().push(it));
        let mut parts = Vec::from_iter(parts.into_values());
        parts.sort_by_key(|members| members[0].sent);
        parts.truncate(MAX_ROWS);
        let row = |members: &Vec<&Member>| {
            let Member { partition, sent, fate, .. } = *members[0];
            let values = numbers(members.iter().map(|it| it.value));
            let own = members.iter().any(|it| it.value == self.subject);
            [
                time(sent).render(),
                partition.render(),
                html! { @if own { b { (values) } } @else { (values) } },
                numbers(members.iter().filter_map(|it| it.offset)).render(),
                fate.words().render(),
            ]
        };
        let headings = ["First sent", "Partition", "Records", "Offsets", "In the final read"];
        let rest = self.sent.saturating_sub(parts.iter().map(|members| members.len() as u64).sum());
        html! {
            div.transaction {
                h3 {
                    "The transaction of producer " (self.client) ": " (counted(self.sent, "record"))
                    ", begun at " (time(self.began))
                }
                (markup::table(&headings, parts.iter().map(row)))
                @if rest > 0 { p.key { "It has " (number(rest)) " more." } }
            }
        }
    }

    fn add(&mut self, value: Value, partition: Partition, sent: Stamp) {
        let has_room = self.members.len() < MAX_RECORDS || value == self.subject;
        if has_room && !self.by_value.contains_key(&value) {
            self.by_value.insert(value, self.members.len());
            self.members.push(Member { value, partition, sent, offset: None, fate: Fate::NotRead });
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
                    let member = &mut self.members[place];
                    if member.partition == partition && member.offset.is_none() {
                        (member.offset, member.fate) = (Some(*offset), Fate::Unmarked);
                        self.by_offset.insert((partition, *offset), place);
                    }
                }
                self.match_batch();
            }
            Event::FinalMarker { partition, producer, offset, commit, .. } => {
                let Some(places) = self.unmarked.get_mut(&(partition, producer)) else { return };
                let marked =
                    Vec::from_iter(places.extract_if(.., |it| self.members[*it].offset < Some(offset)));
                marked
                    .into_iter()
                    .for_each(|place| self.members[place].fate = Fate::Marked { offset, commit });
            }
            Event::FinalReadDone { partition, leader: true, start, .. } => {
                self.read_at = Some(entry.t);
                let absent =
                    self.members.iter_mut().filter(|it| it.partition == partition && it.offset.is_none());
                absent
                    .for_each(|it| it.fate = if start > 0 { Fate::MissingOrDeleted } else { Fate::Missing });
            }
            _ => {}
        }
    }

    /// Gives the records in the latest batch its producer id.
    fn match_batch(&mut self) {
        let Some((partition, producer, offsets)) = self.batch.clone() else { return };
        let in_batch = (partition, *offsets.start())..=(partition, *offsets.end());
        while let Some((key, _)) = self.by_offset.range(in_batch.clone()).next() {
            let key = *key;
            self.unmarked.entry((partition, producer)).or_default().extend(self.by_offset.remove(&key));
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
