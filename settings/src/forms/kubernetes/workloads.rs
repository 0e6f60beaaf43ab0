//! StatefulSets, Deployments and the like, with the ConfigMaps that they use.

use std::collections::{BTreeMap, BTreeSet};

use super::{MISSING_MAP, group, kind, name, namespace, patched};
use crate::declared::Declared;
use crate::entry::{Entry, Layer, put, put_all};
use crate::files::File;
use crate::forms::container::{Container, NodeLikelihood, SettingsFile, is_named_for_a_node, variable};
use crate::forms::deployment::{self, DeployedContainer};
use crate::forms::frameworks::Frameworks;
use crate::forms::{commands, properties};
use crate::keys::{self, Owner};
use crate::tree::Node;

/// Each kind, where its pod is, and whether that can be a broker.
const KINDS: &[(&str, &str, bool)] = &[
    ("StatefulSet", "spec/template/spec", true),
    ("Deployment", "spec/template/spec", true),
    ("ReplicaSet", "spec/template/spec", true),
    ("ReplicationController", "spec/template/spec", true),
    ("DaemonSet", "spec/template/spec", true),
    ("Pod", "spec", true),
    ("Job", "spec/template/spec", false),
    ("CronJob", "spec/jobTemplate/spec/template/spec", false),
];

pub fn is_workload(resource: &Node) -> bool {
    ["", "apps", "batch", "extensions"].contains(&group(resource))
        && KINDS.iter().any(|(known, ..)| *known == kind(resource))
}

/// Each ConfigMap's data, by name. One that a container uses for its variables is not read a second time.
struct ConfigMaps<'a> {
    data: BTreeMap<&'a str, &'a Node>,
    in_environments: BTreeSet<&'a str>,
}

/// Returns the files in ConfigMaps that no broker uses.
pub fn read(resources: &[Node], frameworks: &mut Frameworks, declared: &mut Declared) -> Vec<File> {
    let data = maps_among(resources).filter_map(|map| Some((name(map), map.find("data")?))).collect();
    let mut maps = ConfigMaps { data, in_environments: BTreeSet::new() };
    let mut all = Vec::new();
    let (sets, others): (Vec<_>, Vec<_>) =
        resources.iter().filter(|resource| is_workload(resource)).partition(|it| kind(it) == "StatefulSet");
    let sets = patched(sets.into_iter());
    for workload in sets.iter().chain(others) {
        let Some((_, path, may_be_a_node)) = KINDS.iter().find(|(known, ..)| *known == kind(workload)) else {
            continue;
        };
        let Some(pod) = workload.find(path) else { continue };
        for (key, may_be_a_node) in [("initContainers", false), ("containers", *may_be_a_node)] {
            all.extend(pod.items_of(key).iter().map(|container| {
                let deployed =
                    DeployedContainer { may_be_a_node, ..deployed(workload, container, &mut maps) };
                with_volumes(deployed, workload, pod, container, &maps, declared)
            }));
        }
    }
    let unused = maps.data.iter().filter(|(name, _)| !maps.in_environments.contains(*name));
    unused.for_each(|(name, data)| read_loose_variables(name, data, frameworks, declared));
    deployment::declare(&all, frameworks, declared);
    maps_among(resources).flat_map(files_in).collect()
}

fn deployed<'a>(workload: &Node, container: &'a Node, maps: &mut ConfigMaps<'a>) -> DeployedContainer {
    let parts = [namespace(workload), Some(name(workload)), container.text_at("name")];
    let title = Vec::from_iter(parts.into_iter().flatten()).join("/");
    let mut deployed =
        DeployedContainer { is_in_a_pod: true, ..DeployedContainer::new(&title, &container.place) };
    if workload.find("spec/replicas").is_some() || kind(workload) == "DaemonSet" {
        deployed.replicas = workload.count_at("spec/replicas");
    }
    let mut variables = Layer::new();
    for source in container.items_of("envFrom") {
        let Some(wanted) = source.text_at("configMapRef/name") else { continue };
        let Some(data) = maps.data.get(wanted) else {
            deployed.missing.push((source.place.clone(), MISSING_MAP));
            continue;
        };
        let prefix = source.text_at("prefix").unwrap_or_default();
        put_all(
            &mut variables,
            data.flatten().iter().map(|entry| entry.renamed(&format!("{prefix}{}", entry.key))),
        );
        maps.in_environments.insert(wanted);
    }
    for item in container.items_of("env") {
        if let Some(entry) = variable(item, || maps.value_for(item)) {
            let entry = with_references(entry, &variables);
            put(&mut variables, entry);
        }
    }
    let command = |key| Some(with_references(commands::of_node(container.find(key)?), &variables));
    let script = match (command("command"), command("args")) {
        (Some(first), Some(rest)) => Some(rest.with_value(&format!("{} {}", first.value, rest.value))),
        (first, rest) => first.or(rest),
    };
    let image = container.entry_at("image", "image");
    deployed.container = Container { image, command: script, variables, ..Container::default() };
    deployed
}

