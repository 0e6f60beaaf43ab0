//! What the history shows, before any of it is judged.

pub mod absences;
pub mod cleanup;
pub mod clients;
mod compaction;
mod conflicting_reads;
pub mod leader_sessions;
pub mod log;
pub mod markers;
pub mod records;
pub mod run_status;
mod states;
mod timestamps;
pub mod transactions;
mod truncation_counter;

use std::collections::BTreeMap;

use highwater_history::{
    ClientId, Entry, Epoch, Event, FaultId, Header, NodeId, Offset, Partition, PartitionState, ReadRecord,
    Stalls, Stamp, Value,
};

use crate::cluster::Cluster;
use crate::cluster::leadership::LeaderTerm;
use absences::Absences;
use cleanup::Cleanup;
use clients::Clients;
use compaction::Compaction;
use leader_sessions::LeaderSessions;
use log::{Log, Read};
use markers::Markers;
use records::{NEVER, Record, Records};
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
    #[error("\"partitions-ordered\" must number at most 1000 partitions, from {next} on")]
    PartitionsOutOfTurn { next: u32 },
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
    pub logs: BTreeMap<Partition, Log>,
    pub status: RunStatus,
    pub stalls: Stalls,
    pub states: States,
    pub leader_sessions: LeaderSessions,
    pub truncation_counter: TruncationCounter,
    pub transactions: Transactions,
    pub markers: Markers,
    pub cleanup: Cleanup,
    compaction: Compaction,
    pub absences: Absences,
    /// The offsets that the latest poll was the first to read.
    pub newly_read: Vec<Offset>,
}

impl RunFacts {
    pub fn new(header: Header) -> Self {
        Self {
            cluster: Cluster::new(&header),
            header,
            clients: Clients::default(),
            records: Records::default(),
            logs: BTreeMap::new(),
            status: RunStatus::default(),
            stalls: Stalls::default(),
            states: States::default(),
            leader_sessions: LeaderSessions::default(),
            truncation_counter: TruncationCounter::default(),
            transactions: Transactions::default(),
            markers: Markers::default(),
            cleanup: Cleanup::default(),
            compaction: Compaction::default(),
            absences: Absences::default(),
            newly_read: Vec::new(),
        }
    }

    pub fn push(&mut self, entry: &Entry) -> Result<(), InvalidHistory> {
        self.check_stamps(entry)?;
        self.cluster.later_partitions.push(entry, self.header.topic.partitions)?;
        self.update_logs(entry)?;
        self.records.push(entry)?;
        self.cluster.push(entry)?;
        self.status.push(entry);
        self.clients.push(entry, &self.cluster);
        self.truncation_counter.push(entry, &self.cluster.faults);
        self.stalls.push(entry);
        self.states.push(entry);
        self.leader_sessions.push(entry, &mut self.records, &self.cluster.faults);
        self.cleanup.push(entry, &self.records, &self.cluster);
        self.absences.push(entry, &self.cluster);
        self.markers.push(entry);
        self.transactions.push(entry, &self.records)
    }

