//! Each topic's settings over time, internal topics included.

use std::collections::BTreeMap;

use highwater_history::{Coordinated, NodeId, Partition, Stamp, Subtopic, Topic, TopicSettings};

use super::LogId;
use super::timeline::{Timeline, TimelineValue};
use crate::facts::records::NEVER;

type Values = BTreeMap<String, String>;

/// The identity for `weaker`: combined with any settings, it leaves them unchanged.
const STRICTEST: TopicSettings = TopicSettings {
    min_insync_replicas: u32::MAX,
    flush_messages: Some(1),
    unclean_election: false,
    retention_ms: None,
    retention_bytes: None,
    compacted: false,
    delete_retention_ms: None,
};

impl TimelineValue for TopicSettings {
    fn weaker(self, other: Self) -> Self {
        let least = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).min();
        let tombstones = |it: Self| it.compacted.then_some(it.delete_retention_ms.unwrap_or(0));
        Self {
            min_insync_replicas: self.min_insync_replicas.min(other.min_insync_replicas),
            flush_messages: self.flush_messages.zip(other.flush_messages).map(|(one, other)| one.max(other)),
            unclean_election: self.unclean_election || other.unclean_election,
            retention_ms: least(self.retention_ms, other.retention_ms),
            retention_bytes: least(self.retention_bytes, other.retention_bytes),
            compacted: self.compacted || other.compacted,
            delete_retention_ms: least(tombstones(self), tombstones(other)),
        }
    }
}

/// Settings that got new values at some time after `since`.
pub struct Change {
    pub since: Stamp,
    pub values: Values,
}

struct OfTopic {
    timeline: Timeline<TopicSettings>,
    /// When a broker first reported them. Until then, `Settings::of_all` applies too.
    first_report: Stamp,
    by_node: BTreeMap<NodeId, Values>,
    /// The latest value of each setting that any broker has reported.
    latest: Values,
}

pub struct Settings {
    /// What the header and `topic` events say of all the run's topics.
    of_all: Timeline<TopicSettings>,
    described: (Stamp, Topic),
    /// A `topic` event has changed `of_all`, and brokers need not report that change again.
    was_changed: bool,
    by_name: BTreeMap<String, OfTopic>,
    /// By first partition.
    pub subtopics: BTreeMap<Partition, Subtopic>,
    /// Retention or DeleteRecords may have removed records at some time.
    pub may_delete: bool,
    /// Compaction may have removed records at some time.
    pub may_compact: bool,
}

impl Settings {
    pub fn new(topic: &Topic) -> Self {
        Self {
            of_all: Timeline::new(durability(topic)),
            described: (0, topic.clone()),
            was_changed: false,
            by_name: BTreeMap::new(),
            subtopics: BTreeMap::new(),
            may_delete: topic.retention,
            may_compact: false,
        }
    }

    /// Records a `topic` event. Without `earliest`, the topics have had these settings from the start.
    pub fn describe_all(&mut self, earliest: Option<Stamp>, t: Stamp, topic: &Topic) -> Option<Change> {
        let (last_seen, before) = std::mem::replace(&mut self.described, (t, topic.clone()));
        let since = earliest.map(|earliest| earliest.max(last_seen));
        self.of_all.replace(since, t, durability(topic));
        self.may_delete = topic.retention || (self.may_delete && since.is_some());
        let before = named(&before);
        let mut values = named(topic);
        values.retain(|key, value| before[key] != *value);
        self.was_changed |= since.is_some() && !values.is_empty();
        Some(Change { since: since?, values }).filter(|change| !change.values.is_empty())
    }

    pub fn describe(&mut self, earliest: Option<Stamp>, t: Stamp, topic: &Subtopic) {
        let Subtopic { retention_ms, retention_bytes, compacted, delete_retention_ms, .. } = *topic;
        let rules =
            TopicSettings { retention_ms, retention_bytes, compacted, delete_retention_ms, ..STRICTEST };
        self.may_compact |= compacted;
        self.subtopics.insert(topic.first, topic.clone());
        self.topic(&topic.name).timeline.replace(earliest, t, rules);
    }

    /// Partitions that are made during the run have the first topic's rules.
    pub fn add_partitions(&mut self, name: &str, first: Partition, partitions: u32) {
        let model = self.subtopics.values().next().cloned().unwrap_or_default();
        let topic = Subtopic { name: name.to_owned(), first, partitions, ..model };
        if self.by_name.contains_key(name) {
            self.subtopics.insert(first, topic);
        } else {
            self.describe(None, 0, &topic);
        }
    }

    /// From now until [`Self::end_orders`], any broker may have these values, however briefly.
    pub fn order(&mut self, name: &str, t: Stamp, values: &Values) {
        let (mut all, is_of_run) = self.as_described(name);
        let topic = self.topic(name);
        all.extend(topic.latest.clone().into_iter().chain(values.clone()));
        let settings = TopicSettings::of(&all);
        topic.timeline.allow(t, settings);
        self.note_cleanup(settings, is_of_run);
    }

    pub fn end_orders(&mut self, t: Stamp) {
        self.by_name.values_mut().for_each(|topic| topic.timeline.end_allowed(t));
    }

