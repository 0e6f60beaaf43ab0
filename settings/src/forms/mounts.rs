//! Whether a Compose service keeps its logs in memory, where they end with the container.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::yaml::Node;
use crate::declared::{Layer, Place};

/// By their paths in the container. One in memory has the place that says so.
#[derive(Default)]
pub struct Mounts(BTreeMap<PathBuf, Option<Place>>);

impl Mounts {
    /// `volumes` are the file's named ones, and `expand` fills in its variables.
    pub fn add(&mut self, service: &Node, volumes: Option<&Node>, expand: impl Fn(&str) -> String) {
        for tmpfs in service.items_of("tmpfs") {
            let text = expand(tmpfs.text().unwrap_or_default());
            self.put(text.split(':').next().unwrap_or_default(), Some(tmpfs));
        }
        for volume in service.items_of("volumes") {
            let field = |key| expand(volume.text_at(&[key]).unwrap_or_default());
            let short = volume.text().map(&expand);
            let (source, target) =
                match short.as_deref().map(|text| Vec::from_iter(text.split(':'))).as_deref() {
                    Some([source, target, ..]) => (source.to_string(), target.to_string()),
                    Some(alone) => (String::new(), alone.concat()),
                    None => (field("source"), field("target")),
                };
            let named_kind = volumes.and_then(|all| all.text_at(&[&source, "driver_opts", "type"]));
            let is_in_memory = field("type") == "tmpfs" || matches!(named_kind, Some("tmpfs" | "ramfs"));
            self.put(&target, is_in_memory.then_some(volume));
        }
    }

    fn put(&mut self, target: &str, in_memory: Option<&Node>) {
        if target.starts_with('/') {
            self.0.insert(target.into(), in_memory.map(|node| node.place.clone()));
        }
    }

    /// The mount in memory that holds one of a broker's log folders.
    pub fn volatile_logs(&self, image: &str, settings: &Layer) -> Option<Place> {
        // Of the mounts over a folder, the deepest comes last.
        let holder =
            |folder: &str| self.0.iter().rfind(|(target, _)| Path::new(folder.trim()).starts_with(target));
        match settings.get("log.dirs").or(settings.get("log.dir")) {
            Some(folders) => folders.value.split(',').find_map(|folder| holder(folder)?.1.clone()),
            // A volume on one of them shows where the logs are.
            None => {
                let holders = usual_log_folders(image).iter().copied().filter_map(holder);
                holders.map(|(_, place)| place.clone()).collect::<Option<Vec<_>>>()?.pop()
            }
        }
    }
}

/// Where an image keeps logs unless it is told. Apache's uses the first once it is given any setting.
fn usual_log_folders(image: &str) -> &'static [&'static str] {
    if image.contains("bitnami") {
        &["/bitnami/kafka/data"]
    } else if image.contains("confluent") {
        &["/var/lib/kafka/data"]
    } else if image.contains("apache/") {
        &["/tmp/kafka-logs", "/tmp/kraft-combined-logs"]
    } else {
        &["/var/lib/kafka/data", "/bitnami/kafka/data", "/kafka"]
    }
}
