//! How Apache's, Confluent's and Bitnami's images turn a container's variables and command into settings.

use super::commands;
use crate::entry::{Entry, Layer, layer_of, put, put_all};
use crate::keys::{self, Owner};
use crate::placeholders::{Syntax, expand};
use crate::tree::Node;

/// Keys that only a broker or controller has.
const NODE_KEYS: &[&str] = &["node.id", "broker.id", "process.roles", "listeners", "advertised.listeners"];
/// Bitnami's image takes these and [`NODE_KEYS`] without `CFG_` too. That form then wins.
const BITNAMI_ALIASES: &[&str] = &[
    "controller.listener.names",
    "controller.quorum.voters",
    "default.replication.factor",
    "inter.broker.listener.name",
    "listener.security.protocol.map",
    "log.flush.interval.messages",
    "log.flush.interval.ms",
    "num.partitions",
    "offsets.topic.replication.factor",
    "transaction.state.log.min.isr",
    "transaction.state.log.replication.factor",
    "zookeeper.connect",
];

#[derive(Default)]
pub struct Container {
    pub image: Option<Entry>,
    pub entrypoint: Option<Entry>,
    pub command: Option<Entry>,
    /// The mounted scripts that it runs.
    pub scripts: Vec<Entry>,
    pub variables: Layer,
    pub files: Vec<SettingsFile>,
}

/// A node's properties that are mounted into its container.
pub struct SettingsFile {
    pub path: String,
    pub entries: Vec<Entry>,
}

pub fn is_named_for_a_node(path: &str) -> bool {
    regex!(r"(^|/)(server|kafka|broker|controller)([._-]?\d+)?\.properties$").is_match(path)
}

/// An item of an `env` in Kubernetes' form. `referred` finds the value of one that has none of its own.
pub fn variable<'a>(item: &'a Node, referred: impl FnOnce() -> Option<&'a Node>) -> Option<Entry> {
    let name = item.text_at("name")?;
    let entry = item.find("value").or_else(referred).and_then(|value| value.entry(name));
    let entry = entry.unwrap_or_else(|| Entry::new(name, &format!("${{{name}}}"), item.place.clone()));
    Some(Entry { used: item.used.clone(), ..entry })
}

/// How sure it is that a container is one of the cluster's nodes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeLikelihood {
    None,
    /// Kafka's image without settings or a command, which may be a broker or just hold the tools.
    BareImage,
    Node,
}

impl Container {
    pub fn image_name(&self) -> &str {
        self.image.as_ref().map_or("", |image| &image.value)
    }

    pub fn has_kafkas_image(&self) -> bool {
        regex!(r"(^|/)(kafka|kafka-native|cp-kafka|cp-server|cp-enterprise-kafka|confluent-local)([:@]|$)")
            .is_match(self.image_name())
    }

    /// Its commands, with the container's variables filled in.
    pub fn commands(&self) -> impl Iterator<Item = Entry> {
        let lookup = |name: &str| {
            self.variables
                .get(name)
                .inspect(|variable| variable.used.set())
                .map(|variable| variable.value.clone())
        };
        self.as_written()
            .map(move |command| command.with_value(&expand(&command.value, Syntax::Compose, &lookup)))
    }

    fn as_written(&self) -> impl Iterator<Item = &Entry> {
        self.entrypoint.iter().chain(&self.command).chain(&self.scripts)
    }

    fn runs(&self, pattern: &regex_lite::Regex) -> bool {
        self.as_written().any(|command| pattern.is_match(&command.value))
    }

    /// A node's settings, once for each mounted file that it may start from.
    pub fn settings(&self, warnings: &mut Vec<String>) -> Vec<Layer> {
        let starts_directly = self.runs(regex!("kafka-server-start"));
        let skips_the_images_script =
            starts_directly && !self.runs(regex!(r"docker/configure|kafka/setup\.sh"));
        // Confluent's image writes a file of its own.
        let mut files = Vec::from_iter(
            self.files.iter().filter(|_| starts_directly || !self.image_name().contains("confluent")),
        );
        let is_named = |file: &&SettingsFile| {
            self.commands()
                .any(|command| file.path.rsplit('/').next().is_some_and(|name| command.value.contains(name)))
        };
        if files.iter().any(is_named) {
            files.retain(is_named);
        }
        let variables = self.settings_in_variables(warnings);
        let over = |file: Option<&SettingsFile>| {
            let mut settings = layer_of(file.iter().flat_map(|file| file.entries.clone()));
            // Only the image's own script turns variables into settings, and Bitnami's leaves a mounted file as it is.
            if !skips_the_images_script && !file.is_some_and(|file| file.path.starts_with("/bitnami/")) {
                put_all(&mut settings, variables.values().cloned());
            }
            put_all(&mut settings, self.commands().flat_map(|command| commands::overrides(&command)));
            settings
        };
        if files.is_empty() { vec![over(None)] } else { files.into_iter().map(Some).map(over).collect() }
    }

