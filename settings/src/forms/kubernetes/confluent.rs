//! Confluent for Kubernetes: `Kafka`, `KRaftController` and `KafkaTopic`.

use super::{kind, name, namespace, patched};
use crate::declared::{Declared, NodeGroup};
use crate::entry::{Entry, layer_of};
use crate::forms::topics::{CONFLUENT, settings_in};
use crate::tree::Node;

pub fn read(resources: &[&Node], declared: &mut Declared) {
    for topic in resources.iter().filter(|resource| kind(resource) == "KafkaTopic") {
        CONFLUENT.read(topic, declared);
    }
    let groups =
        resources.iter().copied().filter(|resource| ["Kafka", "KRaftController"].contains(&kind(resource)));
    patched(groups).iter().for_each(|group| read_nodes(group, declared));
}

fn read_nodes(resource: &Node, declared: &mut Declared) {
    let (is_broker, count) = (kind(resource) == "Kafka", resource.count_at("spec/replicas"));
    let defaults = if is_broker && count.is_some_and(|count| count >= 3) { ["3", "2"] } else { ["1", "1"] };
    let defaults = ["default.replication.factor", "min.insync.replicas"].into_iter().zip(defaults);
    let defaults =
        defaults.filter(|_| is_broker).map(|(key, value)| Entry::default_of(CONFLUENT.tool, key, value));
    let roles =
        Entry::new("process.roles", if is_broker { "broker" } else { "controller" }, resource.place.clone());
    let own = settings_in(resource.find("spec/configOverrides/server"), declared);
    let node = declared.node(&format!(
        "{} {}/{}",
        kind(resource),
        namespace(resource).unwrap_or_default(),
        name(resource)
    ));
    (node.settings, node.is_in_a_container) = (layer_of(defaults.chain([roles]).chain(own)), true);
    let place = resource.find("spec/replicas").unwrap_or(resource).place.clone();
    declared.groups.push(NodeGroup { place, count, is_broker, is_controller: !is_broker, ephemeral: None });
    if let Some(image) = resource.entry_at("spec/image/application", "image") {
        declared.note_image(&image);
    }
    declared.zookeeper |= resource.find("spec/dependencies/zookeeper").is_some();
    if let Some(racks) = resource.find("spec/rackAssignment") {
        declared.rack_aware = Some(racks.place.clone());
    }
}