    /// What the history said of this topic before any broker was asked, and whether it is one of the run's own.
    fn as_described(&self, name: &str) -> (Values, bool) {
        let subtopic = self.subtopics.values().find(|topic| topic.name == name);
        let is_of_run = subtopic.is_some() || name == self.described.1.name;
        let mut described = if is_of_run { named(&self.described.1) } else { Values::new() };
        described.extend(subtopic.into_iter().flat_map(named_rules));
        (described, is_of_run)
    }

    fn note_cleanup(&mut self, settings: TopicSettings, is_of_run: bool) {
        self.may_delete |= is_of_run && settings.has_retention();
        self.may_compact |= is_of_run && settings.compacted;
    }

    pub fn topic_of(&self, partition: Partition) -> &str {
        self.subtopic(partition).map_or(&self.described.1.name, |topic| &topic.name)
    }

    /// The number of the partition that is at this index of this topic now.
    pub fn number(&self, name: &str, index: i32) -> Option<Partition> {
        let mut own = self.subtopics.values().filter(|topic| topic.name == name);
        if name != self.subtopics.values().next()?.name {
            return Some(own.next_back()?.first.saturating_add(index));
        }
        own.flat_map(|topic| topic.first..topic.first.saturating_add_unsigned(topic.partitions))
            .nth(usize::try_from(index).ok()?)
    }

    /// Records the settings that one broker reports, and returns the values that no broker had reported before.
    pub fn record_report(
        &mut self,
        name: &str,
        node: NodeId,
        [since, t]: [Stamp; 2],
        values: &Values,
    ) -> Option<Change> {
        // A broker need not have every setting.
        let (described, is_of_run) = self.as_described(name);
        let topic = self.topic(name);
        let is_first = !topic.by_node.contains_key(&node);
        let known = topic.by_node.entry(node).or_insert(described);
        known.extend(
            values.iter().filter(|(key, _)| is_judged(key)).map(|(key, value)| (key.clone(), value.clone())),
        );
        let settings = TopicSettings::of(known);
        topic.timeline.set(Some(node), [since, t], settings);
        topic.first_report = topic.first_report.min(t);
        let mut values = values.clone();
        values.retain(|key, value| match topic.latest.insert(key.clone(), value.clone()) {
            Some(before) => before != *value,
            None => !is_first,
        });
        self.note_cleanup(settings, is_of_run);
        (!values.is_empty()).then_some(Change { since, values })
    }

    pub fn forget(&mut self, node: NodeId, at: Stamp) {
        for topic in self.by_name.values_mut() {
            topic.timeline.forget(node, at);
            topic.by_node.remove(&node);
        }
    }

    pub fn subtopic(&self, partition: Partition) -> Option<&Subtopic> {
        let (_, topic) = self.subtopics.range(..=partition).next_back()?;
        (partition.abs_diff(topic.first) < topic.partitions).then_some(topic)
    }

    /// Whether the history shows the settings of that coordinator's topic.
    pub fn knows(&self, of: Coordinated) -> bool {
        self.by_name.contains_key(of.topic())
    }

    /// The weakest settings that this log may have had between the two times.
    pub fn throughout(&self, log: LogId, from: Stamp, to: Stamp) -> TopicSettings {
        let name = match log {
            LogId::Data(partition) => self.subtopic(partition).map_or(&self.described.1.name, |it| &it.name),
            LogId::Internal(of, _) => of.topic(),
        };
        let own = self.by_name.get(name);
        let of_all = || self.of_all.throughout(from, to);
        match (own, log) {
            (Some(own), LogId::Data(_)) if from < own.first_report || self.was_changed => {
                own.timeline.throughout(from, to).weaker(of_all())
            }
            (Some(own), _) => own.timeline.throughout(from, to),
            (None, LogId::Data(_)) => of_all(),
            // The run's topic may inherit unclean elections from the brokers, and then the internal topic does too.
            (None, LogId::Internal(..)) => TopicSettings {
                unclean_election: of_all().unclean_election,
                ..TopicSettings::of(&Values::new())
            },
        }
    }

    fn topic(&mut self, name: &str) -> &mut OfTopic {
        self.by_name.entry(name.to_owned()).or_insert_with(|| OfTopic {
            timeline: Timeline::new(STRICTEST),
            first_report: NEVER,
            by_node: BTreeMap::new(),
            latest: Values::new(),
        })
    }
}

fn is_judged(key: &str) -> bool {
    TopicSettings::KEYS.contains(&key)
}

fn durability(&Topic { min_insync_replicas, flush_messages, unclean_election, .. }: &Topic) -> TopicSettings {
    TopicSettings { min_insync_replicas, flush_messages, unclean_election, ..STRICTEST }
}

fn named(topic: &Topic) -> Values {
    let values = [
        ("flush.messages", topic.flush_messages.unwrap_or(i64::MAX.unsigned_abs()).to_string()),
        ("min.insync.replicas", topic.min_insync_replicas.to_string()),
        ("unclean.leader.election.enable", topic.unclean_election.to_string()),
    ];
    values.map(|(key, value)| (key.to_owned(), value)).into()
}

fn named_rules(topic: &Subtopic) -> impl Iterator<Item = (String, String)> {
    let values = [
        ("cleanup.policy", topic.compacted.then(|| "compact,delete".to_owned())),
        ("delete.retention.ms", topic.delete_retention_ms.map(|millis| millis.to_string())),
        ("retention.bytes", topic.retention_bytes.map(|bytes| bytes.to_string())),
        ("retention.ms", topic.retention_ms.map(|millis| millis.to_string())),
    ];
    values.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)))
}
