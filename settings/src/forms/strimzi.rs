//! Strimzi's `Kafka`, `KafkaNodePool` and `KafkaTopic` resources.

use anyhow::{Context, Result};

use super::yaml::Node;
use crate::declared::{Declared, put};
use crate::{Options, Version};

const KINDS: &[&str] = &["Kafka", "KafkaNodePool", "KafkaTopic"];

/// The document itself, or the items of a list as kubectl prints one.
pub fn resources(document: &Node) -> Vec<Node> {
    let listed = document.get("items").map_or(std::slice::from_ref(document), Node::items);
    listed.iter().filter(|resource| KINDS.contains(&kind(resource))).cloned().collect()
}

pub fn read(resources: &[Node], options: &Options, declared: &mut Declared) -> Result<()> {
    let kafka = choose_cluster(resources, options)?;
    let (own, others): (Vec<_>, Vec<_>) = (resources.iter().filter(|resource| kind(resource) != "Kafka"))
        .partition(|resource| {
            cluster_of(resource).zip(kafka).is_none_or(|(label, kafka)| label == name(kafka))
        });
    for other in others {
        let cluster = cluster_of(other).unwrap_or_default();
        declared.warn(
            &other.place,
            format!("{} {} is of the cluster {cluster}, and is left out", kind(other), name(other)),
        );
    }
    for topic in own.iter().filter(|resource| kind(resource) == "KafkaTopic") {
        let settings = declared.topic(topic_name(topic));
        let replicas = topic.at(&["spec", "replicas"]).and_then(|count| count.entry("replication.factor"));
        let config = topic.at(&["spec", "config"]).map(Node::flatten).unwrap_or_default();
        config.into_iter().chain(replicas).for_each(|entry| put(settings, entry));
    }
    let spec = kafka.and_then(|kafka| kafka.at(&["spec", "kafka"]));
    if let Some(spec) = spec {
        read_brokers(spec, declared)?;
        declared.zookeeper = kafka.is_some_and(|kafka| kafka.at(&["spec", "zookeeper"]).is_some());
    }
    let pools =
        own.iter().filter(|resource| kind(resource) == "KafkaNodePool").filter_map(|pool| pool.get("spec"));
    let has_brokers = |pool: &&Node| {
        let roles = pool.get("roles").map_or(&[][..], Node::items);
        roles.iter().filter_map(Node::text).any(|role| role.eq_ignore_ascii_case("broker"))
    };
    let pools: Vec<_> = pools.filter(has_brokers).collect();
    // Node pools take the place of the older replicas and storage in the Kafka resource.
    for group in if pools.is_empty() { Vec::from_iter(spec) } else { pools } {
        if let Some(replicas) = group.get("replicas").and_then(|count| count.entry("replicas")) {
            let earlier = declared.broker_count.as_ref().map_or(0, |(count, _)| *count);
            declared.broker_count = Some((earlier + replicas.number(0..=10_000)? as u32, replicas.place));
        }
        let storage = group.get("storage");
        let volumes = storage.and_then(|storage| storage.get("volumes")).map_or(&[][..], Node::items);
        let mut types = storage.into_iter().chain(volumes).filter_map(|volume| volume.get("type"));
        let ephemeral =
            types.find(|kind| kind.text().is_some_and(|text| text.eq_ignore_ascii_case("ephemeral")));
        declared.ephemeral = ephemeral.map(|kind| kind.place.clone()).or(declared.ephemeral.take());
    }
    Ok(())
}

fn read_brokers(spec: &Node, declared: &mut Declared) -> Result<()> {
    let config = spec.get("config").map(Node::flatten).unwrap_or_default();
    config.into_iter().for_each(|entry| put(&mut declared.shared, entry));
    if let Some(entry) = spec.get("version").and_then(|version| version.entry("version")) {
        match Version::leading(&entry.value) {
            Some(version) => declared.note_version(version, &entry.place),
            None => declared.warn(&entry.place, "this version cannot be read; give it with --kafka-version"),
        }
    }
    declared.rack_aware = spec.get("rack").map(|rack| rack.place.clone());
    Ok(())
}

/// Of several clusters, the one that the topics belong to.
fn choose_cluster<'a>(resources: &'a [Node], options: &Options) -> Result<Option<&'a Node>> {
    let clusters: Vec<_> = resources.iter().filter(|resource| kind(resource) == "Kafka").collect();
    if clusters.iter().all(|cluster| name(cluster) == name(clusters[0])) {
        return Ok(clusters.last().copied());
    }
    let is_meant = |topic: &&Node| {
        kind(topic) == "KafkaTopic"
            && options.topic.as_deref().is_none_or(|wanted| wanted == topic_name(topic))
    };
    let mut labels: Vec<_> = resources.iter().filter(is_meant).map(cluster_of).collect();
    labels.dedup();
    let chosen = clusters.iter().find(|cluster| labels == [Some(name(cluster))]).with_context(|| {
        let names = Vec::from_iter(clusters.iter().map(|cluster| name(cluster))).join(", ");
        format!("the files hold several Kafka clusters ({names}); give those of one, or name one of its topics with --topic")
    })?;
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

fn cluster_of(resource: &Node) -> Option<&str> {
    resource.text_at(&["metadata", "labels", "strimzi.io/cluster"])
}
