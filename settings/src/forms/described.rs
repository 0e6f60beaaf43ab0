//! The output of `kafka-topics --describe` and `kafka-configs --describe`, as it looks after pasting.

use anyhow::{Result, ensure};

use crate::declared::{Declared, Entry, Layer, Place, put};
use crate::files::File;

const REPLICAS: &str = "replication.factor";

/// Whose settings the lines that follow are.
#[derive(Clone)]
enum Entity {
    Topic(String),
    Broker(String),
    Cluster,
    /// A user, a client or a group.
    Other,
}

pub fn is_output(file: &File) -> bool {
    let telltale = regex!(
        r"(?m)^\s*Topic:\s*\S+\s.*(PartitionCount|Partition):|^\s*(\w+ c|C)onfigs for .+ are|^[^#!]*\ssensitive=(true|false)"
    );
    file.text.lines().any(|line| telltale.is_match(line))
}

pub fn read(file: &File, declared: &mut Declared) -> Result<()> {
    let header = regex!(r#"^(?:\w+ c|C)onfigs for (\S+) ['"]?(.*?)['"]? are:?(.*)$"#);
    let mut entity = Entity::Topic(String::new());
    for (number, line) in file.numbered_lines() {
        let (line, place) = (line.trim(), file.place(number));
        if let Some(topic) = regex!(r"^Topic:\s*(\S+)").captures(line) {
            entity = Entity::Topic(topic[1].to_owned());
            read_replicas(line, place.clone(), declared.topic(&topic[1]));
        }
        let list = if let Some(parts) = header.captures(line) {
            entity = match (&parts[1], &parts[2]) {
                ("topic", name) => Entity::Topic(name.to_owned()),
                ("brokers" | "broker", "in the cluster" | "<default>") => Entity::Cluster,
                ("brokers" | "broker", id) => Entity::Broker(id.to_owned()),
                _ => Entity::Other,
            };
            parts.get(3).map_or("", |list| list.as_str())
        } else if let Some((_, list)) = line.split_once("Configs:") {
            list
        } else if let Some(parts) = regex!(r"^([\w.-]+=.*?)\s+sensitive=(?:true|false)").captures(line) {
            parts.get(1).map_or("", |setting| setting.as_str())
        } else if regex!(r"^,?[a-z][\w.]*=\S*$").is_match(line) {
            // A long list that a terminal has wrapped.
            line
        } else {
            continue;
        };
        let layer = match &entity {
            Entity::Topic(name) => declared.topic(name),
            Entity::Broker(id) => declared.per_broker.entry(id.clone()).or_default(),
            Entity::Cluster => &mut declared.cluster_wide,
            Entity::Other => continue,
        };
        read_list(list, &place, layer);
    }
    let found =
        !declared.topics.is_empty() || !declared.per_broker.is_empty() || !matches!(entity, Entity::Other);
    ensure!(found, "{} describes no topic and no broker", file.name);
    Ok(())
}

/// The topic's own line counts, unless one of its partitions has fewer replicas.
fn read_replicas(line: &str, place: Place, topic: &mut Layer) {
    if let Some(factor) = regex!(r"ReplicationFactor:\s*(\S+)").captures(line) {
        return put(topic, Entry::new(REPLICAS, &factor[1], place));
    }
    let count = |label: &str| {
        let list = line.split_once(label).and_then(|(_, rest)| regex!(r"^\s*\d+(,\s?\d+)*").find(rest));
        list.map_or(0, |list| list.as_str().split(',').count())
    };
    let replicas = count("Replicas:").saturating_sub(count("Adding Replicas:"));
    let known = topic.get(REPLICAS).and_then(|entry| entry.value.parse().ok());
    if replicas > 0 && known.is_none_or(|known| replicas < known) {
        put(topic, Entry::new(REPLICAS, &replicas.to_string(), place));
    }
}

/// A value may hold commas, so a setting ends only where the next `key=` begins.
fn read_list(list: &str, place: &Place, layer: &mut Layer) {
    let list = list.split("MarkedForDeletion").next().unwrap_or_default().trim();
    let starts: Vec<_> = regex!(r"(^|,)\s*[a-z][\w.-]*=").find_iter(list).collect();
    for (index, start) in starts.iter().enumerate() {
        let value = &list[start.end()..starts.get(index + 1).map_or(list.len(), |next| next.start())];
        // Redpanda has underscores for dots.
        let key = start.as_str().trim_matches([',', '=', ' ']).replace('_', ".");
        if value != "null" {
            put(layer, Entry::new(&key, value.trim_end_matches(','), place.clone()));
        }
    }
}
