//! An application on Spring, Quarkus or Micronaut: its files, overridden by its container's variables.

use std::collections::{BTreeMap, BTreeSet};

use super::profiles::{self, Document};
use super::spring::{self, relaxed};
use super::table::{self, Framework};
use super::variables::Client;
use super::{grouping, rules};
use crate::Options;
use crate::declared::{Declared, NamedClient};
use crate::entry::{Entry, Layer, overriding, put};
use crate::placeholders::{Syntax, expand};
use crate::setting_kind::SettingKind;

/// Frameworks that are known by these keys, have defaults of their own, and are not read.
const UNREAD: &[(&str, &str)] = &[
    ("camel.component.kafka.", "Camel"),
    ("akka.kafka.", "Alpakka"),
    ("pekko.kafka.", "Pekko"),
    ("axon.kafka.", "Axon"),
];

pub fn read_all(documents: &[Document], containers: &[Client], options: &Options, declared: &mut Declared) {
    let groups = grouping::applications(documents);
    let runs = Vec::from_iter(groups.iter().flat_map(|group| {
        group.runners(containers, groups.len() == 1).into_iter().map(move |container| (group, container))
    }));
    let no_container = Client::default();
    for (group, container) in &runs {
        let container = container.unwrap_or(&no_container);
        let chosen = match (&options.profiles[..], &container.profiles) {
            ([], Some(names)) => profiles::names(names),
            (given, _) => given.to_vec(),
        };
        let properties = profiles::merge(&group.documents, &chosen, options, declared);
        let Some(first) = properties.first() else { continue };
        let entries = [of_active_profiles(&properties, chosen), container.application.clone()].concat();
        let owner = &if runs.len() == 1 { first.place.file.to_string() } else { first.place.to_string() };
        let application = Application { owner, entries: resolved(&entries, &container.variables, options) };
        let is_used = application.read(declared, |boot, declared| match runs.len() {
            1 => boot.merge_with_client_files(declared),
            _ => boot.add_as_named_client(owner, declared),
        });
        if !is_used {
            declared.warnings.push(format!("{owner} sets up no Kafka client in the active profile"));
        }
    }
    let runners = BTreeSet::from_iter(runs.iter().filter_map(|(_, container)| Some(&(*container)?.name)));
    for container in containers.iter().filter(|it| !it.application.is_empty() && !runners.contains(&it.name))
    {
        let entries = resolved(&container.application, &container.variables, options);
        let application = Application { owner: &container.name, entries };
        application.read(declared, |boot, declared| boot.add_as_named_client(&container.name, declared));
    }
}

pub fn is_kafka_key(key: &str) -> bool {
    regex!(r"(?i)^(%[^.]+\.)?(spring\.(kafka|cloud\.stream)|mp\.messaging|(quarkus\.)?kafka)\b").is_match(key)
}

/// Quarkus marks single keys with their profiles.
fn of_active_profiles(entries: &[Entry], mut chosen: Vec<String>) -> Vec<Entry> {
    if chosen.is_empty() {
        let written =
            entries.iter().rfind(|entry| entry.key == "quarkus.profile" && !entry.value.contains('$'));
        chosen.extend(profiles::names(written.map_or("prod", |entry| &entry.value)));
    }
    let is_active = |name: &str| chosen.iter().any(|profile| profile == name);
    let (mut active, mut profiled) = (Vec::new(), Vec::new());
    for entry in entries {
        match entry.key.strip_prefix('%').and_then(|key| key.split_once('.')) {
            None => active.push(entry.clone()),
            Some((names, key)) if names.split(',').any(is_active) => profiled.push(entry.renamed(key)),
            Some(_) => entry.used.set(),
        }
    }
    [active, profiled].concat()
}

