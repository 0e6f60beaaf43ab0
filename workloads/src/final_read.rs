//! Reads every replica of every partition to its end, once nothing is left to replicate.
//!
//! Below `min.insync.replicas` the high watermark can hide records that are not lost, so a read counts only with a
//! full ISR and the watermark at the log end.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use highwater_admin::{Error, OffsetQuery};
use highwater_history::{Epoch, Event, Extra, NodeId, Offset, Partition, ReadRecord, Replication};
use highwater_interfaces::{PartitionView, View};
use highwater_wire::batch::{Batch, Marker, batches};

use crate::app::Outputs;
use crate::probes::Probes;
use crate::requests::{fetch, list_offsets, retry};
use crate::{WorkloadPlan, committed_read, payload};

pub const RECORDS_PER_EVENT: usize = 1_000;
/// Nothing is written any more, so compaction soon has nothing left to change.
const MAX_REREADS: usize = 8;

/// Call this once the clients' reports are no longer recorded: the read must begin after the last of them.
pub async fn final_read(probes: &Probes<'_>) {
    let max_wait = probes.world.cluster.timeouts().max_wait;
    let partitions = probes.world.journal.view().topics.partitions();
    for partition in partitions {
        // They are held back until the end, so that a retry records nothing twice.
        let mut events = Vec::new();
        let outcome =
            retry(probes.world, max_wait, async || read_partition(probes, partition, &mut events).await)
                .await;
        events.into_iter().for_each(|event| probes.world.journal.record(event));
        if let Err(error) = outcome {
            let step = format!("the final read of partition {partition}");
            probes.world.journal.record(Event::StepFailed { step, problem: format!("{error:#}") });
            return;
        }
    }
    committed_read::read_each_replica(probes).await;
}

/// A partition with nothing left to replicate.
struct Settled {
    partition: Partition,
    leader: NodeId,
    followers: Vec<NodeId>,
    epoch: Option<Epoch>,
    end: Offset,
}

/// If only a follower fails, `events` still has the other replicas.
async fn read_partition(probes: &Probes<'_>, partition: Partition, events: &mut Vec<Event>) -> Result<()> {
    let settled = settle(probes, partition).await?;
    *events = read_replica(probes, &settled, settled.leader).await?;
    let mut outcome = Ok(());
    for &follower in settled.followers.iter().filter(|_| probes.follower_reads) {
        let read = read_replica(probes, &settled, follower).await;
        let read = read.map(|more| events.extend(more));
        outcome =
            outcome.and(read.with_context(|| format!("broker {follower} is in the ISR and cannot be read")));
    }
    outcome
}

async fn settle(probes: &Probes<'_>, partition: Partition) -> Result<Settled> {
    let world = probes.world;
    let since = world.journal.stamp();
    let by_isr = world.cluster.target().replication == Replication::Isr;
    let first_log_ends = RefCell::new(BTreeMap::new());
    let at_rest = |known: &PartitionView| {
        let (state, end) = (known.state.as_ref()?, known.high_watermark_since(since)?);
        let leader = state.leader?;
        let mut log_ends = state.replicas.iter().filter_map(|node| known.log_ends.get(node));
        let level = match probes.plan.shared_from {
            None => log_ends.all(|(_, log_end)| log_end.offset == end),
            // Others may never stop writing, so it is enough to pass a log end from after the run's last record.
            Some(_) => known.log_ends.get(&leader).is_none_or(|(asked, log_end)| {
                *asked > since
                    && end >= *first_log_ends.borrow_mut().entry(state.epoch).or_insert(log_end.offset)
            }),
        };
        (!by_isr || (known.is_recovered(since) && level)).then(|| Settled {
            partition,
            leader,
            followers: state.replicas.iter().copied().filter(|node| *node != leader).collect(),
            epoch: known.high_watermarks[&leader].1.epoch,
            end,
        })
    };
    let settled = |view: &View| at_rest(view.partitions.get(&partition)?);
    world.until(world.cluster.timeouts().max_wait, |view| settled(view).is_some()).await;
    settled(&world.journal.view())
        .context("the ISR is not full, or the high watermark is short of the log end")
}

