//! A producer without idempotence: one batch for one partition in each request, and several in flight.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use futures::channel::mpsc::UnboundedSender;
use highwater_history::{NodeId, Offset, Partition, Value};
use highwater_interfaces::{Delivery, ProducerReport};
use highwater_wire::batch::{BatchBuilder, HEADER_BYTES};
use highwater_wire::protocol::messages::ProduceRequest;
use highwater_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use highwater_wire::{Response, ResponseError};

use super::settings::Settings;
use super::{Role, Session, blames_leader};
use crate::network::Network;
use crate::timeline::{NEVER, Nanos, WALL_CLOCK_START};

const VERSION: i16 = 7;
/// About what a record adds to a batch, besides its payload.
const RECORD_OVERHEAD: usize = 10;

pub struct Producing {
    queues: BTreeMap<Partition, Queue>,
    ledger: Ledger,
}

/// Counts records in, and reports each one out exactly once.
struct Ledger {
    reports: UnboundedSender<ProducerReport>,
    accepted: u64,
    reported: u64,
}

struct Record {
    /// Its place in the order of sending, which a retry goes back to.
    serial: u64,
    value: Value,
    payload: Box<[u8]>,
    queued_at: Nanos,
    retries: u32,
    retry_at: Nanos,
}

pub struct Batch {
    partition: Partition,
    records: Vec<Record>,
}

/// One partition's records that are not in flight, oldest first.
#[derive(Default)]
struct Queue {
    records: VecDeque<Record>,
    bytes: usize,
}

impl Record {
    fn size(&self) -> usize {
        self.payload.len() + RECORD_OVERHEAD
    }

    fn deadline(&self, settings: &Settings) -> Nanos {
        self.queued_at.saturating_add(settings.message_timeout)
    }
}

impl Queue {
    fn insert(&mut self, record: Record) {
        self.bytes += record.size();
        self.records.insert(self.records.partition_point(|queued| queued.serial < record.serial), record);
    }

    fn pop_if(&mut self, test: impl FnOnce(&Record) -> bool) -> Option<Record> {
        self.records.pop_front_if(|record| test(record)).inspect(|record| self.bytes -= record.size())
    }

    /// When the next batch may leave.
    fn ready_at(&self, settings: &Settings) -> Nanos {
        let Some(oldest) = self.records.front() else { return NEVER };
        let full = self.records.len() >= settings.batch_records || self.bytes >= settings.batch_bytes;
        oldest.retry_at.max(oldest.queued_at + if full { 0 } else { settings.linger })
    }

    fn take_batch(&mut self, now: Nanos, settings: &Settings) -> Vec<Record> {
        let limit = settings.batch_bytes.min(settings.max_message_bytes);
        let (mut records, mut bytes) = (Vec::new(), HEADER_BYTES);
        while records.len() < settings.batch_records
            && let Some(record) = self
                .pop_if(|next| records.is_empty() || (next.retry_at <= now && bytes + next.size() <= limit))
        {
            bytes += record.size();
            records.push(record);
        }
        records
    }
}

impl Ledger {
    fn report(
        &mut self,
        value: Value,
        offset: Option<Offset>,
        broker: Option<NodeId>,
        error: Option<String>,
    ) {
        self.reported += 1;
        self.tell(ProducerReport::Delivery(Delivery { value, offset, broker, error }));
    }

    fn fail(&mut self, record: &Record, broker: Option<NodeId>, error: &str) {
        self.report(record.value, None, broker, Some(error.to_owned()));
    }

    fn tell(&self, report: ProducerReport) {
        // The workload may have stopped listening.
        let _ = self.reports.unbounded_send(report);
    }
}

impl Producing {
    pub fn new(reports: UnboundedSender<ProducerReport>) -> Self {
        Self { queues: BTreeMap::new(), ledger: Ledger { reports, accepted: 0, reported: 0 } }
    }

    /// Returns when the producer has to look at its queues because of this record.
    pub fn enqueue(
        &mut self,
        session: &Session<Batch>,
        now: Nanos,
        partition: Partition,
        value: Value,
        payload: &[u8],
    ) -> Result<Nanos, String> {
        let (settings, serial) = (&session.settings, self.ledger.accepted);
        if session.metadata.rules_out(partition) {
            return Err("Local: Unknown partition".to_owned());
        }
        if payload.len() + RECORD_OVERHEAD > settings.max_message_bytes {
            return Err("Broker: Message size too large".to_owned());
        }
        if serial - self.ledger.reported >= settings.max_queued as u64 {
            return Err("Local: Queue full".to_owned());
        }
        self.ledger.accepted += 1;
        let queue = self.queues.entry(partition).or_default();
        let before = queue.ready_at(settings);
        queue.insert(Record {
            serial,
            value,
            payload: payload.into(),
            queued_at: now,
            retries: 0,
            retry_at: 0,
        });
        Ok(Some(queue.ready_at(settings)).filter(|at| *at < before).unwrap_or(NEVER))
    }

