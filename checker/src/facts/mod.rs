//! What the history shows, before any of it is judged.

pub mod cleanup;
pub mod clients;
mod conflicting_reads;
pub mod leader_sessions;
pub mod log;
pub mod markers;
pub mod records;
pub mod run_status;
mod states;
pub mod transactions;
mod truncation_counter;

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{
    ClientId, Entry, Epoch, Event, FaultId, Header, NodeId, Offset, Partition, PartitionState, ReadRecord,
    Stamp, Value,
};

use crate::cluster::Cluster;
use cleanup::Cleanup;
use clients::Clients;
use leader_sessions::LeaderSessions;
use log::{Log, Read};
use markers::Markers;
use records::{NEVER, Producer, ProducerSettings, RecordId, Records};
use run_status::RunStatus;
use states::States;
use transactions::Transactions;
use truncation_counter::TruncationCounter;

/// Every replica is compared with every record, so this bounds what a record can cost.
const MAX_REPLICAS: usize = 32;

/// A history that breaks the rules of the file format.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidHistory {
    #[error("client {0} sends, but no earlier \"producer\" event declares it")]
    UnknownProducer(ClientId),
    #[error("value {0} is sent twice, but each record needs a value of its own")]
    ValueReused(Value),
    #[error("value {0} has a delivery report, but no earlier \"send\" event that awaits one")]
    NeverSent(Value),
    #[error("client {0} sends in or ends a transaction, but no earlier \"txn-begin\" event has one open")]
    NoOpenTransaction(ClientId),
    #[error("client {0} has the answer to a commit, but no earlier \"offset-commit\" event that awaits one")]
    NoOffsetCommit(ClientId),
    #[error("fault {0} is referred to, but no earlier \"fault\" event applies it")]
    UnknownFault(FaultId),
    #[error("partition {partition} does not exist: the topic has {count}")]
    UnknownPartition { partition: Partition, count: u32 },
    #[error("partition {0} has more than the limit of {MAX_REPLICAS} replicas")]
    TooManyReplicas(Partition),
    #[error("\"t\" must rise from line to line and stay below {NEVER}, but it is {0}")]
    StampOutOfOrder(Stamp),
    #[error("\"asked\" or \"since\" is {asked}, but a request cannot come after its answer at {t}")]
    AnswerBeforeQuestion { asked: Stamp, t: Stamp },
}

pub struct RunFacts {
    /// Updated with the latest `target` and `topic` events. For anything that can change during a run, ask `cluster`.
    pub header: Header,
    pub cluster: Cluster,
    pub clients: Clients,
    pub records: Records,
    pub partitions: BTreeMap<Partition, PartitionFacts>,
    pub status: RunStatus,
    pub states: States,
    pub leader_sessions: LeaderSessions,
    pub truncation_counter: TruncationCounter,
    pub transactions: Transactions,
    pub markers: Markers,
    pub cleanup: Cleanup,
    /// The offsets that the latest poll was the first to read.
    pub newly_read: Vec<Offset>,
}

#[derive(Default)]
pub struct PartitionFacts {
    pub log: Log,
    /// Every broker that has held it.
    pub replicas: BTreeSet<NodeId>,
}

impl RunFacts {
    pub fn new(header: Header) -> Self {
        Self {
            cluster: Cluster::new(&header),
            header,
            clients: Clients::default(),
            records: Records::default(),
            partitions: BTreeMap::new(),
            status: RunStatus::default(),
            states: States::default(),
            leader_sessions: LeaderSessions::default(),
            truncation_counter: TruncationCounter::default(),
            transactions: Transactions::default(),
            markers: Markers::default(),
            cleanup: Cleanup::default(),
            newly_read: Vec::new(),
        }
    }

    pub fn push(&mut self, entry: &Entry) -> Result<(), InvalidHistory> {
        self.check_stamps(entry)?;
        self.take_client_event(entry)?;
        self.take_cluster_event(entry)?;
        self.cluster.push(entry)?;
        self.status.push(entry);
        self.clients.push(entry, &self.cluster);
        self.truncation_counter.push(entry, &self.cluster.faults);
        self.states.push(entry);
        self.leader_sessions.push(entry, &mut self.records, &self.cluster.faults);
        self.cleanup.push(entry, &self.records, &self.cluster);
        self.markers.push(entry);
        self.transactions.push(entry, &self.records)
    }

    fn take_client_event(&mut self, &Entry { t, ref event }: &Entry) -> Result<(), InvalidHistory> {
        match event {
            &Event::Producer {
                client,
                acks,
                idempotent,
                request_timeout_ms,
                max_in_flight,
                newest_first,
            } => {
                let request_timeout =
                    request_timeout_ms.map_or(NEVER, |millis| millis.saturating_mul(1_000_000));
                let settings = ProducerSettings { request_timeout, max_in_flight, newest_first };
                self.records.declare(Producer { client, acks, idempotent }, settings);
            }
            Event::OffsetCommit { offsets, .. } | Event::GroupOffsets { offsets, .. } => {
                offsets.iter().try_for_each(|(partition, _)| self.partition(*partition).map(drop))?;
            }
            Event::Send { client, partition, value, .. } => {
                self.partition(*partition)?;
                self.records.send(t, *client, *partition, *value)?;
            }
            Event::Sent { value, outcome, offset, broker, error } => {
                self.records.deliver(t, *value, *outcome, *offset, *broker, error.is_none())?;
            }
            Event::Poll { partition, epoch, records, .. } => self.poll(t, *partition, *epoch, records)?,
            Event::Shared { records, .. } => {
                records.iter().try_for_each(|(partition, ..)| self.partition(*partition).map(drop))?
            }
            _ => {}
        }
        Ok(())
    }

