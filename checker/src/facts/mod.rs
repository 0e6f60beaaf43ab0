//! What the history shows, before any of it is judged.

mod cleanup;
mod coordinators;
pub mod course;
pub mod faults;
pub mod leadership;
pub mod log;
pub mod records;
mod rival_reads;
mod states;
pub mod tenure;
pub mod transactions;
mod truncations;

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{
    ClientId, Entry, Epoch, Event, FaultId, Header, NodeId, Offset, Partition, Position, ReadRecord, Stamp,
    Value,
};

use cleanup::Cleanup;
use coordinators::Coordinators;
use course::Course;
use faults::Faults;
use leadership::Leadership;
use log::{Log, Read};
use records::{NEVER, Producer, RecordId, Records};
use states::States;
use tenure::Tenures;
use transactions::Transactions;
use truncations::Truncations;

/// Every replica is compared with every record, so this bounds what a record can cost.
const MAX_REPLICAS: usize = 32;

/// A history that contradicts its own format.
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
    #[error("\"asked\" is {asked}, but a question cannot come after its answer at {t}")]
    AnswerBeforeQuestion { asked: Stamp, t: Stamp },
}

pub struct Facts {
    pub header: Header,
    pub records: Records,
    pub partitions: BTreeMap<Partition, PartitionFacts>,
    pub faults: Faults,
    pub course: Course,
    pub states: States,
    pub tenures: Tenures,
    pub truncations: Truncations,
    pub transactions: Transactions,
    pub coordinators: Coordinators,
    pub cleanup: Cleanup,
    /// The consumers that see only committed transactions.
    pub read_committed: BTreeSet<ClientId>,
    /// The group of each consumer that is in one.
    pub groups: BTreeMap<ClientId, String>,
    /// When each member was last given each partition.
    assigned_at: BTreeMap<(ClientId, Partition), Stamp>,
    /// When each broker's newest process registered.
    registrations: BTreeMap<NodeId, Stamp>,
    /// Whatever the controller had decided by this stamp has been seen, so any later change came after it.
    pub controller_seen_until: Stamp,
    /// The offsets at which the latest poll brought news.
    pub newly_read: Vec<Offset>,
}

#[derive(Default)]
pub struct PartitionFacts {
    /// When a group's member last began at the start of the log, and a deposed leader that may have sent it there.
    pub offset_reset: Option<(Stamp, NodeId)>,
    pub log: Log,
    pub leadership: Leadership,
    /// Every broker that has held it.
    pub replicas: BTreeSet<NodeId>,
}

impl Facts {
    pub fn new(header: Header) -> Self {
        Self {
            faults: Faults::new(&header.target),
            header,
            records: Records::default(),
            partitions: BTreeMap::new(),
            course: Course::default(),
            states: States::default(),
            tenures: Tenures::default(),
            truncations: Truncations::default(),
            transactions: Transactions::default(),
            coordinators: Coordinators::default(),
            cleanup: Cleanup::default(),
            read_committed: BTreeSet::new(),
            groups: BTreeMap::new(),
            assigned_at: BTreeMap::new(),
            registrations: BTreeMap::new(),
            controller_seen_until: 0,
            newly_read: Vec::new(),
        }
    }

    pub fn push(&mut self, entry: &Entry) -> Result<(), InvalidHistory> {
        self.check_stamps(entry)?;
        self.faults.push(entry)?;
        self.course.push(entry, self.controller_seen_until);
        self.truncations.push(entry, &self.faults);
        self.take_client_event(entry)?;
        self.take_cluster_event(entry)?;
        self.states.push(entry);
        self.tenures.push(entry, &mut self.records, &self.faults);
        self.coordinators.push(
            entry,
            (self.controller_seen_until, self.course.last_recovered),
            &self.registrations,
        );
        self.cleanup.push(entry, &self.records, self.header.topic.retention);
        self.transactions.push(entry, &self.records)
    }

