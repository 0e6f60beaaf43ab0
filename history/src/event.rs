//! The events of a history.
//!
//! An action is recorded before it is taken and a result after it is seen. So if a result's stamp is below an
//! action's, the one really came before the other. The reverse proves nothing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Acks, ClientId, Coordinated, Cut, Discard, Ending, Epoch, Expectation, Extra, FaultId, FaultKind,
    Interception, LoggedProblem, MetadataCounter, NodeId, Offset, Outcome, Partition, ProtocolStep,
    RecordKey, Stamp, Subtopic, Suspect, Target, Topic, Value,
};

/// One line of a history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub t: Stamp,
    #[serde(flatten)]
    pub event: Event,
}

/// A record as a reader got it: its offset and its value.
pub type ReadRecord = (Offset, Value);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Event {
    /// What the cluster turned out to be, where the header could not yet know, or what it has become.
    Target(Box<Target>),
    /// The topic's settings as the cluster reports them.
    Topic(Topic),
    Subtopic(Subtopic),
    /// This broker shows these settings of a topic, under Kafka's names. It got them at some time after `since`.
    Settings {
        topic: String,
        node: NodeId,
        since: Stamp,
        /// Its first such event has those that a verdict depends on, and each later one those that changed.
        values: BTreeMap<String, String>,
    },
    /// The run is about to set these settings of a topic, or to put them back. They may be in force until the next
    /// recovery, whether or not a broker is seen to show them.
    SettingsOrdered {
        topic: String,
        values: BTreeMap<String, String>,
    },
    /// The run is about to give a topic `count` more partitions, or to create it. They are numbered from `first` on.
    PartitionsOrdered {
        topic: String,
        first: Partition,
        count: u32,
    },
    /// Every broker that is running knows the topic that the run has created by this id, so it may be used.
    TopicInUse {
        topic: String,
        id: String,
    },
    /// The run is about to delete it. Its partitions' numbers are not used again.
    DeletionOrdered {
        topic: String,
        id: String,
    },
    /// Someone else has given a topic of the run this many partitions. The clients do not use the new ones.
    PartitionsAdded {
        topic: String,
        partitions: u32,
    },
    /// Someone else deleted a topic of the run, and may have made another of that name.
    TopicDeleted {
        topic: String,
    },
    /// The cluster lists a broker that it did not have.
    BrokerJoined {
        node: NodeId,
    },
    /// It no longer lists this one, which holds no replica of the run's topics.
    BrokerLeft {
        node: NodeId,
    },
    /// This node is down, and runs this release of Kafka from its next start on.
    Release {
        node: NodeId,
        release: String,
        /// It is the release that the cluster began with.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        back: bool,
    },
    /// The controller is about to be told to raise these features to these levels.
    FeaturesOrdered {
        levels: BTreeMap<String, i16>,
    },
    /// A feature such as `metadata.version` now has this level.
    FeatureLevel {
        name: String,
        level: i16,
    },
    /// The controllers' dynamic quorum now has these voters.
    Voters {
        voters: Vec<NodeId>,
    },
    /// This `fail-log-dir` fault is about to make this log folder of this broker fail.
    LogDirFailing {
        id: FaultId,
        node: NodeId,
        folder: String,
    },
    /// Under tiered storage, this broker's own disk no longer holds anything below these offsets.
    LocalStarts {
        node: NodeId,
        starts: Vec<Position>,
    },
    /// The clients' library, if it is not the built-in one.
    Library {
        name: String,
    },
    /// The workload is to do these as well.
    Extras {
        extras: Vec<Extra>,
    },
    /// It has done this one once more.
    ExtraDone {
        extra: Extra,
    },
    /// The client that is about to be opened does only an extra. Its successes and failures say nothing of the others'.
    SideClient {
        client: ClientId,
    },
    Producer {
        client: ClientId,
        acks: Acks,
        #[serde(default)]
        idempotent: bool,
        /// How long a broker may wait for replicas before it answers with a timeout.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request_timeout_ms: Option<u64>,
        /// How many requests it may have unanswered on one connection.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_in_flight: Option<u32>,
        /// It is set to send its newest records first.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        newest_first: bool,
    },
    Consumer {
        client: ClientId,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        read_committed: bool,
        /// It subscribes as a member of this group, rather than reading every partition from the beginning.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        group: Option<String>,
    },
    /// A client is about to be closed, or to crash. Nothing more is heard from it.
    Closed {
        client: ClientId,
        #[serde(default)]
        crashed: bool,
    },
    /// A record is about to be given to its producer.
    Send {
        client: ClientId,
        partition: Partition,
        value: Value,
        /// Given where compaction depends on it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<RecordKey>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        tombstone: bool,
        /// The record of which this is the one output.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        input: Option<Value>,
    },
    /// The timestamp of that record lies this far after the time of its `send`, or before it if negative.
    Stamped {
        value: Value,
        ahead_ms: i64,
    },
    /// Its delivery report.
    Sent {
        value: Value,
        outcome: Outcome,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        offset: Option<Offset>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        broker: Option<NodeId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// Records that a consumer was given, in order, by one broker and from batches of one leader epoch.
    Poll {
        client: ClientId,
        partition: Partition,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        broker: Option<NodeId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        epoch: Option<Epoch>,
        records: Vec<ReadRecord>,
    },
    /// This consumer is about to read the partition from this offset, and not from its beginning.
    Seek {
        client: ClientId,
        partition: Partition,
        offset: Offset,
    },
    /// A leader was asked for the first record at or after this timestamp, and gave its offset and timestamp. Since
    /// `asked`, and in the same leader epoch, it had given `latest` as the end of what such a consumer can read.
    TimeLookup {
        node: NodeId,
        partition: Partition,
        asked: Stamp,
        timestamp: i64,
        latest: Offset,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        found: Option<(Offset, i64)>,
    },
    /// Records that a broker served to a probe which asked as a consumer, with no regard to who leads.
    ReplicaRead {
        node: NodeId,
        partition: Partition,
        records: Vec<ReadRecord>,
    },
    /// A reader was given something that no producer of this run could have written.
    Corrupt {
        partition: Partition,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        offset: Option<Offset>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        broker: Option<NodeId>,
        problem: String,
    },
    /// A client lost a connection, timed out or reported another error.
    ClientError {
        client: ClientId,
        error: String,
    },
    /// A broker refused a consumer's position in this topic's partition `index`, so the consumer starts afresh.
    OffsetReset {
        client: ClientId,
        topic: String,
        index: i32,
    },
    /// This producer is transactional, and is about to fence every earlier one with the same id.
    TxnProducer {
        client: ClientId,
        id: String,
        timeout_ms: u64,
    },
    /// It has done so, and may begin transactions.
    TxnReady {
        client: ClientId,
    },
    /// What this producer sends from here on is one transaction. So is what `reader` is given, until it is ending.
    TxnBegin {
        client: ClientId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reader: Option<ClientId>,
    },
    /// The producer is about to ask for a commit, with any offsets, or for an abort.
    TxnEnding {
        client: ClientId,
        commit: bool,
    },
    /// Its answer. After an error, the outcome is unknown.
    TxnEnded {
        client: ClientId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// A member of a group was given these partitions, or had to give them up.
    Rebalanced {
        client: ClientId,
        assigned: bool,
        partitions: Vec<Partition>,
    },
    /// Offsets are about to be committed. With `reset`, the group has no members and is to start again from them.
    OffsetCommit {
        client: ClientId,
        group: String,
        offsets: Vec<(Partition, Offset)>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        reset: bool,
    },
    /// Its answer. After an error, the outcome is unknown.
    OffsetCommitted {
        client: ClientId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// A coordinator's answer about a group's stable offsets, to a request sent at `asked`. None is -1.
    GroupOffsets {
        node: NodeId,
        asked: Stamp,
        group: String,
        offsets: Vec<(Partition, Offset)>,
    },
    /// The run's one share group locks a record for this long, and gives it up after this many deliveries.
    ShareGroup {
        lock_ms: u64,
        delivery_limit: u32,
    },
    /// A member is about to join it.
    ShareConsumer {
        client: ClientId,
    },
    /// That member was given these records, each with the broker's count of its deliveries.
    Shared {
        client: ClientId,
        records: Vec<(Partition, Offset, Value, u32)>,
    },
    /// It is about to release these of its latest records, and to accept the others.
    ShareAck {
        client: ClientId,
        released: Vec<(Partition, Offset)>,
    },
    /// Its answer. After an error, the outcome is unknown.
    ShareAcked {
        client: ClientId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// A coordinator says that the share group is done with all below these offsets.
    ShareStarts {
        starts: Vec<(Partition, Offset)>,
    },
    /// A service is under test. Each `send` is an input to it, whose id is its value.
    App {
        expect: Expectation,
        /// The topics that it reads and writes. Its ledger stands in for the one that it lacks.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        input: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output: Option<String>,
        /// How long it is given to get to work.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        timeout_ms: Option<u64>,
    },
    /// A process of the service is about to be started.
    AppStarted,
    /// That process has ended.
    AppEnded {
        #[serde(default)]
        killed: bool,
        #[serde(default)]
        status: String,
    },
    /// The service has shown that it works on every partition. Each later input must get an output.
    AppReady,
    /// It has written more to its output topic.
    AppWorked,
    /// It has added these ids to its ledger.
    AppConfirmed {
        ids: Vec<String>,
    },
    /// With every fault healed and no more input, it has produced nothing for a while.
    AppIdle,
    /// Clients are now sent to this coordinator.
    Coordinator {
        of: Coordinated,
        node: NodeId,
    },
    /// The leader or ISR of a partition of a coordinator's own topic changed.
    InternalState {
        of: Coordinated,
        state: PartitionState,
    },
    /// The deletion of all records below this offset is about to be ordered.
    DeleteRecords {
        partition: Partition,
        before: Offset,
    },
    /// A leader's answer about where its logs start, to a request sent at `asked`.
    LogStarts {
        node: NodeId,
        asked: Stamp,
        starts: Vec<Position>,
    },
    /// A replica's answer about its log ends, to a request sent at `asked`.
    LogEnds {
        node: NodeId,
        asked: Stamp,
        ends: Vec<Position>,
    },
    /// A leader's answer about its high watermarks, to a request sent at `asked`.
    HighWatermarks {
        node: NodeId,
        asked: Stamp,
        marks: Vec<Position>,
    },
    /// A partition's leader, ISR or replicas changed.
    PartitionState(PartitionState),
    /// The controller accepted a new process of this broker.
    Registered {
        node: NodeId,
    },
    /// The controller fenced this broker, or let it back in.
    Fenced {
        node: NodeId,
        fenced: bool,
    },
    /// The metadata log gives this number a new value. A broker's epoch is that of `node`.
    MetadataCounter {
        counter: MetadataCounter,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        node: Option<NodeId>,
        number: i64,
    },
    /// This controller now answers as the leader of its quorum.
    ActiveController {
        node: NodeId,
    },
    /// Everything that the controller had decided by `asked` is already in the history.
    ControllerCurrent {
        asked: Stamp,
    },
    /// The controller's log ends at `log_end`, though it had shown everything below `committed` as committed.
    MetadataLost {
        node: NodeId,
        committed: Offset,
        log_end: Offset,
    },
    /// The controller's records cannot be followed from here on.
    ControllerUnreadable,
    /// A broker took this step. Only some targets report it.
    Protocol {
        node: NodeId,
        partition: Partition,
        step: ProtocolStep,
    },
    /// A fault is about to be applied.
    Fault {
        id: FaultId,
        kind: FaultKind,
        /// The role that it was aimed at.
        #[serde(default)]
        role: String,
        nodes: Vec<NodeId>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cut: Option<Cut>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        discard: Option<Discard>,
    },
    /// The fault's effect was confirmed.
    FaultEffect {
        id: FaultId,
        /// After a power loss, the bytes that each of the fault's nodes lost.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        discarded_bytes: Vec<u64>,
    },
    /// A `request` fault caught a message of this API between a client and this node.
    Intercepted {
        id: FaultId,
        node: NodeId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        client: Option<ClientId>,
        api: String,
        #[serde(default)]
        response: bool,
        action: Interception,
    },
    /// The fault was undone.
    Healed {
        id: FaultId,
    },
    /// The controller is about to be told to elect a leader even from outside the ISR.
    ForcedElection {
        partition: Partition,
    },
    /// A producer without retries is to write this many records to the partition's leader.
    WritesOrdered {
        partition: Partition,
        count: u64,
    },
    /// They were all acknowledged, or else the partition takes no writes for this reason.
    WritesTried {
        partition: Partition,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        refusal: Option<String>,
    },
    /// A node exited, and no fault caused it.
    Exited {
        node: NodeId,
        status: String,
        /// It gave up waiting for the controller, as Kafka does when it cannot register in time.
        #[serde(default)]
        registration_timeout: bool,
        /// The end of its log.
        #[serde(default)]
        log: String,
    },
    /// A node has logged this since the last fault or look at its log.
    Logged {
        node: NodeId,
        problem: LoggedProblem,
        log: String,
    },
    /// A broker answered a probe with an error code that a healthy cluster does not give.
    ProbeError {
        node: NodeId,
        error: String,
    },
    /// This should advance, and has not since `since`.
    Stalled {
        what: Suspect,
        since: Stamp,
        /// Where it stands, if it has an offset.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        offset: Option<Offset>,
        problem: String,
        /// Longer than every timeout and background interval that could explain the wait.
        patience_ms: u64,
    },
    /// A fresh piece of the same work was done quickly on the same nodes, or else failed with this error.
    Control {
        what: Suspect,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// It has advanced, or no longer has to. Applying or healing a fault ends every stall too.
    StallOver {
        what: Suspect,
    },
    /// A broker of an external cluster stopped answering at some time after `since`. It may be restarting.
    Unreachable {
        node: NodeId,
        since: Stamp,
        error: String,
    },
    /// It answers again.
    Reachable {
        node: NodeId,
    },
    /// No fault is in force, every ISR is full and every replica agrees on the leader epoch.
    Recovered,
    /// Every fault was healed, and the cluster did not recover.
    NoRecovery {
        problem: String,
    },
    /// A scenario's step failed or timed out.
    StepFailed {
        step: String,
        problem: String,
    },
    /// Part of one replica's log after healing, from batches of one leader epoch.
    FinalRead {
        node: NodeId,
        partition: Partition,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        epoch: Option<Epoch>,
        records: Vec<ReadRecord>,
    },
    /// In the leader's final log, these offsets hold a transactional batch of this producer id.
    FinalTxnBatch {
        partition: Partition,
        producer: i64,
        first: Offset,
        last: Offset,
    },
    /// There, this offset holds the marker that ends that producer's transaction.
    FinalMarker {
        partition: Partition,
        producer: i64,
        offset: Offset,
        commit: bool,
        /// It bears a later producer epoch than that producer's last batch.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        new_epoch: bool,
    },
    /// In the leader's final log of a service's output topic, these offsets hold these ids.
    FinalOutputs {
        partition: Partition,
        records: Vec<(Offset, String)>,
        /// They are in a transaction that has no marker. Aborted ones are left out.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        open: bool,
    },
    /// In the leader's final log, an idempotent producer's batches bear a new producer id or epoch from this offset on.
    FinalProducerEpoch {
        partition: Partition,
        offset: Offset,
    },
    /// There, the batch at this offset has sequence numbers that its producer had already passed in that epoch.
    FinalSequenceRepeat {
        partition: Partition,
        offset: Offset,
    },
    /// There, the records and markers at these offsets have these timestamps.
    FinalTimestamps {
        partition: Partition,
        timestamps: Vec<(Offset, i64)>,
    },
    /// That replica was read whole, from `start` to the partition's high watermark `end`.
    FinalReadDone {
        node: NodeId,
        partition: Partition,
        leader: bool,
        start: Offset,
        end: Offset,
    },
    /// The final read is over, and each replica is about to be read once more. A leader may be moved for that.
    CommittedReadsBegin,
    /// From `start` to `end`, this replica gives a read_committed consumer just these records.
    CommittedRead {
        node: NodeId,
        partition: Partition,
        start: Offset,
        end: Offset,
        records: Vec<ReadRecord>,
    },
    /// Its last stable offset, once its high watermark had reached the partition's, which is `end`.
    LastStable {
        node: NodeId,
        partition: Partition,
        offset: Offset,
        end: Offset,
    },
    /// A check or default fault that this target cannot show.
    NotChecked {
        what: String,
        why: String,
    },
    /// The harness itself failed.
    HarnessError {
        error: String,
    },
    /// The last line of a whole history.
    End {
        ending: Ending,
    },
}

impl Event {
    /// A producer of which nothing more is known.
    pub fn producer(client: ClientId, acks: Acks, idempotent: bool) -> Self {
        let (request_timeout_ms, max_in_flight, newest_first) = Default::default();
        Self::Producer { client, acks, idempotent, request_timeout_ms, max_in_flight, newest_first }
    }

    /// The send of a record that has no key and no input.
    pub fn send(client: ClientId, partition: Partition, value: Value) -> Self {
        Self::Send { client, partition, value, key: None, tombstone: false, input: None }
    }
}

/// An offset that a node reported for a partition, with the leader epoch that it was in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub partition: Partition,
    pub offset: Offset,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<Epoch>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionState {
    pub partition: Partition,
    pub leader: Option<NodeId>,
    pub epoch: Epoch,
    pub replicas: Vec<NodeId>,
    pub isr: Vec<NodeId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elr: Vec<NodeId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_known_elr: Vec<NodeId>,
    pub source: Source,
    /// If it was polled, when the state before it was last seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Stamp>,
}

impl PartitionState {
    /// Only an unclean election can give it a leader, whichever replicas return.
    pub fn is_stranded(&self) -> bool {
        let has_no_candidate = [&self.isr, &self.elr, &self.last_known_elr].iter().all(|it| it.is_empty());
        self.source == Source::Controller && self.leader.is_none() && has_no_candidate
    }
}

crate::named_enum! {
    /// Where a partition's state was learned.
    pub enum Source as "source" {
        /// The controller's own records, which hold every change.
        Controller = "controller",
        /// Polled from brokers, which misses changes and can be stale.
        Metadata = "metadata",
    }
}
