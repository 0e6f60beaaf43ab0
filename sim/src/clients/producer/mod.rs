//! The sending half of a producer: one batch for one partition in each request, and several in flight.

mod queue;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::channel::mpsc::UnboundedSender;
use highwater_history::{NodeId, Offset, Partition, Value};
use highwater_interfaces::{Delivery, Outgoing, ProducerReport, TOMBSTONE_HEADER};
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::ProduceRequest;
use highwater_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use highwater_wire::{Response, ResponseError};

use self::queue::{Batch, Queue, RECORD_OVERHEAD, Record};
use super::{Role, Session, means_stale_leader};
use crate::network::Network;
use crate::timeline::{NEVER, Nanos, WALL_CLOCK_START};

const VERSION: i16 = 7;

pub struct Producing {
    /// The producer id and epoch, without which an idempotent producer sends nothing.
    pub identity: Option<(i64, i16)>,
    /// The partitions that are in its open transaction.
    pub admitted: BTreeSet<Partition>,
    /// Why it can send no more.
    pub failure: Option<String>,
    queues: BTreeMap<Partition, Queue>,
    reporter: DeliveryReporter,
}

/// Counts the accepted records, and reports the outcome of each exactly once.
struct DeliveryReporter {
    reports: UnboundedSender<ProducerReport>,
    accepted: u64,
    reported: u64,
}

impl DeliveryReporter {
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
        let reporter = DeliveryReporter { reports, accepted: 0, reported: 0 };
        Self { identity: None, admitted: BTreeSet::new(), failure: None, queues: BTreeMap::new(), reporter }
    }

    /// A failed record with a sequence number leaves a gap, so no later record can be accepted.
    pub fn give_up(&mut self, error: String) {
        self.close();
        if self.failure.replace(error.clone()).is_none() {
            self.reporter.tell(ProducerReport::Fatal(error));
        }
    }

    fn fail(&mut self, batch: &Batch, broker: Option<NodeId>, error: &str) {
        batch.records.iter().for_each(|record| self.reporter.fail(record, broker, error));
        if batch.sequence.is_some() {
            self.give_up(error.to_owned());
        }
    }

    /// Returns when the producer has to look at its queues because of this record.
    pub fn enqueue(
        &mut self,
        session: &Session<Batch>,
        now: Nanos,
        Outgoing { partition, value, key, payload, tombstone }: Outgoing,
    ) -> Result<Nanos, String> {
        if self.failure.is_some() {
            return Err("Local: Fatal error".to_owned());
        }
        let (settings, serial) = (&session.settings, self.reporter.accepted);
        if session.metadata.lacks_partition(partition) {
            return Err("Local: Unknown partition".to_owned());
        }
        if payload.len() + RECORD_OVERHEAD > settings.max_message_bytes {
            return Err("Broker: Message size too large".to_owned());
        }
        if serial - self.reporter.reported >= settings.max_queued as u64 {
            return Err("Local: Queue full".to_owned());
        }
        self.reporter.accepted += 1;
        let queue = self.queues.entry(partition).or_default();
        let before = queue.ready_at(settings);
        queue.insert(Record {
            serial,
            value,
            key: key.map(Into::into),
            payload: payload.into(),
            tombstone,
            queued_at: now,
            retries: 0,
            retry_at: 0,
        });
        Ok(Some(queue.ready_at(settings)).filter(|at| *at < before).unwrap_or(NEVER))
    }

    /// Puts the records back in the queue, in their original order. Only a `counted` retry counts against their limit.
    fn retry(
        &mut self,
        session: &mut Session<Batch>,
        mut batch: Batch,
        counted: bool,
        broker: Option<NodeId>,
        error: &str,
    ) {
        let queue = self.queues.entry(batch.partition).or_default();
        let retries = batch.records[0].retries + u32::from(counted);
        let retry_at = session.timers.retry_time(retries, &session.settings);
        if batch.sequence.is_some() {
            (batch.records[0].retries, batch.records[0].retry_at) = (retries, retry_at);
            let is_over = retries > session.settings.max_retries
                || retry_at >= batch.records[0].deadline(&session.settings);
            return if is_over || self.failure.is_some() {
                self.fail(&batch, broker, error)
            } else {
                queue.retry_whole(batch)
            };
        }
        for record in batch.records {
            let retries = record.retries + u32::from(counted);
            if retries > session.settings.max_retries {
                self.reporter.fail(&record, broker, error);
            } else {
                queue.insert(Record { retries, retry_at, ..record });
            }
        }
    }

    fn refused(&mut self, session: &mut Session<Batch>, node: NodeId, batch: Batch, error: ResponseError) {
        use ResponseError::*;
        let text = format!("Broker: {error}");
        if means_stale_leader(error) {
            session.refresh_leaders();
            self.retry(session, batch, error == KafkaStorageError, Some(node), &text);
        } else if matches!(
            error,
            RequestTimedOut | NotEnoughReplicas | NotEnoughReplicasAfterAppend | CorruptMessage
        ) {
            self.retry(session, batch, true, Some(node), &text);
        } else if error == OutOfOrderSequenceNumber
            && self.queues.entry(batch.partition).or_default().has_earlier(&batch)
        {
            self.retry(session, batch, false, Some(node), &text);
        } else {
            self.fail(&batch, Some(node), &text);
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
                    queue.pop_if(|it| session.timers.reached(it.deadline(&session.settings)))
                {
                    self.reporter.fail(&record, None, "Local: Message timed out");
                }
                let settings = &session.settings;
                let is_admitted = settings.transactional_id.is_none() || self.admitted.contains(&partition);
                if let Some(oldest) = queue.oldest()
                    && is_admitted
                    && (self.identity.is_some() || !settings.idempotent)
                    && let Some(node) = session.metadata.leader(partition).node
                    && queue.may_send_to(node)
                    && session.ready(node, network)
                    && session.timers.reached(queue.ready_at(&session.settings))
                    && next.is_none_or(|(serial, ..)| oldest.serial < serial)
                {
                    next = Some((oldest.serial, partition, node));
                }
            }
            let Some((_, partition, node)) = next else { return };
            let batch = self.queues.entry(partition).or_default().take_batch(
                partition,
                node,
                session.timers.now,
                &session.settings,
            );
            let request = request(session, &batch, self.identity).into();
            if session.settings.acks == 0 {
                session.send(node, VERSION, request, None, network);
                batch
                    .records
                    .iter()
                    .for_each(|record| self.reporter.report(record.value, None, Some(node), None));
            } else {
                // As in librdkafka, socket.timeout.ms does not apply: the request lasts as long as its oldest record.
                let deadline = batch.records[0].deadline(&session.settings);
                session.send(node, VERSION, request, Some((deadline, batch)), network);
            }
        }
    }

    fn answered(&mut self, session: &mut Session<Batch>, node: NodeId, batch: Batch, response: Response) {
        self.queues.entry(batch.partition).or_default().remove_in_flight(&batch);
        let result = match &response {
            Response::Produce(body) => {
                body.responses.first().and_then(|topic| topic.partition_responses.first())
            }
            _ => None,
        };
        let Some(result) = result else { return self.fail(&batch, Some(node), "Local: Bad message format") };
        if let Some(error) = ResponseError::try_from_code(result.error_code) {
            return self.refused(session, node, batch, error);
        }
        for (record, offset) in batch.records.iter().zip(result.base_offset..) {
            self.reporter.report(record.value, Some(offset), Some(node), None);
        }
    }

    fn unanswered(&mut self, session: &mut Session<Batch>, batch: Batch) {
        self.queues.entry(batch.partition).or_default().remove_in_flight(&batch);
        self.retry(session, batch, true, None, "Local: Broker transport failure");
    }

    fn report_error(&self, error: String) {
        self.reporter.tell(ProducerReport::Error(error));
    }

    fn close(&mut self) {
        for record in std::mem::take(&mut self.queues).into_values().flat_map(Queue::into_records) {
            self.reporter.fail(&record, None, "Local: Purged in queue");
        }
    }
}

