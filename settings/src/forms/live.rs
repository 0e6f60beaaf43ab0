//! What a running cluster reports of one topic.

use std::collections::BTreeMap;

use highwater_history::Version;

use crate::declared::Declared;
use crate::entry::{Entry, Place, put};
use crate::topic::{MIN_ISR, REPLICAS, TOPIC_NAMES};

const OF_INTERNAL_TOPICS: [&str; 3] = [
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
    "transaction.state.log.min.isr",
];

#[derive(Clone, Debug, Default)]
pub struct LiveTopic {
    /// Names the cluster in messages, in place of a file and line.
    pub source: String,
    pub name: String,
    pub replication_factor: u32,
    /// Its effective settings, and any of the brokers' that have no topic-level name.
    pub settings: BTreeMap<String, String>,
    pub has_own_min_isr: bool,
    /// The effective settings of one broker, if they could be read.
    pub broker_settings: Option<BTreeMap<String, String>>,
    /// The internal topics that exist, each with its replication factor.
    pub internal_topics: Vec<(String, u32)>,
    /// The rack of each broker that has one.
    pub racks: BTreeMap<i32, String>,
    /// How many are up.
    pub brokers: u32,
    pub version: Option<Version>,
    pub elr: bool,
}

impl LiveTopic {
    /// The `min.insync.replicas` of a topic that does not set it, if the cluster reported that.
    pub fn default_min_isr(&self) -> Option<u32> {
        let defaults = if self.has_own_min_isr { self.broker_settings.as_ref()? } else { &self.settings };
        defaults.get(MIN_ISR)?.parse().ok()
    }
}

/// It overrides every file.
pub fn read(topic: &LiveTopic, declared: &mut Declared) {
    let place = Place { order: usize::MAX, line: 0, file: topic.source.as_str().into() };
    let entry = |key: &str, value: &str| Entry::new(key, value, place.clone());
    let known = TOPIC_NAMES.iter().filter_map(|(key, _)| Some(entry(key, topic.settings.get(*key)?)));
    for entry in known.chain([entry(REPLICAS, &topic.replication_factor.to_string())]) {
        let is_of_brokers = entry.key.starts_with("log.");
        put(if is_of_brokers { &mut declared.cluster_wide } else { declared.topic(&topic.name) }, entry);
    }
    if let Some(default) = topic.default_min_isr() {
        put(&mut declared.cluster_wide, entry(MIN_ISR, &default.to_string()));
    }
    for key in OF_INTERNAL_TOPICS {
        if let Some(value) = topic.broker_settings.as_ref().and_then(|settings| settings.get(key)) {
            put(&mut declared.cluster_wide, entry(key, value));
        }
    }
    for (name, replicas) in &topic.internal_topics {
        put(declared.topic(name), entry(REPLICAS, &replicas.to_string()));
    }
    for (id, rack) in &topic.racks {
        put(declared.per_broker.entry(id.to_string()).or_default(), entry("broker.rack", rack));
    }
    // A replica on a broker that is down shows that the cluster has that broker.
    declared.broker_count = Some((topic.brokers.max(topic.replication_factor), place.clone()));
    declared.version = topic.version.map(|version| (version, place.to_string())).or(declared.version.take());
}
