//! The `log` workload: producers with mixed acks and consumers, all on the same partitions.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use highwater_history::{Acks, ClientId, Event, Outcome, Partition, Value};
use highwater_interfaces::{
    ClientSettings, Consumed, Consumer, ConsumerReport, Pace, Producer, ProducerReport, World,
};

use crate::{client_settings, payload};

/// A producer sends this many records to a partition before it moves on, so that batches hold several.
const RECORDS_IN_A_ROW: u64 = 4;
/// Records go out in bursts, about one row for each producer, within these bounds on the time between them.
const SHORTEST_TICK: Duration = Duration::from_millis(5);
const LONGEST_TICK: Duration = Duration::from_millis(50);
/// At `--rate max`, how many records may await their delivery reports.
const WINDOW: usize = 20_000;
const MAX_POLL_RECORDS: usize = 1_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// Over all producers.
    PerSecond(u32),
    Max,
}

#[derive(Clone, Debug)]
pub struct LogPlan {
    pub topic: String,
    pub partitions: u32,
    /// One producer for each.
    pub acks: Vec<Acks>,
    pub consumers: u32,
    pub rate: Rate,
    pub client_config: ClientSettings,
}

impl LogPlan {
    pub fn producer_settings(&self, pace: Pace) -> impl Iterator<Item = ClientSettings> {
        self.acks.iter().enumerate().map(move |(index, acks)| {
            client_settings::producer(pace, format!("highwater-producer-{index}"), *acks, &self.client_config)
        })
    }

    pub fn consumer_settings(&self, pace: Pace) -> impl Iterator<Item = ClientSettings> {
        (0..self.consumers).map(move |index| {
            client_settings::consumer(pace, format!("highwater-consumer-{index}"), &self.client_config)
        })
    }
}

pub struct LogWorkload<'a> {
    world: &'a World,
    plan: &'a LogPlan,
    producers: Vec<Box<dyn Producer>>,
    next_value: Cell<Value>,
}

impl<'a> LogWorkload<'a> {
    /// Makes the clients. The futures record what they report; dropping those closes the consumers.
    pub fn start(world: &'a World, plan: &'a LogPlan) -> Result<(Self, Vec<LocalBoxFuture<'a, ()>>)> {
        let pace = world.cluster.pace();
        let mut recorders = Vec::new();
        let mut producers = Vec::new();
        for (client, (acks, settings)) in (0..).zip(plan.acks.iter().zip(plan.producer_settings(pace))) {
            let (producer, reports) = world.clients.producer(&plan.topic, &settings)?;
            let idempotent = client_settings::is_idempotent(&settings);
            let request_timeout_ms =
                settings.get("request.timeout.ms").and_then(|millis| millis.parse().ok());
            world.journal.record(Event::Producer { client, acks: *acks, idempotent, request_timeout_ms });
            producers.push(producer);
            recorders.push(record_deliveries(world, client, *acks, reports).boxed_local());
        }
        for (client, settings) in (producers.len() as ClientId..).zip(plan.consumer_settings(pace)) {
            let consumer = world.clients.consumer(&plan.topic, plan.partitions, &settings)?;
            world.journal.record(Event::Consumer { client });
            recorders.push(record_polls(world, &plan.topic, client, consumer).boxed_local());
        }
        Ok((Self { world, plan, producers, next_value: Cell::new(0) }, recorders))
    }

    /// Sends records at the plan's rate until dropped.
    pub async fn produce(&self) {
        let clock = &self.world.clock;
        let (started, first_value) = (clock.now(), self.next_value.get());
        loop {
            let (due, tick) = match self.plan.rate {
                Rate::Max => {
                    (WINDOW.saturating_sub(self.world.journal.view().in_flight()) as u64, SHORTEST_TICK)
                }
                Rate::PerSecond(rate) => {
                    let so_far = (clock.now() - started).as_nanos() * u128::from(rate) / 1_000_000_000 + 1;
                    let due = (first_value + so_far as u64).saturating_sub(self.next_value.get());
                    let tick = Duration::from_secs(self.records_per_partition_turn()) / rate;
                    (due.min(WINDOW as u64), tick.clamp(SHORTEST_TICK, LONGEST_TICK))
                }
            };
            self.send(due);
            clock.sleep(tick).await;
        }
    }

    /// Waits, though not for long, until every client has got a record through on every partition.
    pub async fn warm_up(&self) {
        self.world
            .until(self.world.cluster.pace().session_timeout * 5, |view| view.clients_passed(None))
            .await;
    }

