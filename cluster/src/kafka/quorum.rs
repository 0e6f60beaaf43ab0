//! The dynamic KRaft quorum, whose voters are kept in the metadata log instead of the nodes' settings.

use highwater_history::Version;
use highwater_interfaces::{ClusterPlan, Listener};

use crate::layout::Layout;
use crate::properties::Settings;

/// One can then be removed and still leave a quorum: a lone voter calls a record committed before it has synced it.
const FEWEST_VOTERS: u32 = 3;

/// A snapshot after every few elections. Once a minute, each node also deletes the log that its snapshots cover.
pub const FREQUENT_SNAPSHOTS: &[(&str, &str)] = &[
    ("metadata.log.max.record.bytes.between.snapshots", "2048"),
    ("metadata.log.segment.ms", "5000"),
    ("metadata.max.retention.ms", "10000"),
];

/// Why the voters of a cluster that is formatted at this level cannot be changed.
pub fn obstacle(plan: &ClusterPlan, level: Version) -> Option<&'static str> {
    if !level.has_dynamic_quorum() {
        Some(
            "{fault} needs a cluster that is formatted by Kafka 3.9 or later, at metadata.version 3.9 or later",
        )
    } else if (if plan.combined { plan.brokers } else { plan.controllers }) < FEWEST_VOTERS {
        Some("{fault} needs three voters or more: use --controllers 3, or --combined with three brokers")
    } else {
        None
    }
}

pub fn is_dynamic(plan: &ClusterPlan, level: Version) -> bool {
    plan.needs.dynamic_quorum && obstacle(plan, level).is_none()
}

pub fn make_dynamic(settings: &mut Settings, layout: &Layout) {
    settings.remove("controller.quorum.voters");
    settings.insert("controller.quorum.bootstrap.servers".to_owned(), layout.addresses(Listener::Controller));
}

/// `ID@HOST:PORT:DIRECTORY-ID,…`. Every voter must be given the same, so each folder's id is made from the cluster's.
pub fn initial_voters(layout: &Layout) -> String {
    let voter = |(id, address)| format!("{id}@{address}:{}{id:03}Q", &layout.cluster_id[..18]);
    Vec::from_iter(layout.advertised(Listener::Controller).map(voter)).join(",")
}
