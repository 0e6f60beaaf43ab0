//! Docker Compose: its files, variables and services.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::commands;
use super::container::{Container, Likeness};
use super::mounts::Mounts;
use super::yaml::Node;
use crate::declared::{Declared, Entry, Layer, Place, put};
use crate::files::{File, Files};
use crate::placeholders::{Syntax, expand};
use crate::{Options, Version};

const MAX_EXTENDS: usize = 8;

/// The services of every Compose file. One of the same name in a later file overrides key by key.
#[derive(Default)]
pub struct Project {
    services: BTreeMap<String, Service>,
    /// The active ones, with commas between them.
    profiles: String,
    /// With where each lists its services.
    files: Vec<(PathBuf, Place)>,
    warnings: Vec<String>,
}

#[derive(Default)]
struct Service {
    container: Container,
    replicas: Option<Entry>,
    profiles: Option<Entry>,
    /// Where a file of broker settings is mounted into it.
    mounted_settings: Option<Place>,
    mounts: Mounts,
}

/// One file as Compose sees it.
struct Scope<'a> {
    folder: &'a Path,
    services: &'a Node,
    volumes: Option<&'a Node>,
    variables: BTreeMap<String, String>,
}

/// The services and the named volumes. The first version of the format has its services at the top.
pub fn parts(document: &Node) -> Option<(&Node, Option<&Node>)> {
    let are_services = |node: &&Node| {
        let keys = ["image", "environment", "build", "extends", "env_file"];
        node.pairs().iter().any(|(_, service)| keys.iter().any(|key| service.get(key).is_some()))
    };
    document
        .get("services")
        .filter(|services| !services.pairs().is_empty())
        .or(Some(document).filter(are_services))
        .map(|services| (services, document.get("volumes")))
}

impl Project {
    pub fn add(
        &mut self,
        file: &File,
        (services, volumes): (&Node, Option<&Node>),
        files: &mut Files,
        options: &Options,
    ) -> Result<()> {
        self.files.push((file.path.clone(), services.place.clone()));
        let folder = file.path.parent().unwrap_or(Path::new(""));
        let mut scope = Scope { folder, services, volumes, variables: options.environment.clone() };
        if folder.join(".env").is_file() {
            let entries = variables_in(&files.read(&folder.join(".env"))?);
            for entry in entries.into_iter().filter(|entry| !options.environment.contains_key(&entry.key)) {
                let Entry { key, value, .. } = scope.expanded(entry);
                scope.variables.insert(key, value);
            }
        }
        self.profiles = scope.variables.get("COMPOSE_PROFILES").cloned().unwrap_or_default();
        for (name, node) in services.pairs() {
            let service = self.services.entry(name.clone()).or_default();

            for node in scope.lineage(node, &mut self.warnings).into_iter().rev() {
                scope.apply(node, service);
                scope.apply_variables(node, &mut service.container.variables, files, &mut self.warnings);
            }
        }
        Ok(())
    }

    /// Returns why each file is left out, if there is no broker in any.
    pub fn declare(mut self, declared: &mut Declared) -> Result<Vec<String>> {
        declared.warnings.append(&mut self.warnings);
        self.warn_of_an_override_file(declared);
        let services = self.active_services(declared);
        let surest =
            services.iter().map(|(.., likeness)| *likeness).max().filter(|surest| *surest > Likeness::None);
        let mut brokers = 0;
        for (name, service, likeness) in services {
            service.container.commands().for_each(|command| commands::read(command, declared));
            if Some(likeness) == surest {
                brokers += service.declare_as_node(name, declared)?;
            } else if let Some(variable) = service.container.client_variable() {
                declared.warn(
                    &variable.place,
                    format!("{} is not read; give the client's own file too", variable.key),
                );
            }
        }
        if brokers > 0 {
            declared.broker_count = self.files.first().map(|(_, place)| (brokers, place.clone()));
            return Ok(Vec::new());
        }
        let reason = |(_, place): &(_, Place)| {
            format!("{} is Docker Compose, but none of its services is a Kafka broker", place.file)
        };
        Ok(self.files.iter().map(reason).collect())
    }

    fn warn_of_an_override_file(&self, declared: &mut Declared) {
        if let [(path, place)] = &self.files[..]
            && ["override.yml", "override.yaml"].iter().any(|ending| path.with_extension(ending).is_file())
        {
            declared.warnings.push(format!(
                "{} has an override file beside it, which is read only if it is given too",
                place.file
            ));
        }
    }

