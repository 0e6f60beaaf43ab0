//! A topic's effective settings.

use super::settings::{ThrottleNames, listed_replicas, topic_setting};
use super::{NodeConfig, Properties, Setting};

/// Where a value came from, numbered as DescribeConfigs reports it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Topic = 1,
    Broker = 2,
    Cluster = 3,
    Node = 4,
    Default = 5,
}

/// The places that a topic's settings come from, strongest first.
#[derive(Clone, Copy)]
pub(crate) struct Layers<'a> {
    pub topic: &'a Properties,
    /// What was set for this one broker while the cluster ran.
    pub broker: &'a Properties,
    pub cluster: &'a Properties,
    pub node: &'a NodeConfig,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct TopicConfig {
    pub min_isr: usize,
    pub unclean_election: bool,
    pub flush_messages: i64,
    pub flush_ms: i64,
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub max_message_bytes: usize,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    /// None where nothing is deleted for that reason.
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
    pub deletes: bool,
    pub compacts: bool,
    pub delete_retention_ms: i64,
    pub min_dirty_percent: u64,
}

impl<'a> Layers<'a> {
    /// Every value given for a setting, with the name it was given under. The first one counts.
    pub fn values(self, setting: &Setting) -> impl Iterator<Item = (&'static str, &'a str, Source)> {
        let Setting { name, broker_name, default, .. } = *setting;
        let node = &self.node.properties;
        let fallbacks: &[_] = match name {
            "flush.ms" => &["log.flush.scheduler.interval.ms"],
            "retention.ms" => &["log.retention.minutes", "log.retention.hours"],
            _ => &[],
        };
        [
            (self.topic, name, Source::Topic),
            (self.broker, broker_name, Source::Broker),
            (self.cluster, broker_name, Source::Cluster),
            (node, broker_name, Source::Node),
        ]
        .into_iter()
        .chain(fallbacks.iter().map(move |key| (node, *key, Source::Node)))
        .filter_map(|(layer, key, source)| Some((key, layer.get(key)?.trim(), source)))
        .chain((!default.is_empty()).then_some((broker_name, default, Source::Default)))
    }

    /// The value that counts, in the setting's own unit.
    pub fn effective(self, setting: &Setting) -> Option<(String, Source)> {
        let (key, value, source) = self.values(setting).next()?;
        let unit_ms = match key {
            "log.retention.minutes" => 60_000,
            "log.retention.hours" => 3_600_000,
            _ => return Some((value.to_owned(), source)),
        };
        Some(((value.parse::<i64>().ok()? * unit_ms).max(-1).to_string(), source))
    }

    /// In bytes per second, if this broker's replica of the partition is throttled.
    pub fn throttled_rate(self, names: &ThrottleNames, partition: i32) -> Option<u64> {
        let list = self.topic.get(names.replicas)?.trim();
        let is_listed = list == "*" || listed_replicas(list).any(|it| it == Some((partition, self.node.id)));
        let rate = self.broker.get(names.rate).or(self.cluster.get(names.rate));
        rate.filter(|_| is_listed)?.trim().parse().ok()
    }

    pub fn resolve(self) -> TopicConfig {
        let text = |name| self.effective(topic_setting(name)?).map(|(value, _)| value);
        let optional = |name| text(name).and_then(|value| value.parse::<i64>().ok());
        let number = |name| optional(name).expect("settings are checked before they are stored");
        let has_policy = |policy| text("cleanup.policy").is_some_and(|policies| policies.contains(policy));
        let limit = |name| Some(number(name)).filter(|limit| *limit >= 0 && has_policy("delete"));
        let ratio = text("min.cleanable.dirty.ratio").and_then(|ratio| ratio.parse::<f64>().ok());
        TopicConfig {
            retention_ms: limit("retention.ms"),
            retention_bytes: limit("retention.bytes").map(i64::unsigned_abs),
            deletes: has_policy("delete"),
            compacts: has_policy("compact"),
            delete_retention_ms: number("delete.retention.ms"),
            min_dirty_percent: (ratio.unwrap_or_default() * 100.0) as u64,
            min_isr: number("min.insync.replicas") as usize,
            unclean_election: text("unclean.leader.election.enable").is_some_and(|it| super::is_true(&it)),
            flush_messages: number("flush.messages"),
            flush_ms: number("flush.ms"),
            segment_bytes: optional("internal.segment.bytes").unwrap_or_else(|| number("segment.bytes"))
                as u64,
            segment_ms: number("segment.ms"),
            max_message_bytes: number("max.message.bytes") as usize,
            timestamp_before_max_ms: number("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: number("message.timestamp.after.max.ms"),
        }
    }
}
