//! A properties file of a broker, a client or a topic, or one that mixes them.

use anyhow::{Result, ensure};

use crate::Version;
use crate::declared::{Declared, Entry, put};
use crate::files::File;
use crate::keys::{self, Owner};

/// Keys that only the file of a real node has.
const NODE_KEYS: &[&str] =
    &["node.id", "broker.id", "process.roles", "listeners", "log.dirs", "log.dir", "zookeeper.connect"];
const ADDRESS_KEYS: &[&str] = &["bootstrap.servers", "metadata.broker.list"];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Broker,
    Producer,
    Consumer,
    /// Of producers and consumers alike.
    Client,
    Topic,
    /// Each key goes to whoever knows it.
    Mixed,
}

pub fn read(file: &File, entries: Vec<Entry>, declared: &mut Declared) -> Result<()> {
    let role = role(file, &entries);
    let is_known = |entry: &Entry| keys::resembles_a_setting(without_prefix(&entry.key).1);
    ensure!(
        entries.iter().any(is_known) || (entries.is_empty() && role != Role::Mixed),
        "{} holds no Kafka setting in any form that verify reads: properties, Docker Compose, Strimzi, Spring, or \
         the output of kafka-topics or kafka-configs",
        file.name
    );
    let id =
        entries.iter().rfind(|entry| NODE_KEYS[..2].contains(&&*entry.key)).map(|entry| entry.value.clone());
    let node = id
        .or_else(|| entries.iter().any(|entry| entry.key == "process.roles").then(|| file.name.to_string()));
    let node = node.filter(|_| role == Role::Broker);
    let is_for_a_topic = |entry: &Entry| keys::is_only_of(Owner::Topic, &entry.key);
    let names_a_topic = role == Role::Topic || entries.iter().any(is_for_a_topic);
    // A key with the prefix of Connect or Streams outweighs one without.
    let (prefixed, plain): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| without_prefix(&entry.key).0.is_some());
    for entry in plain.into_iter().chain(prefixed) {
        let (prefix, key) = without_prefix(&entry.key);
        match role {
            Role::Broker => for_broker(entry, node.as_deref(), declared),
            Role::Topic => put(declared.topic(""), entry),
            Role::Mixed if prefix.is_none() && !keys::is_of_a_client(key) => {
                if names_a_topic && keys::is_of(Owner::Topic, key) {
                    put(declared.topic(""), entry);
                } else {
                    for_broker(entry, None, declared);
                }
            }
            _ => for_clients(entry.renamed(key), prefix.unwrap_or(role), declared),
        }
    }
    Ok(())
}

fn without_prefix(key: &str) -> (Option<Role>, &str) {
    let split = |prefix, role| {
        Some((Some(role), key.strip_prefix(prefix).filter(|rest| keys::is_of_a_client(rest))?))
    };
    split("producer.", Role::Producer).or_else(|| split("consumer.", Role::Consumer)).unwrap_or((None, key))
}

/// What only one kind of file holds decides first, then the file's name.
fn role(file: &File, entries: &[Entry]) -> Role {
    let has = |keys: &[&str]| entries.iter().any(|entry| keys.contains(&&*entry.key));
    let has_own = |owner| entries.iter().any(|entry| keys::is_only_of(owner, &entry.key));
    let name = file.base_name();
    let is_named = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_broker_only =
        has_own(Owner::Broker) && !entries.iter().any(|entry| keys::is_of_a_client(&entry.key));
    match (is_named(&["producer"]), is_named(&["consumer"])) {
        _ if has(NODE_KEYS) => Role::Broker,
        (true, false) => Role::Producer,
        (false, true) => Role::Consumer,
        _ if has(ADDRESS_KEYS) && !has(&["default.replication.factor"]) => Role::Client,
        _ if is_named(&["client", "rdkafka", "kcat"]) => Role::Client,
        _ if is_named(&["server", "broker"]) || is_broker_only => Role::Broker,
        _ if is_named(&["topic"]) => Role::Topic,
        _ => Role::Mixed,
    }
}

fn for_broker(entry: Entry, node: Option<&str>, declared: &mut Declared) {
    if let ("inter.broker.protocol.version", Some(version)) = (&*entry.key, Version::leading(&entry.value)) {
        declared.note_version(version, &entry.place);
    }
    match node {
        Some(node) => put(declared.node(node), entry),
        None => put(&mut declared.shared, entry),
    }
}

fn for_clients(entry: Entry, role: Role, declared: &mut Declared) {
    let is_for_consumers = match role {
        Role::Producer | Role::Consumer => role == Role::Consumer,
        _ => keys::is_only_for_consumers(&entry.key),
    };
    let layer = if is_for_consumers { &mut declared.consumer } else { &mut declared.producer };
    let earlier =
        layer.get(&entry.key).filter(|old| old.place.file != entry.place.file && old.value != entry.value);
    if let Some(earlier) = earlier.filter(|_| keys::is_carried(&entry.key)) {
        let warning = format!(
            "{}: {} overrides {}; verify each client by itself",
            entry.place, entry.key, earlier.place
        );
        declared.warnings.push(warning);
    }
    put(layer, entry);
}
