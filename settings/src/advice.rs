//! Warnings about settings that are valid, and do not do what they seem to.

use std::collections::BTreeSet;

use highwater_history::Acks;

use crate::declared::Declared;
use crate::entry::Entry;
use crate::{Client, Configuration, Producer, keys};

const MAX_LISTED: usize = 10;

pub fn warnings(
    declared: &Declared,
    configurations: &[Configuration],
    producer: &Producer,
    client: Client,
) -> Vec<String> {
    let mut warnings = Vec::new();
    if declared.topics.is_empty()
        && declared.nodes.is_empty()
        && declared.broker_layers().all(|layer| layer.is_empty())
    {
        warnings.push("no file describes brokers or topics, so their defaults are verified".to_owned());
    }
    if declared.producer.is_empty() && declared.spring.is_none() && declared.framework.is_none() {
        warnings.push(format!(
            "no file describes a producer, so the defaults of the {client} client are verified"
        ));
    }
    warnings.extend(configurations.iter().flat_map(|configuration| about_topic(configuration, producer)));
    warnings.extend(unused_settings(declared));
    warnings
}

fn about_topic(
    Configuration { settings, durability, topics }: &Configuration,
    producer: &Producer,
) -> Vec<String> {
    let source = |name: &str| &settings[name].source;
    let replicas_setting = &settings["replication.factor"];
    let (replicas, min_isr) = (durability.replication_factor, durability.min_insync_replicas);
    let mut warnings = Vec::new();
    if let (Some(topic), true) =
        (topics.first(), replicas_setting.is_default() && replicas_setting.note.is_none())
    {
        warnings.push(format!(
            "no file gives the replication factor of {topic}, so the default of {replicas} is assumed; the output of \
             kafka-topics --describe shows it"
        ));
    }
    if durability.flush_ms.is_some() && durability.flush_scheduler_ms.is_none() {
        warnings.push(format!(
            "{}: flush.ms does nothing alone: the flusher that enforces it runs only as often as the broker's \
             log.flush.scheduler.interval.ms says, which is never by default",
            source("flush.ms")
        ));
    }
    if let Some(count @ 2..) = durability.flush_messages {
        warnings.push(format!(
            "{}: flush.messages={count} leaves up to {} acknowledged records unflushed; a power loss right \
             after a flush loses none",
            source("flush.messages"),
            count - 1
        ));
    }
    if min_isr > replicas {
        warnings.push(format!(
            "{}: min.insync.replicas={min_isr} is above the replication factor of {replicas}; Kafka 3.7 and later \
             take it as {replicas}, and earlier ones refuse every acks=all write",
            source("min.insync.replicas")
        ));
    }
    if min_isr > 1 && producer.acks != Acks::All {
        warnings.push(format!(
            "{}: min.insync.replicas does not protect writes under acks={}",
            source("min.insync.replicas"),
            producer.acks
        ));
    }
    warnings
}

/// A warning for each internal topic that has too few replicas, and one for each setting of theirs that is no number.
pub fn about_internal_topics(declared: &Declared) -> [Vec<String>; 2] {
    let below = |entry: &&Entry, least: u64| entry.value.parse().is_ok_and(|value: u64| value < least);
    let unread = |entry: &Entry| {
        entry.value.parse::<i64>().is_err().then(|| entry.refusal("a whole number").to_string())
    };
    let mut warnings = Vec::new();
    let mut unknown = Vec::from_iter(declared.framework_topics.iter().filter_map(|(entry, _)| unread(entry)));
    for (topic, holds, replicas_key, min_isr_key) in [
        ("__consumer_offsets", "committed offsets", "offsets.topic.replication.factor", None),
        (
            "__transaction_state",
            "transactions",
            "transaction.state.log.replication.factor",
            Some("transaction.state.log.min.isr"),
        ),
    ] {
        let described = declared.topics.iter().find(|known| known.name == topic);
        for (own_key, broker_key, least) in
            [("replication.factor", Some(replicas_key), 3), ("min.insync.replicas", min_isr_key, 2)]
        {
            let values = match described.and_then(|topic| topic.settings.get(own_key)) {
                Some(own) => vec![Some(own)],
                None => broker_key.map(|key| declared.on_brokers(key)).unwrap_or_default(),
            };
            unknown.extend(values.iter().flatten().filter_map(|entry| unread(entry)));
            if let Some(Entry { key, value, place, .. }) =
                values.into_iter().flatten().find(|entry| below(entry, least))
            {
                warnings.push(format!(
                    "{place}: {key}={value} makes the internal topic {topic} weak: {holds} can be lost or become \
                     unavailable with one broker; {least} is usual"
                ));
            }
        }
    }
    for (Entry { key, value, place, .. }, hold) in
        declared.framework_topics.iter().filter(|(entry, _)| below(&entry, 3))
    {
        let copies = if value == "1" { "one replica" } else { "two replicas" };
        warnings.push(format!("{place}: {key}={value} gives {hold} only {copies}; 3 is usual"));
    }
    [warnings, unknown]
}

/// Lists the settings that the test does not use, starting with those that could change the outcome.
fn unused_settings(declared: &Declared) -> Option<String> {
    let layers = declared.broker_layers().chain(declared.topics.iter().map(|topic| &topic.settings));
    let entries = layers.chain([&declared.producer, &declared.consumer]).flat_map(|layer| layer.values());
    let keys = entries.filter(|entry| !entry.is_default()).map(|entry| &entry.key);
    let is_connection_setting = regex!(
        r"^(ssl|sasl|security)\.|listener|\.id$|servers$|broker\.(list|rack)$|^process\.|^controller\.|^log\.dirs?$|serializer$|^zookeeper\.connect$|partition\.count"
    );
    let exists = |key: &str| keys::is_cluster_key(key) || keys::is_client_key(key);
    let left = keys.filter(|key| {
        exists(key)
            && !keys::is_used_in_test(key)
            && (*key == "transactional.id" || !is_connection_setting.is_match(key))
    });
    let could_matter = regex!(r"timeout|^replica\.|segment|roll|retention|cleanup|transactional");
    let left: BTreeSet<_> = left.map(|key| (!could_matter.is_match(key), key.as_str())).collect();
    let listed = Vec::from_iter(left.iter().take(MAX_LISTED).map(|(_, key)| *key)).join(", ");
    let more = if left.len() > MAX_LISTED {
        format!(" and {} more", left.len() - MAX_LISTED)
    } else {
        String::new()
    };
    (!left.is_empty()).then(|| format!("not used in the test: {listed}{more}"))
}
