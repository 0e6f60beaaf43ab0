//! Programs that set up Kafka's clients under names of their own.

mod application;
mod connect;
mod grouping;
mod profiles;
mod rules;
mod spring;
mod table;
mod variables;

use anyhow::Result;

pub use connect::Connect;

use crate::Options;
use crate::declared::{Declared, NamedClient};
use crate::entry::{Entry, Layer, layer_of};
use crate::files::File;
use crate::keys;

#[derive(Default)]
pub struct Frameworks {
    pub connect: Connect,
    application: Vec<profiles::Document>,
    streams: Vec<(String, Vec<Entry>)>,
    companion_workers: Vec<(String, Vec<Entry>)>,
    containers: Vec<variables::Client>,
}

/// Whether these are the keys of Spring, Quarkus or Micronaut.
pub fn has_framework_keys(entries: &[Entry]) -> bool {
    let of_the_others = regex!(r"^(%[^.]+\.)?(quarkus|mp\.messaging|micronaut)\.");
    entries.iter().any(|entry| spring::is_spring_key(&entry.key) || of_the_others.is_match(&entry.key))
}

pub fn sets_up_a_client(variables: &Layer) -> bool {
    let client = variables::Client::new("", variables);
    !(client.application.is_empty() && client.connect_worker.is_empty() && client.producer.is_empty())
}

pub fn is_named_for_an_application(file: &File) -> bool {
    regex!(r"^application(-.+)?\.(ya?ml|properties)$").is_match(&file.base_name())
}

impl Frameworks {
    pub fn add_application(&mut self, file: &File, documents: Vec<Vec<Entry>>) {
        self.application.extend(documents.into_iter().map(|entries| profiles::Document::new(file, entries)));
    }

    /// Returns whether the properties are those of Connect, MirrorMaker or Streams.
    pub fn add_properties(&mut self, owner: &str, entries: &[Entry]) -> bool {
        let get = |key: &str| entries.iter().rfind(|entry| entry.key == key);
        let has = |pattern: &regex_lite::Regex| entries.iter().any(|entry| pattern.is_match(&entry.key));
        if get("connector.class").is_some() {
            self.connect.add_connector(get("name").map_or(owner, |name| &name.value), entries);
        } else if get("clusters").is_some() && has(regex!(r"->|\.bootstrap\.servers$")) {
            self.connect.add_mirror_file(owner, entries.to_vec());
        } else if has(regex!(r"^((key|value)\.converter|(offset|config|status)\.storage\..*|plugin\.path)$"))
        {
            self.connect.add_worker(owner, entries.to_vec());
        } else if has(regex!(r"^(application\.id|processing\.guarantee|num\.stream\.threads)$")) {
            self.streams.push((owner.to_owned(), entries.to_vec()));
        } else {
            return false;
        }
        true
    }

    pub fn add_container(&mut self, name: &str, variables: &Layer) {
        let container = variables::Client::new(name, variables);
        self.add_companion_worker(name, container.connect_worker.clone());
        self.containers.push(container);
    }

    /// A Connect worker that is deployed with a cluster counts as a producer only if it has producer settings.
    pub fn add_companion_worker(&mut self, owner: &str, entries: Vec<Entry>) {
        if entries.iter().any(|entry| entry.key.strip_prefix("producer.").is_some_and(keys::is_used_in_test))
        {
            self.connect.add_worker(owner, entries);
        } else if !entries.is_empty() {
            self.companion_workers.push((owner.to_owned(), entries));
        }
    }

    /// Call this after the topics are declared, since they override the topics that an application would create.
    pub fn declare(self, options: &Options, declared: &mut Declared) -> Result<()> {
        profiles::check_chosen(&self.application, options, declared)?;
        application::read_all(&self.application, &self.containers, options, declared);
        for (owner, entries) in &self.streams {
            rules::apply(&table::STREAMS, owner, entries, declared);
        }
        for container in self.containers {
            let settings = layer_of(container.producer.into_iter().filter(|entry| !entry.used.is_set()));
            if !settings.is_empty() {
                declared.producers.push(NamedClient::new(&container.name, None, settings));
            }
        }
        for (owner, worker) in &self.companion_workers {
            let mut aside = Declared::default();
            rules::apply(&table::CONNECT, owner, worker, &mut aside);
            declared.framework_topics.extend(aside.framework_topics);
        }
        self.connect.declare(declared);
        Ok(())
    }
}
