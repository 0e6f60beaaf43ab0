//! Files of resources that have an `apiVersion`: Kubernetes' own, its operators', and Jikkou's.

mod clients;
mod confluent;
mod jikkou;
mod strimzi;
mod workloads;

use anyhow::Result;

use super::frameworks::Frameworks;
use crate::Options;
use crate::declared::Declared;
use crate::files::File;
use crate::tree::{Lists, Node};

const STRIMZI: &str = "kafka.strimzi.io";
const CONFLUENT: &str = "platform.confluent.io";
/// The operators' kinds that are read.
const KINDS: &str =
    "^(Kafka(NodePool|Topic|TopicList|Bridge|MirrorMaker2?)?|KRaftController|(Kafka)?Connect(or)?)$";
const MISSING_MAP: &str = "this ConfigMap is not in the given files";

/// The document itself, or the items of a list as kubectl prints one.
pub fn resources(document: &Node) -> Vec<Node> {
    let is_a_list = document.items_of("items").iter().any(|item| item.get("apiVersion").is_some());
    if is_a_list { document.items_of("items").to_vec() } else { vec![document.clone()] }
}

pub fn may_concern_kafka(resource: &Node) -> bool {
    let is_kafkas = regex!("(?i)kafka|confluent|jikkou").is_match(group(resource))
        && regex!(KINDS).is_match(kind(resource));
    is_kafkas || workloads::is_workload(resource) || kind(resource) == "ConfigMap" || is_unread(resource)
}

/// Returns the files in ConfigMaps that no broker uses.
pub fn read(
    resources: &[Node],
    frameworks: &mut Frameworks,
    options: &Options,
    declared: &mut Declared,
) -> Result<Vec<File>> {
    let of_group =
        |wanted: &str| Vec::from_iter(resources.iter().filter(|resource| group(resource) == wanted));
    strimzi::read(&of_group(STRIMZI), options, declared)?;
    confluent::read(&of_group(CONFLUENT), declared);
    jikkou::read(resources, declared);
    resources.iter().for_each(|resource| clients::read(resource, frameworks, declared));
    for resource in resources.iter().filter(|resource| is_unread(resource)) {
        let version = resource.text_at("apiVersion").unwrap_or("no apiVersion");
        let what = format!("a {} with {version} is not read", kind(resource));
        declared.unread.add_for_topics(&resource.place, what);
    }
    Ok(workloads::read(resources, frameworks, declared))
}

/// A cluster or a topic of another operator, a chart that a controller installs, or a kind in the wrong case.
fn is_unread(resource: &Node) -> bool {
    let is_read = [STRIMZI, CONFLUENT].contains(&group(resource)) || jikkou::is_of_topics(resource);
    let chart = ["spec/chart/spec/chart", "spec/chart", "spec/source/chart"]
        .iter()
        .find_map(|path| resource.text_at(path));
    let is_of_kafka =
        regex!("(?i)kafka|redpanda|msk").is_match(&format!("{}{}", group(resource), kind(resource)));
    let is_miscased =
        regex!(&format!("(?i){KINDS}")).is_match(kind(resource)) && !regex!(KINDS).is_match(kind(resource));
    chart == Some("kafka")
        || (is_read && is_miscased)
        || (!is_read
            && is_of_kafka
            && regex!("^(Kafka|Redpanda|.*Cluster|KafkaClusterClass|.*Topic|Configuration)$")
                .is_match(kind(resource)))
}

/// Empty for Kubernetes' core.
fn group(resource: &Node) -> &str {
    resource.text_at("apiVersion").and_then(|version| version.split_once('/')).map_or("", |(group, _)| group)
}

fn kind(resource: &Node) -> &str {
    resource.text_at("kind").unwrap_or_default()
}

fn name(resource: &Node) -> &str {
    resource.text_at("metadata/name").unwrap_or_default()
}

fn namespace(resource: &Node) -> Option<&str> {
    resource.text_at("metadata/namespace")
}

/// Merges resources of the same name, since a repeated resource is a patch. A missing namespace matches any.
fn patched<'a>(resources: impl Iterator<Item = &'a Node>) -> Vec<Node> {
    let mut distinct = Vec::<Vec<&Node>>::new();
    for resource in resources {
        let is_the_same = |known: &&mut Vec<&Node>| {
            (kind(known[0]), name(known[0])) == (kind(resource), name(resource))
                && namespace(known[0]).zip(namespace(resource)).is_none_or(|(one, other)| one == other)
        };
        match distinct.iter_mut().find(is_the_same) {
            Some(known) => known.push(resource),
            None => distinct.push(vec![resource]),
        }
    }
    // Only the lists of Kubernetes' own kinds are patched item by item.
    let lists =
        |first: &Node| if workloads::is_workload(first) { Lists::MergedByName } else { Lists::Replaced };
    distinct.iter().filter_map(|patches| Node::merged(patches.iter().copied(), lists(patches[0]))).collect()
}
