//! Applies a framework's table to its user's settings.

use std::collections::BTreeMap;

use regex_lite::Regex;

use super::table::{Framework, Goal};
use crate::declared::{Declared, NamedClient};
use crate::entry::{Entry, Layer, put, put_all};
use crate::keys::{self, NO_EFFECT, Owner};
use crate::setting_kind::SettingKind;

/// What is set under one name, or for all names.
#[derive(Default)]
struct Channel {
    producer: Layer,
    consumer: Layer,
    topic: Layer,
    destination: Option<String>,
    produces: bool,
    consumes: bool,
    is_not_kafka: bool,
    creates_no_topics: bool,
    /// If some producers configure their topics, the topics of the others must be verified too.
    has_some_topics: bool,
}

/// `owner` names the file or container, for when several producers are told apart.
pub fn apply(framework: &Framework, owner: &str, entries: &[Entry], declared: &mut Declared) {
    let mut channels = BTreeMap::<String, Channel>::new();
    let lines = Vec::from_iter(entries.iter().map(|entry| format!("{}={}", entry.key, entry.value)));
    for (pattern, goal) in framework.rules {
        if pattern.is_empty() {
            let default = Entry::default_of(framework.name, "", "");
            channels.entry(String::new()).or_default().take(*goal, &default, "", declared);
            continue;
        }
        let compiled = compile(framework.prefix, pattern);
        for (entry, line) in entries.iter().zip(&lines) {
            let Some(found) = compiled.captures(line) else { continue };
            let part = |name| found.name(name).map_or("", |part| part.as_str().trim_matches('"'));
            channels.entry(part("name").to_owned()).or_default().take(*goal, entry, part("key"), declared);
        }
    }
    warn_of_misspellings(framework, entries, declared);
    let mut common = channels.remove("").unwrap_or_default();
    drop_what_idempotence_rules_out(&mut common.producer);
    channels.retain(|_, channel| !channel.is_not_kafka);
    if channels.values().all(|channel| channel.consumes && !channel.produces) {
        channels.insert(String::new(), Channel::default());
    }
    common.has_some_topics = channels.values().any(|channel| !channel.topic.is_empty());
    for (name, channel) in channels {
        channel.declare(&name, &common, framework, owner, declared);
    }
}

