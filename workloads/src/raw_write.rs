//! Writes without a client library, and so without its retries.

use highwater_admin::{AdminClient, Error, TxnIdentity};
use highwater_history::{Acks, ClientId, Coordinated, Event, NodeId, Offset, Outcome, Partition, Value};
use highwater_interfaces::World;
use highwater_wire::ResponseError::{
    InvalidTimestamp, MessageTooLarge, NotEnoughReplicas, NotEnoughReplicasAfterAppend, RecordListTooLarge,
};
use highwater_wire::batch::BatchBuilder;

use crate::client_settings::{request_timeout, transaction_timeout};
use crate::context::WorkloadContext;
use crate::requests::find_coordinator;

pub const NO_TIMESTAMP: i64 = -1;

/// The timestamp for a record that is sent now.
pub fn now_ms(world: &World) -> i64 {
    world.clock.wall_clock().as_millis() as i64
}

pub struct RawWriter<'a> {
    ctx: &'a WorkloadContext<'a>,
    partition: Partition,
    acks: Acks,
    is_on_the_side: bool,
    /// The producer that the history knows it as.
    client: Option<ClientId>,
    /// The values of the batch that is being built.
    pending: Vec<Value>,
}

impl<'a> RawWriter<'a> {
    pub fn new(ctx: &'a WorkloadContext<'a>, partition: Partition, acks: Acks) -> Self {
        Self { ctx, partition, acks, is_on_the_side: false, client: None, pending: Vec::new() }
    }

    /// For an extra. It writes under acks=all.
    pub fn on_the_side(ctx: &'a WorkloadContext<'a>, partition: Partition) -> Self {
        Self { is_on_the_side: true, ..Self::new(ctx, partition, Acks::All) }
    }

    /// Records the send of a new value, which the caller must put into the next batch.
    pub fn next_value(&mut self) -> Value {
        let client = *self.client.get_or_insert_with(|| {
            let client = self.ctx.new_client();
            if self.is_on_the_side {
                self.ctx.record(Event::SideClient { client });
            }
            self.ctx.record(Event::producer(client, self.acks, false));
            client
        });
        let value = self.ctx.new_value();
        self.ctx.record(Event::send(client, self.partition, value));
        self.pending.push(value);
        value
    }

    /// Sends the batch once, and records each value's outcome.
    pub async fn write(&mut self, leader: NodeId, batch: BatchBuilder) -> Result<(), Error> {
        let WorkloadContext { world, timeouts, topics, .. } = self.ctx;
        let ((topic, index), broker_wait) = (topics.locate(self.partition), request_timeout(*timeouts));
        let client = AdminClient::of(world, leader).with_timeout(broker_wait + timeouts.session_timeout);
        let answer = client.produce(topic, index, batch.finish().into_bytes(), self.acks, broker_wait).await;
        let error = answer.as_ref().err().map(|error| match error.code() {
            Some(NotEnoughReplicasAfterAppend) => format!("{NotEnoughReplicas:?}"),
            Some(code) => format!("{code:?}"),
            None => error.to_string(),
        });
        let outcome = match answer.as_ref().map_err(Error::code) {
            Ok(_) => Outcome::Ok,
            // A leader checks these before it appends.
            Err(Some(InvalidTimestamp | MessageTooLarge | RecordListTooLarge)) => Outcome::Failed,
            Err(_) => Outcome::Unknown,
        };
        for (place, value) in (0..).zip(self.pending.drain(..)) {
            let (offset, broker) = answer.as_ref().ok().map(|first| (first + place, leader)).unzip();
            self.ctx.record(Event::Sent { value, outcome, offset, broker, error: error.clone() });
        }
        // A failed write may still arrive after later ones, and the checker expects order within each client.
        answer.map(drop).inspect_err(|_| self.close())
    }

    pub fn close(&mut self) {
        if let Some(client) = self.client.take() {
            self.ctx.record(Event::Closed { client, crashed: false });
        }
    }
}

/// A transaction of one batch in one partition. It records nothing in the history.
pub struct RawTransaction<'a> {
    coordinator: AdminClient<'a>,
    producer: TxnIdentity<'a>,
    topic: &'a str,
    index: i32,
}

impl<'a> RawTransaction<'a> {
    pub async fn begin(world: &'a World, id: &'a str, topic: &'a str, index: i32) -> Result<Self, Error> {
        let coordinator = find_coordinator(world, Coordinated::Transactions, id).await?;
        let producer = coordinator.init_producer(id, transaction_timeout(world.cluster.timeouts())).await?;
        coordinator.add_to_transaction(producer, topic, index).await?;
        Ok(Self { coordinator, producer, topic, index })
    }

    pub async fn write(&self, leader: AdminClient<'_>, batch: BatchBuilder) -> Result<Offset, Error> {
        leader.produce_in_transaction(self.producer, self.topic, self.index, batch).await
    }

    pub async fn end(&self, commit: bool) -> Result<(), Error> {
        self.coordinator.end_transaction(self.producer, commit).await
    }
}
