//! Docker Compose, with the variable names of Apache's, Confluent's and Bitnami's images.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};

use super::commands;
use super::yaml::Node;
use crate::declared::{Declared, Entry, Layer, Place, put};
use crate::files::{File, Files};
use crate::keys::{self, Owner};
use crate::placeholders::{Syntax, expand};
use crate::{Options, Version};

/// Those that only a node has.
const NODE_KEYS: &[&str] =
    &["node.id", "broker.id", "process.roles", "listeners", "advertised.listeners", "zookeeper.connect"];
/// Those that matter here, and that Bitnami's image also takes without `CFG_`.
const BITNAMI_ALIASES: &[&str] = &[
    "default.replication.factor",
    "log.flush.interval.messages",
    "log.flush.interval.ms",
    "offsets.topic.replication.factor",
    "transaction.state.log.min.isr",
    "transaction.state.log.replication.factor",
];
const MAX_EXTENDS: usize = 8;

/// The services of every Compose file. One of the same name in a later file overrides key by key.
#[derive(Default)]
pub struct Project {
    services: BTreeMap<String, Service>,
    first_file: Option<Place>,
    warnings: Vec<String>,
}

#[derive(Default)]
struct Service {
    place: Option<Place>,
    image: Option<Entry>,
    command: Vec<Entry>,
    replicas: Option<Entry>,
    variables: Layer,
}

/// One file as Compose sees it.
struct Scope<'a> {
    folder: &'a Path,
    services: &'a Node,
    variables: BTreeMap<String, String>,
}

/// The first version of the format has its services at the top.
pub fn services(document: &Node) -> Option<&Node> {
    let are_services = |node: &&Node| {
        let keys = ["image", "environment", "build", "extends", "env_file"];
        node.pairs().iter().any(|(_, service)| keys.iter().any(|key| service.get(key).is_some()))
    };
    document
        .get("services")
        .filter(are_services)
        .or(Some(document).filter(|top| top.get("spring").is_none()).filter(are_services))
}

impl Project {
    pub fn add(&mut self, file: &File, services: &Node, files: &mut Files, options: &Options) -> Result<()> {
        self.first_file.get_or_insert(services.place.clone());
        let folder = file.path.parent().unwrap_or(Path::new(""));
        let mut variables = BTreeMap::new();
        if folder.join(".env").is_file() {
            let entries = variables_in(&files.read(&folder.join(".env"))?);
            variables.extend(entries.into_iter().map(|entry| (entry.key, entry.value)));
        }
        variables.extend(options.environment.clone());
        let scope = Scope { folder, services, variables };
        for (name, node) in services.pairs() {
            let service = self.services.entry(name.clone()).or_default();
            service.place.get_or_insert(node.place.clone());
            for node in scope.lineage(node, &mut self.warnings).into_iter().rev() {
                scope.apply(node, service, files, &mut self.warnings);
            }
        }
        Ok(())
    }

    pub fn declare(self, declared: &mut Declared) -> Result<()> {
        let Some(first_file) = self.first_file else { return Ok(()) };
        declared.warnings.extend(self.warnings);
        let mut brokers = 0;
        for (name, service) in &self.services {
            service.command.iter().for_each(|command| commands::read(command, declared));
            let mut warnings = Vec::new();
            let settings = service.settings(&mut warnings);
            if !service.is_node(&settings) {
                continue;
            }
            declared.warnings.extend(warnings);
            if let Some(topics) = service.variables.get("KAFKA_CREATE_TOPICS") {
                commands::read_topic_list(topics, declared);
            }
            if let Some((version, image)) =
                service.image.as_ref().and_then(|image| Version::of_image(&image.value).zip(Some(image)))
            {
                declared.note_version(version, &image.place);
            }
            declared.node(name).extend(settings);
            if declared.brokers().any(|node| node.name == *name) {
                brokers += service.replicas.as_ref().map_or(Ok(1), |count| count.number(0..=10_000))? as u32;
            }
        }
        ensure!(
            brokers > 0,
            "{} is Docker Compose, but none of its services is a Kafka broker",
            first_file.file
        );
        declared.broker_count = Some((brokers, first_file));
        Ok(())
    }
}

impl<'a> Scope<'a> {
    fn expanded(&self, entry: Entry) -> Entry {
        Entry {
            value: expand(&entry.value, Syntax::Compose, &|name| self.variables.get(name).cloned()),
            ..entry
        }
    }

    /// The service, and then those that it extends.
    fn lineage(&self, service: &'a Node, warnings: &mut Vec<String>) -> Vec<&'a Node> {
        let parent = |node: &&'a Node| {
            let extends = node.get("extends")?;
            let name = extends.text().or(extends.text_at(&["service"]));
            let found =
                name.and_then(|name| self.services.get(name)).filter(|_| extends.get("file").is_none());
            if found.is_none() {
                warnings.push(format!(
                    "{}: extends is followed only within a file, so its settings are not read",
                    extends.place
                ));
            }
            found
        };
        std::iter::successors(Some(service), parent).take(MAX_EXTENDS).collect()
    }