fn compile(prefix: &str, pattern: &str) -> Regex {
    let (key, value) = pattern.split_once('=').unwrap_or((pattern, ".*"));
    let key = key.replace(".<name>.", r#"\.(?P<name>"[^"]+"|[^.=]+)\."#).replace("<key>", "(?P<key>[^=]+)");
    Regex::new(&format!("(?is)^{prefix}(?:{key})=(?:{value})$")).expect("the pattern is a constant")
}

/// A producer that asks for idempotence would not start under a default of acks=1, so its framework's release must have a newer default.
fn drop_what_idempotence_rules_out(producer: &mut Layer) {
    let is_asked_for = |entry: &Entry| !entry.is_default() && entry.value.eq_ignore_ascii_case("true");
    if producer.get("enable.idempotence").is_some_and(is_asked_for)
        || producer.contains_key("transactional.id")
    {
        producer.retain(|key, entry| key != "acks" || !entry.is_default());
    }
}

/// Warns of keys that nearly match one in the table.
fn warn_of_misspellings(framework: &Framework, entries: &[Entry], declared: &mut Declared) {
    let keys = framework.rules.iter().map(|(pattern, _)| pattern.split('=').next().unwrap_or_default());
    let names = keys.map(|key| key.replace(".?", ".")).filter(|key| regex!(r"^\w+\.[\w.]+$").is_match(key));
    let names = Vec::from_iter(names);
    for Entry { key, place, used, .. } in entries.iter().filter(|entry| !entry.used.is_set()) {
        let is_near =
            |name: &&String| name.len().abs_diff(key.len()) <= 2 && strsim::osa_distance(name, key) <= 2;
        if let Some(name) = names.iter().find(is_near).filter(|name| *name != key) {
            let whose = framework.name;
            declared.warn(
                place,
                format!("{key} is not a setting of {whose}, and {NO_EFFECT}; did you mean {name}?"),
            );
            used.set();
        }
    }
}

impl Channel {
    fn take(&mut self, goal: Goal, entry: &Entry, captured: &str, declared: &mut Declared) {
        let setting = |rule: &str| match rule.split_once('=') {
            Some((key, value)) => entry.renamed(key).with_value(value),
            None => entry.renamed(if rule.is_empty() { captured } else { rule }),
        };
        let add = |layer: &mut Layer, setting: Entry, owners: &[Owner]| {
            // A key that is nearly Kafka's reaches the client, which ignores it. Any other is the framework's.
            if keys::resembles_one_of(owners, &setting.key) {
                setting.used.set();
                put(layer, setting);
            }
        };
        let clients = &[Owner::Producer, Owner::Consumer];
        match goal {
            Goal::Producer(rule) => {
                self.produces = true;
                return add(&mut self.producer, setting(rule), clients);
            }
            Goal::Consumer(rule) => {
                self.consumes = true;
                return add(&mut self.consumer, setting(rule), clients);
            }
            Goal::Produces => return self.produces = true,
            Goal::Consumes => return self.consumes = true,
            Goal::Client if keys::is_only_for_consumers(captured) => {
                add(&mut self.consumer, setting(""), clients)
            }
            Goal::Client => add(&mut self.producer, setting(""), clients),
            Goal::Topic(rule) => add(&mut self.topic, setting(rule), &[Owner::Topic]),
            Goal::Destination => self.destination = Some(entry.value.clone()),
            Goal::OwnTopics(hold) => declared.framework_topics.push((entry.clone(), hold)),
            Goal::Unverified(hold) => {
                declared.warn(&entry.place, format!("this is for {hold}; --set verifies a topic with it"));
            }
            Goal::Ignored(advice) => {
                let key = regex!(r"^connector\.[^.]+\.").replace(&entry.key, "");
                declared.warn(&entry.place, format!("{key} {NO_EFFECT} here; {advice}"));
            }
            Goal::Invalid(expected) => {
                let what = format!("{} must be {expected}", entry.key);
                declared.unread.add(&entry.place, what, &[SettingKind::Idempotence]);
            }
            Goal::Harmless => {}
            Goal::NotKafka => self.is_not_kafka = true,
            Goal::CreatesNoTopics => self.creates_no_topics = true,
        }
        if !matches!(goal, Goal::Client | Goal::Topic(_)) {
            entry.used.set();
        }
    }

    fn declare(self, name: &str, common: &Self, framework: &Framework, owner: &str, declared: &mut Declared) {
        let over = |common: &Layer, own: Layer| {
            let mut layer = common.clone();
            put_all(&mut layer, own.into_values());
            layer
        };
        let title = if name.is_empty() { owner.to_owned() } else { format!("{name} in {owner}") };
        let named = (framework.names_are_topics && !name.is_empty()).then(|| name.to_owned());
        let topic = self.destination.or(named);
        let client = |settings| NamedClient {
            name: title.clone(),
            topic: topic.clone().filter(|topic| !topic.contains(['$', ','])),
            framework: Some(framework.name),
            settings,
        };
        if self.produces || !self.consumes {
            let mut settings = over(&common.producer, self.producer);
            drop_what_idempotence_rules_out(&mut settings);
            declared.producers.push(client(settings));
        }
        if self.consumes || name.is_empty() {
            declared.consumers.push(client(over(&common.consumer, self.consumer)));
        }
        let settings = over(&common.topic, self.topic);
        let is_created =
            !settings.is_empty() || (common.has_some_topics && topic.is_some() && !self.consumes);
        let topic = topic.unwrap_or_else(|| format!("those of {title}"));
        // A topic that another file defines is there before the application could create it.
        if is_created && !common.creates_no_topics && !declared.topic_numbers.contains_key(&topic) {
            *declared.topic(&topic) = settings;
        }
    }
}
