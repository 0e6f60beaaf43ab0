//! Where each tool keeps a topic's name, replicas and settings.

use super::properties;
use crate::declared::Declared;
use crate::entry::{Entry, overriding, put};
use crate::tree::Node;

/// Each path has slashes between its keys. Of several names, the first that is there counts.
pub struct TopicForm {
    pub tool: &'static str,
    pub names: &'static [&'static str],
    pub replicas: &'static str,
    pub settings: &'static str,
    pub defaults: &'static [(&'static str, &'static str)],
    /// Its settings' names have underscores in place of dots.
    pub has_underscores: bool,
}

const fn form(
    tool: &'static str,
    names: &'static [&'static str],
    replicas: &'static str,
    settings: &'static str,
) -> TopicForm {
    TopicForm { tool, names, replicas, settings, defaults: &[], has_underscores: false }
}

pub const STRIMZI: TopicForm =
    form("Strimzi", &["spec/topicName", "metadata/name"], "spec/replicas", "spec/config");
pub const CONFLUENT: TopicForm =
    form("Confluent for Kubernetes", &["spec/name", "metadata/name"], "spec/replicas", "spec/configs");
pub const JIKKOU: TopicForm = form("Jikkou", &["metadata/name"], "spec/replicas", "spec/configs");
/// An item of `spec.topics`, before its `v1beta2`.
pub const OLD_JIKKOU: TopicForm = form("Jikkou", &["name"], "replication_factor", "configs");
pub const TOPICCTL: TopicForm = form("topicctl", &["meta/name"], "spec/replicationFactor", "spec/settings");
pub const JULIE: TopicForm = form("Julie", &["name"], "config/replication.factor", "config");
pub const BITNAMI: TopicForm = form("Bitnami's chart", &["name"], "replicationFactor", "config");

/// By the type of the resource.
pub const TERRAFORM: &[(&str, TopicForm)] = &[
    ("kafka_topic", form("the Kafka provider", &["name"], "replication_factor", "config")),
    (
        "aiven_kafka_topic",
        TopicForm { has_underscores: true, ..form("Aiven", &["topic_name"], "replication", "config") },
    ),
    ("aws_msk_topic", form("Amazon MSK", &["name"], "replication_factor", "configs")),
    (
        "confluent_kafka_topic",
        TopicForm {
            defaults: &[("replication.factor", "3"), ("min.insync.replicas", "2")],
            ..form("Confluent Cloud", &["topic_name"], "", "config")
        },
    ),
];

impl TopicForm {
    pub fn name<'a>(&self, topic: &'a Node) -> &'a str {
        self.names.iter().find_map(|path| topic.text_at(path)).unwrap_or("unnamed")
    }

    pub fn entries(&self, topic: &Node, declared: &mut Declared) -> Vec<Entry> {
        let defaults = self.defaults.iter().map(|(key, value)| Entry::default_of(self.tool, key, value));
        let mut settings = settings_in(topic.find(self.settings), declared);
        if self.has_underscores {
            settings = with_dots(settings);
        }
        // Julie keeps this among the settings.
        settings.retain(|entry| entry.key != "num.partitions");
        let replicas = topic.entry_at(self.replicas, "replication.factor");
        defaults.chain(settings).chain(replicas).collect()
    }

    pub fn read(&self, topic: &Node, declared: &mut Declared) {
        let entries = self.entries(topic, declared);
        let scope =
            ["metadata/namespace", "meta/environment", "meta/cluster"].map(|path| topic.text_at(path));
        let (name, scope) = (self.name(topic), Vec::from_iter(scope.into_iter().flatten()).join(" "));
        // A definition with no scope, or with the same scope as the first, patches the first.
        let first = declared.topic_scopes.entry(name.to_owned()).or_default();
        if first.is_empty() {
            first.clone_from(&scope);
        }
        if scope.is_empty() || *first == scope {
            declare(name, entries, declared);
        } else {
            declare(&format!("{name} ({scope})"), entries, declared);
        }
    }
}

/// Declares a topic that never patches an earlier one. If the name is taken or has a placeholder, `label` is added to
/// tell the topics apart.
pub fn declare_separately(name: &str, label: &str, entries: Vec<Entry>, declared: &mut Declared) {
    let is_taken = |title: &str| declared.topic_numbers.contains_key(title);
    let title = match format!("{name} ({label})") {
        _ if !is_taken(name) && !name.contains('$') => name.to_owned(),
        labelled if !is_taken(&labelled) => labelled,
        _ => format!("{name} ({label}, {})", declared.topics.len()),
    };
    declare(&title, entries, declared);
}

pub fn declare(name: &str, entries: Vec<Entry>, declared: &mut Declared) {
    let settings = crate::entry::layer_of(entries);
    let known = declared.topic(name);
    let mut warnings = Vec::new();
    for entry in settings.into_values() {
        warnings.extend(known.get(&entry.key).and_then(|earlier| overriding(earlier, &entry)));
        put(known, entry);
    }
    declared.warnings.extend(warnings);
}

/// Aiven has underscores for dots.
pub fn with_dots(entries: Vec<Entry>) -> Vec<Entry> {
    entries.iter().map(|entry| entry.renamed(&entry.key.replace('_', "."))).collect()
}

/// Settings as a mapping, as the text of a properties file, or as a list of its lines.
pub fn settings_in(node: Option<&Node>, declared: &mut Declared) -> Vec<Entry> {
    let Some(node) = node else { return Vec::new() };
    if node.is_template() {
        declared.unread.add_for_topics(&node.place, "these settings come from a template, which is not run");
        return Vec::new();
    }
    let texts = node.items().iter().filter_map(|item| item.as_file("server.properties"));
    let mut entries = node.flatten();
    entries.extend(texts.flat_map(|file| properties::documents(&file).concat()));
    properties::report_templates(&entries, declared);
    declared.unread.watch_entries(&entries);
    entries.retain(|entry| !properties::is_a_template(entry));
    entries
}
