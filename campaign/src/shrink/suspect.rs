//! Where in a long run to look first.

use highwater_history::Event;
use highwater_runner::store::open_history;

use crate::finding::FindingName;
use crate::rerun::StoredRun;

/// The index of the last fault that began before the finding's first example was sent, or before a node failed. It is
/// only a hint, so a history that cannot be read gives the first fault.
pub fn suspect_fault(stored: &StoredRun, wanted: FindingName) -> usize {
    let examples = wanted.find_in(&stored.result).map_or(&[][..], |finding| &finding.examples);
    let values: Vec<_> = examples.iter().filter_map(|example| example.value).collect();
    let Ok((_, entries)) = open_history(&stored.folder) else { return 0 };
    let before = entries.map_while(Result::ok).map(|entry| entry.event).take_while(|event| match event {
        Event::Send { value, .. } => !values.contains(value),
        Event::Exited { .. } | Event::MetadataLost { .. } | Event::Corrupt { .. } => !values.is_empty(),
        _ => true,
    });
    before.filter(|event| matches!(event, Event::Fault { .. })).count().saturating_sub(1)
}
