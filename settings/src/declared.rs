//! What the files say, before any default or precedence is applied.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;

use highwater_history::Version;

use crate::entry::{Entry, Layer, Place, overriding};
use crate::storage::EphemeralStorage;
use crate::unread::Unread;

/// A broker or controller that has settings of its own.
#[derive(Default)]
pub struct Node {
    pub name: String,
    pub settings: Layer,
    /// If so, the container's mounts decide whether its log folders are persistent.
    pub is_in_a_container: bool,
}

/// Nodes that are deployed alike.
pub struct NodeGroup {
    pub place: Place,
    /// None if that cannot be read.
    pub count: Option<u32>,
    pub is_broker: bool,
    /// Also true for ZooKeeper servers.
    pub is_controller: bool,
    pub ephemeral: Option<EphemeralStorage>,
}

/// One of several producers or consumers, such as a channel of an application.
#[derive(Clone)]
pub struct NamedClient {
    pub name: String,
    /// The one topic that it uses, if that is known.
    pub topic: Option<String>,
    /// The framework that runs it. Every framework uses the Java client.
    pub framework: Option<&'static str>,
    pub settings: Layer,
}

impl NamedClient {
    pub fn new(name: &str, framework: Option<&'static str>, settings: Layer) -> Self {
        Self { name: name.to_owned(), topic: None, framework, settings }
    }
}

impl Node {
    /// A node that names no roles may have both.
    pub fn may_be_controller(&self) -> bool {
        let roles = self.settings.get("process.roles");
        roles.is_none_or(|roles| roles.value.is_empty() || roles.value.contains('$'))
            || self.has_role("controller")
    }

    pub fn has_role(&self, role: &str) -> bool {
        match self.settings.get("process.roles").filter(|roles| !roles.value.is_empty()) {
            Some(roles) if !roles.value.contains('$') => roles.value.to_lowercase().contains(role),
            _ => role == "broker",
        }
    }
}

#[derive(Default)]
pub struct Topic {
    /// Empty if the file gives none.
    pub name: String,
    /// With its number of replicas as `replication.factor`.
    pub settings: Layer,
}

#[derive(Default)]
pub struct Declared {
    pub nodes: Vec<Node>,
    /// Static settings of every node. If a node sets the same key itself, the later entry wins.
    pub shared: Layer,
    /// Dynamic settings for all brokers. Those in `per_broker` override them.
    pub cluster_wide: Layer,
    pub per_broker: BTreeMap<String, Layer>,
    /// How many brokers there are, where a file lists them all.
    pub broker_count: Option<(u32, Place)>,
    pub groups: Vec<NodeGroup>,
    pub topics: Vec<Topic>,
    pub topic_numbers: BTreeMap<String, usize>,
    /// The namespace or the environment in which each name was first met.
    pub topic_scopes: BTreeMap<String, String>,
    /// From `--set`. These override each topic's own settings.
    pub every_topic: Layer,
    /// The merged client properties files. [`crate::client::choose`] then replaces them with the weakest producer.
    pub producer: Layer,
    pub consumer: Layer,
    pub producers: Vec<NamedClient>,
    pub consumers: Vec<NamedClient>,
    /// The framework that runs the chosen producer.
    pub framework: Option<&'static str>,
    /// The replication factors of the topics in which frameworks keep their state, each with words for that state.
    pub framework_topics: Vec<(Entry, &'static str)>,
    /// Where `spring.kafka` is configured, which means the Java client.
    pub spring: Option<Place>,
    pub spring_files: BTreeSet<Rc<str>>,
    pub version: Option<(Version, String)>,
    /// The oldest release that formats a node's storage, as an image does at its first start.
    pub formatted_on: Option<(Version, Place)>,
    pub zookeeper: bool,
    /// How many zones a managed cluster has.
    pub zones: Option<(u32, Place)>,
    /// Where brokers are spread over zones that the file does not name.
    pub rack_aware: Option<Place>,
    pub unread: Unread,
    pub warnings: Vec<String>,
}

impl Declared {
    pub fn topic(&mut self, name: &str) -> &mut Layer {
        let index = *self.topic_numbers.entry(name.to_owned()).or_insert_with(|| {
            self.topics.push(Topic { name: name.to_owned(), ..Topic::default() });
            self.topics.len() - 1
        });
        &mut self.topics[index].settings
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        let index = self.nodes.iter().position(|node| node.name == name).unwrap_or_else(|| {
            self.nodes.push(Node { name: name.to_owned(), ..Node::default() });
            self.nodes.len() - 1
        });
        &mut self.nodes[index]
    }

    /// The total number of nodes in the wanted groups. None if there is no such group, or one's size is unknown.
    pub fn count(&self, is_wanted: impl Fn(&NodeGroup) -> bool) -> Option<u32> {
        let counts = self.groups.iter().filter(|group| is_wanted(group)).map(|group| group.count);
        counts.reduce(|sum, count| Some(sum? + count?))?
    }