/// With their placeholders filled in, and without Spring's brackets.
fn resolved(entries: &[Entry], variables: &Layer, options: &Options) -> Vec<Entry> {
    let mut by_name = BTreeMap::new();
    for entry in entries {
        by_name.insert(relaxed(&entry.key), entry).inspect(|earlier| earlier.used.set());
    }
    let lookup = |name: &str| {
        let as_variable = name.replace(['.', '-'], "_").to_uppercase();
        let used = |entry: &Entry| {
            entry.used.set();
            entry.value.clone()
        };
        let property = by_name.get(&relaxed(name)).map(|entry| used(entry));
        let variable = |name: &str| variables.get(name).map(used).or(options.environment.get(name).cloned());
        variable(name).or(variable(&as_variable)).or(property)
    };
    let resolve = |entry: &Entry| {
        let key = regex!(r"\.?\[([^\]]*)\]").replace_all(&entry.key, ".$1");
        if !is_kafka_key(&key) {
            return entry.renamed(&key);
        }
        // Micronaut quotes a default with backticks.
        entry.renamed(&key).with_value(&expand(&entry.value, Syntax::Spring, &lookup).replace('`', ""))
    };
    entries.iter().map(resolve).collect()
}

struct Application<'a> {
    owner: &'a str,
    entries: Vec<Entry>,
}

