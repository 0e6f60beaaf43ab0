//! Requests about the run's own partitions, and how long to keep trying them.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use highwater_admin::{AdminClient, Configs, Fetch, OffsetQuery, Result};
use highwater_history::{Coordinated, Epoch, Event, NodeId, Offset, Partition, Position};
use highwater_interfaces::World;
use highwater_wire::ResponseError::{CorruptMessage, UnknownServerError};

const SAMPLE_BYTES: i32 = 8 << 10;
const RETRY_BACKOFF: Duration = Duration::from_millis(20);

/// How long to try a request that the target may not support. An external cluster needs no time to start up.
pub fn trial_limit(world: &World) -> Duration {
    let timeouts = world.cluster.timeouts();
    if world.cluster.target().external { timeouts.session_timeout } else { timeouts.max_wait / 3 }
}

/// For requests that can take longer than a probe's.
pub fn slow_client(world: &World, node: NodeId) -> AdminClient<'_> {
    AdminClient::of(world, node).with_timeout(world.cluster.timeouts().session_timeout * 4)
}

/// Leaves out the partitions for which the node answered with an error.
pub async fn list_offsets(
    world: &World,
    node: NodeId,
    partitions: impl Iterator<Item = Partition>,
    query: OffsetQuery,
) -> Result<Vec<Position>> {
    let topics = world.journal.view().topics.clone();
    let answers = AdminClient::of(world, node).list_offsets(&topics, partitions, query).await?;
    let positions = answers.into_iter().filter_map(|answer| noting_errors(world, node, answer).ok());
    // A topic may have been deleted meanwhile.
    Ok(positions.filter(|it| world.journal.view().can_ask_about(it.partition)).collect())
}

/// The group's stable offset in each partition of the first topic, or that partition's error.
pub async fn committed_offsets(
    world: &World,
    coordinator: AdminClient<'_>,
    group: &str,
) -> Result<Vec<Result<(Partition, Offset)>>> {
    let topics = world.journal.view().topics.first_only();
    let (topic, partitions) = (&topics.names()[0], world.journal.view().in_use_of(&topics));
    let indexes = partitions.into_iter().map(|partition| topics.locate(partition).1).collect();
    let answers = coordinator.committed_offsets(group, topic, indexes).await?.into_iter();
    let numbered = |(index, offset)| Some((topics.number(topic, index)?, offset));
    Ok(answers.filter_map(|answer| answer.map(numbered).transpose()).collect())
}

/// Records an error code that a healthy cluster does not give.
pub fn noting_errors<T>(world: &World, node: NodeId, answer: Result<T>) -> Result<T> {
    answer.inspect_err(|error| {
        if let Some(UnknownServerError | CorruptMessage) = error.code() {
            world.journal.record(Event::ProbeError { node, error: error.to_string() });
        }
    })
}

/// A client for the coordinator of this group or transactional id.
pub async fn find_coordinator<'a>(world: &'a World, of: Coordinated, key: &str) -> Result<AdminClient<'a>> {
    let node = AdminClient::of(world, world.broker_in_turn(0)).find_coordinator(of, key).await?;
    Ok(AdminClient::of(world, node))
}

/// The settings that are known to be no secret.
pub fn harmless(configs: &Configs) -> BTreeMap<String, String> {
    configs.values().into_iter().filter(|(key, value)| highwater_secrets::is_harmless(key, value)).collect()
}

/// According to the history so far.
pub fn leader_of(world: &World, partition: Partition) -> Option<NodeId> {
    world.journal.view().state(partition)?.leader
}

/// The coordinator if the history shows it, or else every broker.
pub fn coordinator_candidates(world: &World, of: Coordinated) -> Vec<NodeId> {
    let sole = world.journal.view().sole_coordinator(of);
    sole.map_or_else(|| world.brokers(), Vec::from_iter)
}

/// Batches from `offset` up to the node's own high watermark, provided that it is in `epoch`.
pub async fn fetch(
    world: &World,
    node: NodeId,
    (partition, offset, epoch): (Partition, Offset, Option<Epoch>),
    as_debugger: bool,
) -> Result<Bytes> {
    let topics = world.journal.view().topics.clone();
    let (topic, index) = topics.locate(partition);
    let answer =
        slow_client(world, node).fetch(Fetch { epoch, as_debugger, ..Fetch::new(topic, index, offset) });
    Ok(noting_errors(world, node, answer.await)?.0)
}

/// A consumer's long poll of any replica, in any epoch. Also returns that replica's high watermark.
pub async fn await_records(
    world: &World,
    node: NodeId,
    partition: Partition,
    offset: Offset,
) -> Result<(Bytes, Offset)> {
    let (topics, max_wait) = (world.journal.view().topics.clone(), world.cluster.timeouts().session_timeout);
    let (topic, index) = topics.locate(partition);
    slow_client(world, node)
        .fetch(Fetch { max_bytes: SAMPLE_BYTES, max_wait, ..Fetch::new(topic, index, offset) })
        .await
}

/// Tries until it works or `limit` has passed, and then gives the last error.
pub async fn retry<T, E>(
    world: &World,
    limit: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T, E>,
) -> Result<T, E> {
    let deadline = world.clock.now() + limit;
    loop {
        match attempt().await {
            Err(_) if world.clock.now() < deadline => world.clock.sleep(RETRY_BACKOFF).await,
            outcome => return outcome,
        }
    }
}
