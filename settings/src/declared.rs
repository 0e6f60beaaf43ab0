//! What the files say, before any default or precedence is applied.

use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use crate::Version;

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub file: Rc<str>,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.file, self.line)
    }
}

/// It has no `Debug`, since its value may be a secret.
#[derive(Clone)]
pub struct Entry {
    pub key: String,
    pub value: String,
    pub place: Place,
}

impl Entry {
    pub fn new(key: &str, value: &str, place: Place) -> Self {
        Self { key: key.trim().to_owned(), value: value.trim().to_owned(), place }
    }

    pub fn renamed(&self, key: &str) -> Self {
        Self { key: key.to_owned(), ..self.clone() }
    }
}

/// Settings of one strength, by key.
pub type Layer = BTreeMap<String, Entry>;

pub fn put(layer: &mut Layer, entry: Entry) {
    layer.insert(entry.key.clone(), entry);
}

/// A broker or controller that has settings of its own.
#[derive(Default)]
pub struct Node {
    pub name: String,
    pub settings: Layer,
}

impl Node {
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
    /// Static settings of every node, beneath each one's own.
    pub shared: Layer,
    /// Set on the running cluster: for all brokers, and above that for single ones.
    pub cluster_wide: Layer,
    pub per_broker: BTreeMap<String, Layer>,
    /// How many brokers there are, where a file lists them all.
    pub broker_count: Option<(u32, Place)>,
    pub topics: Vec<Topic>,
    pub producer: Layer,
    pub consumer: Layer,
    /// Where Spring is configured, which means the Java client.
    pub spring: Option<Place>,
    pub version: Option<(Version, String)>,
    pub zookeeper: bool,
    pub ephemeral: Option<Place>,
    /// Where brokers are spread over zones that the file does not name.
    pub rack_aware: Option<Place>,
    pub warnings: Vec<String>,
}

impl Declared {
    pub fn topic(&mut self, name: &str) -> &mut Layer {
        let index = self.topics.iter().position(|topic| topic.name == name).unwrap_or_else(|| {
            self.topics.push(Topic { name: name.to_owned(), ..Topic::default() });
            self.topics.len() - 1
        });
        &mut self.topics[index].settings
    }

    pub fn node(&mut self, name: &str) -> &mut Layer {
        let index = self.nodes.iter().position(|node| node.name == name).unwrap_or_else(|| {
            self.nodes.push(Node { name: name.to_owned(), ..Node::default() });
            self.nodes.len() - 1
        });
        &mut self.nodes[index].settings
    }

    pub fn brokers(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.has_role("broker"))
    }

    pub fn broker_layers(&self) -> impl Iterator<Item = &Layer> {
        let own = self.nodes.iter().map(|node| &node.settings);
        own.chain([&self.shared, &self.cluster_wide]).chain(self.per_broker.values())
    }

    /// The value of a broker setting on each broker, where none is the default. It is never empty.
    pub fn on_brokers(&self, key: &str) -> Vec<Option<&Entry>> {
        let common = self.cluster_wide.get(key);
        let described = self.per_broker.values().filter_map(|layer| layer.get(key));
        let mut values: Vec<_> = described.map(Some).collect();
        if values.is_empty() {
            values.extend(
                self.brokers().map(|node| common.or(node.settings.get(key)).or(self.shared.get(key))),
            );
        }
        if values.is_empty() {
            values.push(common.or(self.shared.get(key)));
        }
        values
    }

    /// Of several versions, the oldest promises the least.
    pub fn note_version(&mut self, version: Version, place: &Place) {
        if self.version.as_ref().is_none_or(|(known, _)| version < *known) {
            self.version = Some((version, place.to_string()));
        }
    }

    pub fn warn(&mut self, place: &Place, warning: impl fmt::Display) {
        self.warnings.push(format!("{place}: {warning}"));
    }
}
