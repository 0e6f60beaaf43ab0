//! Strimzi's `Kafka`, `KafkaNodePool` and `KafkaTopic` resources.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::yaml::Node;
use crate::declared::{Declared, overriding, put};
use crate::keys::NO_EFFECT;
use crate::{Options, Version};

const KINDS: &[&str] = &["Kafka", "KafkaNodePool", "KafkaTopic"];

/// The document itself, or the items of a list as kubectl prints one.
pub fn resources(document: &Node) -> Vec<Node> {
    let listed = document.get("items").map_or(std::slice::from_ref(document), Node::items);
    listed.iter().filter(|resource| KINDS.contains(&kind(resource))).cloned().collect()
}

pub fn read(resources: &[Node], options: &Options, declared: &mut Declared) -> Result<()> {
    let kafka = choose_cluster(resources, options)?;
    let (own, others): (Vec<_>, Vec<_>) =
        resources.iter().partition(|resource| kafka.is_none_or(|kafka| belongs_to(resource, kafka)));
    for other in others {
        let cluster = full_name(cluster_of(other).unwrap_or_default(), other);
        declared.warn(
            &other.place,
            format!("{} {} is of the cluster {cluster}, and is left out", kind(other), name(other)),
        );
    }
    let of_kind = |wanted| own.iter().copied().filter(move |resource| kind(resource) == wanted);
    of_kind("KafkaTopic").for_each(|topic| read_topic(topic, declared));
    // A resource that comes again is a patch.
    let spec = Node::merged(of_kind("Kafka").filter_map(|kafka| kafka.at(&["spec", "kafka"])));
    if let Some(spec) = &spec {
        read_brokers(spec, declared);
        declared.zookeeper = of_kind("Kafka").any(|kafka| kafka.at(&["spec", "zookeeper"]).is_some());
    }
    let names: BTreeSet<_> = of_kind("KafkaNodePool").map(name).collect();
    let pools = names.iter().filter_map(|wanted| {
        Node::merged(
            of_kind("KafkaNodePool").filter(|pool| name(pool) == *wanted).filter_map(|pool| pool.get("spec")),
        )
    });
    let has_brokers = |pool: &Node| {
        let roles = pool.items_of("roles");
        roles.iter().filter_map(Node::text).any(|role| role.eq_ignore_ascii_case("broker"))
    };
    let pools: Vec<_> = pools.filter(has_brokers).collect();
    // Node pools take the place of the older replicas and storage in the Kafka resource.
    let groups = if pools.is_empty() { Vec::from_iter(spec) } else { pools };
    groups.iter().try_for_each(|group| read_broker_group(group, declared))
}

fn read_broker_group(group: &Node, declared: &mut Declared) -> Result<()> {
    if let Some(replicas) = group.get("replicas").and_then(|count| count.entry("replicas")) {
        let earlier = declared.broker_count.as_ref().map_or(0, |(count, _)| *count);
        declared.broker_count = Some((earlier + replicas.number(0..=10_000)? as u32, replicas.place));
    }
    let storage = group.get("storage");
    let volumes = storage.into_iter().flat_map(|storage| storage.items_of("volumes"));
    let mut types = storage.into_iter().chain(volumes).filter_map(|volume| volume.get("type"));
    let ephemeral = types.find(|kind| kind.text().is_some_and(|text| text.eq_ignore_ascii_case("ephemeral")));
    declared.ephemeral = ephemeral.map(|kind| kind.place.clone()).or(declared.ephemeral.take());
    Ok(())
}

fn read_topic(topic: &Node, declared: &mut Declared) {
    if let Some(mistake) = topic.at(&["spec", "replicationFactor"]) {
        declared.warn(
            &mistake.place,
            format!("replicationFactor {NO_EFFECT}; Strimzi's name for that is replicas"),
        );
    }
    let replicas = topic.at(&["spec", "replicas"]).and_then(|count| count.entry("replication.factor"));
    let config = topic.at(&["spec", "config"]).map(Node::flatten).unwrap_or_default();
    declared.topic(topic_name(topic));
    for entry in config.into_iter().chain(replicas) {
        let settings = declared.topic(topic_name(topic));
        let warning = settings.get(&entry.key).and_then(|earlier| overriding(earlier, &entry));
        put(settings, entry);
        declared.warnings.extend(warning);
    }
}

fn read_brokers(spec: &Node, declared: &mut Declared) {
    let config = spec.get("config").map(Node::flatten).unwrap_or_default();
    config.into_iter().for_each(|entry| put(&mut declared.shared, entry));
    if let Some(entry) = spec.get("version").and_then(|version| version.entry("version")) {
        match Version::leading(&entry.value) {
            Some(version) => declared.note_version(version, &entry.place),
            None => declared.warn(&entry.place, "this version cannot be read; give it with --kafka-version"),
        }
    }
    declared.rack_aware = spec.get("rack").map(|rack| rack.place.clone());
}

/// Of several clusters, the one that the topics belong to.
fn choose_cluster<'a>(resources: &'a [Node], options: &Options) -> Result<Option<&'a Node>> {
    let clusters: Vec<_> = resources.iter().filter(|resource| kind(resource) == "Kafka").collect();
    if clusters.iter().all(|one| clusters.iter().all(|other| belongs_to(one, other))) {
        return Ok(clusters.last().copied());
    }
    let is_meant = |topic: &&Node| {
        kind(topic) == "KafkaTopic"
            && options.topic.as_deref().is_none_or(|wanted| wanted == topic_name(topic))
    };
    let topics: Vec<_> = resources.iter().filter(is_meant).collect();
    let has_them_all =
        |cluster: &&&Node| !topics.is_empty() && topics.iter().all(|topic| belongs_to(topic, cluster));
    let is_the_only_one =
        |chosen: &&&Node| clusters.iter().filter(has_them_all).all(|other| belongs_to(other, chosen));
    let Some(chosen) = clusters.iter().find(has_them_all).filter(is_the_only_one) else {
        let names =
            Vec::from_iter(clusters.iter().map(|cluster| full_name(name(cluster), cluster))).join(", ");
        bail!(
            "the files hold several Kafka clusters ({names}); give those of one, or name one of its topics with --topic"
        );
    };
    Ok(Some(chosen))
}

fn kind(resource: &Node) -> &str {
    resource.text_at(&["kind"]).unwrap_or_default()
}

fn name(resource: &Node) -> &str {
    resource.text_at(&["metadata", "name"]).unwrap_or_default()
}

fn topic_name(topic: &Node) -> &str {
    topic.text_at(&["spec", "topicName"]).unwrap_or(name(topic))
}

fn namespace(resource: &Node) -> Option<&str> {
    resource.text_at(&["metadata", "namespace"])
}

fn full_name(name: &str, resource: &Node) -> String {
    namespace(resource).map_or(name.to_owned(), |namespace| format!("{name} in {namespace}"))
}

/// What a resource leaves unsaid is taken to agree. A topic may be kept in another namespace than its cluster.
fn belongs_to(resource: &Node, kafka: &Node) -> bool {
    cluster_of(resource).is_none_or(|cluster| cluster == name(kafka))
        && (kind(resource) == "KafkaTopic"
            || namespace(resource).zip(namespace(kafka)).is_none_or(|(one, other)| one == other))
}

fn cluster_of(resource: &Node) -> Option<&str> {
    if kind(resource) == "Kafka" {
        return Some(name(resource));
    }
    resource.text_at(&["metadata", "labels", "strimzi.io/cluster"])
}