/// The events of one whole replica. A read takes several fetches, and if compaction came between two it could show an
/// old value without its tombstone, or a transaction without its marker. So such a log is read until two reads agree.
async fn read_replica(probes: &Probes<'_>, settled: &Settled, node: NodeId) -> Result<Vec<Event>> {
    let mut events = read_once(probes, settled, node).await?;
    if !probes.plan.compacts() {
        return Ok(events);
    }
    for _ in 0..MAX_REREADS {
        let again = read_once(probes, settled, node).await?;
        if std::mem::replace(&mut events, again) == events {
            return Ok(events);
        }
    }
    bail!("its log keeps changing")
}

async fn read_once(probes: &Probes<'_>, settled: &Settled, node: NodeId) -> Result<Vec<Event>> {
    let (world, partition, leader) = (probes.world, settled.partition, node == settled.leader);
    let query = if leader { OffsetQuery::LogStart } else { OffsetQuery::ReplicaLogStart };
    let log_start = async || {
        let earliest = list_offsets(world, node, partition..partition + 1, query).await?;
        earliest.first().map(|start| start.offset.min(settled.end)).context("it does not tell its log start")
    };
    // A log that was cut back below its first offset has the run's records there too.
    let lowest = world.journal.view().partitions[&partition].lowest_high_watermark;
    let first_own = probes.plan.shared_from.as_ref().and_then(|starts| starts.get(&partition).copied());
    let mut start = log_start().await?.max(first_own.filter(|first| Some(*first) <= lowest).unwrap_or(0));
    let app = probes.plan.app.as_ref();
    let mut reading = Reading {
        node,
        leader,
        partition,
        plan: probes.plan,
        unread: start..settled.end,
        producer_epochs: BTreeMap::new(),
        sequences: BTreeMap::new(),
        outputs: app
            .filter(|app| app.is_output(&probes.topics, partition))
            .map(|app| Outputs::new(&app.format)),
        timestamps: Vec::new(),
        events: Vec::new(),
    };
    while !reading.unread.is_empty() {
        // A follower learns the high watermark one fetch late, and until then returns nothing.
        let more = async || {
            let from = reading.unread.start;
            let data = fetch(world, node, (partition, from, settled.epoch), !leader).await;
            // Retention can overtake a reader.
            if let Err(Error::OutOfRange(_)) = data
                && let moved = log_start().await?
                && moved > from
            {
                (start, reading.unread.start, reading.events) = (moved, moved, Vec::new());
                reading.timestamps.clear();
                return Ok(());
            }
            for batch in batches(data?) {
                reading.take(&batch?)?;
            }
            ensure!(
                reading.unread.start > from,
                "it returns nothing at offset {from}, short of {}",
                settled.end
            );
            Ok(())
        };
        retry(world, world.cluster.timeouts().session_timeout * 4, more).await?;
    }
    reading
        .events
        .extend(reading.outputs.filter(|_| leader).into_iter().flat_map(|it| it.into_events(partition)));
    let timestamps = reading.timestamps.chunks(RECORDS_PER_EVENT);
    reading
        .events
        .extend(timestamps.map(|chunk| Event::FinalTimestamps { partition, timestamps: chunk.to_vec() }));
    reading.events.push(Event::FinalReadDone { node, partition, leader, start, end: settled.end });
    Ok(reading.events)
}

struct Reading<'a> {
    node: NodeId,
    leader: bool,
    partition: Partition,
    plan: &'a WorkloadPlan,
    unread: Range<Offset>,
    producer_epochs: BTreeMap<i64, i16>,
    /// The highest first sequence number of each producer's batches in its present epoch.
    sequences: BTreeMap<i64, i32>,
    /// If the partition is a service's output, whose records no client of the run has sent.
    outputs: Option<Outputs<'a>>,
    /// By offset, if lookups by timestamp are to be judged.
    timestamps: Vec<(Offset, i64)>,
    events: Vec<Event>,
}