    fn take_cluster_event(&mut self, Entry { event, .. }: &Entry) -> Result<(), InvalidHistory> {
        match event {
            Event::Target(target) => self.header.target.clone_from(target),
            Event::Topic(topic) => {
                self.header.topic = topic.clone();
                if let Some(highest) = self.partitions.keys().next_back() {
                    self.partition(*highest)?;
                }
            }
            Event::DeleteRecords { partition, .. }
            | Event::ReplicaRead { partition, .. }
            | Event::ForcedElection { partition } => drop(self.partition(*partition)?),
            Event::LogStarts { starts: answers, .. }
            | Event::LogEnds { ends: answers, .. }
            | Event::HighWatermarks { marks: answers, .. } => {
                answers.iter().try_for_each(|answer| self.partition(answer.partition).map(drop))?
            }
            Event::InternalState { state, .. }
                if state.replicas.len().max(state.isr.len()) > MAX_REPLICAS =>
            {
                return Err(InvalidHistory::TooManyReplicas(state.partition));
            }
            Event::PartitionState(state) => {
                self.hosted_on(state.partition, &state.replicas)?;
                self.hosted_on(state.partition, &state.isr)?;
            }
            Event::FinalRead { node, partition, epoch, records } => {
                self.hosted_on(*partition, &[*node])?;
                let log = &mut self.partitions.entry(*partition).or_default().log;
                log.store(*node, *epoch, records, &mut self.records);
            }
            Event::FinalProducerEpoch { partition, offset } => {
                self.partition(*partition)?.log.producer_epoch_starts.insert(*offset);
            }
            Event::FinalSequenceRepeat { partition, offset } => {
                self.partition(*partition)?.log.sequence_repeats.insert(*offset);
            }
            Event::FinalReadDone { node, partition, leader, start, end } => {
                self.hosted_on(*partition, &[*node])?.log.finish_reading(*node, *leader, *start..*end);
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether the clients are the built-in librdkafka. Highwater's histories name a library only if it is another.
    pub fn has_built_in_client(&self) -> bool {
        let is_highwaters = !self.cluster.settings.subtopics.is_empty() && self.header.target.is_named();
        self.status.library.is_none() && !self.header.target.simulated && is_highwaters
    }

    /// Whether compaction may have removed this copy by the end of the run.
    pub fn may_be_compacted(&self, id: RecordId, offset: Offset) -> bool {
        self.cleanup.may_compact(self, id, offset)
    }

    /// Whether retention or DeleteRecords may have removed this offset from some replica by the end of the run.
    pub fn may_be_deleted(&self, partition: Partition, offset: Offset) -> bool {
        let start = offset.saturating_add(1).max(1);
        self.cleanup
            .deletion(self, partition, start, self.status.last_stamp)
            .is_some_and(|it| it.is_allowed(self))
    }

    /// Call this at the end of the history, before any anomaly is judged.
    pub fn close(&mut self) {
        self.cluster.close(self.partitions.keys().copied());
        self.partitions.values_mut().for_each(|known| known.log.close(&mut self.records));
        self.cleanup.close(&self.records, &self.partitions, &self.cluster);
        self.markers.close(&self.records, &self.partitions, &self.transactions, &self.clients);
    }

    fn check_stamps(&self, Entry { t, event }: &Entry) -> Result<(), InvalidHistory> {
        match event {
            _ if !(self.status.last_stamp..NEVER).contains(t) => Err(InvalidHistory::StampOutOfOrder(*t)),
            Event::LogEnds { asked, .. }
            | Event::HighWatermarks { asked, .. }
            | Event::GroupOffsets { asked, .. }
            | Event::LogStarts { asked, .. }
            | Event::Settings { since: asked, .. }
            | Event::PartitionState(PartitionState { since: Some(asked), .. })
            | Event::InternalState { state: PartitionState { since: Some(asked), .. }, .. }
            | Event::ControllerCurrent { asked }
                if asked > t =>
            {
                Err(InvalidHistory::AnswerBeforeQuestion { asked: *asked, t: *t })
            }
            _ => Ok(()),
        }
    }

    fn poll(
        &mut self,
        at: Stamp,
        partition: Partition,
        epoch: Option<Epoch>,
        records: &[ReadRecord],
    ) -> Result<(), InvalidHistory> {
        self.partition(partition)?;
        let log = &mut self.partitions.entry(partition).or_default().log;
        self.newly_read.clear();
        for (offset, value) in records {
            let record = self.records.intern(*value, || None);
            self.records[record].consumed = true;
            if log.read(*offset, Read { record, epoch, at }) {
                self.newly_read.push(*offset);
            }
        }
        Ok(())
    }

    fn hosted_on(
        &mut self,
        partition: Partition,
        nodes: &[NodeId],
    ) -> Result<&mut PartitionFacts, InvalidHistory> {
        let known = self.partition(partition)?;
        known.replicas.extend(nodes);
        if known.replicas.len().max(nodes.len()) > MAX_REPLICAS {
            return Err(InvalidHistory::TooManyReplicas(partition));
        }
        Ok(known)
    }

    fn partition(&mut self, partition: Partition) -> Result<&mut PartitionFacts, InvalidHistory> {
        let count = self.header.topic.partitions;
        if !u32::try_from(partition).is_ok_and(|index| index < count) {
            return Err(InvalidHistory::UnknownPartition { partition, count });
        }
        Ok(self.partitions.entry(partition).or_default())
    }
}
