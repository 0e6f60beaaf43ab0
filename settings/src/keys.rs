//! The known keys of brokers, topics and clients, and suggestions for misspelt ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use crate::Client;
use crate::declared::Declared;
use crate::entry::Entry;
use crate::topic::TOPIC_NAMES;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Broker,
    Topic,
    /// The Java producer.
    Producer,
    Consumer,
    Librdkafka,
}

use Owner::*;

/// The names from Kafka 2 to 4.4, and of librdkafka 2.16.
static NAMES: LazyLock<BTreeMap<Owner, BTreeSet<&str>>> = LazyLock::new(|| {
    let lists = [
        (Broker, include_str!("../keys/broker.txt")),
        (Topic, include_str!("../keys/topic.txt")),
        (Producer, include_str!("../keys/producer.txt")),
        (Consumer, include_str!("../keys/consumer.txt")),
        (Librdkafka, include_str!("../keys/librdkafka.txt")),
    ];
    lists.map(|(owner, list)| (owner, list.split_whitespace().collect())).into()
});

/// Every warning about an ignored key has these words.
pub const NO_EFFECT: &str = "has no effect";

/// Common mistakes that are too far from the right name for edit distance to find.
const MISTAKES: &[(&str, &str)] = &[
    ("log.segment.ms", "log.roll.ms"),
    ("kafka.segment.ms", "log.roll.ms"),
    ("min.isr", "min.insync.replicas"),
    ("min.in.sync.replicas", "min.insync.replicas"),
    ("default.min.insync.replicas", "min.insync.replicas"),
    ("unclean.leader.election", "unclean.leader.election.enable"),
    ("log.flush.messages", "log.flush.interval.messages"),
    ("log.flush.ms", "log.flush.interval.ms"),
    ("required.acks", "acks"),
    ("idempotence", "enable.idempotence"),
];

pub fn is_key_of(owner: Owner, key: &str) -> bool {
    let names = &NAMES[&owner];
    names.contains(key) || (owner == Librdkafka && names.contains(key.trim_start_matches("topic.")))
}

pub fn is_key_only_of(owner: Owner, key: &str) -> bool {
    NAMES.keys().all(|other| is_key_of(*other, key) == (*other == owner))
}

pub fn is_java_client_key(key: &str) -> bool {
    is_key_of(Producer, key) || is_key_of(Consumer, key)
}

pub fn is_cluster_key(key: &str) -> bool {
    is_key_of(Broker, key) || is_key_of(Topic, key)
}

pub fn is_client_key(key: &str) -> bool {
    is_java_client_key(key) || is_key_of(Librdkafka, key)
}

pub fn is_only_for_consumers(key: &str) -> bool {
    (is_key_of(Consumer, key) && !is_key_of(Producer, key))
        || key.ends_with("auto.offset.reset")
        || key.starts_with("fetch.")
}

/// Whether `verify` runs its test with the user's value of this setting.
pub fn is_used_in_test(key: &str) -> bool {
    crate::client::USED_IN_TEST.contains(&crate::client::java_name(key))
        || TOPIC_NAMES.iter().any(|(topic, broker)| [*topic, *broker].contains(&key))
}

pub fn resembles_a_setting(key: &str) -> bool {
    resembles_one_of(&[Broker, Topic, Producer, Consumer, Librdkafka], key)
}

pub fn is_a_setting(key: &str) -> bool {
    NAMES.keys().any(|owner| is_key_of(*owner, key))
}

pub fn resembles_one_of(owners: &[Owner], key: &str) -> bool {
    owners.iter().any(|owner| is_key_of(*owner, key)) || nearest(owners, key).is_some()
}

pub fn nearest_of_all(key: &str) -> Option<&'static str> {
    nearest(&[Topic, Broker, Producer, Consumer], key)
}

/// Plug-ins, serializers and vendors bring names of their own.
fn is_extension_key(key: &str) -> bool {
    let prefixes = regex!(
        r"^(listener\.name|confluent|config\.providers|rsm\.config|rlmm\.config|remote\.log|kafka\.(metrics|rest)|cruise\.control|metrics\.context|schema|basic\.auth|bearer\.auth|spring|specific|auto\.register|use\.latest|redpanda|strimzi|oauth|ldap|dotnet|go)\.|\.subject\.name\.strategy$|^super\.users$|^allow\.everyone"
    );
    prefixes.is_match(key)
}