    fn apply(&self, node: &Node, service: &mut Service, files: &mut Files, warnings: &mut Vec<String>) {
        let field = |path: &[&str]| Some(self.expanded(node.at(path)?.entry(&path.join("."))?));
        service.image = field(&["image"]).or(service.image.take());
        service.replicas = field(&["deploy", "replicas"]).or(field(&["scale"])).or(service.replicas.take());
        for command in ["entrypoint", "command"].iter().filter_map(|key| node.get(key)) {
            let words = Vec::from_iter(command.items().iter().filter_map(Node::text)).join(" ");
            service.command.push(self.expanded(Entry::new("command", &words, command.place.clone())));
        }
        for item in node.get("env_file").map_or(&[][..], Node::items) {
            let path = self.folder.join(item.text().or(item.text_at(&["path"])).unwrap_or_default());
            match path.is_file().then(|| files.read(&path)) {
                Some(Ok(file)) => variables_in(&file)
                    .into_iter()
                    .for_each(|entry| put(&mut service.variables, self.expanded(entry))),
                _ => warnings.push(format!(
                    "{}: this env_file cannot be read, so any settings in it are left out",
                    item.place
                )),
            }
        }
        let Some(environment) = node.get("environment") else { return };
        let listed = environment.items().iter().filter_map(|item| {
            let text = item.text()?;
            let (name, value) = text.split_once('=').unzip();
            Some((name.unwrap_or(text), value.map(str::to_owned), &item.place))
        });
        let mapped = (environment.pairs().iter())
            .map(|(name, node)| (&**name, node.entry(name).map(|entry| entry.value), &node.place));
        for (name, value, place) in listed.chain(mapped) {
            // A name alone takes its value from the shell.
            let value = value.unwrap_or_else(|| format!("${{{}}}", name.trim()));
            put(&mut service.variables, self.expanded(Entry::new(name, &value, place.clone())));
        }
    }
}

impl Service {
    fn image_name(&self) -> &str {
        self.image.as_ref().map_or("", |image| &image.value)
    }

    /// The broker settings that its variables stand for.
    fn settings(&self, warnings: &mut Vec<String>) -> Layer {
        let image = self.image_name();
        let is_bitnami = image.contains("bitnami")
            || (!regex!("apache/|confluent").is_match(image)
                && self.variables.keys().any(|name| name.starts_with("KAFKA_CFG_")));
        let for_the_image = regex!(
            r"^KAFKA_(.*OPTS|JMX_.*|.*LOG4J.*|(KRAFT_)?CLUSTER_ID|VERSION|LOG|DEBUG|HOME|CREATE_TOPICS.*|.*_(FILENAME|CREDENTIALS))$"
        );
        let mut settings = Layer::new();
        for (name, entry) in self.variables.iter().filter(|(name, _)| !for_the_image.is_match(name)) {
            let Some(rest) = name.strip_prefix("KAFKA_") else { continue };
            let (with_cfg, key) =
                rest.strip_prefix("CFG_").map_or((false, dotted(rest)), |rest| (true, dotted(rest)));
            let is_alias = is_bitnami && (NODE_KEYS.contains(&&*key) || BITNAMI_ALIASES.contains(&&*key));
            if with_cfg == is_bitnami {
                put(&mut settings, entry.renamed(&key));
            } else if is_alias {
                settings.entry(key.clone()).or_insert(entry.renamed(&key));
            } else if keys::is_of(Owner::Broker, &key) {
                let prefix = if is_bitnami { "KAFKA_CFG_" } else { "KAFKA_" };
                warnings.push(format!(
                    "{}: this image ignores {name}; its settings begin with {prefix}",
                    entry.place
                ));
            }
        }
        settings
    }

    /// Kafka's images also run tools, and some of those are given a made-up id.
    fn is_node(&self, settings: &Layer) -> bool {
        let is_kafka = regex!(
            r"(^|/)(kafka|kafka-native|cp-kafka|cp-server|cp-enterprise-kafka|confluent-local)([:@]|$)"
        );
        let is_other = regex!("zookeeper|connect|-rest|schema|-ui|exporter|manager|ksql");
        let commands = || self.command.iter().map(|command| &command.value);
        let runs_a_tool = commands()
            .any(|text| regex!("kafka-(topics|console|configs)|sleep infinity").is_match(text))
            && !commands().any(|text| regex!("kafka-server-start|docker/run|run\\.sh").is_match(text));
        let has_identity =
            NODE_KEYS.iter().filter_map(|key| settings.get(*key)).any(|entry| entry.value != "ignored");
        let image = self.image_name();
        let last_name = image.rsplit('/').next().unwrap_or_default();
        !runs_a_tool
            && if has_identity {
                !is_other.is_match(last_name)
            } else {
                is_kafka.is_match(image) && self.command.is_empty()
            }
    }
}

fn dotted(name: &str) -> String {
    name.to_lowercase().replace("___", "-").replace("__", "\0").replace('_', ".").replace('\0', "_")
}

fn variables_in(file: &File) -> Vec<Entry> {
    let variable = regex!(r#"^\s*(?:export\s+)?(\w+)\s*[=:]\s*(?:"([^"]*)"|'([^']*)'|(.*?))(?:\s+#.*)?\s*$"#);
    let entry = |(number, line)| {
        let parts = variable.captures(line)?;
        let value = (2..=4).find_map(|index| parts.get(index))?;
        Some(Entry::new(&parts[1], value.as_str(), file.place(number)))
    };
    file.numbered_lines().filter_map(entry).collect()
}