    /// Also updates the header, and checks that the event's partitions exist.
    fn update_logs(&mut self, &Entry { t, ref event }: &Entry) -> Result<(), InvalidHistory> {
        match event {
            Event::OffsetCommit { offsets, .. } | Event::GroupOffsets { offsets, .. } => {
                offsets.iter().try_for_each(|(partition, _)| self.partition(*partition).map(drop))?;
            }
            Event::Poll { partition, epoch, records, .. } => self.poll(t, *partition, *epoch, records)?,
            Event::Shared { records, .. } => {
                records.iter().try_for_each(|(partition, ..)| self.partition(*partition).map(drop))?
            }
            Event::Target(target) => self.header.target.clone_from(target),
            Event::Topic(topic) => {
                self.header.topic = topic.clone();
                if let Some(highest) = self.logs.keys().next_back() {
                    self.partition(*highest)?;
                }
            }
            Event::Send { partition, .. }
            | Event::DeleteRecords { partition, .. }
            | Event::Seek { partition, .. }
            | Event::TimeLookup { partition, .. }
            | Event::ReplicaRead { partition, .. }
            | Event::ForcedElection { partition } => drop(self.partition(*partition)?),
            Event::Stalled { what, .. } => {
                what.partition().map_or(Ok(()), |partition| self.partition(partition).map(drop))?
            }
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
                let log = self.logs.entry(*partition).or_default();
                log.store(*node, *epoch, records, &mut self.records);
            }
            Event::CommittedRead { node, partition, .. } | Event::LastStable { node, partition, .. } => {
                self.hosted_on(*partition, &[*node])?;
            }
            Event::FinalProducerEpoch { partition, offset } => {
                self.partition(*partition)?.producer_epoch_starts.insert(*offset);
            }
            Event::FinalSequenceRepeat { partition, offset } => {
                self.partition(*partition)?.sequence_repeats.insert(*offset);
            }
            Event::FinalReadDone { node, partition, leader, start, end } => {
                self.hosted_on(*partition, &[*node])?.finish_reading(*node, *leader, *start..*end);
            }
            _ => {}
        }
        Ok(())
    }

    /// How many partitions the run ends with.
    pub fn final_partitions(&self) -> usize {
        self.header.topic.partitions as usize + self.cluster.later_partitions.present().count()
    }

    /// The logs that the workload's own clients use.
    pub fn workload_logs(&self) -> impl Iterator<Item = (&Partition, &Log)> {
        let later = &self.cluster.later_partitions;
        self.logs.iter().filter(|(partition, _)| !later.is_recreated(**partition, &self.header.topic.name))
    }

    /// Whether the clients are the built-in librdkafka. Highwater's histories name a library only if it is another.
    pub fn has_built_in_client(&self) -> bool {
        let is_highwaters = !self.cluster.settings.subtopics.is_empty() && self.header.target.is_named();
        self.status.library.is_none() && !self.header.target.simulated && is_highwaters
    }

    /// The terms in which this record may have been appended.
    pub fn possible_writers(&self, record: &Record) -> impl DoubleEndedIterator<Item = &LeaderTerm> {
        let Record { partition, broker, sent_at, delivered_at, .. } = *record;
        self.cluster.leadership(partition).possible_writers(broker, sent_at, delivered_at)
    }

    /// Call this at the end of the history, before any anomaly is judged.
    pub fn close(&mut self) {
        self.cluster.close(self.logs.keys().copied());
        self.logs.values_mut().for_each(|log| log.close(&mut self.records));
        self.markers.close(
            &self.records,
            &self.logs,
            &self.transactions,
            &self.clients,
            self.cluster.settings.may_compact,
        );
        self.close_compaction();
    }

    fn check_stamps(&self, Entry { t, event }: &Entry) -> Result<(), InvalidHistory> {
        match event {
            _ if !(self.status.last_stamp..NEVER).contains(t) => Err(InvalidHistory::StampOutOfOrder(*t)),
            Event::LogEnds { asked, .. }
            | Event::HighWatermarks { asked, .. }
            | Event::GroupOffsets { asked, .. }
            | Event::LogStarts { asked, .. }
            | Event::Settings { since: asked, .. }
            | Event::Stalled { since: asked, .. }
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
        let log = self.logs.entry(partition).or_default();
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

    fn hosted_on(&mut self, partition: Partition, nodes: &[NodeId]) -> Result<&mut Log, InvalidHistory> {
        let log = self.partition(partition)?;
        log.brokers.extend(nodes);
        if log.brokers.len().max(nodes.len()) > MAX_REPLICAS {
            return Err(InvalidHistory::TooManyReplicas(partition));
        }
        Ok(log)
    }

    fn partition(&mut self, partition: Partition) -> Result<&mut Log, InvalidHistory> {
        let count = self.header.topic.partitions;
        let is_first = u32::try_from(partition).is_ok_and(|index| index < count);
        if !is_first && !self.cluster.later_partitions.contains(partition) {
            return Err(InvalidHistory::UnknownPartition { partition, count });
        }
        Ok(self.logs.entry(partition).or_default())
    }
}
