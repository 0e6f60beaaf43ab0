//! What Apache's, Confluent's and Bitnami's images make of a container's variables and command.

use super::commands;
use crate::declared::{Entry, Layer, put};
use crate::keys;

/// Those that only a node has.
const NODE_KEYS: &[&str] = &["node.id", "broker.id", "process.roles", "listeners", "advertised.listeners"];
/// Bitnami's image takes these, and those of a node, without `CFG_` too. That form then wins.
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
    pub variables: Layer,
}

/// How sure it is that a container is one of the cluster's nodes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    None,
    /// Kafka's image with nothing to tell a broker from a box of tools.
    BareImage,
    Node,
}

impl Container {
    pub fn image_name(&self) -> &str {
        self.image.as_ref().map_or("", |image| &image.value)
    }

    pub fn commands(&self) -> impl Iterator<Item = &Entry> {
        self.entrypoint.iter().chain(&self.command)
    }

    /// The broker settings that its variables and its command stand for.
    pub fn settings(&self, warnings: &mut Vec<String>) -> Layer {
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
            } else if keys::resembles_a_brokers(&key) {
                let prefix = if is_bitnami { "KAFKA_CFG_" } else { "KAFKA_" };
                warnings.push(format!(
                    "{}: this image ignores {name}, so it {}; its settings begin with {prefix}",
                    entry.place,
                    keys::NO_EFFECT
                ));
            }
        }
        settings.extend(aliases);
        self.commands().flat_map(commands::overrides).for_each(|entry| put(&mut settings, entry));
        settings
    }

    /// Kafka's images also run tools, and some of those are given a made-up id.
    pub fn likeness(&self) -> Likeness {
        let (image, settings) = (self.image_name(), self.settings(&mut Vec::new()));
        let is_kafka = regex!(
            r"(^|/)(kafka|kafka-native|cp-kafka|cp-server|cp-enterprise-kafka|confluent-local)([:@]|$)"
        )
        .is_match(image);
        let is_other = regex!("zookeeper|connect|-rest|schema|-ui|exporter|manager|ksql")
            .is_match(image.rsplit('/').next().unwrap_or_default());
        let runs =
            |pattern: &regex_lite::Regex| self.commands().any(|command| pattern.is_match(&command.value));
        let starts_a_broker = runs(regex!(r"kafka-server-start|start-kafka|docker/run|run\.sh"));
        let runs_a_tool = runs(regex!("kafka-(topics|console|configs)|sleep infinity|tail -f"));
        let identity = || NODE_KEYS.iter().filter_map(|key| settings.get(*key));
        let listens = settings.keys().any(|key| key.starts_with("advertised."));
        if is_other
            || identity().any(|entry| entry.value == "ignored")
            || (runs_a_tool && !starts_a_broker && !listens)
        {
            Likeness::None
        } else if identity().next().is_some() || listens || starts_a_broker {
            Likeness::Node
        } else if is_kafka && self.commands().next().is_none() {
            if settings.is_empty() { Likeness::BareImage } else { Likeness::Node }
        } else {
            Likeness::None
        }
    }

    /// A variable that sets up a client, in whatever way the program inside reads it.
    pub fn client_variable(&self) -> Option<&Entry> {
        self.variables
            .values()
            .find(|entry| regex!(r"(KAFKA|PRODUCER)\w*_(ACKS|IDEMPOTENCE)$").is_match(&entry.key))
    }
}

fn dotted(name: &str) -> String {
    name.to_lowercase().replace("___", "-").replace("__", "\0").replace('_', ".").replace('\0', "_")
}
