//! Managed clusters in Terraform: Amazon MSK, its two usual modules, and Aiven.

use super::values::is_unknown;
use crate::declared::{Declared, NodeGroup};
use crate::entry::{Entry, layer_of};
use crate::forms::topics::{settings_in, with_dots};
use crate::msk;
use crate::setting_kind::SettingKind;
use crate::tree::{Content, Node};

/// Where a resource or module keeps the attributes that decide MSK's defaults.
pub struct MskForm {
    /// The type of the resource, or a part of the module's source.
    pub name: &'static str,
    brokers: &'static str,
    subnets: &'static str,
    instance: &'static str,
    /// The settings themselves, and a reference to a configuration that has them.
    settings: &'static str,
    reference: &'static str,
}

pub const MSK_FORMS: &[MskForm] = &[
    MskForm {
        name: "aws_msk_cluster",
        brokers: "number_of_broker_nodes",
        subnets: "broker_node_group_info/client_subnets",
        instance: "broker_node_group_info/instance_type",
        settings: "",
        reference: "configuration_info",
    },
    MskForm {
        name: "terraform-aws-modules/msk-kafka-cluster",
        brokers: "number_of_broker_nodes",
        subnets: "broker_node_client_subnets",
        instance: "broker_node_instance_type",
        settings: "configuration_server_properties",
        reference: "configuration_arn",
    },
    MskForm {
        name: "cloudposse/msk-apache-kafka-cluster",
        brokers: "",
        subnets: "subnet_ids",
        instance: "broker_instance_type",
        settings: "properties",
        reference: "",
    },
];

/// An `aws_msk_configuration`.
pub struct Configuration {
    pub name: String,
    pub body: Node,
    pub is_attached: bool,
}

impl MskForm {
    pub fn read(
        &self,
        name: &str,
        cluster: &Node,
        configurations: &mut [Configuration],
        zones: Option<u32>,
        declared: &mut Declared,
    ) {
        let mut own = settings_in(cluster.find(self.settings), declared);
        if let Some(reference) = cluster.find(self.reference) {
            let arn = reference.text_at("arn").or(reference.text()).unwrap_or_default();
            let is_meant =
                |configuration: &&mut Configuration| arn.contains(&format!("{}.", configuration.name));
            match configurations.iter_mut().find(is_meant) {
                Some(configuration) => {
                    configuration.is_attached = true;
                    own.extend(settings_in(configuration.body.find("server_properties"), declared));
                }
                None => declared
                    .unread
                    .add_for_topics(&reference.place, "this configuration is not in the given files"),
            }
        }
        let brokers = cluster.count_at(self.brokers);
        let subnets = cluster
            .find(self.subnets)
            .filter(|subnets| matches!(subnets.content(), Content::List(items) if !items.is_empty()));
        // Every zone has the same number of brokers.
        let dividing =
            brokers.and_then(|count| [2, 3].into_iter().find(|zones| count % zones == 0 && count % 6 != 0));
        let counted = subnets.map(|subnets| subnets.items().len() as u32).or(dividing);
        declared.zones = counted.map(|count| (count, subnets.unwrap_or(cluster).place.clone()));
        let version = cluster.entry_at("kafka_version", "kafka_version");
        let text_of = |path| {
            cluster.find(path).filter(|value| !is_unknown(value)).and_then(Node::text).unwrap_or_default()
        };
        let elects_uncleanly = !text_of(self.instance).starts_with("express.")
            && text_of("storage_mode") != "TIERED"
            && !text_of("kafka_version").ends_with(".tiered");
        version.iter().for_each(|version| declared.note_version_in(version));
        let defaults = msk::defaults(zones.or(counted).ok_or(&cluster.place), elects_uncleanly);
        declare(name, cluster, brokers, [defaults, own].concat(), declared);
    }
}

impl Configuration {
    /// For when no file has the cluster.
    pub fn read_alone(&self, zones: Option<u32>, declared: &mut Declared) {
        let own = settings_in(self.body.find("server_properties"), declared);
        let versions =
            self.body.items_of("kafka_versions").iter().filter_map(|version| version.entry("kafka_versions"));
        versions.for_each(|version| declared.note_version_in(&version));
        let defaults = msk::defaults(zones.ok_or(&self.body.place), true);
        declare(&self.name, &self.body, None, [defaults, own].concat(), declared);
    }

    /// No cluster refers to it. It may be attached in some other way, or have been forgotten.
    pub fn report_unattached(&self, declared: &mut Declared) {
        for entry in settings_in(self.body.find("server_properties"), &mut Declared::default()) {
            entry.used.set();
            if let Some(kind) = SettingKind::of(&entry.key) {
                let what =
                    format!("{} is in {}, which no cluster's configuration_info names", entry.key, self.name);
                declared.unread.add(&entry.place, what, &[kind]);
            }
        }
    }
}

pub fn read_aiven(name: &str, service: &Node, declared: &mut Declared) {
    let own = with_dots(settings_in(service.find("kafka_user_config/kafka"), declared));
    if let Some(version) = service.entry_at("kafka_user_config/kafka_version", "version") {
        declared.note_version_in(&version);
    }
    let defaults = vec![Entry::default_of("Aiven", "default.replication.factor", "3")];
    declare(name, service, None, [defaults, own].concat(), declared);
}

fn declare(name: &str, cluster: &Node, count: Option<u32>, settings: Vec<Entry>, declared: &mut Declared) {
    declared.node(name).settings = layer_of(settings);
    declared.groups.push(NodeGroup {
        place: cluster.place.clone(),
        count,
        is_broker: true,
        is_controller: false,
        ephemeral: None,
    });
}