impl Application<'_> {
    fn has(&self, pattern: &str) -> bool {
        let pattern = regex_lite::Regex::new(&format!("(?i)^{pattern}")).expect("the pattern is a constant");
        self.entries.iter().any(|entry| pattern.is_match(&entry.key))
    }

    /// Returns whether it sets up any client.
    fn read(&self, declared: &mut Declared, place_boot: impl FnOnce(spring::Clients, &mut Declared)) -> bool {
        let clients_before = declared.producers.len();
        let boot = spring::read(&self.entries, declared);
        // Spring Boot gives Streams what it gives every client.
        let inherited = self.entries.iter().filter_map(|entry| {
            let key = entry.key.strip_prefix("spring.kafka.properties.")?;
            Some(entry.renamed(&format!("spring.kafka.streams.properties.{key}")))
        });
        let entries = Vec::from_iter(inherited.chain(self.entries.iter().cloned()));
        let mut apply = |framework: &Framework| rules::apply(framework, self.owner, &entries, declared);
        for prefix in table::STREAMS_PREFIXES.iter().filter(|prefix| self.has(prefix)) {
            apply(&Framework { prefix, ..table::STREAMS });
        }
        if self.has(r"mp\.messaging\.")
            || (self.has(r"quarkus\.") && self.has(r"kafka\.") && !self.has("(quarkus.)?kafka-streams"))
        {
            apply(&table::QUARKUS);
        } else if (self.has(r"micronaut\.") && self.has(r"kafka\."))
            || (self.has(r"kafka\.producers\.") && !self.has(r"spring\."))
        {
            let unnamed = Entry::default_of(table::MICRONAUT.name, "kafka.default", "");
            rules::apply(&table::MICRONAUT, self.owner, &[&self.entries[..], &[unnamed]].concat(), declared);
        }
        if self.has(r"spring\.cloud\.stream\.") && self.has_the_plain_binder(declared) {
            self.for_each_binder().iter().for_each(|binder| binder.read_cloud_stream(declared));
        }
        for (prefix, name) in UNREAD {
            if let Some(entry) = self.entries.iter().find(|entry| entry.key.starts_with(prefix)) {
                let what = format!("{name} has defaults of its own for Kafka, and is not read");
                declared.unread.add(&entry.place, what, SettingKind::OF_PRODUCERS);
            }
        }
        let has_boot = boot.place.is_some();
        place_boot(boot, declared);
        has_boot || declared.producers.len() > clients_before
    }

    /// False if it uses only the Kafka Streams binder, whose producer has other defaults.
    fn has_the_plain_binder(&self, declared: &mut Declared) -> bool {
        let of_plain = regex!(r"^spring\.cloud\.stream\.kafka\.(binder|bindings|default)\.");
        let names_it = |entry: &Entry| {
            entry.value == "kafka"
                && regex!(r"(?i)^spring\.cloud\.stream\..*(binder|type)$").is_match(&entry.key)
        };
        let mut signs = self.entries.iter().filter(|entry| of_plain.is_match(&entry.key) || names_it(entry));
        let first = signs.clone().next();
        // Either binder takes its brokers from there.
        if !self.has(r"spring\.cloud\.stream\.kafka\.streams\.")
            || signs.any(|entry| !entry.key.ends_with(".brokers"))
        {
            return true;
        }
        if let Some(entry) = first {
            let what = "this may be for Kafka Streams, or for the plain binder, whose default is acks=1";
            declared.unread.add(&entry.place, what, &[SettingKind::Acks]);
        }
        false
    }

    fn read_cloud_stream(&self, declared: &mut Declared) {
        let boot = spring::read(&self.entries, &mut Declared::default());
        let under = |prefix: &str, layer: Layer| {
            Vec::from_iter(layer.values().map(|entry| entry.renamed(&format!("{prefix}{}", entry.key))))
        };
        let own = self
            .entries
            .iter()
            .filter(|entry| entry.key.starts_with("spring.cloud.stream."))
            .cloned()
            .collect();
        let entries =
            [own, under(table::BOOT_PRODUCER, boot.producer), under(table::BOOT_CONSUMER, boot.consumer)];
        rules::apply(&table::CLOUD_STREAM, self.owner, &entries.concat(), declared);
    }

    /// A binder that Spring Cloud Stream is given by name has an environment of its own, and its own bindings.
    fn for_each_binder(&self) -> Vec<Self> {
        let environment = regex!(
            r"^spring\.cloud\.stream\.binders\.([^.]+)\.environment\.(spring\.(?:kafka|cloud\.stream\.kafka)\..+)$"
        );
        let binding = regex!(r"^spring\.cloud\.stream\.(?:kafka\.)?bindings\.([^.]+)\.(.+)$");
        let part = |pattern: &regex_lite::Regex, entry: &Entry| {
            pattern.captures(&entry.key).map(|parts| (parts[1].to_owned(), parts[2].to_owned()))
        };
        let names =
            BTreeSet::from_iter(self.entries.iter().filter_map(|entry| Some(part(environment, entry)?.0)));
        let bound = self.entries.iter().filter_map(|entry| {
            part(binding, entry).filter(|(_, key)| key == "binder").map(|(name, _)| (name, &entry.value))
        });
        let bound = BTreeMap::from_iter(bound);
        let of_binder = |binder: &String| {
            let is_anothers = |entry: &Entry| {
                let chosen = part(binding, entry).and_then(|(name, _)| bound.get(&name));
                chosen.is_some_and(|chosen| *chosen != binder && names.contains(*chosen))
            };
            let own = self.entries.iter().filter_map(|entry| {
                part(environment, entry)
                    .filter(|(name, _)| name == binder)
                    .map(|(_, key)| entry.renamed(&key))
            });
            let common = self.entries.iter().filter(|entry| !is_anothers(entry)).cloned();
            Self { owner: self.owner, entries: common.chain(own).collect() }
        };
        if names.is_empty() {
            return vec![Self { owner: self.owner, entries: self.entries.clone() }];
        }
        names.iter().map(of_binder).collect()
    }
}

impl spring::Clients {
    /// Merges them with the client properties files, as if Spring's were one more.
    fn merge_with_client_files(self, declared: &mut Declared) {
        declared.spring = self.place;
        for (own, layer) in [(self.producer, &mut declared.producer), (self.consumer, &mut declared.consumer)]
        {
            for entry in own.into_values() {
                declared.spring_files.insert(entry.place.file.clone());
                declared.warnings.extend(layer.get(&entry.key).and_then(|other| overriding(other, &entry)));
                put(layer, entry);
            }
        }
    }

    fn add_as_named_client(mut self, name: &str, declared: &mut Declared) {
        let client = |settings| NamedClient::new(name, Some("Spring"), settings);
        declared.producers.extend((!self.producer.is_empty()).then(|| client(self.producer)));
        if !self.consumer.is_empty() {
            let by_the_container = Entry::default_of("Spring", "enable.auto.commit", "false");
            self.consumer.entry(by_the_container.key.clone()).or_insert(by_the_container);
            declared.consumers.push(client(self.consumer));
        }
    }
}
