//! The operators' resources that run Kafka's clients: Connect, MirrorMaker and bridges.

use super::{CONFLUENT, STRIMZI, group, kind, name};
use crate::declared::{Declared, NamedClient};
use crate::entry::{Entry, layer_of};
use crate::forms::frameworks::Frameworks;
use crate::forms::topics::settings_in;
use crate::keys;
use crate::tree::Node;

#[derive(Clone, Copy)]
enum ClientRole {
    Worker,
    Connector,
    Producer,
}

/// The group, the kind, where its settings are, and whose they are.
const FORMS: &[(&str, &str, &str, ClientRole)] = &[
    (STRIMZI, "KafkaConnect", "spec/config", ClientRole::Worker),
    (STRIMZI, "KafkaConnector", "spec/config", ClientRole::Connector),
    (STRIMZI, "KafkaBridge", "spec/producer/config", ClientRole::Producer),
    (STRIMZI, "KafkaMirrorMaker", "spec/producer/config", ClientRole::Producer),
    (CONFLUENT, "Connect", "spec/configOverrides/server", ClientRole::Worker),
    (CONFLUENT, "Connector", "spec/configs", ClientRole::Connector),
    ("kafka.jikkou.io", "KafkaConnector", "spec/config", ClientRole::Connector),
];

pub fn read(resource: &Node, frameworks: &mut Frameworks, declared: &mut Declared) {
    let (identity, title) =
        ((group(resource), kind(resource)), format!("{} {}", kind(resource), name(resource)));
    if identity == (STRIMZI, "KafkaMirrorMaker2") {
        return read_mirrors(resource, &title, frameworks, declared);
    }
    let Some((.., path, role)) = FORMS.iter().find(|(group, kind, ..)| (*group, *kind) == identity) else {
        return;
    };
    let mut entries = settings_in(resource.find(path), declared);
    match role {
        // One file often deploys all of Confluent Platform, and its Connect is rarely the producer to verify.
        ClientRole::Worker if identity.0 == CONFLUENT => frameworks.add_companion_worker(&title, entries),
        ClientRole::Worker => frameworks.connect.add_worker(&title, entries),
        ClientRole::Connector => {
            let class = resource.entry_at("spec/class", "connector.class");
            entries.extend(class.or(Some(Entry::new("connector.class", "", resource.place.clone()))));
            frameworks.connect.add_connector(name(resource), &entries);
        }
        ClientRole::Producer => {
            let settings =
                layer_of(entries.into_iter().filter(|entry| keys::resembles_a_setting(&entry.key)));
            declared.producers.push(NamedClient::new(&title, Some("Strimzi"), settings));
        }
    }
}

/// The worker is on the target cluster, which the older API lists among the others.
fn read_mirrors(resource: &Node, title: &str, frameworks: &mut Frameworks, declared: &mut Declared) {
    let alias = resource.text_at("spec/connectCluster");
    let listed = resource.items_of("spec/clusters").iter().find(|cluster| cluster.text_at("alias") == alias);
    let worker = settings_in(
        resource.find("spec/target").or(listed).and_then(|target| target.find("config")),
        declared,
    );
    let flow = |mirror: &Node| {
        let source = mirror.text_at("sourceCluster").or(mirror.text_at("source/alias")).unwrap_or("source");
        Some((
            format!("from {source}"),
            settings_in(mirror.find("sourceConnector")?.find("config"), declared),
        ))
    };
    frameworks.connect.add_mirror(
        title,
        worker,
        resource.items_of("spec/mirrors").iter().filter_map(flow).collect(),
    );
}