    /// Puts the records back in their old places. Only a `counted` retry uses up one of theirs.
    fn retry(
        &mut self,
        session: &mut Session<Batch>,
        batch: Batch,
        counted: bool,
        broker: Option<NodeId>,
        error: &str,
    ) {
        let queue = self.queues.entry(batch.partition).or_default();
        let retries = batch.records[0].retries + u32::from(counted);
        let retry_at = session.pacer.retry_time(retries, &session.settings);
        for record in batch.records {
            let retries = record.retries + u32::from(counted);
            if retries > session.settings.max_retries {
                self.ledger.fail(&record, broker, error);
            } else {
                queue.insert(Record { retries, retry_at, ..record });
            }
        }
    }

    fn refused(&mut self, session: &mut Session<Batch>, node: NodeId, batch: Batch, error: ResponseError) {
        use ResponseError::*;
        let text = format!("Broker: {error}");
        if blames_leader(error) {
            session.doubt_leaders();
            self.retry(session, batch, error == KafkaStorageError, Some(node), &text);
        } else if matches!(
            error,
            RequestTimedOut | NotEnoughReplicas | NotEnoughReplicasAfterAppend | CorruptMessage
        ) {
            self.retry(session, batch, true, Some(node), &text);
        } else {
            batch.records.iter().for_each(|record| self.ledger.fail(record, Some(node), &text));
        }
    }
}

impl Role for Producing {
    type Work = Batch;

    fn advance(&mut self, session: &mut Session<Batch>, network: &mut Network) {
        // Oldest first, so that one busy partition cannot take every free place on a shared connection.
        loop {
            let mut next: Option<(u64, Partition, NodeId)> = None;
            for (&partition, queue) in &mut self.queues {
                while let Some(record) =
                    queue.pop_if(|it| session.pacer.reached(it.deadline(&session.settings)))
                {
                    self.ledger.fail(&record, None, "Local: Message timed out");
                }
                if let Some(oldest) = queue.records.front()
                    && let Some(node) = session.metadata.leader(partition).node
                    && session.ready(node, network)
                    && session.pacer.reached(queue.ready_at(&session.settings))
                    && next.is_none_or(|(serial, ..)| oldest.serial < serial)
                {
                    next = Some((oldest.serial, partition, node));
                }
            }
            let Some((_, partition, node)) = next else { return };
            let records =
                self.queues.entry(partition).or_default().take_batch(session.pacer.now, &session.settings);
            let batch = Batch { partition, records };
            let request = request(session, &batch).into();
            if session.settings.acks == 0 {
                session.send(node, VERSION, request, None, network);
                batch
                    .records
                    .iter()
                    .for_each(|record| self.ledger.report(record.value, None, Some(node), None));
            } else {
                // As in librdkafka, socket.timeout.ms does not apply: the request lasts as long as its oldest record.
                let deadline = batch.records[0].deadline(&session.settings);
                session.send(node, VERSION, request, Some((deadline, batch)), network);
            }
        }
    }

    fn answered(&mut self, session: &mut Session<Batch>, node: NodeId, batch: Batch, response: Response) {
        let result = match &response {
            Response::Produce(body) => {
                body.responses.first().and_then(|topic| topic.partition_responses.first())
            }
            _ => None,
        };
        let Some(result) = result else {
            return batch
                .records
                .iter()
                .for_each(|it| self.ledger.fail(it, Some(node), "Local: Bad message format"));
        };
        if let Some(error) = ResponseError::try_from_code(result.error_code) {
            return self.refused(session, node, batch, error);
        }
        for (record, offset) in batch.records.iter().zip(result.base_offset..) {
            self.ledger.report(record.value, Some(offset), Some(node), None);
        }
    }

    fn unanswered(&mut self, session: &mut Session<Batch>, batch: Batch) {
        self.retry(session, batch, true, None, "Local: Broker transport failure");
    }

    fn report_trouble(&self, trouble: String) {
        self.ledger.tell(ProducerReport::Error(trouble));
    }

    fn close(&mut self) {
        for record in std::mem::take(&mut self.queues).into_values().flat_map(|queue| queue.records) {
            self.ledger.fail(&record, None, "Local: Purged in queue");
        }
    }
}

fn request(session: &Session<Batch>, batch: &Batch) -> ProduceRequest {
    let created = WALL_CLOCK_START + Duration::from_nanos(batch.records[0].queued_at);
    let mut builder = BatchBuilder::new(created.as_millis() as i64);
    batch.records.iter().for_each(|record| builder.push(None, Some(&record.payload)));
    let data = PartitionProduceData::default()
        .with_index(batch.partition)
        .with_records(Some(builder.finish().into_bytes()));
    let topic =
        TopicProduceData::default().with_name(session.metadata.topic.clone()).with_partition_data(vec![data]);
    ProduceRequest::default()
        .with_acks(session.settings.acks)
        .with_timeout_ms(session.settings.request_timeout_ms)
        .with_topic_data(vec![topic])
}
