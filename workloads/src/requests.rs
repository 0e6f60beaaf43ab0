//! The raw requests that probes and the final read make. None of them changes anything on a broker.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use highwater_history::{Epoch, NodeId, Offset, Partition, Position};
use highwater_interfaces::{WireError, World};
use highwater_wire::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use highwater_wire::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use highwater_wire::protocol::messages::{
    BrokerId, FetchRequest, FetchResponse, ListOffsetsRequest, ListOffsetsResponse, TopicName,
};
use highwater_wire::{ResponseError, StrBytes};

const FETCH_BYTES: i32 = 4 << 20;

/// Whom a request claims to come from. An id of 0 or more would impersonate a follower and move the watermark.
#[derive(Clone, Copy, PartialEq)]
pub enum Asker {
    /// Only the leader answers, and "latest" is the high watermark.
    Consumer = -1,
    /// Any replica answers, and "latest" is its own log end.
    Debugger = -2,
}

#[derive(Clone, Copy)]
pub enum End {
    Latest = -1,
    Earliest = -2,
}

pub fn topic_name(topic: &str) -> TopicName {
    TopicName(StrBytes::from_string(topic.to_owned()))
}

pub fn error_name(code: i16) -> String {
    ResponseError::try_from_code(code).map_or("no error".to_owned(), |error| format!("{error:?}"))
}

/// How long one request may take. A paused node holds up only its own probes.
pub fn timeout(world: &World) -> Duration {
    world.cluster.pace().session_timeout
}

/// The partitions for which the node gave an answer rather than an error.
pub async fn list_offsets(
    world: &World,
    node: NodeId,
    topic: &TopicName,
    partitions: impl Iterator<Item = Partition>,
    (asker, end): (Asker, End),
) -> Result<Vec<Position>, WireError> {
    let ask = |partition| {
        ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(end as i64)
    };
    let topic =
        ListOffsetsTopic::default().with_name(topic.clone()).with_partitions(partitions.map(ask).collect());
    let request =
        ListOffsetsRequest::default().with_replica_id(BrokerId(asker as i32)).with_topics(vec![topic]);
    let response: ListOffsetsResponse = world.wire.ask(node, 5, request, timeout(world)).await?;
    let answers = response.topics.iter().flat_map(|topic| &topic.partitions);
    Ok(answers
        .filter(|answer| answer.error_code == 0 && answer.offset >= 0)
        .map(|answer| Position {
            partition: answer.partition_index,
            offset: answer.offset,
            epoch: Some(answer.leader_epoch).filter(|epoch| *epoch >= 0),
        })
        .collect())
}

/// Batches from `offset` up to the node's own high watermark, provided that it is in `epoch`.
pub async fn fetch(
    world: &World,
    node: NodeId,
    topic: &TopicName,
    (partition, offset, epoch): (Partition, Offset, Option<Epoch>),
    asker: Asker,
) -> Result<Bytes> {
    let from = FetchPartition::default()
        .with_partition(partition)
        .with_fetch_offset(offset)
        .with_current_leader_epoch(epoch.unwrap_or(-1))
        .with_partition_max_bytes(FETCH_BYTES);
    let request = FetchRequest::default()
        .with_replica_id(BrokerId(asker as i32))
        .with_max_bytes(FETCH_BYTES)
        .with_topics(vec![FetchTopic::default().with_topic(topic.clone()).with_partitions(vec![from])]);
    let response: FetchResponse = world.wire.ask(node, 11, request, timeout(world) * 4).await?;
    let answer = response.responses.into_iter().flat_map(|topic| topic.partitions).next();
    let answer =
        answer.with_context(|| format!("Fetch answered with {}", error_name(response.error_code)))?;
    if answer.error_code != 0 {
        bail!("Fetch answered with {}", error_name(answer.error_code));
    }
    Ok(answer.records.unwrap_or_default())
}

/// Tries until it works or `limit` has passed, and then gives the last error.
pub async fn retry<T>(
    world: &World,
    limit: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = world.clock.now() + limit;
    loop {
        match attempt().await {
            Err(_) if world.clock.now() < deadline => world.clock.sleep(Duration::from_millis(20)).await,
            outcome => return outcome,
        }
    }
}
