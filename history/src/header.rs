//! The first line of a history: its format version and the settings that the checker needs.

use serde::{Deserialize, Serialize};

use crate::{FaultKind, Guarantee, NodeId};

/// The version of the format that this release writes.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub guarantee: Guarantee,
    pub seed: u64,
    /// The scripted scenario's name; none for random faults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scenario: Option<String>,
    pub workload: String,
    pub target: Target,
    /// As asked for. An [`Event::Topic`](crate::Event::Topic) replaces it with what the cluster reports.
    pub topic: Topic,
    /// Every kind of fault that the plan holds.
    pub faults: Vec<FaultKind>,
    /// The user named those faults, so a run in which one never took effect proves nothing.
    pub faults_required: bool,
}

/// What was tested, and the facts about it that change what it promises.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// As given to `--target`.
    pub name: String,
    /// The Kafka release that it is, or behaves as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub brokers: Vec<NodeId>,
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

crate::named_enum! {
    /// How a broker keeps its copies.
    pub enum Replication as "replication" {
        /// Kafka's way: a leader and its in-sync replicas.
        Isr = "isr",
        /// A quorum or shared storage. No ISR rule accuses or excuses it.
        Other = "other",
    }
}

/// The topic under test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub name: String,
    pub partitions: u32,
    pub replication_factor: u32,
    pub min_insync_replicas: u32,
    /// None if the log is never flushed by count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flush_messages: Option<u64>,
    pub unclean_election: bool,
    /// Retention was set short enough to delete the start of the log during a run.
    pub retention: bool,
}

impl Topic {
    /// The number of copies that Kafka really demands.
    pub fn effective_min_isr(&self) -> u32 {
        self.min_insync_replicas.min(self.replication_factor)
    }
}
