//! The output of `kafka-topics --describe` and `kafka-configs --describe`, as it looks after pasting.

use anyhow::{Result, ensure};

use crate::declared::{Declared, Topic};
use crate::entry::{Entry, Layer, Place, put};
use crate::files::File;
use crate::keys;
use crate::topic::REPLICAS;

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

/// The output shows the running cluster, so it overrides other files. A topic setting that it omits counts as unset.
pub fn read(files: &[File], declared: &mut Declared) -> Result<()> {
    let mut reported = Declared::default();
    files.iter().try_for_each(|file| read_one(file, &mut reported))?;
    for Topic { name, settings } in reported.topics {
        if settings.contains_key(REPLICAS) {
            declared.unread.mark_topics_overridden();
        }
        let known = declared.topic(&name);
        known.retain(|key, _| key == REPLICAS || name.is_empty());
        known.extend(settings);
    }
    for entry in reported.shared.into_values() {
        declared.nodes.iter_mut().for_each(|node| drop(node.settings.remove(&entry.key)));
        put(&mut declared.shared, entry);
    }
    declared.cluster_wide.extend(reported.cluster_wide);
    declared.per_broker = reported.per_broker;
    Ok(())
}

/// A terminal breaks a long list of settings anywhere, even within a name.
fn unwrapped_lines(file: &File) -> Vec<(usize, String)> {
    let mut lines = Vec::<(usize, String)>::new();
    for (number, line) in file.numbered_lines().map(|(number, line)| (number, line.trim())) {
        match lines.last_mut() {
            Some((_, list))
                if list.contains("Configs:")
                    && regex!(r"^[\w.,=*-][\w.,=:*-]*$").is_match(line)
                    && !line.starts_with("Topic:") =>
            {
                if regex!(r"=[^,=]+$").is_match(list) && regex!(r"^[a-z][\w.]*=").is_match(line) {
                    list.push(',');
                }
                *list += line;
            }
            _ => lines.push((number, line.to_owned())),
        }
    }
    lines
}

/// A topic's line also shows what the brokers would give any other topic.
fn read_synonyms(line: &str, place: &Place, declared: &mut Declared) {
    for parts in regex!(r"(STATIC|DYNAMIC_DEFAULT)_BROKER_CONFIG:([\w.]+)=([^,} ]*)").captures_iter(line) {
        let layer = if &parts[1] == "STATIC" { &mut declared.shared } else { &mut declared.cluster_wide };
        if keys::is_used_in_test(&parts[2]) {
            put(layer, Entry::new(&parts[2], &parts[3], place.clone()));
        }
    }
}

fn read_one(file: &File, declared: &mut Declared) -> Result<()> {
    let header = regex!(r#"^(?:\w+ c|C)onfigs for (\S+) ['"]?(.*?)['"]? are:?(.*)$"#);
    let mut entity = Entity::Topic(String::new());
    for (number, line) in &unwrapped_lines(file) {
        let place = file.place(*number);
        if matches!(entity, Entity::Topic(_)) {
            read_synonyms(line, &place, declared);
        }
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
