//! Strimzi's `Kafka`, `KafkaNodePool` and `KafkaTopic` resources.

use anyhow::{Result, bail};
use highwater_history::Version;

use super::{kind, name, namespace, patched};
use crate::Options;
use crate::declared::{Declared, NodeGroup};
use crate::entry::put_all;
use crate::forms::topics::{STRIMZI, settings_in};
use crate::keys::NO_EFFECT;
use crate::storage::EphemeralStorage;
use crate::tree::{Lists, Node};

const KINDS: &[&str] = &["Kafka", "KafkaNodePool", "KafkaTopic"];

pub fn read(resources: &[&Node], options: &Options, declared: &mut Declared) -> Result<()> {
    let resources =
        Vec::from_iter(resources.iter().copied().filter(|resource| KINDS.contains(&kind(resource))).cloned());
    let kafka = choose_cluster(&resources, options)?;
    let (own, others): (Vec<_>, Vec<_>) =
        resources.iter().partition(|resource| kafka.is_none_or(|kafka| belongs_to(resource, kafka)));
    for other in others {
        other.used.set();
        let cluster = full_name(cluster_of(other).unwrap_or_default(), other);
        declared.warn(
            &other.place,
            format!("{} {} belongs to the cluster {cluster}, and is left out", kind(other), name(other)),
        );
    }
    let of_kind = |wanted| own.iter().copied().filter(move |resource| kind(resource) == wanted);
    of_kind("KafkaTopic").for_each(|topic| read_topic(topic, declared));
    let pools = patched(of_kind("KafkaNodePool"));
    for spec in pools.iter().filter_map(|pool| pool.find("spec")) {
        let has_role = |wanted: &str| {
            spec.items_of("roles").iter().filter_map(Node::text).any(|role| role.eq_ignore_ascii_case(wanted))
        };
        declared.groups.push(group(spec, has_role("broker"), has_role("controller")));
    }
    let Some(kafka) = Node::merged(of_kind("Kafka"), Lists::Replaced) else { return Ok(()) };
    if let Some(spec) = kafka.find("spec/kafka") {
        read_brokers(spec, declared);
        // Node pools take the place of the older replicas and storage in the Kafka resource.
        if !declared.groups.iter().any(|group| group.is_broker) {
            declared.groups.push(group(spec, true, false));
        }
    }
    if let Some(zookeeper) = kafka.get("spec").and_then(|spec| spec.get("zookeeper")) {
        declared.zookeeper = true;
        declared.groups.push(group(zookeeper, false, true));
    }
    Ok(())
}

fn group(spec: &Node, is_broker: bool, is_controller: bool) -> NodeGroup {
    let volumes = spec.find("storage").into_iter().chain(spec.items_of("storage/volumes"));
    let mut types = volumes.filter_map(|volume| volume.get("type"));
    let ephemeral = types.find(|kind| kind.text().is_some_and(|text| text.eq_ignore_ascii_case("ephemeral")));
    NodeGroup {
        place: spec.find("replicas").unwrap_or(spec).place.clone(),
        count: spec.count_at("replicas"),
        is_broker,
        is_controller,
        ephemeral: ephemeral.map(|kind| EphemeralStorage::at(&kind.place)),
    }
}

fn read_topic(topic: &Node, declared: &mut Declared) {
    if let Some(mistake) = topic.get("spec").and_then(|spec| spec.get("replicationFactor")) {
        mistake.used.set();
        declared.warn(
            &mistake.place,
            format!("replicationFactor {NO_EFFECT}; Strimzi's name for that is replicas"),
        );
    }
    STRIMZI.read(topic, declared);
}

fn read_brokers(spec: &Node, declared: &mut Declared) {
    let config = settings_in(spec.find("config"), declared);
    put_all(&mut declared.shared, config);
    if let Some(entry) = spec.entry_at("version", "version") {
        declared.note_version_in(&entry);
    }
    if let Some(level) = spec.find("metadataVersion")
        && let Some(version) = level.text().and_then(Version::leading)
    {
        declared.note_formatting(version, &level.place);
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
            && options.topic.as_deref().is_none_or(|wanted| wanted == STRIMZI.name(topic))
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
            "the files hold several Kafka clusters ({names}); give the files of one cluster, or name one of its topics with --topic"
        );
    };
    Ok(Some(chosen))
}

fn full_name(name: &str, resource: &Node) -> String {
    namespace(resource).map_or(name.to_owned(), |namespace| format!("{name} in {namespace}"))
}

/// A missing label or namespace matches any. A topic may be kept in another namespace than its cluster.
fn belongs_to(resource: &Node, kafka: &Node) -> bool {
    cluster_of(resource).is_none_or(|cluster| cluster == name(kafka))
        && (kind(resource) == "KafkaTopic"
            || namespace(resource).zip(namespace(kafka)).is_none_or(|(one, other)| one == other))
}

fn cluster_of(resource: &Node) -> Option<&str> {
    if kind(resource) == "Kafka" {
        return Some(name(resource));
    }
    resource.find("metadata/labels")?.get("strimzi.io/cluster")?.text()
}
