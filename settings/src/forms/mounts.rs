//! Whether a container's log folders are on persistent volumes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::entry::{Layer, Place};
use crate::storage::{EphemeralStorage, is_temporary, log_folders};

/// By their paths in the container.
#[derive(Default)]
pub struct Mounts(BTreeMap<PathBuf, Mount>);

struct Mount {
    place: Place,
    is_persistent: bool,
}

impl Mounts {
    pub fn add(&mut self, target: &str, is_persistent: bool, place: &Place) {
        if target.starts_with('/') {
            self.0.insert(target.into(), Mount { place: place.clone(), is_persistent });
        }
    }

    /// `pod` is where the container is declared if it is in one: a pod keeps nothing outside its volumes, while
    /// Compose restarts a container with all its files.
    pub fn ephemeral_logs(
        &self,
        image: &str,
        settings: &Layer,
        pod: Option<&Place>,
    ) -> Option<EphemeralStorage> {
        let for_data = self.0.iter().find(|(target, mount)| mount.is_persistent && is_meant_for_data(target));
        let misplaced = |place: &Place| match for_data {
            Some((target, _)) => Some(EphemeralStorage::because(
                place,
                format!("the log is not on the volume at {}", target.display()),
            )),
            None => pod.map(|_| {
                EphemeralStorage::because(place, "the log is on no volume, so it is lost with the pod")
            }),
        };
        let Some(folders) = log_folders(settings) else {
            let usual = usual_log_folders(image);
            let mounts = Vec::from_iter(
                usual.unwrap_or(ANY_IMAGES).iter().filter_map(|folder| self.mount_for(folder)),
            );
            // A volume on one of them shows where the logs are.
            return match (mounts.first(), for_data) {
                _ if mounts.iter().any(|mount| mount.is_persistent) => None,
                (Some(mount), _) => Some(EphemeralStorage::at(&mount.place)),
                (None, Some((target, mount))) => usual.map(|usual| {
                    let reason = format!(
                        "this image keeps its log in {}, and not on this volume at {}",
                        usual[0],
                        target.display()
                    );
                    EphemeralStorage::because(&mount.place, reason)
                }),
                (None, None) => misplaced(pod?),
            };
        };
        let mut known = folders.value.split(',').map(str::trim).filter(|folder| folder.starts_with('/'));
        known.find_map(|folder| match self.mount_for(folder) {
            Some(mount) => (!mount.is_persistent).then(|| EphemeralStorage::at(&mount.place)),
            None => misplaced(&folders.place).or_else(|| {
                is_temporary(folder).then(|| {
                    EphemeralStorage::because(&folders.place, "the log is under /tmp, and on no volume")
                })
            }),
        })
    }

    /// The deepest mount that contains the folder.
    fn mount_for(&self, folder: &str) -> Option<&Mount> {
        self.0.iter().rfind(|(target, _)| Path::new(folder).starts_with(target)).map(|(_, mount)| mount)
    }
}

fn is_meant_for_data(target: &Path) -> bool {
    let text = target.to_string_lossy();
    target.extension().is_none()
        && regex!(r"data|(kafka|kraft)[\w-]*-logs|/(kafka|bitnami)/?$").is_match(&text)
        && !regex!("^/etc/|secret|cert|conf|script|jmx").is_match(&text)
}

const ANY_IMAGES: &[&str] = &["/var/lib/kafka/data", "/bitnami/kafka/data", "/kafka"];

/// An image's default log folders. Apache's uses the first once it is given any setting.
fn usual_log_folders(image: &str) -> Option<&'static [&'static str]> {
    if image.contains("bitnami") {
        Some(&["/bitnami/kafka/data"])
    } else if image.contains("confluent") {
        Some(&["/var/lib/kafka/data"])
    } else {
        image.contains("apache/").then_some(&["/tmp/kafka-logs", "/tmp/kraft-combined-logs"])
    }
}
