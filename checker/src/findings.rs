//! Gathers anomalies into findings, one for each kind, cause and permission.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use highwater_history::{Offset, Partition, Stamp, Value};

use crate::cluster::LogId;
use crate::facts::records::{Record, RecordId};
use crate::{Blame, Cause, Example, Finding, Kind};

pub const MAX_EXAMPLES: usize = 5;

/// Ordered so that violations come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub permitted: bool,
    pub kind: Kind,
    pub cause: Option<Cause>,
}

impl Key {
    pub fn violation(kind: Kind) -> Self {
        Self { permitted: false, kind, cause: None }
    }
}

/// A power loss by its time, or an election by its time and log.
pub type EventId = (Stamp, Option<LogId>);

struct Gathered {
    finding: Finding,
    events: BTreeSet<EventId>,
    partitions: BTreeSet<Partition>,
    /// Those that have been counted, where a record can have several copies.
    records: BTreeSet<RecordId>,
    /// The blame for each anomaly. `Unknown` is left out, because it contradicts no other.
    blames: BTreeSet<Blame>,
    is_defect: bool,
}

/// Where one anomaly came from.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub blame: Blame,
    pub event: Option<EventId>,
    pub partition: Option<Partition>,
    pub copy_of: Option<RecordId>,
    /// Kafka's design forbids the anomaly, so the explanation ends by saying whose defect it is.
    pub is_defect: bool,
}

#[derive(Default)]
pub struct Findings(BTreeMap<Key, Gathered>);

impl Findings {
    /// Counts one violation that has no cause or blame.
    pub fn add_violation(&mut self, kind: Kind, explanation: &str, example: impl FnOnce() -> Example) {
        self.add(Key::violation(kind), Origin::default(), || explanation.to_owned(), example);
    }

    /// Counts one anomaly. The texts are built only if they will be kept.
    pub fn add(
        &mut self,
        key: Key,
        origin: Origin,
        explanation: impl FnOnce() -> String,
        example: impl FnOnce() -> Example,
    ) {
        let gathered =
            self.0.entry(key).or_insert_with(|| Gathered::new(key, explanation(), origin.is_defect));
        gathered.events.extend(origin.event);
        gathered.partitions.extend(origin.partition);
        gathered.blames.extend(Some(origin.blame).filter(|blame| *blame != Blame::Unknown));
        if origin.copy_of.is_some_and(|record| !gathered.records.insert(record)) {
            return;
        }
        gathered.finding.count += 1;
        if gathered.finding.examples.len() < MAX_EXAMPLES {
            gathered.finding.examples.push(example());
        }
    }

    /// Adds a whole finding at once.
    pub fn add_all(&mut self, key: Key, count: u64, explanation: String, examples: Vec<Example>) {
        let mut gathered = Gathered::new(key, explanation, false);
        (gathered.finding.count, gathered.finding.examples) = (count, examples);
        self.0.insert(key, gathered);
    }

    /// Adds findings whose kinds are not here yet.
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Counts an anomaly as a consequence of the finding that explains it.
    pub fn add_consequence(&mut self, of: Key, kind: Kind) {
        let gathered = self.0.get_mut(&of).expect("a consequence is reported after its finding");
        *gathered.finding.echoes.entry(kind).or_default() += 1;
    }

    /// Sets the blame of each matching finding that has none yet.
    pub fn blame(&mut self, blame: Blame, is_such: impl Fn(&Finding) -> bool) {
        self.0
            .values_mut()
            .filter(|it| it.blames.is_empty() && is_such(&it.finding))
            .for_each(|it| _ = it.blames.insert(blame));
    }

    pub fn into_vec(self) -> Vec<Finding> {
        self.0.into_values().map(Gathered::finish).collect()
    }
}

impl Gathered {
    fn new(Key { permitted, kind, cause }: Key, explanation: String, is_defect: bool) -> Self {
        let (count, blame, events, examples, echoes) = Default::default();
        let finding = Finding { kind, count, permitted, cause, blame, events, explanation, examples, echoes };
        let (events, partitions, records, blames) = Default::default();
        Self { finding, events, partitions, records, blames, is_defect }
    }

    fn finish(self) -> Finding {
        let Self { mut finding, events, partitions, blames, is_defect, .. } = self;
        finding.blame = blames.first().filter(|_| blames.len() == 1).copied().unwrap_or_default();
        finding.events = Some(events.len() as u64).filter(|count| *count > 1);
        finding.explanation += match finding.blame {
            Blame::Broker if is_defect => " This is a defect in the broker.",
            Blame::Unknown if is_defect => {
                " The history does not show whether the broker or the client library is at fault."
            }
            _ => "",
        };
        let places =
            if partitions.len() > 1 { format!(" on {} partitions", partitions.len()) } else { String::new() };
        if let Some((count, ((first, _), (last, _)))) = finding.events.zip(events.first().zip(events.last()))
        {
            let (first, last) = (time(*first), time(*last));
            finding.explanation += &format!(" This happened {count} times{places}, from {first} to {last}.");
        } else if finding.cause == Some(Cause::Unexplained) && events.is_empty() && !places.is_empty() {
            finding.explanation += &format!(" It was seen{places}, and may have more than one cause.");
        }
        finding
    }
}

impl Example {
    pub(crate) fn at(partition: Partition, offset: Offset, value: Value, detail: String) -> Self {
        Self { value: Some(value), ..Self::in_partition(partition, Some(offset), detail) }
    }

    pub(crate) fn of_record(record: &Record, offset: Option<Offset>, detail: String) -> Self {
        Self { value: Some(record.value), ..Self::in_partition(record.partition, offset, detail) }
    }

    pub(crate) fn in_partition(partition: Partition, offset: Option<Offset>, detail: String) -> Self {
        Self { partition: Some(partition), offset, detail, ..Self::default() }
    }
}

/// A time as reports show it, such as `12.34s`.
pub fn time(stamp: Stamp) -> String {
    format!("{:.2}s", stamp as f64 / 1e9)
}

pub fn seconds(stamp: Stamp) -> f64 {
    (stamp / 1_000_000) as f64 / 1e3
}

/// Such as `1, 2 and 3`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}
