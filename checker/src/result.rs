//! What the checker concludes. Serialised, this is `result.json`, whose keys must stay stable.

use std::collections::BTreeMap;

use highwater_history::{
    Acks, Expectation, Extra, FaultKind, Guarantee, Offset, Partition, Topic, Value, named_enum,
};
use serde::{Deserialize, Serialize};

use crate::SubVia;
use crate::availability::Availability;

named_enum! {
    #[derive(Default)]
    pub enum Verdict as "verdict" {
        Pass = "pass",
        Violation = "violation",
        /// The run proves nothing either way.
        #[default]
        Inconclusive = "inconclusive",
    }
}

named_enum! {
    /// A kind of anomaly, under Jepsen's name where Jepsen has one.
    #[non_exhaustive]
    pub enum Kind as "kind of finding" {
        AboveHighWatermark = "above-high-watermark",
        LostWrite = "lost-write",
        LostRead = "lost-read",
        Unseen = "unseen",
        InconsistentOffsets = "inconsistent-offsets",
        PhantomRead = "phantom-read",
        AbortedRead = "G1a",
        OpenTxnRead = "open-txn-read",
        TornTransaction = "torn-transaction",
        DuplicateOutput = "duplicate-output",
        MissingOutput = "missing-output",
        GroupOffsetLost = "group-offset-lost",
        Undelivered = "undelivered",
        LostRelease = "lost-release",
        Redelivered = "redelivered",
        EarlyDeletion = "early-deletion",
        ResurrectedKey = "resurrected-key",
        WrongTimestampOffset = "wrong-timestamp-offset",
        PrecommittedRead = "precommitted-read",
        CorruptRecord = "corrupt-record",
        ReplicaDivergence = "replica-divergence",
        EndOffsetRegressed = "end-offset-regressed",
        Duplicate = "duplicate",
        NonmonotonicSend = "nonmonotonic-send",
        NonmonotonicPoll = "nonmonotonic-poll",
        PollSkip = "poll-skip",
        IntNonmonotonicSend = "int-nonmonotonic-send",
        IntNonmonotonicPoll = "int-nonmonotonic-poll",
        IntPollSkip = "int-poll-skip",
        IntSendSkip = "int-send-skip",
        WriteCycle = "G0",
        RealTimeWriteCycle = "G0-realtime",
        DependencyCycle = "G1c",
        RealTimeDependencyCycle = "G1c-realtime",
        LostMetadata = "lost-metadata",
        BrokerCrash = "broker-crash",
        NoRecovery = "no-recovery",
        HangingTransaction = "hanging-transaction",
        StalledClient = "stalled-client",
        UnexpectedError = "unexpected-error",
        InvalidMetadata = "invalid-metadata",
        Outage = "outage",
    }
}

named_enum! {
    /// The event that caused an anomaly.
    #[non_exhaustive]
    pub enum Cause as "cause" {
        UnflushedLeader = "unflushed-leader",
        DiskLoss = "disk-loss",
        UncleanElection = "unclean-election",
        LeaderChange = "leader-change",
        NeverSent = "never-sent",
        /// A late request to a transaction coordinator acted on a later transaction.
        LateRequest = "KAFKA-17754",
        /// An idempotent producer's later batch was stored before its first.
        OvertakenFirstBatch = "KAFKA-15591",
        /// A former leader rejected a group's offset, and the member went back to the start.
        OffsetReset = "offset-reset",
        NewProducerEpoch = "new-producer-epoch",
        /// librdkafka asked for the start of a log a second time, and went back there.
        RepeatedLookup = "repeated-lookup",
        /// The producer was set to send its newest records first.
        NewestFirst = "newest-first",
        /// A group went on from the offset that it had committed in a deleted topic of the same name.
        StaleOffset = "stale-offset",
        /// A change of `min.insync.replicas` made the controller forget whom it could elect.
        ElrCleared = "elr-cleared",
        TopicDeleted = "topic-deleted",
        /// Compaction removed a tombstone before a replica had fetched it.
        MissedTombstone = "missed-tombstone",
        /// Likewise the marker of a transaction.
        MissedMarker = "missed-marker",
        /// The records were only in the remote tier, and the topic that lists its segments was cut.
        ForgottenSegments = "forgotten-segments",
        Unexplained = "unexplained",
    }
}

named_enum! {
    /// Who is at fault, as far as the history shows it.
    #[derive(Default)]
    pub enum Blame as "blame" {
        Broker = "broker",
        /// The client library.
        Client = "client",
        /// The service under test.
        Service = "service",
        /// Kafka works as designed, and other settings would prevent it.
        Settings = "settings",
        #[default]
        Unknown = "unknown",
    }
}

named_enum! {
    #[non_exhaustive]
    pub enum ChangeKind as "kind of change" {
        BrokerJoined = "broker-joined",
        Replicas = "replicas",
        Settings = "settings",
        PartitionsAdded = "partitions-added",
        BrokerLeft = "broker-left",
        TopicDeleted = "topic-deleted",
        Release = "release",
        Feature = "feature",
        Voters = "voters",
    }
}

