//! What the faults on log folders share: finding a replica's folder, and looking at a folder again.

use highwater_admin::{AdminClient, LogDir};
use highwater_history::NodeId;

use crate::active::Injection;

pub struct Folder {
    pub node: NodeId,
    pub path: String,
}

/// The topic and the index of the step's partition.
pub fn replica(injection: &Injection) -> (String, i32) {
    let topics = &injection.world.journal.view().topics;
    let (topic, index) = topics.locate(injection.partition);
    (topic.to_string(), index)
}

/// A broker's folders, and the place among them of the one that holds the step's partition. None if it does not tell.
pub async fn describe(injection: &Injection<'_>, broker: AdminClient<'_>) -> Option<(Vec<LogDir>, usize)> {
    let ((topic, index), dirs) = (replica(injection), broker.log_dirs().await.ok()?);
    let place = dirs.iter().position(|dir| dir.holds(&topic, index))?;
    Some((dirs, place))
}

/// Whether a broker describes one of the folders that the fault has kept as such.
pub async fn is_any(injection: &Injection<'_>, is_such: impl Fn(&LogDir) -> bool) -> bool {
    for Folder { node, path } in injection.kept::<Vec<Folder>>().into_iter().flatten() {
        let dirs = AdminClient::of(injection.world, *node).log_dirs().await.unwrap_or_default();
        if dirs.iter().any(|dir| dir.path == *path && is_such(dir)) {
            return true;
        }
    }
    false
}
