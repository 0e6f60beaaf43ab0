//! The partitions that a run makes and deletes while it goes on.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Entry, Event, Partition};

use crate::facts::InvalidHistory;

/// Far more than a run can add at once.
const MOST_AT_ONCE: u32 = 1_000;

#[derive(Default)]
pub struct LaterPartitions {
    /// Each one's topic.
    topics: BTreeMap<Partition, String>,
    /// Those of a topic that the run has deleted. They have no final log.
    deleted: BTreeSet<Partition>,
    /// Those that have not been, by topic.
    present: BTreeMap<String, Vec<Partition>>,
}

impl LaterPartitions {
    /// The run began with `at_first` partitions.
    pub fn push(&mut self, entry: &Entry, at_first: u32) -> Result<(), InvalidHistory> {
        match &entry.event {
            Event::PartitionsOrdered { topic, first, count } => {
                let next = at_first.saturating_add(self.topics.len() as u32);
                let end = first.checked_add_unsigned(*count).filter(|_| *count <= MOST_AT_ONCE);
                let end = end.filter(|_| u32::try_from(*first) == Ok(next));
                let numbers = *first..end.ok_or(InvalidHistory::PartitionsOutOfTurn { next })?;
                self.topics.extend(numbers.clone().map(|number| (number, topic.clone())));
                self.present.entry(topic.clone()).or_default().extend(numbers);
            }
            Event::DeletionOrdered { topic, .. } => {
                self.deleted.extend(self.present.remove(topic).unwrap_or_default())
            }
            _ => {}
        }
        Ok(())
    }

    pub fn contains(&self, partition: Partition) -> bool {
        self.topics.contains_key(&partition)
    }

    pub fn is_deleted(&self, partition: Partition) -> bool {
        self.deleted.contains(&partition)
    }

    pub fn present(&self) -> impl Iterator<Item = Partition> {
        self.present.values().flatten().copied()
    }

    /// Whether `later` is of a topic that took the name of that of `earlier`.
    pub fn succeeds(&self, later: Partition, earlier: Partition) -> bool {
        earlier < later && self.is_deleted(earlier) && self.topics.get(&earlier) == self.topics.get(&later)
    }

    /// Whether its topic is the one that the run recreates, which only side clients use.
    pub fn is_recreated(&self, partition: Partition, first_topic: &str) -> bool {
        self.topics.get(&partition).is_some_and(|topic| topic != first_topic)
    }
}
