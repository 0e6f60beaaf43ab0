//! Whether a node's storage is ephemeral.

use std::path::Path;

use crate::Quorum;
use crate::declared::{Declared, Node};
use crate::entry::{Entry, Layer, Place};

const METADATA_FOLDER: &str = "metadata.log.dir";

/// Storage that a node loses when it goes down.
#[derive(Clone)]
pub struct EphemeralStorage {
    pub place: Place,
    /// None if that line of the file makes it obvious.
    pub reason: Option<String>,
}

impl EphemeralStorage {
    pub fn at(place: &Place) -> Self {
        Self { place: place.clone(), reason: None }
    }

    pub fn because(place: &Place, reason: impl ToString) -> Self {
        Self { place: place.clone(), reason: Some(reason.to_string()) }
    }
}

pub fn log_folders(settings: &Layer) -> Option<&Entry> {
    let is_only_a_controller = settings.get("process.roles").is_some_and(|roles| roles.value == "controller");
    let of_metadata = settings.get(METADATA_FOLDER).filter(|_| is_only_a_controller);
    of_metadata.or(settings.get("log.dirs")).or(settings.get("log.dir"))
}

pub fn is_temporary(folder: &str) -> bool {
    ["/tmp", "/dev/shm"].iter().any(|root| Path::new(folder.trim()).starts_with(root))
}

/// Where the files declare ephemeral storage. A single controller's counts too: losing its metadata loses the topics.
pub fn find(declared: &Declared, quorum: Option<&Quorum>, warnings: &mut Vec<String>) -> Option<Place> {
    let groups = declared.groups.iter().filter_map(|group| Some((group.is_broker, group.ephemeral.clone()?)));
    let any_node = Node::default();
    let nodes = declared.nodes.iter().chain(declared.nodes.is_empty().then_some(&any_node));
    let on_hosts = nodes.filter(|node| !node.is_in_a_container).filter_map(|node| {
        let written = log_folders(&node.settings).into_iter().chain(log_folders(&declared.shared));
        let logs = written.max_by_key(|entry| &entry.place).map(|folders| (node.has_role("broker"), folders));
        let metadata = node.settings.get(METADATA_FOLDER).filter(|_| node.has_role("controller"));
        let mut all = logs.into_iter().chain(metadata.map(|folder| (false, folder)));
        let (is_broker, folders) = all.find(|(_, folders)| folders.value.split(',').any(is_temporary))?;
        let reason = "a log folder is under /tmp or in memory, which a host empties when it restarts";
        Some((is_broker, EphemeralStorage::because(&folders.place, reason)))
    });
    let voters = quorum.map(|quorum| quorum.voters).or(declared.count(|group| group.is_controller));
    let mut found = None;
    for (is_broker, EphemeralStorage { place, reason }) in groups.chain(on_hosts) {
        warnings.extend(reason.map(|reason| format!("{place}: {reason}")));
        if is_broker {
            found.get_or_insert(place);
        } else if voters.is_none_or(|voters| voters == 1) {
            warnings.push(format!(
                "{place}: the only copy of the cluster's metadata is lost when this node goes down"
            ));
            found.get_or_insert(place);
        } else {
            warnings.push(format!(
                "{place}: the cluster's metadata is lost if most of its nodes go down at once"
            ));
        }
    }
    found
}
