//! The first line of a history: its format version and the settings that the checker needs.
//!
//! A field that another tool may not know has a default under which the checker assumes no more than Kafka's own
//! defaults promise.

use serde::{Deserialize, Serialize};

use crate::{FaultKind, Guarantee, NodeId, Partition, Version};

/// The version of the format that this release writes.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    #[serde(default)]
    pub guarantee: Guarantee,
    #[serde(default)]
    pub seed: u64,
    /// The scripted scenario's name; none for random faults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    #[serde(default = "defaults::workload")]
    pub workload: String,
    #[serde(default = "defaults::target")]
    pub target: Target,
    /// As asked for. An [`Event::Topic`](crate::Event::Topic) replaces it with what the cluster reports.
    pub topic: Topic,
    /// Every kind of fault that the plan holds.
    #[serde(default)]
    pub faults: Vec<FaultKind>,
    /// The user named those faults, so a run in which one never took effect proves nothing.
    #[serde(default)]
    pub faults_required: bool,
    /// A partition that takes no write for longer is a violation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_outage_ms: Option<u64>,
}

/// What was tested, and the facts about it that change what it promises.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default = "defaults::target")]
pub struct Target {
    /// As given to `--target`.
    pub name: String,
    /// The Kafka release that it is, or behaves as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The release that an `upgrade` gives a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgrade_to: Option<String>,
    /// Empty if unknown. Any node may then be a broker.
    pub brokers: Vec<NodeId>,
    /// A combined node is in both lists.
    pub controllers: Vec<NodeId>,
    pub replication: Replication,
    /// The high watermark stands still while the ISR is below `min.insync.replicas` (Kafka 3.7 and later).
    pub strict_min_isr: bool,
    /// Eligible leader replicas are on.
    pub elr: bool,
    /// The controller acts on `unclean.leader.election.enable` (KRaft ignores it before 3.9).
    pub automatic_unclean_election: bool,
    /// Its one controller shows a record as committed just before it syncs it, as Apache Kafka's does. A scenario
    /// shows that defect, so random plans do not go looking for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub controller_commits_before_fsync: bool,
    /// The run's topics use tiered storage, so a pass needs reads from the remote tier.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tiered: bool,
    /// Highwater did not start it, so the history lacks its elections and many of the faults on its nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub external: bool,
    /// Time, disks and network were virtual.
    pub simulated: bool,
    /// The nodes ran in namespaces of their own, on the lossy disk.
    pub sandboxed: bool,
    /// Faults that stand in for the real thing because there was no sandbox.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub emulated: Vec<FaultKind>,
    /// Broker settings that the harness moved off their defaults to make faults quick, with their values.
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub shortened_timeouts: std::collections::BTreeMap<String, String>,
}

impl Target {
    /// One of which nothing is known but its name.
    pub fn named(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn has_combined_nodes(&self) -> bool {
        self.controllers.iter().any(|node| self.brokers.contains(node))
    }

    /// Whether `upgrade_to` is the newer of its two releases.
    pub fn upgrades_forward(&self) -> bool {
        let [first, other] =
            [&self.version, &self.upgrade_to].map(|it| it.as_deref().and_then(Version::parse));
        other.is_some() && other >= first
    }

    /// Whether its outages may be shorter than those of a cluster with Kafka's own timeouts.
    pub fn fails_over_early(&self) -> bool {
        self.shortened_timeouts.keys().any(|key| Self::bears_on_outages(key))
    }

    /// False for the intervals of retention and compaction, and for the least value that a client may ask for.
    pub fn bears_on_outages(timeout: &str) -> bool {
        !timeout.starts_with("log.") && !timeout.contains(".min.")
    }

    /// False if a history left its name out.
    pub fn is_named(&self) -> bool {
        self.name != defaults::name()
    }
}

crate::named_enum! {
    /// How a broker keeps its copies.
    #[derive(Default)]
    pub enum Replication as "replication" {
        /// Kafka's way: a leader and its in-sync replicas.
        #[default]
        Isr = "isr",
        /// A quorum or shared storage. No ISR rule applies to it.
        Other = "other",
    }
}

/// The topic under test. If there are several, this is what they share, and `partitions` counts those of all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    #[serde(default = "defaults::name")]
    pub name: String,
    pub partitions: u32,
    pub replication_factor: u32,
    #[serde(default = "defaults::min_insync_replicas")]
    pub min_insync_replicas: u32,
    /// None if the log is never flushed by count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flush_messages: Option<u64>,
    #[serde(default)]
    pub unclean_election: bool,
    /// Retention was set short enough to delete the start of the log during a run.
    #[serde(default = "defaults::retention")]
    pub retention: bool,
}

/// One of a run's topics: the partitions that it stands for, and what may be removed from them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subtopic {
    pub name: String,
    /// The number of its partition 0.
    pub first: Partition,
    pub partitions: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retention_bytes: Option<u64>,
    /// The most that one `send` can add to a log, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compacted: bool,
    /// How long compaction keeps a tombstone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delete_retention_ms: Option<u64>,
}

mod defaults {
    use super::Target;

    pub fn workload() -> String {
        "log".to_owned()
    }

    pub fn name() -> String {
        "unnamed".to_owned()
    }

    pub fn min_insync_replicas() -> u32 {
        1
    }

    /// Unless a history rules retention out, what lies below the start of the final log is not lost.
    pub fn retention() -> bool {
        true
    }

    pub fn target() -> Target {
        Target::named(name())
    }
}