/// Something about the cluster that was changed while the run went on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// When it was seen.
    pub seconds: f64,
    pub kind: ChangeKind,
    pub detail: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunResult {
    pub format: u32,
    pub verdict: Verdict,
    pub guarantee: Guarantee,
    pub target: String,
    pub seed: u64,
    pub counts: Counts,
    /// The faults that took effect.
    pub faults: BTreeMap<FaultKind, u64>,
    /// None for an imported history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub availability: Option<Availability>,
    /// Violations first.
    pub findings: Vec<Finding>,
    pub not_checked: Vec<String>,
    /// Why the run is inconclusive. A violation decides the verdict even if there are such reasons.
    pub inconclusive: Vec<String>,
    pub scenario: Option<String>,
    pub workload: String,
    /// The Kafka release that the target is, or behaves as.
    pub version: Option<String>,
    /// Zero, and left out of the JSON, for an imported history.
    #[serde(default, skip_serializing_if = "is_default")]
    pub brokers: usize,
    pub elr: bool,
    /// Blank, and left out of the JSON, for an imported history.
    #[serde(default, skip_serializing_if = "is_default")]
    pub topic: Topic,
    pub simulated: bool,
    pub sandboxed: bool,
    pub emulated: Vec<FaultKind>,
    pub shortened_timeouts: BTreeMap<String, String>,
    pub interrupted: bool,
    /// From the run's start to its last event; virtual time if it was simulated.
    pub seconds: f64,
    /// The states of the replication protocol that the run reached. The numbers can change between releases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<u32>,
    /// Set for a history from Jepsen or Maelstrom, of whose cluster, seed and faults nothing is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<Imported>,
    /// The clients' library, unless it is the built-in librdkafka.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app: Option<AppResult>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
}

impl RunResult {
    /// The findings that the guarantee does not permit.
    pub fn violations(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| !finding.permitted)
    }
}

/// What happened to the ids that a service under test had to deliver.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AppResult {
    pub expect: Expectation,
    /// Its topics.
    pub input: Option<String>,
    pub output: Option<String>,
    /// How many times it was started.
    pub starts: u64,
    /// How many ids it had to deliver: the inputs sent once it was running or, without inputs, the ids in its ledger.
    pub owed: u64,
    /// How many had not come out by the end, without proof that they were lost.
    pub behind: u64,
    pub missing: Vec<String>,
    pub duplicated: Vec<String>,
}

/// The size of a history from Jepsen or Maelstrom, and the options that it was judged under.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// Client operations. An invocation and its completion count as one.
    pub operations: u64,
    pub keys: u64,
    pub sub_via: Vec<SubVia>,
    pub ww_deps: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    pub sent: u64,
    pub acknowledged: u64,
    /// Distinct records that some consumer was given.
    pub consumed: u64,
    /// Records acknowledged under acks=1 or all that are missing.
    pub lost: u64,
    /// Records that are gone from an offset at which they were committed.
    pub lost_committed: u64,
    /// Unsynced bytes that power losses dropped.
    pub discarded_bytes: u64,
    /// Records shown to have been read while fewer than `min.insync.replicas` replicas held them.
    pub read_under_replicated: u64,
    pub leader_changes: u64,
    pub isr_shrinks: u64,
    /// Elections in which Kafka's design allows committed records to be lost, in the run's topics or internal ones.
    #[serde(default)]
    pub lossy_elections: u64,
    /// Times that a broker of an external cluster stopped answering.
    #[serde(default)]
    pub outages: u64,
    /// Times that a replica truncated its log to match a leader's. Outside the simulator, only those that probes show.
    #[serde(default)]
    pub truncations: u64,
    /// Transactions whose commit, or abort, was acknowledged.
    #[serde(default)]
    pub transactions_committed: u64,
    #[serde(default)]
    pub transactions_aborted: u64,
    /// Inputs that have a committed output.
    #[serde(default)]
    pub transformed: u64,
    /// Times that a member of a group was assigned partitions.
    #[serde(default)]
    pub assignments: u64,
    /// Offset commits that were acknowledged.
    #[serde(default)]
    pub offset_commits: u64,
    /// Acknowledged records that retention or DeleteRecords removed, and those that compaction removed.
    #[serde(default)]
    pub deleted: u64,
    #[serde(default)]
    pub compacted: u64,
    /// Records that consumers and the final read got from the remote tier.
    #[serde(default)]
    pub remote_reads: u64,
    /// Records whose acceptance a share group confirmed, and releases that it confirmed.
    #[serde(default)]
    pub accepted: u64,
    #[serde(default)]
    pub released: u64,
    /// How often each of the workload's extras happened.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extras: BTreeMap<Extra, u64>,
    pub by_acks: BTreeMap<Acks, AcksCounts>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AcksCounts {
    pub sent: u64,
    pub acknowledged: u64,
    pub failed: u64,
    pub unknown: u64,
    /// Acknowledged, or under acks=0 handed to the network, and missing.
    pub missing: u64,
}

/// All the anomalies of one kind, cause and permission.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    pub kind: Kind,
    /// A record counts once, however many copies of it there were.
    pub count: u64,
    pub permitted: bool,
    pub cause: Option<Cause>,
    #[serde(default)]
    pub blame: Blame,
    /// How many separate elections or power losses caused it, if more than one. The explanation describes the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events: Option<u64>,
    pub explanation: String,
    /// The first few.
    pub examples: Vec<Example>,
    /// The consequences of this finding: anomalies that it fully explains, such as offsets used again after a loss.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub echoes: BTreeMap<Kind, u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Example {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<Partition>,
    /// In an imported history, the key as EDN. Its `detail` then names the key, the value and the offset too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<Offset>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    pub detail: String,
    /// A cycle's operations in order. Each must come before the next, and the last before the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cycle: Vec<CycleStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CycleStep {
    /// A short name, such as `op 12`.
    pub operation: String,
    /// Who ran it and what it did.
    pub summary: String,
    /// The edge to the next step.
    pub edge: Edge,
    /// That edge in words.
    pub because: String,
}

named_enum! {
    /// Why one operation must come before another.
    #[non_exhaustive]
    pub enum Edge as "edge" {
        WriteWrite = "ww",
        WriteRead = "wr",
        RealTime = "realtime",
    }
}