impl<'a> ConfigMaps<'a> {
    fn value_for(&self, variable: &Node) -> Option<&'a Node> {
        let reference = variable.find("valueFrom/configMapKeyRef")?;
        let value = self.data.get(reference.text_at("name")?)?.get(reference.text_at("key")?)?;
        value.used.set();
        Some(value)
    }
}

/// Kubernetes fills in `$(NAME)` from the variables before it.
fn with_references(entry: Entry, variables: &Layer) -> Entry {
    let fill = |found: &regex_lite::Captures| match variables.get(&found[1]) {
        Some(variable) => {
            variable.used.set();
            variable.value.clone()
        }
        None => found[0].to_owned(),
    };
    entry.with_value(&regex!(r"\$\((\w+)\)").replace_all(&entry.value, fill))
}

fn with_volumes(
    mut deployed: DeployedContainer,
    workload: &Node,
    pod: &Node,
    container: &Node,
    maps: &ConfigMaps,
    declared: &mut Declared,
) -> DeployedContainer {
    let claims = workload.items_of("spec/volumeClaimTemplates");
    for mount in container.items_of("volumeMounts") {
        let wanted = mount.text_at("name").filter(|wanted| claims.iter().all(|claim| name(claim) != *wanted));
        let volume = pod
            .items_of("volumes")
            .iter()
            .find(|volume| wanted.is_some() && volume.text_at("name") == wanted);
        let scratch = volume.and_then(|volume| {
            ["emptyDir", "ephemeral", "configMap", "secret"]
                .iter()
                .find_map(|key| volume.get(key))
                // One without a source is an emptyDir.
                .or((volume.pairs().len() == 1).then_some(volume))
        });
        let target = mount.text_at("mountPath").unwrap_or_default();
        deployed.mounts.add(target, scratch.is_none(), &scratch.unwrap_or(mount).place);
    }
    if deployed.node_likelihood() == NodeLikelihood::None
        && !(deployed.may_be_a_node && deployed.container.has_kafkas_image())
    {
        return deployed;
    }
    for source in pod.items_of("volumes").iter().filter(|volume| reaches_the_broker(volume, pod, container)) {
        let Some(source) = source.find("configMap") else { continue };
        let wanted = source.text_at("name").unwrap_or_default();
        let Some(data) = maps.data.get(wanted) else {
            if !regex!("jmx|log4j|logg|metric|prometheus|script|jaas|cert|tls|ssl|client").is_match(wanted) {
                deployed.missing.push((source.place.clone(), MISSING_MAP));
            }
            continue;
        };
        for (path, node) in data.pairs().iter().filter(|(key, _)| is_named_for_a_node(key)) {
            let entries =
                node.as_file(path).map(|file| properties::documents(&file).concat()).unwrap_or_default();
            declared.unread.watch_entries(&entries);
            deployed.container.files.push(SettingsFile { path: path.clone(), entries });
        }
    }
    deployed
}

/// An init container or a command often copies a file to where the broker reads it.
fn reaches_the_broker(volume: &Node, pod: &Node, container: &Node) -> bool {
    let target_in = |container: &Node| {
        let mut mounts = container.items_of("volumeMounts").iter();
        let mount = mounts.find(|mount| mount.text_at("name") == volume.text_at("name"))?;
        mount.text_at("mountPath").map(str::to_owned)
    };
    let has_a_command = container.find("command").or(container.find("args")).is_some();
    pod.items_of("initContainers").iter().any(|first| target_in(first).is_some())
        || target_in(container)
            .is_some_and(|path| has_a_command || regex!("kafka|shared/config").is_match(&path))
}

/// A ConfigMap that is given without its workload.
fn read_loose_variables(name: &str, data: &Node, frameworks: &mut Frameworks, declared: &mut Declared) {
    let entries = data.flatten().into_iter().filter(|entry| !entry.used.is_set());
    let variables =
        crate::entry::layer_of(entries.filter(|entry| regex!(r"^[A-Z0-9_]+$").is_match(&entry.key)));
    let container = Container { variables, ..Container::default() };
    let settings = container.settings_in_variables(&mut Vec::new());
    let is_a_brokers = |key: &String| keys::is_key_of(Owner::Broker, key) && !keys::is_client_key(key);
    if settings.keys().any(is_a_brokers) && !settings.contains_key("bootstrap.servers") {
        let node = declared.node(name);
        (node.settings, node.is_in_a_container) = (settings, true);
    } else {
        frameworks.add_container(name, &container.variables);
    }
}

fn maps_among(resources: &[Node]) -> impl Iterator<Item = &Node> {
    resources.iter().filter(|map| (group(map), kind(map)) == ("", "ConfigMap"))
}

/// Each ConfigMap is a folder of its own.
fn files_in(map: &Node) -> impl Iterator<Item = File> {
    let is_a_file =
        |key: &str| regex!(r"\.(properties|ya?ml|conf|config)$").is_match(key) && !key.contains("log4j");
    let pairs = map.pairs_of("data").iter().filter(move |(key, node)| is_a_file(key) && !node.used.is_set());
    let folder = format!("{}/{}/config", namespace(map).unwrap_or("default"), name(map));
    pairs.filter_map(move |(key, node)| node.as_file(&format!("{folder}/{key}")))
}