    /// Waits for the delivery reports that are still due, and then for the consumers to reach the end. Neither
    /// has to happen: a record without a report has an unknown outcome.
    pub async fn drain(&self) {
        let pace = self.world.cluster.pace();
        self.world.until(client_settings::delivery_timeout(pace), |view| view.in_flight() == 0).await;
        let since = self.world.journal.stamp();
        let caught_up = self.world.until(pace.session_timeout * 2, |view| {
            view.partitions.iter().all(|(partition, known)| {
                let Some(end) = known.high_watermark_since(since) else { return false };
                let mut consumers = view.clients.values().filter(|client| client.acks.is_none());
                consumers.all(|consumer| consumer.positions.get(partition).copied().unwrap_or(0) >= end)
            })
        });
        caught_up.await;
    }

    /// Sends one more record on each partition and waits until the consumers have it. Whatever was acknowledged
    /// earlier is then readable too, which is the only way to know that where log ends cannot be probed.
    pub async fn write_and_read_back(&self) -> bool {
        let pace = self.world.cluster.pace();
        let before = self.world.journal.view().last_value;
        let deadline = self.world.clock.now() + pace.patience;
        while self.world.clock.now() < deadline {
            self.send(self.records_per_partition_turn() * u64::from(self.plan.partitions));
            if self.world.until(pace.session_timeout * 2, |view| view.clients_passed(before)).await {
                return true;
            }
        }
        false
    }

    fn records_per_partition_turn(&self) -> u64 {
        self.producers.len() as u64 * RECORDS_IN_A_ROW
    }

    /// Takes the producers, and more slowly the partitions, in turn.
    fn send(&self, count: u64) {
        let mut bytes = Vec::new();
        let producers = self.producers.len() as u64;
        for _ in 0..count {
            let value = self.next_value.replace(self.next_value.get() + 1);
            let client = (value % producers) as ClientId;
            let partition =
                (value / self.records_per_partition_turn() % u64::from(self.plan.partitions)) as Partition;
            payload::encode(&mut bytes, &self.plan.topic, partition, value);
            self.world.journal.record(Event::Send { client, partition, value });
            if let Err(error) = self.producers[client as usize].send(partition, value, &bytes) {
                let (outcome, error) = (Outcome::Failed, Some(error));
                self.world.journal.record(Event::Sent { value, outcome, offset: None, broker: None, error });
            }
        }
    }
}

async fn record_deliveries(
    world: &World,
    client: ClientId,
    acks: Acks,
    mut reports: impl Stream<Item = ProducerReport> + Unpin,
) {
    while let Some(report) = reports.next().await {
        world.journal.record(match report {
            ProducerReport::Error(error) => Event::ClientError { client, error },
            ProducerReport::Delivery(delivery) => {
                // librdkafka reports only the last attempt's error, so an earlier attempt may have been written.
                let acknowledged = delivery.error.is_none() && acks != Acks::None;
                Event::Sent {
                    value: delivery.value,
                    outcome: if acknowledged { Outcome::Ok } else { Outcome::Unknown },
                    offset: delivery.offset.filter(|_| acknowledged),
                    broker: delivery.broker.filter(|_| acknowledged),
                    error: delivery.error,
                }
            }
        });
    }
}

async fn record_polls(world: &World, topic: &str, client: ClientId, consumer: Consumer) {
    let Consumer { reports, handle: _open } = consumer;
    let mut polls = reports.ready_chunks(MAX_POLL_RECORDS);
    while let Some(reports) = polls.next().await {
        let mut pending = None;
        for report in reports {
            let event = match report {
                ConsumerReport::Record(record) => consumed(topic, client, record),
                ConsumerReport::Error(error) => Event::ClientError { client, error },
                ConsumerReport::Corrupt { partition: Some(partition), problem } => {
                    Event::Corrupt { partition, offset: None, broker: None, problem }
                }
                // The final read meets the same batch, and knows its partition.
                ConsumerReport::Corrupt { partition: None, problem } => {
                    Event::ClientError { client, error: problem }
                }
            };
            if !extend_poll(pending.as_mut(), &event)
                && let Some(finished) = pending.replace(event)
            {
                world.journal.record(finished);
            }
        }
        pending.into_iter().for_each(|event| world.journal.record(event));
    }
}

fn consumed(topic: &str, client: ClientId, record: Consumed) -> Event {
    let Consumed { partition, offset, broker, epoch, payload } = record;
    match payload::decode(&payload, topic) {
        Ok(value) => Event::Poll { client, partition, broker, epoch, records: vec![(offset, value)] },
        Err(problem) => Event::Corrupt { partition, offset: Some(offset), broker, problem },
    }
}

/// Adds the records of `next` to `pending` if both are polls from the same source.
fn extend_poll(pending: Option<&mut Event>, next: &Event) -> bool {
    match (pending, next) {
        (
            Some(Event::Poll { partition, broker, epoch, records, .. }),
            Event::Poll {
                partition: next_partition,
                broker: next_broker,
                epoch: next_epoch,
                records: more,
                ..
            },
        ) if (*partition, *broker, *epoch) == (*next_partition, *next_broker, *next_epoch) => {
            records.extend(more);
            true
        }
        _ => false,
    }
}