fn request(session: &Session<Batch>, batch: &Batch, identity: Option<(i64, i16)>) -> ProduceRequest {
    let (settings, (topic, index)) = (&session.settings, session.metadata.topics.locate(batch.partition));
    // All records of a batch get one timestamp. It must be the newest, because retention uses that.
    let created = WALL_CLOCK_START + Duration::from_nanos(batch.records.last().map_or(0, |it| it.queued_at));
    let mut builder = BatchBuilder::new(created.as_millis() as i64);
    if let Some(((id, epoch), sequence)) = identity.zip(batch.sequence) {
        builder = builder.producer(id, epoch, sequence);
    }
    if settings.transactional_id.is_some() {
        builder = builder.transactional();
    }
    for Record { key, payload, tombstone, .. } in &batch.records {
        let header = tombstone.then_some([TOMBSTONE_HEADER.as_bytes(), payload]);
        builder.push_with_header(key.as_deref(), (!tombstone).then_some(payload), header);
    }
    let records = builder.finish_compressed(settings.codec).into_bytes();
    let data = PartitionProduceData::default().with_index(index).with_records(Some(records));
    let topic = TopicProduceData::default().with_name(topic.clone()).with_partition_data(vec![data]);
    ProduceRequest::default()
        .with_transactional_id(settings.transactional_id.clone().map(Into::into))
        .with_acks(session.settings.acks)
        .with_timeout_ms(session.settings.request_timeout_ms)
        .with_topic_data(vec![topic])
}