fn nearest(owners: &[Owner], key: &str) -> Option<&'static str> {
    let key = key.get(..100).unwrap_or(key).to_lowercase().replace(['_', '-'], ".");
    let names = || owners.iter().flat_map(|owner| &NAMES[owner]).copied();
    let mistake = MISTAKES.iter().find(|(wrong, right)| *wrong == key && names().any(|name| name == *right));
    let allowed = (key.len() / 8 + 1).min(3);
    let near = names().filter(|name| name.len().abs_diff(key.len()) <= allowed && name.len() > 3);
    let closest = near.map(|name| (strsim::osa_distance(name, &key), name)).min();
    mistake
        .map(|(_, right)| *right)
        .or(closest.filter(|(distance, _)| *distance <= allowed).map(|(_, name)| name))
}

pub fn check_java_client_key(key: &str) -> anyhow::Result<()> {
    if is_java_client_key(key) {
        return Ok(());
    }
    let hint = match nearest(&[Producer, Consumer], key) {
        _ if is_key_of(Librdkafka, key) => "; that is librdkafka's".to_owned(),
        Some(name) => format!("; did you mean {name}?"),
        None => String::new(),
    };
    anyhow::bail!("the Java client has no setting {key}{hint}")
}

/// A warning for each key that its broker, topic or client would ignore or refuse.
pub fn check(declared: &Declared, client: Client) -> Vec<String> {
    let clients: &[Owner] = if client == Client::Java { &[Producer, Consumer] } else { &[Librdkafka] };
    let mut warnings = Vec::new();
    let mut each = |entries: &mut dyn Iterator<Item = &Entry>, owners: &[Owner]| {
        let unknown = entries.filter(|entry| !owners.iter().any(|owner| is_key_of(*owner, &entry.key)));
        let unknown = unknown.filter(|entry| !is_extension_key(&entry.key));
        warnings.extend(unknown.map(|entry| format!("{}: {}", entry.place, explain(entry, owners))));
    };
    // A cluster reports only settings that it has.
    each(&mut declared.static_layers().flat_map(|layer| layer.values()), &[Broker]);
    each(&mut declared.topics.iter().flat_map(|topic| topic.settings.values()), &[Topic]);
    each(&mut declared.producer.values(), clients);
    let named =
        declared.producers.iter().chain(&declared.consumers).filter(|client| client.framework.is_some());
    each(&mut named.flat_map(|client| client.settings.values()), &[Producer, Consumer]);
    // The consumer may be another program, with the other client.
    each(&mut declared.consumer.values(), &[clients, &[Consumer, Librdkafka]].concat());
    for entry in
        declared.consumer.values().filter(|entry| is_used_in_test(&entry.key) && is_client_key(&entry.key))
    {
        warnings.push(format!(
            "{}: {} is a producer's setting, and {NO_EFFECT} on a consumer",
            entry.place, entry.key
        ));
    }
    warnings
}

fn explain(Entry { key, value, .. }: &Entry, owners: &[Owner]) -> String {
    let whose = match owners[0] {
        Broker => "a broker",
        Topic => "a topic",
        Producer | Consumer => "the Java client",
        Librdkafka => "librdkafka",
    };
    let counterpart = TOPIC_NAMES.iter().find_map(|(topic, broker)| match owners[0] {
        Broker => (*topic == key).then_some(*broker),
        Topic => (*broker == key).then_some(*topic),
        _ => None,
    });
    let hint = if let Some(name) = counterpart.or_else(|| nearest(owners, key)) {
        format!("; did you mean {name}?")
    } else if key == "replication.factor" {
        "; in a client's file only Kafka Streams reads it, for its own topics".to_owned()
    } else if let Some(owner) = NAMES.keys().find(|owner| is_key_of(**owner, key)) {
        format!(
            "; it is {}",
            ["a broker's", "a topic's", "a Java producer's", "a Java consumer's", "librdkafka's"]
                [*owner as usize]
        )
    } else if !value.is_empty() && regex!(r"^[a-z]{1,20}(\.[a-z]{1,20})+$").is_match(key) {
        String::new()
    } else {
        // This may be the second line of a password or a private key.
        return format!(
            "this line is not a setting, and {NO_EFFECT}; it is not shown, since it may be part of a secret"
        );
    };
    format!("{key} is not a setting of {whose}, and {NO_EFFECT}{hint}")
}
