//! The values of Bitnami's Kafka chart, from before its version 24 and since.

use highwater_history::Version;

use super::container::{Container, variable};
use super::mounts::Mounts;
use super::topics::{self, BITNAMI, settings_in};
use crate::declared::{Declared, NodeGroup};
use crate::entry::{Entry, Layer, layer_of, put_all};
use crate::keys::{self, Owner};
use crate::storage::{EphemeralStorage, log_folders};
use crate::tree::{Lists, Node};

const OLD_CHART: &str = "Bitnami's chart before version 24";

/// The values that stood for broker settings before version 24, with their defaults.
const OLD_NAMES: &[(&str, &str, &str)] = &[
    ("defaultReplicationFactor", "default.replication.factor", "1"),
    ("logFlushIntervalMessages", "log.flush.interval.messages", "10000"),
    ("logFlushIntervalMs", "log.flush.interval.ms", "1000"),
    ("offsetsTopicReplicationFactor", "offsets.topic.replication.factor", "1"),
    ("transactionStateLogReplicationFactor", "transaction.state.log.replication.factor", "1"),
    ("transactionStateLogMinIsr", "transaction.state.log.min.isr", "1"),
];
/// No other chart has these.
const OWN_PATHS: &[&str] = &[
    "allowPlaintextListener",
    "auth/interBrokerProtocol",
    "controller/controllerOnly",
    "externalAccess/autoDiscovery",
    "externalAccess/controller",
    "externalZookeeper",
    "listeners/client/protocol",
    "listeners/interbroker",
    "sasl/client/users",
    "transactionStateLogMinIsr",
];
/// Other charts have these too, so one alone does not identify this chart.
const USUAL_PATHS: &[&str] = &[
    "autoCreateTopicsEnable",
    "broker/replicaCount",
    "controller/persistence",
    "controller/replicaCount",
    "defaultReplicationFactor",
    "kraft/enabled",
    "offsetsTopicReplicationFactor",
    "provisioning/topics",
];
/// What adds to the generated `server.properties`, weakest first. Version 32 has only the last.
const EXTRAS: &[&str] = &["extraConfig", "extraConfigYaml", "overrideConfiguration"];

/// The chart's values, at the top or under `kafka` as a chart that depends on it has them.
pub fn bitnami_values(document: &Node) -> Option<&Node> {
    [Some(document), document.get("kafka")].into_iter().flatten().find(|values| is_bitnami_chart(values))
}

fn is_bitnami_chart(values: &Node) -> bool {
    let has = |paths: &[&str]| paths.iter().filter(|path| values.find(path).is_some()).count();
    let sections = [Some(values), values.get("controller"), values.get("broker")].into_iter().flatten();
    let mut extras = sections.flat_map(|section| EXTRAS.iter().filter_map(|key| section.get(key)));
    let has_a_setting = extras.any(|extra| {
        let lines = extra.text().unwrap_or_default().lines().filter_map(|line| line.split('=').next());
        let flat = extra.flatten();
        lines
            .chain(flat.iter().map(|entry| &*entry.key))
            .any(|key| keys::is_key_of(Owner::Broker, key.trim()))
    });
    let variables = values.items_of("extraEnvVars").iter().filter_map(|item| item.text_at("name"));
    let has_a_variable = variables.into_iter().any(|name| name.starts_with("KAFKA_CFG_"));
    match values.text_at("image/repository") {
        Some(image) if regex!(r"bitnami\w*/kafka$").is_match(image) => true,
        Some(image) if !image.ends_with("kafka") => false,
        _ => has(OWN_PATHS) > 0 || has(USUAL_PATHS) > 1 || has_a_setting || has_a_variable,
    }
}

/// Several files are merged, as Helm merges them.
pub fn read(files: &[Node], declared: &mut Declared) {
    let Some(values) = &Node::merged(files.iter(), Lists::Replaced) else { return };
    let tag = values.entry_at("image/tag", "tag");
    let version = tag.as_ref().and_then(|tag| Version::leading(&tag.value));
    version.zip(tag).inspect(|(version, tag)| declared.note_version(*version, &tag.place));
    let has = |path: &str| values.find(path).is_some();
    let is_new = ["controller", "broker", "listeners/client"].iter().chain(EXTRAS).any(|path| has(path));
    let is_old = !is_new && (has("replicaCount") || OLD_NAMES.iter().any(|(name, ..)| has(name)));
    let has_zookeeper = values
        .flag_at("zookeeper/enabled")
        .unwrap_or(is_old && values.flag_at("kraft/enabled") != Some(true));
    declared.zookeeper |= has_zookeeper && (is_old || values.flag_at("kraft/enabled") == Some(false));
    if is_old {
        let count = if has("replicaCount") { values.count_at("replicaCount") } else { Some(1) };
        let settings = old_settings(values, declared);
        let roles = if has_zookeeper { "broker" } else { "broker,controller" };
        declare_nodes(values, values, (roles, count), settings, declared);
    } else {
        let controllers = if values.flag_at("controller/controllerOnly") == Some(true) {
            "controller"
        } else {
            "broker,controller"
        };
        for (name, roles, usual) in [("controller", controllers, 3), ("broker", "broker", 0)] {
            let path = format!("{name}/replicaCount");
            let count = if has(&path) { values.count_at(&path) } else { Some(usual) };
            match values.find(name) {
                Some(section) if count == Some(0) => section.used.set(),
                None if count == Some(0) => {}
                section => {
                    let settings = new_settings(values, section, version, declared);
                    declare_nodes(values, section.unwrap_or(values), (roles, count), settings, declared);
                }
            }
        }
    }
    read_topics(values, declared);
}

