//! Jikkou's topics, and the ConfigMaps that they share.

use std::collections::BTreeMap;

use super::{MISSING_MAP, group, kind, name};
use crate::declared::Declared;
use crate::forms::topics::{self, JIKKOU, OLD_JIKKOU, settings_in};
use crate::tree::Node;

pub fn is_of_topics(resource: &Node) -> bool {
    ["kafka.jikkou.io", "kafka.aiven.io"].contains(&group(resource))
        && ["KafkaTopic", "KafkaTopicList"].contains(&kind(resource))
}

pub fn read(resources: &[Node], declared: &mut Declared) {
    let maps = resources.iter().filter(|map| group(map).ends_with("jikkou.io") && kind(map) == "ConfigMap");
    let maps = BTreeMap::from_iter(maps.map(|map| (name(map), map)));
    for resource in resources.iter().filter(|resource| is_of_topics(resource)) {
        resource.items_of("spec/topics").iter().for_each(|topic| OLD_JIKKOU.read(topic, declared));
        let listed = if kind(resource) == "KafkaTopic" {
            std::slice::from_ref(resource)
        } else {
            resource.items_of("items")
        };
        listed.iter().for_each(|topic| read_topic(topic, &maps, declared));
    }
    // A ConfigMap that no topic refers to has no effect.
    if resources.iter().any(is_of_topics) {
        maps.values().for_each(|map| map.used.set());
    }
}

fn read_topic(topic: &Node, maps: &BTreeMap<&str, &Node>, declared: &mut Declared) {
    if topic.find("metadata/annotations").and_then(|all| all.get("jikkou.io/delete")?.text()) == Some("true")
    {
        return topic.used.set();
    }
    let mut entries = JIKKOU.entries(topic, declared);
    // A ConfigMap overrides the topic's own settings.
    for reference in topic.items_of("spec/configMapRefs") {
        match reference.text().and_then(|name| maps.get(name)) {
            Some(map) => entries.extend(settings_in(map.find("data"), declared)),
            None => declared.unread.add_for_topics(&reference.place, MISSING_MAP),
        }
    }
    topics::declare(JIKKOU.name(topic), entries, declared);
}