impl Reading<'_> {
    fn take(&mut self, batch: &Batch) -> Result<()> {
        if batch.next_offset() <= self.unread.start || self.unread.is_empty() {
            return Ok(());
        }
        if !batch.crc_is_valid() {
            self.corrupt(batch.base_offset(), "a batch that fails its CRC".to_owned());
        } else if let Some(outputs) = &mut self.outputs {
            outputs.take(batch)?;
        } else if self.plan.shared_from.is_some() && batch.is_transactional() {
            // No workload that shares a topic has transactions.
        } else if let Some(marker) = Marker::of(batch) {
            self.note_marker(batch.base_offset(), marker);
        } else if !batch.is_control() {
            self.note_producer(batch);
            self.take_records(batch)?;
        }
        if self.leader && self.plan.has(Extra::Seeks) {
            let records = batch.records().into_iter().flatten().flatten();
            self.timestamps.extend(
                records.filter(|it| self.unread.contains(&it.offset)).map(|it| (it.offset, it.timestamp)),
            );
        }
        self.unread.start = batch.next_offset();
        Ok(())
    }

    fn take_records(&mut self, batch: &Batch) -> Result<()> {
        let epoch = Some(batch.leader_epoch()).filter(|epoch| *epoch >= 0);
        for record in batch.records()? {
            let Ok(record) = record else {
                bail!("the batch at offset {} cannot be decoded", batch.base_offset())
            };
            if !self.unread.contains(&record.offset) {
                continue;
            }
            match payload::read(&record.value.or(record.header).unwrap_or_default(), self.plan) {
                Some(Ok(value)) => self.add(epoch, (record.offset, value)),
                Some(Err(problem)) => self.corrupt(record.offset, problem),
                None => {}
            }
        }
        Ok(())
    }

    fn note_marker(
        &mut self,
        offset: Offset,
        Marker { producer_id: producer, producer_epoch, commit, .. }: Marker,
    ) {
        if self.leader {
            let new_epoch = self.producer_epochs.get(&producer).is_some_and(|last| *last < producer_epoch);
            self.events.push(Event::FinalMarker {
                partition: self.partition,
                producer,
                offset,
                commit,
                new_epoch,
            });
        }
    }

    fn note_producer(&mut self, batch: &Batch) {
        if !self.leader {
            return;
        }
        let (partition, producer, first) = (self.partition, batch.producer_id(), batch.base_offset());
        let before = self.producer_epochs.insert(producer, batch.producer_epoch());
        let (is_new_epoch, sequence) = (before != Some(batch.producer_epoch()), batch.base_sequence());
        if batch.is_transactional() {
            self.events.push(Event::FinalTxnBatch { partition, producer, first, last: batch.last_offset() });
        } else if is_new_epoch && sequence >= 0 {
            self.events.push(Event::FinalProducerEpoch { partition, offset: first });
        }
        let highest = self.sequences.entry(producer).or_insert(sequence);
        if is_new_epoch || sequence > *highest {
            *highest = sequence;
        } else if sequence >= 0 {
            self.events.push(Event::FinalSequenceRepeat { partition, offset: first });
        }
    }

    fn add(&mut self, epoch: Option<Epoch>, record: ReadRecord) {
        match self.events.last_mut() {
            Some(Event::FinalRead { epoch: last, records, .. })
                if *last == epoch && records.len() < RECORDS_PER_EVENT =>
            {
                records.push(record);
            }
            _ => {
                let (node, partition) = (self.node, self.partition);
                self.events.push(Event::FinalRead { node, partition, epoch, records: vec![record] });
            }
        }
    }

    fn corrupt(&mut self, offset: Offset, problem: String) {
        let (partition, broker) = (self.partition, Some(self.node));
        self.events.push(Event::Corrupt { partition, offset: Some(offset), broker, problem });
    }
}
