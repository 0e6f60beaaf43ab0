use std::ops::Range;

use highwater_history::Partition;
use highwater_wire::protocol::messages::TopicName;

/// What the name of the controls' group adds to the run's name.
pub const CONTROL_SUFFIX: &str = "-control";

/// The topic of a run's control with this number.
pub fn control_topic(run: &str, number: u64) -> String {
    format!("{run}{CONTROL_SUFFIX}-{number}")
}

/// A run's topics, which all have the same number of partitions. Those are numbered on from one topic to the next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topics {
    names: Vec<TopicName>,
    each: Partition,
}

impl Topics {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>, partitions_each: u32) -> Self {
        let names = names.into_iter().map(|name| TopicName(name.to_owned().into())).collect();
        Self { names, each: partitions_each as Partition }
    }

    pub(crate) fn push(&mut self, name: &str, partitions: u32) {
        self.names.push(TopicName(name.to_owned().into()));
        self.each = partitions as Partition;
    }

    pub fn names(&self) -> &[TopicName] {
        &self.names
    }

    pub fn first_only(&self) -> Self {
        Self { names: self.names[..1].to_vec(), each: self.each }
    }

    pub fn partitions(&self) -> Range<Partition> {
        0..self.each * self.names.len() as Partition
    }

    /// Those of the topic at this place.
    pub fn partitions_of(&self, place: usize) -> Range<Partition> {
        self.each * place as Partition..self.each * (place as Partition + 1)
    }

    /// A partition's topic, and its index there.
    pub fn locate(&self, partition: Partition) -> (&TopicName, i32) {
        (&self.names[(partition / self.each) as usize], partition % self.each)
    }

    /// None for a partition that is not of this run.
    pub fn number(&self, topic: &str, index: i32) -> Option<Partition> {
        let place = self.names.iter().position(|name| name.as_str() == topic)?;
        (0..self.each).contains(&index).then(|| self.each * place as Partition + index)
    }

    /// Groups neighbours by topic, as requests list them. `describe` is given the index within the topic.
    pub fn by_topic<T, U>(
        &self,
        items: impl IntoIterator<Item = (Partition, T)>,
        mut describe: impl FnMut(i32, T) -> U,
    ) -> std::vec::IntoIter<(TopicName, Vec<U>)> {
        let mut groups: Vec<(TopicName, Vec<U>)> = Vec::new();
        for (partition, item) in items {
            let (topic, index) = self.locate(partition);
            match groups.last_mut() {
                Some((last, described)) if last == topic => described.push(describe(index, item)),
                _ => groups.push((topic.clone(), vec![describe(index, item)])),
            }
        }
        groups.into_iter()
    }
}