    /// All but the nodes of inactive profiles, unless every node needs a profile: then the user must mean to run one.
    fn active_services(&self, declared: &mut Declared) -> Vec<(&str, &Service, Likeness)> {
        let mut services: Vec<_> = self
            .services
            .iter()
            .map(|(name, service)| (name.as_str(), service, service.container.likeness()))
            .collect();
        let is_chosen = |name: &str| self.profiles.split(',').any(|chosen| chosen == name);
        let is_unmet = |profiles: &&Entry| !profiles.value.split(',').any(is_chosen);
        let mut nodes = services.iter().filter(|(.., likeness)| *likeness == Likeness::Node);
        if nodes.all(|(_, service, _)| service.profiles.as_ref().filter(is_unmet).is_some()) {
            return services;
        }
        services.retain(|(name, service, likeness)| {
            let needed = service.profiles.as_ref().filter(is_unmet).filter(|_| *likeness == Likeness::Node);
            if let Some(profiles) = needed {
                declared.warn(
                    &profiles.place,
                    format!("{name} is left out, since COMPOSE_PROFILES names none of its profiles"),
                );
            }
            needed.is_none()
        });
        services
    }
}

impl<'a> Scope<'a> {
    fn expanded(&self, entry: Entry) -> Entry {
        Entry { value: self.expand(&entry.value), ..entry }
    }

    fn expand(&self, text: &str) -> String {
        expand(text, Syntax::Compose, &|name| self.variables.get(name).cloned())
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

    fn apply(&self, node: &Node, service: &mut Service) {
        let field = |path: &[&str]| Some(self.expanded(node.at(path)?.entry(&path.join("."))?));
        service.container.image = field(&["image"]).or(service.container.image.take());
        service.profiles = field(&["profiles"]).or(service.profiles.take());
        for volume in node.items_of("volumes") {
            let paths = volume.text().or(volume.text_at(&["target"])).unwrap_or_default();
            if regex!(r"(server|kafka|broker)[\w-]*\.properties|/mnt/shared/config").is_match(paths) {
                service.mounted_settings = Some(volume.place.clone());
            }
        }
        service.mounts.add(node, self.volumes, |text| self.expand(text));
        service.replicas = field(&["deploy", "replicas"]).or(field(&["scale"])).or(service.replicas.take());
        let command = |key| {
            let command = node.get(key)?;
            let words = Vec::from_iter(command.items().iter().filter_map(Node::text)).join(" ");
            Some(self.expanded(Entry::new(key, &words, command.place.clone())))
        };
        service.container.entrypoint = command("entrypoint").or(service.container.entrypoint.take());
        service.container.command = command("command").or(service.container.command.take());
    }

    fn apply_variables(
        &self,
        node: &Node,
        variables: &mut Layer,
        files: &mut Files,
        warnings: &mut Vec<String>,
    ) {
        for item in node.items_of("env_file") {
            let path = self.folder.join(item.text().or(item.text_at(&["path"])).unwrap_or_default());
            match path.is_file().then(|| files.read(&path)) {
                Some(Ok(file)) => {
                    variables_in(&file).into_iter().for_each(|entry| put(variables, self.expanded(entry)))
                }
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
            put(variables, self.expanded(Entry::new(name, &value, place.clone())));
        }
    }
}

impl Service {
    /// Returns how many brokers it stands for.
    fn declare_as_node(&self, name: &str, declared: &mut Declared) -> Result<u32> {
        let settings = self.container.settings(&mut declared.warnings);
        let volatile_logs = self.mounts.volatile_logs(self.container.image_name(), &settings);
        declared.node(name).extend(settings);
        if let Some(topics) = self.container.variables.get("KAFKA_CREATE_TOPICS") {
            commands::read_topic_list(topics, declared);
        }
        if let Some(image) = &self.container.image
            && let Some(version) = Version::of_image(&image.value)
        {
            declared.note_version(version, &image.place);
        }
        if let Some(place) = &self.mounted_settings {
            declared.warn(place, "the settings in this mounted file are not read; verify that file itself");
        }
        if !declared.brokers().any(|node| node.name == name) {
            return Ok(0);
        }
        declared.ephemeral = declared.ephemeral.take().or(volatile_logs);
        Ok(self.replicas.as_ref().map_or(Ok(1), |count| count.number(0..=10_000))? as u32)
    }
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
