//! Docker Compose: its files, variables and services.

mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::container::NodeLikelihood;
use super::deployment::{self, DeployedContainer};
use super::frameworks::Frameworks;
use super::{Context, yaml};
use crate::declared::Declared;
use crate::entry::{Entry, put, put_all};
use crate::files::{File, Files};
use crate::placeholders::{Syntax, expand};
use crate::tree::Node;

const MAX_EXTENDS: usize = 8;

/// The services of every Compose file. One of the same name in a later file overrides key by key.
#[derive(Default)]
pub struct Project {
    services: BTreeMap<String, Service>,
    /// The active profiles, with commas between them.
    profiles: String,
    /// The files from the command line, as opposed to included ones.
    pub given: Vec<File>,
    /// The files of variables that it has read.
    variable_files: BTreeSet<PathBuf>,
    included: BTreeSet<PathBuf>,
}

struct Service {
    deployed: DeployedContainer,
    profiles: Option<Entry>,
}

/// One file as Compose sees it.
struct Scope<'a> {
    folder: &'a Path,
    services: &'a Node,
    volumes: Option<&'a Node>,
    configs: Option<&'a Node>,
    variables: BTreeMap<String, String>,
}

/// The first version of the format has its services at the top.
pub fn is_compose_file(document: &Node) -> bool {
    let is_a_service = |(_, service): &(String, Node)| {
        ["image", "build", "extends/service"].iter().any(|path| service.text_at(path).is_some())
    };
    !document.pairs_of("services").is_empty()
        || matches!(document.pairs(), [(key, _)] if key == "include")
        || (!document.pairs().is_empty() && document.pairs().iter().all(is_a_service))
}

impl Project {
    pub fn add(&mut self, file: &File, document: &Node, context: &mut Context) -> Result<()> {
        for included in self.newly_included(file, document, context)? {
            for document in yaml::parse(&included)? {
                context.declared.unread.watch_tree(&document);
                self.add(&included, &document, context)?;
            }
        }
        // Extension fields matter only where a service has an alias of them.
        document
            .pairs()
            .iter()
            .filter(|(key, _)| key.starts_with("x-"))
            .for_each(|(_, anchors)| anchors.used.set());
        if document.get("include").is_some() && document.find("services").is_none() {
            return Ok(());
        }
        let (folder, services) = (file.folder(), document.find("services").unwrap_or(document));
        let mut scope = Scope {
            folder,
            services,
            volumes: document.get("volumes"),
            configs: document.get("configs"),
            variables: context.options.environment.clone(),
        };
        if folder.join(".env").is_file() {
            let entries = self.read_variables(&folder.join(".env"), &mut context.files)?;
            for entry in
                entries.into_iter().filter(|entry| !context.options.environment.contains_key(&entry.key))
            {
                let Entry { key, value, .. } = scope.expanded(entry);
                scope.variables.insert(key, value);
            }
        }
        self.profiles = scope.variables.get("COMPOSE_PROFILES").cloned().unwrap_or_default();
        for (name, node) in services.pairs() {
            let new = || Service { deployed: DeployedContainer::new(name, &node.place), profiles: None };
            let mut service = self.services.remove(name).unwrap_or_else(new);
            for node in scope.extends_chain(node, &mut service.deployed).into_iter().rev() {
                scope.apply(node, &mut service);
                scope.apply_mounts(node, &mut service.deployed, context)?;
                self.apply_variable_files(&scope, node, &mut service.deployed, context)?;
                scope.apply_variables(node, &mut service.deployed);
            }
            self.services.insert(name.clone(), service);
        }
        Ok(())
    }

    fn newly_included(&mut self, file: &File, document: &Node, context: &mut Context) -> Result<Vec<File>> {
        let mut found = Vec::new();
        for item in
            document.items_of("include").iter().flat_map(|item| item.get("path").unwrap_or(item).items())
        {
            let path = file.folder().join(item.text().unwrap_or_default());
            let Ok(real) = path.canonicalize() else {
                context.declared.unread.add_for_topics(&item.place, "this included file cannot be read");
                continue;
            };
            if self.included.insert(real) {
                found.push(context.files.read(&path)?);
            }
        }
        Ok(found)
    }

    pub fn has_read(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|path| self.variable_files.contains(&path))
    }

    /// Returns why each file is left out, if it has neither a broker nor a client.
    pub fn declare(self, frameworks: &mut Frameworks, declared: &mut Declared) -> Vec<String> {
        self.warn_of_an_override_file(declared);
        let services = active_services(self.services.into_values().collect(), &self.profiles, declared);
        let has_nodes = deployment::declare(&services, frameworks, declared);
        if has_nodes && is_one_of_several_hosts(&services, declared) {
            declared.groups.iter_mut().for_each(|group| group.count = None);
        }
        if has_nodes
            || services
                .iter()
                .any(|service| super::frameworks::sets_up_a_client(&service.container.variables))
        {
            return Vec::new();
        }
        let reason = |file: &File| {
            format!("{} is Docker Compose, but none of its services is a Kafka broker", file.name)
        };
        self.given.iter().map(reason).collect()
    }

    fn read_variables(&mut self, path: &Path, files: &mut Files) -> Result<Vec<Entry>> {
        self.variable_files.extend(path.canonicalize());
        let file = files.read(path)?;
        let variable =
            regex!(r#"^\s*(?:export\s+)?([\w.-]+)\s*[=:]\s*(?:"([^"]*)"|'([^']*)'|(.*?))(?:\s+#.*)?\s*$"#);
        let entry = |(number, line)| {
            let parts = variable.captures(line)?;
            let value = (2..=4).find_map(|index| parts.get(index))?;
            Some(Entry::new(&parts[1], value.as_str(), file.place(number)))
        };
        Ok(file.numbered_lines().filter_map(entry).collect())
    }

    fn apply_variable_files(
        &mut self,
        scope: &Scope,
        node: &Node,
        service: &mut DeployedContainer,
        context: &mut Context,
    ) -> Result<()> {
        for item in node.items_of("env_file") {
            let path =
                scope.folder.join(scope.expand(item.text().or(item.text_at("path")).unwrap_or_default()));
            if path.is_file() {
                let entries = self.read_variables(&path, &mut context.files)?;
                context.declared.unread.watch_entries(&entries);
                put_all(
                    &mut service.container.variables,
                    entries.into_iter().map(|entry| scope.expanded(entry)),
                );
            } else if item.flag_at("required") != Some(false) {
                service.missing.push((item.place.clone(), "this env_file cannot be read"));
            }
        }
        Ok(())
    }

    fn warn_of_an_override_file(&self, declared: &mut Declared) {
        if let [file] = &self.given[..]
            && ["override.yml", "override.yaml"]
                .iter()
                .any(|ending| file.path.with_extension(ending).is_file())
        {
            let warning = format!(
                "{} has an override file beside it, which is read only if it is given too",
                file.name
            );
            declared.warnings.push(warning);
        }
    }
}

