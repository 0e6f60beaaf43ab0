//! The defaults that Amazon documents for MSK.

use crate::entry::{Entry, Place};

const NAME: &str = "Amazon MSK";

/// Clusters with tiered storage or Express brokers have unclean elections off. `zones` is the number of zones or,
/// if that is unknown, where the cluster is declared.
pub fn defaults(zones: Result<u32, &Place>, elects_uncleanly: bool) -> Vec<Entry> {
    let by_zones = |in_two: &str, in_more: &str| match zones {
        Ok(..=2) => in_two.to_owned(),
        Ok(_) => in_more.to_owned(),
        // This text is no valid value, so it becomes an error unless something overrides it.
        Err(place) => format!("that depends on the number of zones at {place}; give it with --zones"),
    };
    vec![
        Entry::default_of(NAME, "default.replication.factor", &by_zones("2", "3")),
        Entry::default_of(NAME, "min.insync.replicas", &by_zones("1", "2")),
        Entry::default_of(NAME, "unclean.leader.election.enable", &elects_uncleanly.to_string()),
    ]
}
