//! Asks brokers for their high watermarks, log ends and log starts. A request that fails is ignored.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::future::{Either, LocalBoxFuture, select, select_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use highwater_admin::{
    Error,
    OffsetQuery::{self, HighWatermark, LogStart, ReplicaLogEnd},
};
use highwater_history::{Event, NodeId, Position, Stamp};
use highwater_interfaces::{View, WireError, World};

use super::{Probes, interval};
use crate::requests::list_offsets;

/// Asks about every partition: a deposed leader's answers matter most.
pub async fn watch(world: &World, node: NodeId, query: OffsetQuery) {
    loop {
        let asked = world.journal.stamp();
        record(world, node, query, asked, ask(world, node, query).await.unwrap_or_default());
        world.clock.sleep(interval(world) * if query == LogStart { 3 } else { 1 }).await;
    }
}

/// An external cluster may have many brokers, and may move replicas to new ones. Each is watched while it holds any.
pub async fn watch_replicas(probes: &Probes<'_>, queries: Vec<OffsetQuery>) {
    let world = probes.world;
    let (mut watched, mut watchers) = (BTreeSet::new(), FuturesUnordered::<LocalBoxFuture<NodeId>>::new());
    // An empty set of futures would end at once, so this one is always pending.
    watchers.push(futures::future::pending().boxed_local());
    loop {
        let newcomer = |view: &View| {
            view.states().flat_map(|state| &state.replicas).copied().find(|node| !watched.contains(node))
        };
        let next =
            match select(pin!(world.journal.until(|view| newcomer(view).is_some())), watchers.next()).await {
                Either::Left(_) => newcomer(&world.journal.view()).map(Ok),
                Either::Right((retired, _)) => retired.map(Err),
            };
        match next {
            Some(Ok(node)) => {
                watched.insert(node);
                watchers.push(watch_until_retired(probes, node, &queries).boxed_local());
            }
            Some(Err(retired)) => drop(watched.remove(&retired)),
            None => {}
        }
    }
}

async fn watch_until_retired(probes: &Probes<'_>, node: NodeId, queries: &[OffsetQuery]) -> NodeId {
    let others = queries.iter().filter(|query| **query != HighWatermark);
    let others = others.map(|query| watch(probes.world, node, *query).boxed_local());
    select_all(others.chain([watch_external_broker(probes, node).boxed_local()])).await;
    node
}

/// Others may restart an external broker, so its outages are recorded. It is asked right after it has served a
/// consumer, because without faults a read can be ahead of the high watermark only for that moment.
async fn watch_external_broker(probes: &Probes<'_>, node: NodeId) {
    let world = probes.world;
    let is_silent = || world.journal.view().unreachable.contains(&node);
    let mut last_answered = probes.polled.borrow().since();
    while is_silent() || world.journal.view().holds_replica(node) {
        let asked = world.journal.stamp();
        match ask(world, node, HighWatermark).await {
            Ok(answers) => {
                if is_silent() {
                    world.journal.record(Event::Reachable { node });
                }
                last_answered = asked;
                record(world, node, HighWatermark, asked, answers);
            }
            // A quota is no outage.
            Err(Error::Wire(WireError::Throttled(_))) => {}
            Err(error) if !is_silent() => {
                // It may have been retired as soon as its last replica had moved, and that is no outage.
                probes.poll_others(node).await;
                if world.journal.view().holds_replica(node) {
                    world.journal.record(Event::Unreachable {
                        node,
                        since: last_answered,
                        error: error.to_string(),
                    });
                }
            }
            Err(_) => {}
        }
        world.clock.sleep(interval(world) / 4).await;
        let since = world.journal.stamp();
        world
            .until(interval(world), |view| view.last_served.is_some_and(|(at, by)| at > since && by == node))
            .await;
    }
}

async fn ask(world: &World, node: NodeId, query: OffsetQuery) -> Result<Vec<Position>, Error> {
    let partitions = {
        let view = world.journal.view();
        Vec::from_iter(view.partitions.keys().copied().filter(|it| view.can_ask_about(*it)))
    };
    list_offsets(world, node, partitions.into_iter(), query).await
}

fn record(world: &World, node: NodeId, query: OffsetQuery, asked: Stamp, answers: Vec<Position>) {
    match query {
        _ if answers.is_empty() => {}
        LogStart => world.journal.record(Event::LogStarts { node, asked, starts: answers }),
        ReplicaLogEnd => world.journal.record(Event::LogEnds { node, asked, ends: answers }),
        _ => world.journal.record(Event::HighWatermarks { node, asked, marks: answers }),
    }
}
