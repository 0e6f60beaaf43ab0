//! A properties file of a broker, a client or a topic, or one that mixes them.

use crate::declared::Declared;
use crate::entry::{Entry, Layer, put, put_all, put_over};
use crate::files::File;
use crate::keys::{self, Owner};
use crate::setting_kind::SettingKind;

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
    /// Each key is assigned to the broker, topic or client that has such a setting.
    Mixed,
}

/// Topic-level settings, with the name of their file.
pub struct TopicFile(String, Layer);

/// Keys that only resemble Kafka's may belong to another program, so they count only if the file's name gives a role.
pub fn is_kafka_properties(file: &File, entries: &[Entry]) -> bool {
    let has =
        |is_wanted: fn(&str) -> bool| entries.iter().any(|entry| is_wanted(without_prefix(&entry.key).1));
    has(keys::is_a_setting)
        || (is_named_for_its_role(file) && (entries.is_empty() || has(keys::resembles_a_setting)))
}

pub fn is_named_for_its_role(file: &File) -> bool {
    file.base_name().ends_with(".properties") && role(file, &[]) != Role::Mixed
}

pub fn read(file: &File, mut entries: Vec<Entry>, declared: &mut Declared) -> Option<TopicFile> {
    let role = role(file, &entries);
    // A broker ignores an unknown key. In any other file, the user's program may read it.
    let is_the_programs = |entry: &Entry| {
        role != Role::Broker
            && SettingKind::of(&entry.key).is_some()
            && !keys::resembles_a_setting(without_prefix(&entry.key).1)
    };
    entries.retain(|entry| !is_the_programs(entry));
    entries.iter().for_each(|entry| entry.used.set());
    if file.is_blank() {
        declared.warnings.push(format!("{} sets nothing", file.name));
    }
    let node = node_name(file, &entries);
    let has_own = |owner| entries.iter().any(|entry| keys::is_key_only_of(owner, &entry.key));
    let names_a_topic = role == Role::Topic || has_own(Owner::Topic);
    // This decides the keys that both brokers and clients have, such as compression.type.
    let leans_to_brokers =
        !entries.iter().any(is_only_for_clients) && entries.iter().any(is_only_for_brokers);
    let mut topic = Layer::new();
    // A key with the prefix of Connect or Streams overrides one without.
    let (prefixed, plain): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| without_prefix(&entry.key).0.is_some());
    for entry in plain.into_iter().chain(prefixed) {
        let (prefix, key) = without_prefix(&entry.key);
        match role {
            Role::Broker => for_broker(entry, node.as_deref(), declared),
            Role::Topic => put(&mut topic, entry),
            Role::Mixed
                if prefix.is_none()
                    && (leans_to_brokers || !keys::is_client_key(key) || is_only_for_brokers(&entry)) =>
            {
                if names_a_topic && keys::is_key_of(Owner::Topic, key) {
                    put(&mut topic, entry);
                } else {
                    for_broker(entry, None, declared);
                }
            }
            _ => for_clients(entry.renamed(key), prefix.unwrap_or(role), declared),
        }
    }
    let name = file.name.rsplit_once('.').map_or(&*file.name, |(stem, _)| stem);
    (!topic.is_empty()).then(|| TopicFile(name.to_owned(), topic))
}

/// A single file applies to whichever topic is verified. Several files are several topics.
pub fn declare_topics(files: Vec<TopicFile>, declared: &mut Declared) {
    let is_alone = files.len() == 1;
    for TopicFile(name, settings) in files {
        put_all(declared.topic(if is_alone { "" } else { &name }), settings.into_values());
    }
}

/// None for a file that could be any node's.
fn node_name(file: &File, entries: &[Entry]) -> Option<String> {
    let is_an_id =
        |entry: &&Entry| NODE_KEYS[..2].contains(&&*entry.key) && entry.value.parse::<u32>().is_ok();
    let id = entries.iter().rfind(is_an_id).map(|entry| entry.value.clone());
    id.or_else(|| entries.iter().any(|entry| NODE_KEYS.contains(&&*entry.key)).then(|| file.name.to_string()))
}

fn is_only_for_clients(entry: &Entry) -> bool {
    let key = without_prefix(&entry.key).1;
    keys::is_client_key(key) && (key != entry.key || !keys::is_cluster_key(key))
}

fn is_only_for_brokers(Entry { key, value, .. }: &Entry) -> bool {
    let keeps_the_codec =
        key == "compression.type" && ["producer", "uncompressed"].contains(&&*value.to_lowercase());
    keeps_the_codec || (keys::is_cluster_key(key) && !keys::is_client_key(key))
}

fn without_prefix(key: &str) -> (Option<Role>, &str) {
    let split =
        |prefix, role| Some((Some(role), key.strip_prefix(prefix).filter(|rest| keys::is_client_key(rest))?));
    split("producer.", Role::Producer).or_else(|| split("consumer.", Role::Consumer)).unwrap_or((None, key))
}

/// Keys that only one kind of file has decide first, then the file's name.
fn role(file: &File, entries: &[Entry]) -> Role {
    let has = |keys: &[&str]| entries.iter().any(|entry| keys.contains(&&*entry.key));
    let has_own = |owner| entries.iter().any(|entry| keys::is_key_only_of(owner, &entry.key));
    let name = file.base_name();
    let is_named = |words: &[&str]| words.iter().any(|word| name.replace("observer", "").contains(word));
    let is_client_only = entries.iter().any(is_only_for_clients) && !entries.iter().any(is_only_for_brokers);
    let is_broker_only =
        has_own(Owner::Broker) && !entries.iter().any(|entry| keys::is_client_key(&entry.key));
    match (is_named(&["producer"]), is_named(&["consumer"])) {
        _ if has(NODE_KEYS) => Role::Broker,
        (true, false) => Role::Producer,
        (false, true) => Role::Consumer,
        _ if has(ADDRESS_KEYS) && !has(&["default.replication.factor"]) => Role::Client,
        _ if is_client_only || is_named(&["client", "rdkafka", "kcat"]) => Role::Client,
        _ if is_named(&["server", "broker"]) || is_broker_only => Role::Broker,
        _ if is_named(&["topic"]) => Role::Topic,
        _ => Role::Mixed,
    }
}

fn for_broker(entry: Entry, node: Option<&str>, declared: &mut Declared) {
    let layer = match node {
        Some(node) => &mut declared.node(node).settings,
        None => &mut declared.shared,
    };
    let warning = put_over(layer, entry);
    declared.warnings.extend(warning);
}

fn for_clients(entry: Entry, role: Role, declared: &mut Declared) {
    let is_for_consumers = match role {
        Role::Producer | Role::Consumer => role == Role::Consumer,
        _ => keys::is_only_for_consumers(&entry.key),
    };
    let layer = if is_for_consumers { &mut declared.consumer } else { &mut declared.producer };
    declared.warnings.extend(put_over(layer, entry));
}