/// Its nodes list several voters or ZooKeeper servers, and more than it runs. The other hosts may have brokers too.
fn is_one_of_several_hosts(services: &[DeployedContainer], declared: &Declared) -> bool {
    let zookeepers = services.iter().filter(|service| service.container.image_name().contains("zookeeper"));
    let here = zookeepers.count() + declared.count(|group| group.is_controller).unwrap_or(0) as usize;
    let lists =
        declared.nodes.iter().filter(|node| node.is_in_a_container).flat_map(|node| {
            ["controller.quorum.voters", "zookeeper.connect"].map(|key| node.settings.get(key))
        });
    lists.flatten().any(|list| list.value.split(',').count() > here.max(1))
}

/// Leaves out the nodes whose profiles are inactive, unless that would leave no node at all.
fn active_services(services: Vec<Service>, chosen: &str, declared: &mut Declared) -> Vec<DeployedContainer> {
    let unmet = |service: &Service| {
        let is_chosen = |name: &str| chosen.split(',').any(|chosen| chosen == name);
        service.profiles.clone().filter(|profiles| !profiles.value.split(',').any(is_chosen))
    };
    let is_a_node = |service: &Service| service.deployed.node_likelihood() == NodeLikelihood::Node;
    let one_is_active = services.iter().any(|service| is_a_node(service) && unmet(service).is_none());
    let if_active = |service: Service| {
        let Some(profiles) = unmet(&service).filter(|_| one_is_active && is_a_node(&service)) else {
            return Some(service.deployed);
        };
        let name = &service.deployed.name;
        declared.warn(
            &profiles.place,
            format!("{name} is left out, since COMPOSE_PROFILES names none of its profiles"),
        );
        service.deployed.container.variables.values().for_each(|entry| entry.used.set());
        None
    };
    services.into_iter().filter_map(if_active).collect()
}

impl<'a> Scope<'a> {
    fn expanded(&self, entry: Entry) -> Entry {
        Entry { value: self.expand(&entry.value), ..entry }
    }

    fn expand(&self, text: &str) -> String {
        expand(text, Syntax::Compose, &|name| self.variables.get(name).cloned())
    }

    /// The service, and then those that it extends.
    fn extends_chain(&self, node: &'a Node, service: &mut DeployedContainer) -> Vec<&'a Node> {
        let parent = |node: &&'a Node| {
            let extends = node.get("extends")?;
            let name = extends.text().or(extends.text_at("service"));
            let found =
                name.and_then(|name| self.services.get(name)).filter(|_| extends.get("file").is_none());
            if found.is_none() {
                service.missing.push((extends.place.clone(), "extends is followed only within a file"));
            }
            found
        };
        std::iter::successors(Some(node), parent).take(MAX_EXTENDS).collect()
    }

    fn apply(&self, node: &Node, Service { deployed, profiles }: &mut Service) {
        let field = |path: &str| Some(self.expanded(node.entry_at(path, path)?));
        let container = &mut deployed.container;
        container.image = field("image").or(container.image.take());
        *profiles = field("profiles").or(profiles.take());
        if let Some(count) = field("deploy/replicas").or(field("scale")) {
            deployed.replicas = count.value.parse::<u16>().ok().map(u32::from);
        }
        let command = |key| Some(self.expanded(super::commands::of_node(node.find(key)?)));
        container.entrypoint = command("entrypoint").or(container.entrypoint.take());
        container.command = command("command").or(container.command.take());
    }

    fn apply_variables(&self, node: &Node, service: &mut DeployedContainer) {
        let Some(environment) = node.get("environment") else { return };
        let listed = environment.items().iter().filter_map(|item| {
            let text = item.text()?;
            let (name, value) = text.split_once('=').unzip();
            Some((name.unwrap_or(text), value.map(str::to_owned), item))
        });
        let mapped = (environment.pairs().iter())
            .map(|(name, node)| (&**name, node.entry(name).map(|entry| entry.value), node));
        for (name, value, node) in listed.chain(mapped) {
            // A name alone takes its value from the shell.
            let value = value.unwrap_or_else(|| format!("${{{}}}", name.trim()));
            let entry = Entry { used: node.used.clone(), ..Entry::new(name, &value, node.place.clone()) };
            put(&mut service.container.variables, self.expanded(entry));
        }
    }
}