fn old_settings(values: &Node, declared: &mut Declared) -> Layer {
    let own_file = settings_in(values.find("config"), declared);
    if !own_file.is_empty() {
        OLD_NAMES.iter().filter_map(|(name, ..)| values.get(name)).for_each(|ignored| ignored.used.set());
        return layer_of(own_file);
    }
    let entry = |(name, key, default): &(&str, &str, &str)| match values.entry_at(name, key) {
        // An underscore kept Helm from writing a large number with an exponent.
        Some(entry) => entry.with_value(entry.value.trim_start_matches('_')),
        None => Entry::default_of(OLD_CHART, key, default),
    };
    let folders = values.entry_at("logsDirs", "log.dirs");
    layer_of(OLD_NAMES.iter().map(entry).chain(folders).chain(variables(values, declared)))
}

fn new_settings(
    values: &Node,
    section: Option<&Node>,
    version: Option<Version>,
    declared: &mut Declared,
) -> Layer {
    let both = || [Some(values), section].into_iter().flatten();
    // A whole file takes the place of the generated one, and of what would be added to that.
    let own_file =
        both().map(|level| settings_in(level.find("config"), declared)).rfind(|file| !file.is_empty());
    let is_version_32 = version.is_some_and(|version| !version.is_before(4, 0))
        || both().any(|level| level.get(EXTRAS[2]).is_some());
    let extras = if is_version_32 || own_file.is_some() { &EXTRAS[2..] } else { EXTRAS };
    let mut settings = layer_of(own_file.unwrap_or_default());
    for key in extras {
        both().for_each(|level| put_all(&mut settings, settings_in(level.find(key), declared)));
    }
    for level in both() {
        put_all(&mut settings, settings_in(level.find("secretConfig"), declared));
        put_all(&mut settings, variables(level, declared));
    }
    settings
}

fn variables(level: &Node, declared: &mut Declared) -> Vec<Entry> {
    for key in ["existingConfigmap", "existingSecretConfig", "extraEnvVarsCM", "extraEnvVarsSecret"] {
        if let Some(reference) = level.find(key).filter(|name| name.text() != Some("")) {
            let what = format!("{key} names more of the brokers' settings, which are not read");
            declared.unread.add_for_topics(&reference.place, what);
        }
    }
    let variables = level.items_of("extraEnvVars").iter().filter_map(|item| variable(item, || None));
    let image = Some(Entry::new("image", "bitnami/kafka", level.place.clone()));
    let container = Container { image, variables: layer_of(variables), ..Container::default() };
    container.settings_in_variables(&mut declared.warnings).into_values().collect()
}

fn declare_nodes(
    values: &Node,
    section: &Node,
    (roles, count): (&str, Option<u32>),
    settings: Layer,
    declared: &mut Declared,
) {
    let is_own_section = section.get("controller").or(section.get("broker")).is_none();
    let switch = section
        .find("persistence/enabled")
        .filter(|_| is_own_section && section.flag_at("persistence/enabled") == Some(false));
    let mut mounts = Mounts::default();
    let volume = section.text_at("persistence/mountPath").unwrap_or("/bitnami/kafka");
    let extra = [values, section].into_iter().flat_map(|level| level.items_of("extraVolumeMounts"));
    let targets = extra.filter_map(|mount| mount.text_at("mountPath")).chain([volume]);
    targets.for_each(|target| mounts.add(target, true, &section.place));
    let misplaced =
        log_folders(&settings).and_then(|_| mounts.ephemeral_logs("", &settings, Some(&section.place)));
    let node = declared.node(&format!("{roles} in {}", values.place.file));
    node.is_in_a_container = true;
    node.settings = layer_of([Entry::new("process.roles", roles, section.place.clone())]);
    put_all(&mut node.settings, settings.into_values());
    declared.groups.push(NodeGroup {
        place: section.place.clone(),
        count,
        is_broker: roles.contains("broker"),
        is_controller: roles.contains("controller"),
        ephemeral: switch.map(|switch| EphemeralStorage::at(&switch.place)).or(misplaced),
    });
}

fn read_topics(values: &Node, declared: &mut Declared) {
    let Some(provisioning) = values.find("provisioning") else { return };
    if provisioning.flag_at("enabled") != Some(true) {
        return provisioning.used.set();
    }
    let replicas = provisioning.entry_at("replicationFactor", "replication.factor");
    let replicas = replicas.unwrap_or_else(|| Entry::default_of(BITNAMI.tool, "replication.factor", "1"));
    replicas.used.set();
    for topic in provisioning.items_of("topics") {
        let entries = [vec![replicas.clone()], BITNAMI.entries(topic, declared)].concat();
        topics::declare(BITNAMI.name(topic), entries, declared);
    }
}
