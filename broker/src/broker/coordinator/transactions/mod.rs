//! The transaction coordinator, for the first transaction protocol. A request does not say which of its producer's
//! transactions it is for, so a late one acts on whichever is open, as in Kafka.

mod requests;
mod send_markers;

use std::collections::{BTreeMap, BTreeSet};

use highwater_wire::ResponseError::{self, *};
use highwater_wire::StrBytes;
use highwater_wire::batch::Batch;

pub(in crate::broker) use self::send_markers::SentMarker;
use super::TRANSACTIONS_TOPIC;
use super::encoding::{Decoder, Encoder};
use super::shard::{ShardContext, State};
use crate::context::Context;
use crate::timer::Periodic;
use crate::{Time, TopicPartition};

/// The transactional ids of one partition.
pub(super) struct Transactions {
    by_id: BTreeMap<StrBytes, Transaction>,
    timeout_check: Periodic,
}

#[derive(Clone)]
struct Transaction {
    producer_id: i64,
    epoch: i16,
    /// The epoch that its producer asked to bump to get this one, or -1. It lets the producer retry that request.
    previous_epoch: i16,
    timeout_ms: i32,
    phase: Phase,
    began_ms: i64,
    /// Its partitions. While it is ending, only those that still lack its marker.
    partitions: BTreeSet<TopicPartition>,
    /// The offset after its latest record.
    stored_below: i64,
    /// It was read from the log, and has not changed since.
    is_inherited: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Empty,
    Open,
    /// The decision is logged, and markers are to be written.
    Ending {
        commit: bool,
    },
    Ended {
        commit: bool,
    },
}

/// A stored record has a phase's index in this list.
const PHASES: [Phase; 6] = [
    Phase::Empty,
    Phase::Open,
    Phase::Ending { commit: true },
    Phase::Ending { commit: false },
    Phase::Ended { commit: true },
    Phase::Ended { commit: false },
];

impl Transaction {
    fn encode(&self) -> Vec<u8> {
        let phase = PHASES.iter().position(|phase| *phase == self.phase).unwrap_or_default();
        let head = Encoder::default().number(self.producer_id).number(self.epoch).number(self.previous_epoch);
        let head = head.number(self.timeout_ms).number(phase as i64).number(self.began_ms);
        self.partitions.iter().fold(head, |value, name| value.text(&name.topic).number(name.partition)).0
    }

    fn decode(mut value: Decoder, stored_below: i64) -> Option<Self> {
        Some(Self {
            producer_id: value.number()?,
            epoch: value.number()?,
            previous_epoch: value.number()?,
            timeout_ms: value.number()?,
            phase: *PHASES.get(value.number::<usize>()?)?,
            began_ms: value.number()?,
            partitions: value
                .rest(|value| Some(TopicPartition { topic: value.text()?, partition: value.number()? }))?,
            stored_below,
            is_inherited: true,
        })
    }
}

impl Transactions {
    /// A copy to change and [`store`](Self::store), if this is its present producer.
    fn of_producer(&self, id: &StrBytes, producer_id: i64, epoch: i16) -> Result<Transaction, ResponseError> {
        let known =
            self.by_id.get(id).filter(|it| it.producer_id == producer_id).ok_or(InvalidProducerIdMapping)?;
        if known.epoch == epoch { Ok(known.clone()) } else { Err(ProducerFenced) }
    }

    fn store(
        &mut self,
        shard_ctx: &mut ShardContext,
        id: &StrBytes,
        transaction: Transaction,
    ) -> Result<(), ResponseError> {
        let mut batch = shard_ctx.batch();
        batch.push(Some(id.as_bytes()), Some(&transaction.encode()));
        shard_ctx.write(batch)?;
        self.by_id.insert(
            id.clone(),
            Transaction {
                stored_below: shard_ctx.partition.log.end_offset(),
                is_inherited: false,
                ..transaction
            },
        );
        Ok(())
    }

    /// The markers carry a new epoch, which fences the old producer in each partition.
    fn abort_and_fence(
        &mut self,
        shard_ctx: &mut ShardContext,
        id: &StrBytes,
        previous_epoch: i16,
    ) -> Result<(), ResponseError> {
        let open = self.by_id[id].clone();
        let (epoch, phase) = (open.epoch.saturating_add(1), Phase::Ending { commit: false });
        self.store(shard_ctx, id, Transaction { epoch, previous_epoch, phase, ..open })?;
        shard_ctx.ctx.log(format!("aborting the open transaction of {id:?}, and fencing its producer"));
        Ok(())
    }
}

impl State for Transactions {
    const TOPIC: &str = TRANSACTIONS_TOPIC;

    fn new(ctx: &Context) -> Self {
        let interval = ctx.config.millis("transaction.abort.timed.out.transaction.cleanup.interval.ms");
        Self { by_id: BTreeMap::new(), timeout_check: Periodic::new(ctx.now, interval) }
    }

    fn replay(&mut self, _: &Context, batch: &Batch) {
        let records = batch.records().into_iter().flatten().flatten().filter(|_| !batch.is_control());
        self.by_id.extend(records.filter_map(|record| {
            let transaction = Transaction::decode(Decoder(record.value?), record.offset + 1)?;
            Some((StrBytes::from_utf8(record.key?).ok()?, transaction))
        }));
    }

    /// What cannot be stored for lack of replicas is tried again the next time.
    fn advance(&mut self, shard_ctx: &mut ShardContext) {
        let (checks_timeouts, now_ms) = (self.timeout_check.fire(shard_ctx.ctx.now), shard_ctx.ctx.now_ms());
        let is_due = |it: &Transaction| match it.phase {
            Phase::Open => checks_timeouts && now_ms.saturating_sub(it.began_ms) > it.timeout_ms.into(),
            Phase::Ending { .. } => it.partitions.is_empty(),
            Phase::Empty | Phase::Ended { .. } => false,
        };
        let due: Vec<_> =
            self.by_id.iter().filter(|(_, it)| is_due(it)).map(|(id, it)| (id.clone(), it.clone())).collect();
        for (id, transaction) in due {
            let _ = match transaction.phase {
                Phase::Ending { commit } => {
                    self.store(shard_ctx, &id, Transaction { phase: Phase::Ended { commit }, ..transaction })
                }
                _ => self.abort_and_fence(shard_ctx, &id, -1),
            };
        }
    }

    fn deadline(&self) -> Option<Time> {
        Some(self.timeout_check.due())
    }
}
