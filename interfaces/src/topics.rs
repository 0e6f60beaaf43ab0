use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use highwater_history::Partition;
use highwater_wire::protocol::messages::TopicName;

/// What the name of the controls' group adds to the run's name.
pub const CONTROL_SUFFIX: &str = "-control";
/// The same for the topic that `recreate-topic` deletes and creates again, and for its group.
pub const RECREATED_SUFFIX: &str = "-recreated";
/// The same for the share group.
pub const SHARE_SUFFIX: &str = "-share";

/// The topic of a run's control with this number.
pub fn control_topic(run: &str, number: u64) -> String {
    format!("{run}{CONTROL_SUFFIX}-{number}")
}

/// Some of a run's topics, and the numbers by which the history knows their partitions.
///
/// Numbers run on from one topic to the next, and then to partitions that are made during the run. None is used twice.
/// Clones share the numbering, so a client that is already open knows the partitions that are added later.
#[derive(Clone, Debug, Default)]
pub struct Topics {
    names: Vec<TopicName>,
    spans: Arc<RwLock<Vec<Span>>>,
}

/// Partitions of one topic that were made together.
#[derive(Debug)]
struct Span {
    topic: TopicName,
    numbers: Range<Partition>,
    first_index: i32,
    is_deleted: bool,
}

impl Topics {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>, partitions_each: u32) -> Self {
        let mut topics = Self::default();
        names.into_iter().for_each(|name| topics.grow(name, partitions_each));
        topics
    }

    /// Gives the next numbers to this many more partitions of a topic, which may be new.
    pub fn grow(&mut self, name: &str, count: u32) {
        let (topic, first) = (TopicName(name.to_owned().into()), self.next_number());
        let (numbers, first_index) = (first..first + count as Partition, self.count_of(name) as i32);
        if !self.names.contains(&topic) {
            self.names.push(topic.clone());
        }
        let span = Span { topic, numbers, first_index, is_deleted: false };
        self.spans.write().unwrap_or_else(PoisonError::into_inner).push(span);
    }

    /// Its numbers can still be located, and stand for no partition of a later topic with that name.
    pub(crate) fn delete(&mut self, name: &str) {
        let mut spans = self.spans.write().unwrap_or_else(PoisonError::into_inner);
        spans.iter_mut().filter(|span| span.topic.as_str() == name).for_each(|span| span.is_deleted = true);
    }

    pub fn next_number(&self) -> Partition {
        self.spans().last().map_or(0, |span| span.numbers.end)
    }

    /// How many partitions this topic has, or has been ordered to have.
    pub fn count_of(&self, name: &str) -> u32 {
        let spans = self.spans();
        let own = spans.iter().filter(|span| span.topic.as_str() == name && !span.is_deleted);
        own.map(|span| span.numbers.len() as u32).sum()
    }

    pub fn names(&self) -> &[TopicName] {
        &self.names
    }

    pub fn first_only(&self) -> Self {
        self.only(&self.names[0])
    }

    pub fn only(&self, name: &str) -> Self {
        let names = self.names.iter().filter(|other| other.as_str() == name).cloned().collect();
        Self { names, spans: self.spans.clone() }
    }

    /// In order of number. The newest may have been ordered, and not exist yet.
    pub fn partitions(&self) -> std::vec::IntoIter<Partition> {
        let spans = self.spans();
        let own = spans.iter().filter(|span| self.has(span));
        Vec::from_iter(own.flat_map(|span| span.numbers.clone())).into_iter()
    }

    pub fn contains(&self, partition: Partition) -> bool {
        self.spans().iter().any(|span| span.numbers.contains(&partition) && self.has(span))
    }

    /// Those that the topic at this place began with.
    pub fn partitions_of(&self, place: usize) -> Range<Partition> {
        let spans = self.spans();
        spans.iter().find(|span| span.topic == self.names[place]).map_or(0..0, |span| span.numbers.clone())
    }

    /// A partition's topic, and its index there.
    pub fn locate(&self, partition: Partition) -> (&TopicName, i32) {
        let spans = self.spans();
        let span = &spans[spans.partition_point(|span| span.numbers.end <= partition)];
        let name = self.names.iter().find(|name| **name == span.topic);
        (name.expect("the partition is of these topics"), partition - span.numbers.start + span.first_index)
    }

    /// None for a partition that is not of these topics.
    pub fn number(&self, topic: &str, index: i32) -> Option<Partition> {
        let spans = self.spans();
        spans.iter().filter(|span| self.has(span) && span.topic.as_str() == topic).find_map(|span| {
            span.numbers.clone().nth(usize::try_from(index.checked_sub(span.first_index)?).ok()?)
        })
    }

    /// Groups them by topic, as requests list them. `describe` is given the index within the topic.
    pub fn by_topic<T, U>(
        &self,
        items: impl IntoIterator<Item = (Partition, T)>,
        mut describe: impl FnMut(i32, T) -> U,
    ) -> std::vec::IntoIter<(TopicName, Vec<U>)> {
        let mut groups: Vec<(TopicName, Vec<U>)> = Vec::new();
        for (partition, item) in items {
            let (topic, index) = self.locate(partition);
            match groups.iter_mut().rfind(|(name, _)| name == topic) {
                Some((_, described)) => described.push(describe(index, item)),
                None => groups.push((topic.clone(), vec![describe(index, item)])),
            }
        }
        groups.into_iter()
    }

    fn has(&self, span: &Span) -> bool {
        !span.is_deleted && self.names.contains(&span.topic)
    }

    fn spans(&self) -> RwLockReadGuard<'_, Vec<Span>> {
        self.spans.read().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_knows_the_partitions_that_are_added_to_its_own_topics() {
        let mut all = Topics::new(["in", "out"], 2);
        let first = all.first_only();
        all.grow("aside", 1);
        all.grow("in", 2);
        assert_eq!(Vec::from_iter(first.partitions()), [0, 1, 5, 6]);
        assert_eq!(
            (first.number("in", 3), first.number("in", 4), first.number("out", 0)),
            (Some(6), None, None)
        );
        assert_eq!((first.locate(5).0.as_str(), first.locate(5).1), ("in", 2));
        let listed = all.by_topic(all.partitions().map(|it| (it, ())), |index, ()| index);
        assert_eq!(
            Vec::from_iter(listed.map(|(_, indexes)| indexes)),
            [vec![0, 1, 2, 3], vec![0, 1], vec![0]]
        );
    }

    #[test]
    fn a_successor_gets_numbers_of_its_own() {
        let mut all = Topics::new(["kept", "recreated"], 1);
        all.delete("recreated");
        all.grow("recreated", 1);
        assert_eq!((all.number("recreated", 0), all.contains(1)), (Some(2), false));
        assert_eq!(all.locate(1), all.locate(2));
    }
}