    /// Marks every entry here as used.
    pub fn mark_as_used(&self) {
        let clients = self.producers.iter().chain(&self.consumers).map(|client| &client.settings);
        let topics = self.topics.iter().map(|topic| &topic.settings);
        let layers =
            self.broker_layers().chain(topics).chain(clients).chain([&self.producer, &self.consumer]);
        layers.flat_map(Layer::values).for_each(|entry| entry.used.set());
    }

    /// The static settings, as opposed to the dynamic ones.
    pub fn static_layers(&self) -> impl Iterator<Item = &Layer> {
        self.nodes.iter().map(|node| &node.settings).chain([&self.shared])
    }

    pub fn broker_layers(&self) -> impl Iterator<Item = &Layer> {
        self.static_layers().chain([&self.cluster_wide]).chain(self.per_broker.values())
    }

    pub fn has_zookeeper(&self) -> bool {
        self.zookeeper || self.static_layers().any(|layer| layer.contains_key("zookeeper.connect"))
    }

    /// Adds up the groups, unless a live cluster has already reported its number of brokers.
    pub fn count_brokers(&mut self) {
        let first = self.groups.iter().find(|group| group.is_broker).map(|group| group.place.clone());
        self.broker_count = self.broker_count.take().or(self.count(|group| group.is_broker).zip(first));
    }

    /// The value of a broker setting on each broker, with None for the default. The list is never empty.
    pub fn on_brokers(&self, key: &str) -> Vec<Option<&Entry>> {
        // If no file describes a broker, a controller's file is the best guess.
        let has_brokers = self.nodes.iter().any(|node| node.has_role("broker"));
        let fallbacks = self.on_nodes(key, |node| node.has_role("broker") || !has_brokers);
        let mut values: Vec<_> =
            self.per_broker.values().filter_map(|layer| layer.get(key)).map(Some).collect();
        if values.len() < fallbacks.len().max(self.per_broker.len()) {
            values.extend(fallbacks);
        }
        values
    }

    /// Like [`Self::on_brokers`], for a setting that the active controller gives the whole cluster.
    pub fn on_controllers(&self, key: &str) -> Vec<Option<&Entry>> {
        self.on_nodes(key, Node::may_be_controller)
    }

    fn on_nodes(&self, key: &str, is_wanted: impl Fn(&Node) -> bool) -> Vec<Option<&Entry>> {
        let (dynamic, shared) = (self.cluster_wide.get(key), self.shared.get(key));
        let written = self.nodes.iter().filter(|node| is_wanted(node)).map(|node| {
            dynamic.or(node.settings.get(key).into_iter().chain(shared).max_by_key(|entry| &entry.place))
        });
        let values = Vec::from_iter(written);
        if values.is_empty() { vec![dynamic.or(shared)] } else { values }
    }

    /// A warning for each key that a shared file and a node's own file set to different values.
    pub fn clashes(&self) -> impl Iterator<Item = String> {
        let own = self.nodes.iter().flat_map(|node| node.settings.values());
        own.filter_map(|own| {
            let shared = self.shared.get(&own.key)?;
            if own.place < shared.place { overriding(own, shared) } else { overriding(shared, own) }
        })
    }

    /// Keeps the oldest version, since it has the weakest guarantees.
    pub fn note_version(&mut self, version: Version, place: &Place) {
        if self.version.as_ref().is_none_or(|(known, _)| version < *known) {
            self.version = Some((version, place.to_string()));
        }
        self.note_formatting(version, place);
    }

    /// An image without a version is the latest, which is at least 4.1.
    pub fn note_image(&mut self, image: &Entry) {
        crate::image_tags::kafka_version(&image.value)
            .inspect(|version| self.note_version(*version, &image.place));
        if regex!(r"(apache/kafka(-native)?|confluentinc/(cp-kafka|cp-server|confluent-local))(:latest)?$")
            .is_match(&image.value)
        {
            self.note_formatting(Version::new(4, 1), &image.place);
        }
    }

    pub fn note_version_in(&mut self, entry: &Entry) {
        match Version::leading(&entry.value) {
            Some(version) => self.note_version(version, &entry.place),
            None => self.warn(&entry.place, "this version cannot be read; give it with --kafka-version"),
        }
    }

    pub fn note_formatting(&mut self, version: Version, place: &Place) {
        if self.formatted_on.as_ref().is_none_or(|(known, _)| version < *known) {
            self.formatted_on = Some((version, place.clone()));
        }
    }

    pub fn warn(&mut self, place: &Place, warning: impl fmt::Display) {
        self.warnings.push(format!("{place}: {warning}"));
    }
}
