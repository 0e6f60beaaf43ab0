//! A write without a client library, and so without its retries.

use highwater_history::{Acks, ClientId, Event, NodeId, Offset, Outcome, Partition, Value};
use highwater_wire::ResponseError;
use highwater_wire::batch::BatchBuilder;
use highwater_wire::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use highwater_wire::protocol::messages::{ProduceRequest, ProduceResponse};

use crate::client_settings::request_timeout;
use crate::crew::Crew;

pub enum Trouble {
    TooFewReplicas,
    /// It may pass, so it says nothing about the partition.
    Other(String),
}

/// Declares a client for such writes. Close it after any [`Trouble`]: that write may still arrive, after later ones,
/// and only a new client owes it no order.
pub fn open_writer(crew: &Crew, acks: Acks) -> ClientId {
    let client = crew.new_client();
    crew.record(Event::producer(client, acks, false));
    client
}

pub fn sent_event(value: Value, leader: NodeId, answer: Result<Offset, &Trouble>) -> Event {
    let (outcome, error) = match answer {
        Ok(_) => (Outcome::Ok, None),
        Err(Trouble::TooFewReplicas) => (Outcome::Unknown, Some("NotEnoughReplicas".to_owned())),
        Err(Trouble::Other(error)) => (Outcome::Unknown, Some(error.clone())),
    };
    Event::Sent { value, outcome, offset: answer.ok(), broker: answer.ok().map(|_| leader), error }
}

/// One request, never sent again. Returns the batch's first offset.
pub async fn produce(
    crew: &Crew<'_>,
    acks: Acks,
    (partition, leader): (Partition, NodeId),
    batch: BatchBuilder,
) -> Result<Offset, Trouble> {
    let (topic, index) = crew.topics.locate(partition);
    let data =
        PartitionProduceData::default().with_index(index).with_records(Some(batch.finish().into_bytes()));
    let limit = request_timeout(crew.pace);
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
