//! Finds out whether a partition takes writes, when a step asks. A client library cannot tell: it hides a refusal
//! behind retries, and may itself be stuck on a former leader.

use std::time::Duration;

use highwater_history::{Acks, ClientId, Event, NodeId, Offset, Outcome, Partition};
use highwater_wire::ResponseError;
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use highwater_wire::protocol::messages::{ProduceRequest, ProduceResponse};

use crate::crew::Crew;
use crate::payload;

/// Lets the workload's own producers get records in between.
const PAUSE: Duration = Duration::from_millis(10);
const NO_TIMESTAMP: i64 = -1;

enum Trouble {
    TooFewReplicas,
    /// It may pass, so it says nothing about the partition.
    Other(String),
}

pub async fn obey_orders(crew: &Crew<'_>) {
    let journal = &crew.world.journal;
    loop {
        journal.until(|view| view.writes_ordered.is_some()).await;
        let Some(order @ (_, partition, count)) = journal.view().writes_ordered else { continue };
        // A step that timed out may have been followed by another.
        let is_current = || journal.view().writes_ordered == Some(order) && !crew.is_winding_down.get();
        let refusal = write(crew, partition, count, &is_current).await;
        if is_current() {
            crew.record(Event::WritesTried { partition, refusal: refusal.map(str::to_owned) });
        } else if crew.is_winding_down.get() {
            return;
        }
    }
}

/// Returns why the partition takes no writes, if so.
async fn write(
    crew: &Crew<'_>,
    partition: Partition,
    mut count: u64,
    go_on: &dyn Fn() -> bool,
) -> Option<&'static str> {
    let acks = crew.plan.acks.iter().copied().max().filter(|acks| *acks == Acks::All).unwrap_or(Acks::Leader);
    let (mut client, mut refusal) = (None, None);
    while count > 0 && refusal.is_none() && go_on() {
        let Some(leader) = crew.world.journal.view().state(partition).and_then(|state| state.leader) else {
            refusal = Some("no leader");
            break;
        };
        let writer = *client.get_or_insert_with(|| {
            let client = crew.new_client();
            crew.record(Event::Producer { client, acks, idempotent: false, request_timeout_ms: None });
            client
        });
        match write_one(crew, writer, acks, partition, leader).await {
            Ok(()) => count -= 1,
            Err(trouble) => {
                refusal = matches!(trouble, Trouble::TooFewReplicas).then_some("too few in-sync replicas");
                // The record may still arrive, after later ones. Only a new client owes it no order.
                crew.record(Event::Closed { client: writer, crashed: false });
                client = None;
            }
        }
        crew.world.clock.sleep(PAUSE).await;
    }
    client.into_iter().for_each(|client| crew.record(Event::Closed { client, crashed: false }));
    refusal
}

async fn write_one(
    crew: &Crew<'_>,
    client: ClientId,
    acks: Acks,
    partition: Partition,
    leader: NodeId,
) -> Result<(), Trouble> {
    let (value, mut bytes) = (crew.new_value(), Vec::new());
    payload::encode(&mut bytes, crew.label(), partition, value, crew.plan.record_size as usize);
    crew.record(Event::send(client, partition, value));
    let answer = produce(crew, acks, partition, leader, &bytes).await;
    crew.record(match &answer {
        Ok(offset) => Event::Sent {
            value,
            outcome: Outcome::Ok,
            offset: Some(*offset),
            broker: Some(leader),
            error: None,
        },
        Err(trouble) => {
            let error = if let Trouble::Other(error) = trouble { error } else { "NotEnoughReplicas" };
            Event::Sent {
                value,
                outcome: Outcome::Unknown,
                offset: None,
                broker: None,
                error: Some(error.to_owned()),
            }
        }
    });
    answer.map(drop)
}

async fn produce(
    crew: &Crew<'_>,
    acks: Acks,
    partition: Partition,
    leader: NodeId,
    value: &[u8],
) -> Result<Offset, Trouble> {
    let mut batch = BatchBuilder::new(NO_TIMESTAMP);
    batch.push(None, Some(value));
    let (topic, index) = crew.topics.locate(partition);
    let data =
        PartitionProduceData::default().with_index(index).with_records(Some(batch.finish().into_bytes()));
    let limit = crew.pace.replica_lag * 2;
    let request = ProduceRequest::default()
        .with_acks(if acks == Acks::All { -1 } else { 1 })
        .with_timeout_ms(limit.as_millis() as i32)
        .with_topic_data(vec![
            TopicProduceData::default().with_name(topic.clone()).with_partition_data(vec![data]),
        ]);
    let response: Result<ProduceResponse, _> =
        crew.world.wire.ask(leader, 7, request, limit + crew.pace.session_timeout).await;
    let response = response.map_err(|error| Trouble::Other(error.to_string()))?;
    let answer = response.responses.iter().flat_map(|topic| &topic.partition_responses).next();
    let answer = answer.ok_or(Trouble::Other("an answer without the partition".to_owned()))?;
    match ResponseError::try_from_code(answer.error_code) {
        None => Ok(answer.base_offset),
        Some(ResponseError::NotEnoughReplicas | ResponseError::NotEnoughReplicasAfterAppend) => {
            Err(Trouble::TooFewReplicas)
        }
        Some(error) => Err(Trouble::Other(format!("{error:?}"))),
    }
}
