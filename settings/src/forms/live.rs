//! What a running cluster reports of one topic.

use std::collections::BTreeMap;

use crate::Version;
use crate::declared::{Declared, Entry, Place, put};
use crate::topic::TOPIC_NAMES;

#[derive(Clone, Debug, Default)]
pub struct LiveTopic {
    /// Words for the cluster, which stand where a file's name and line would.
    pub source: String,
    pub name: String,
    pub replication_factor: u32,
    /// Its effective settings, and any of the brokers' that have no topic-level name.
    pub settings: BTreeMap<String, String>,
    /// The rack of each broker that has one.
    pub racks: BTreeMap<i32, String>,
    pub brokers: u32,
    pub version: Option<Version>,
    pub elr: bool,
}

/// It outweighs every file.
pub fn read(topic: &LiveTopic, declared: &mut Declared) {
    let place = Place { order: usize::MAX, line: 0, file: topic.source.as_str().into() };
    let entry = |key: &str, value: &str| Entry::new(key, value, place.clone());
    let known = TOPIC_NAMES.iter().filter_map(|(key, _)| Some(entry(key, topic.settings.get(*key)?)));
    for entry in known.chain([entry("replication.factor", &topic.replication_factor.to_string())]) {
        put(
            if entry.key.starts_with("log.") {
                &mut declared.cluster_wide
            } else {
                declared.topic(&topic.name)
            },
            entry,
        );
    }
    for (id, rack) in &topic.racks {
        put(declared.per_broker.entry(id.to_string()).or_default(), entry("broker.rack", rack));
    }
    declared.broker_count = Some((topic.brokers, place.clone()));
    declared.version = topic.version.map(|version| (version, place.to_string())).or(declared.version.take());
}
