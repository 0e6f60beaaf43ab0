//! The producers that write steadily, outside any transaction.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::select;
use highwater_history::{Acks, ClientId, Event, Extra, Outcome};
use highwater_interfaces::{ClientSettings, Producer, ProducerReport, Topics};

use crate::context::WorkloadContext;
use crate::{Rate, client_settings};

/// A producer sends this many records to a partition before it moves on, so that batches hold several.
const RECORDS_IN_A_ROW: u64 = 4;
/// Records go out in bursts, about one row for each producer, within these bounds on the time between them.
const SHORTEST_TICK: Duration = Duration::from_millis(5);
const LONGEST_TICK: Duration = Duration::from_millis(50);
/// At `--rate max`, how many records may await their delivery reports, and how often that is looked at.
const WINDOW: usize = 50_000;
const TICK_AT_MAX: Duration = Duration::from_millis(1);

type Slot = RefCell<Option<(ClientId, Box<dyn Producer>)>>;

pub struct Writers {
    slots: Vec<Slot>,
    topics: Topics,
    turn: Cell<u64>,
}

impl Writers {
    pub fn new(count: usize, topics: Topics) -> Self {
        Self { slots: (0..count).map(|_| Slot::default()).collect(), topics, turn: Cell::new(0) }
    }

    pub fn count(&self) -> usize {
        self.slots.len()
    }

    /// Keeps a producer in this slot, and replaces one that crashes or fails for good.
    pub async fn run_slot(&self, ctx: &WorkloadContext<'_>, slot: usize) -> Result<()> {
        loop {
            let (client, acks) = (ctx.new_client(), ctx.plan.acks[slot]);
            let settings = client_settings::producer(ctx.plan, ctx.timeouts, client, slot);
            let (producer, mut reports) = open_producer(ctx, client, &ctx.topics, acks, &settings)?;
            self.slots[slot].replace(Some((client, producer)));
            let mut crash = ctx.crash_signal();
            let note_failure = || {
                if client_settings::gives_up(ctx.plan, slot) {
                    ctx.did(Extra::GivingUp);
                }
            };
            let recording = pin!(record_deliveries(ctx, client, acks, &mut reports, &note_failure));
            let crashed = matches!(select(crash.next(), recording).await, futures::future::Either::Left(_));
            ctx.record(Event::Closed { client, crashed });
        }
    }

    /// Sends records at the plan's rate until the workload winds down.
    pub async fn send_at_rate(&self, ctx: &WorkloadContext<'_>) {
        let clock = &ctx.world.clock;
        let started = clock.now();
        while !ctx.is_winding_down.get() && self.count() > 0 {
            let (due, tick) = match ctx.plan.rate {
                Rate::Max => {
                    (WINDOW.saturating_sub(ctx.world.journal.view().in_flight()) as u64, TICK_AT_MAX)
                }
                Rate::PerSecond(rate) => {
                    let so_far = (clock.now() - started).as_nanos() * u128::from(rate) / 1_000_000_000 + 1;
                    let due = (so_far as u64).saturating_sub(self.turn.get());
                    let tick = Duration::from_secs(self.records_per_partition_turn()) / rate;
                    (due.min(WINDOW as u64), tick.clamp(SHORTEST_TICK, LONGEST_TICK))
                }
            };
            self.send(ctx, due);
            clock.sleep(tick).await;
        }
    }

    /// One record from each producer to each partition, and a few more.
    pub fn send_everywhere(&self, ctx: &WorkloadContext) {
        self.send(ctx, self.records_per_partition_turn() * ctx.partitions().len() as u64);
    }

    fn records_per_partition_turn(&self) -> u64 {
        self.count() as u64 * RECORDS_IN_A_ROW
    }

    /// Takes the producers, and more slowly the partitions, in turn.
    fn send(&self, ctx: &WorkloadContext, count: u64) {
        let partitions = ctx.world.journal.view().in_use_of(&self.topics);
        for _ in 0..count {
            let turn = self.turn.replace(self.turn.get() + 1);
            let place = turn / self.records_per_partition_turn() % partitions.len() as u64;
            if let Some((client, producer)) = &*self.slots[(turn % self.count() as u64) as usize].borrow() {
                ctx.send(*client, &**producer, partitions[place as usize], None);
            }
        }
    }
}

pub fn open_producer(
    ctx: &WorkloadContext,
    client: ClientId,
    topics: &Topics,
    acks: Acks,
    settings: &ClientSettings,
) -> Result<(Box<dyn Producer>, UnboundedReceiver<ProducerReport>)> {
    let opened = ctx.world.clients.producer(topics, settings)?;
    let idempotent = client_settings::is_idempotent(settings) || settings.contains_key("transactional.id");
    let request_timeout_ms = settings.get("request.timeout.ms").and_then(|millis| millis.parse().ok());
    let max_in_flight =
        settings.get("max.in.flight.requests.per.connection").and_then(|count| count.parse().ok());
    let newest_first =
        settings.get("queuing.strategy").is_some_and(|order| order.eq_ignore_ascii_case("lifo"));
    ctx.record(Event::Producer { client, acks, idempotent, request_timeout_ms, max_in_flight, newest_first });
    Ok(opened)
}

/// Returns once the producer has failed for good.
pub async fn record_deliveries(
    ctx: &WorkloadContext<'_>,
    client: ClientId,
    acks: Acks,
    reports: &mut UnboundedReceiver<ProducerReport>,
    on_failed_record: &dyn Fn(),
) {
    while let Some(report) = reports.next().await {
        ctx.record(match report {
            ProducerReport::Error(error) => Event::ClientError { client, error },
            ProducerReport::Fatal(error) => return ctx.record(Event::ClientError { client, error }),
            ProducerReport::Settings(_) => continue,
            ProducerReport::Delivery(delivery) => {
                // A client reports only the last attempt's error, so an earlier attempt may have been written.
                let acknowledged = delivery.error.is_none() && acks != Acks::None;
                delivery.error.iter().for_each(|_| on_failed_record());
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
