//! The containers of a Compose project or of Kubernetes workloads: which are nodes, and which are clients.

use super::commands;
use super::container::{Container, NodeLikelihood};
use super::frameworks::Frameworks;
use super::mounts::Mounts;
use crate::declared::{Declared, NodeGroup};
use crate::entry::{Place, put_all};

pub struct DeployedContainer {
    pub name: String,
    pub place: Place,
    pub container: Container,
    pub mounts: Mounts,
    /// None if that cannot be read.
    pub replicas: Option<u32>,
    pub is_in_a_pod: bool,
    /// Files and ConfigMaps that cannot be read, each with its message. On a node these are errors.
    pub missing: Vec<(Place, &'static str)>,
    /// A job or an init container is never a node, whatever its image.
    pub may_be_a_node: bool,
}

impl DeployedContainer {
    pub fn new(name: &str, place: &Place) -> Self {
        Self {
            name: name.to_owned(),
            place: place.clone(),
            container: Container::default(),
            mounts: Mounts::default(),
            replicas: Some(1),
            is_in_a_pod: false,
            missing: Vec::new(),
            may_be_a_node: true,
        }
    }

    pub fn node_likelihood(&self) -> NodeLikelihood {
        if self.may_be_a_node { self.container.node_likelihood() } else { NodeLikelihood::None }
    }

    fn declare_as_node(&self, declared: &mut Declared) {
        let container = &self.container;
        let mut group = None;
        for (number, settings) in container.settings(&mut declared.warnings).into_iter().enumerate() {
            let pod = self.is_in_a_pod.then_some(&self.place);
            let ephemeral = self.mounts.ephemeral_logs(container.image_name(), &settings, pod);
            let node = declared.node(&format!("{}#{number}", self.name));
            node.is_in_a_container = true;
            put_all(&mut node.settings, settings.into_values());
            let (is_broker, is_controller) = (node.has_role("broker"), node.has_role("controller"));
            group = Some(NodeGroup {
                place: self.place.clone(),
                count: self.replicas,
                is_broker,
                is_controller,
                ephemeral,
            });
        }
        declared.groups.extend(group);
        if let Some(topics) = container.variables.get("KAFKA_CREATE_TOPICS") {
            commands::read_topic_list(topics, declared);
        }
        container.image.iter().for_each(|image| declared.note_image(image));
        self.missing.iter().for_each(|(place, what)| declared.unread.add_for_topics(place, what));
    }
}

/// Returns whether any is a node.
pub fn declare(all: &[DeployedContainer], frameworks: &mut Frameworks, declared: &mut Declared) -> bool {
    let likelihoods = Vec::from_iter(all.iter().map(DeployedContainer::node_likelihood));
    let highest = likelihoods.iter().max().filter(|highest| **highest > NodeLikelihood::None);
    for (deployed, node_likelihood) in all.iter().zip(&likelihoods) {
        let is_a_node = Some(node_likelihood) == highest;
        deployed.container.commands().for_each(|command| commands::read(&command, is_a_node, declared));
        if is_a_node {
            deployed.declare_as_node(declared);
        } else {
            let variables = &deployed.container.variables;
            frameworks.add_container(&deployed.name, variables);
            if !deployed.is_in_a_pod || variables.keys().any(|name| name.contains("KAFKA")) {
                for (place, what) in &deployed.missing {
                    declared.warn(place, format!("{what}, so any client settings in it are left out"));
                }
            }
        }
    }
    highest.is_some()
}