    fn take_client_event(&mut self, &Entry { t, ref event }: &Entry) -> Result<(), InvalidHistory> {
        match event {
            Event::Producer { client, acks, idempotent, request_timeout_ms } => {
                let producer = Producer { client: *client, acks: *acks, idempotent: *idempotent };
                self.records.declare(producer, *request_timeout_ms);
            }
            Event::Consumer { client, read_committed, group } => {
                self.read_committed.extend(read_committed.then_some(*client));
                self.groups.extend(group.clone().map(|group| (*client, group)));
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
            Event::Rebalanced { client, assigned: true, partitions } => {
                self.assigned_at.extend(partitions.iter().map(|partition| ((*client, *partition), t)));
            }
            Event::Poll { client, partition, epoch, records, .. } => {
                self.poll(t, *partition, *epoch, records)?;
                if let Some((0, _)) = records.first()
                    && let Some(since) = self.assigned_at.get(&(*client, *partition)).copied()
                {
                    let known = self.partition(*partition)?;
                    let deposed = known.leadership.deposed_since(since);
                    known.offset_reset = deposed.map(|broker| (t, broker)).or(known.offset_reset);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn take_cluster_event(&mut self, &Entry { t, ref event }: &Entry) -> Result<(), InvalidHistory> {
        match event {
            Event::Target(target) => self.header.target.clone_from(target),
            Event::Topic(topic) => {
                self.header.topic = topic.clone();
                if let Some(highest) = self.partitions.keys().next_back() {
                    self.partition(*highest)?;
                }
            }
            Event::DeleteRecords { partition, .. } | Event::ReplicaRead { partition, .. } => {
                self.partition(*partition)?;
            }
            Event::LogStarts { starts, .. } => {
                starts.iter().try_for_each(|start| self.partition(start.partition).map(drop))?
            }
            Event::InternalState { state, .. }
                if state.replicas.len().max(state.isr.len()) > MAX_REPLICAS =>
            {
                return Err(InvalidHistory::TooManyReplicas(state.partition));
            }
            Event::LogEnds { node, ends: answers, .. }
            | Event::HighWatermarks { node, marks: answers, .. } => {
                for Position { partition, epoch, .. } in answers {
                    self.partition(*partition)?.leadership.answered(t, *node, *epoch);
                }
            }
            Event::PartitionState(state) => {
                self.hosted_on(state.partition, &state.replicas)?;
                self.hosted_on(state.partition, &state.isr)?;
                let leadership = &mut self.partitions.entry(state.partition).or_default().leadership;
                leadership.change(t, self.controller_seen_until, state, &self.registrations);
            }
            Event::Registered { node } => drop(self.registrations.insert(*node, t)),
            Event::ControllerCurrent { asked } => {
                self.controller_seen_until = self.controller_seen_until.max(*asked)
            }
            Event::ForcedElection { partition } => self.partition(*partition)?.leadership.force_election(t),
            Event::FinalRead { node, partition, epoch, records } => {
                self.hosted_on(*partition, &[*node])?.leadership.saw_epoch(*epoch);
                let log = &mut self.partitions.entry(*partition).or_default().log;
                log.store(*node, *epoch, records, &mut self.records);
            }
            Event::FinalProducerEpoch { partition, offset } => {
                self.partition(*partition)?.log.producer_epoch_starts.insert(*offset);
            }
            Event::FinalReadDone { node, partition, leader, start, end } => {
                self.hosted_on(*partition, &[*node])?.log.finish_reading(*node, *leader, *start..*end);
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether compaction may have removed this copy by the end of the run.
    pub fn may_be_compacted(&self, id: RecordId, offset: Offset) -> bool {
        // A replica goes on catching up after its fault has healed.
        let a_replica_may_have_missed_it = || {
            let record = &self.records[id];
            self.faults.any_in_force_after(record.sent_at)
                || self.partitions[&record.partition].leadership.may_have_lacked_a_replica(record.sent_at)
        };
        self.cleanup.may_compact(
            &self.records,
            (id, offset),
            a_replica_may_have_missed_it,
            self.course.last_stamp,
        )
    }

    /// Whether some replica's log may by then have started above this offset.
    pub fn may_be_deleted(&self, partition: Partition, offset: Offset) -> bool {
        self.cleanup.allows_start(
            &self.records,
            partition,
            offset.saturating_add(1).max(1),
            self.course.last_stamp,
        )
    }

    /// Settles what only the end of the history can tell.
    pub fn close(&mut self) {
        self.faults.close();
        for PartitionFacts { log, leadership, .. } in self.partitions.values_mut() {
            log.close(&mut self.records);
            leadership.close();
        }
        self.cleanup.close(&self.records, &self.partitions);
    }

    fn check_stamps(&self, Entry { t, event }: &Entry) -> Result<(), InvalidHistory> {
        match event {
            _ if !(self.course.last_stamp..NEVER).contains(t) => Err(InvalidHistory::StampOutOfOrder(*t)),
            Event::LogEnds { asked, .. }
            | Event::HighWatermarks { asked, .. }
            | Event::GroupOffsets { asked, .. }
            | Event::LogStarts { asked, .. }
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
        self.partition(partition)?.leadership.saw_epoch(epoch);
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