    pub fn settings_in_variables(&self, warnings: &mut Vec<String>) -> Layer {
        let image = self.image_name();
        let is_bitnami = image.contains("bitnami")
            || (!regex!("apache/|confluent").is_match(image)
                && self.variables.keys().any(|name| name.starts_with("KAFKA_CFG_")));
        let for_the_image = regex!(
            r"^KAFKA_(.*OPTS|JMX_.*|.*LOG4J.*|(KRAFT_)?CLUSTER_ID|VERSION|LOG|DEBUG|HOME|CREATE_TOPICS.*|.*_(FILENAME|CREDENTIALS))$"
        );
        let (mut settings, mut aliases) = (Layer::new(), Layer::new());
        for (name, entry) in self.variables.iter().filter(|(name, _)| !for_the_image.is_match(name)) {
            let Some(rest) = name.strip_prefix("KAFKA_") else { continue };
            let (with_cfg, key) =
                rest.strip_prefix("CFG_").map_or((false, dotted(rest)), |rest| (true, dotted(rest)));
            if with_cfg == is_bitnami {
                put(&mut settings, entry.renamed(&key));
            } else if is_bitnami && (NODE_KEYS.contains(&&*key) || BITNAMI_ALIASES.contains(&&*key)) {
                put(&mut aliases, entry.renamed(&key));
            } else if keys::resembles_one_of(&[Owner::Broker], &key) {
                entry.used.set();
                let prefix = if is_bitnami { "KAFKA_CFG_" } else { "KAFKA_" };
                warnings.push(format!(
                    "{}: this image ignores {name}, so it {}; its settings begin with {prefix}",
                    entry.place,
                    keys::NO_EFFECT
                ));
            }
        }
        put_all(&mut settings, aliases.into_values());
        settings
    }

    /// Kafka's images also run tools, and some of those are given a made-up id.
    pub fn node_likelihood(&self) -> NodeLikelihood {
        // This works on a copy, since reading a variable marks it as used.
        let unmarked = |entry: &Entry| Entry::new(&entry.key, &entry.value, entry.place.clone());
        let copy = Self {
            image: self.image.clone(),
            variables: layer_of(self.variables.values().map(unmarked)),
            ..Self::default()
        };
        let (image, mut settings) = (self.image_name(), copy.settings_in_variables(&mut Vec::new()));
        put_all(&mut settings, self.as_written().flat_map(commands::overrides));
        let is_kafka = self.has_kafkas_image();
        let is_other = regex!("zookeeper|connect|-rest|schema|-ui|exporter|manager|ksql|kafkacat|kcat")
            .is_match(image.rsplit('/').next().unwrap_or_default());
        let starts_a_broker = self.runs(regex!("kafka-server-start|start-kafka"))
            || (image.contains("kafka") || is_kafka) && self.runs(regex!(r"docker/run|run\.sh|setup\.sh"));
        let runs_a_tool = self.runs(regex!("kafka-(topics|console|configs)|sleep infinity|tail -f"));
        let identity = || NODE_KEYS.iter().filter_map(|key| settings.get(*key));
        let listens = settings.keys().any(|key| key.starts_with("advertised."));
        if is_other
            || identity().any(|entry| entry.value == "ignored")
            || (runs_a_tool && !starts_a_broker && !listens)
        {
            NodeLikelihood::None
        } else if identity().next().is_some()
            || listens
            || starts_a_broker
            || (is_kafka && !self.files.is_empty())
        {
            NodeLikelihood::Node
        } else if is_kafka && self.entrypoint.is_none() && self.command.is_none() {
            if settings.is_empty() { NodeLikelihood::BareImage } else { NodeLikelihood::Node }
        } else {
            NodeLikelihood::None
        }
    }
}

fn dotted(name: &str) -> String {
    name.to_lowercase().replace("___", "-").replace("__", "\0").replace('_', ".").replace('\0', "_")
}
