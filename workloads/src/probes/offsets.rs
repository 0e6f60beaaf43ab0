//! Asks brokers for their high watermarks, log ends and log starts. No answer proves nothing.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::future::{Either, LocalBoxFuture, select, select_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use highwater_history::{Event, NodeId, Position, Stamp};
use highwater_interfaces::{View, WireError, World};

use super::{Probes, interval};
use crate::requests::{Asker, End, list_offsets};

pub type Question = (Asker, End);

pub const HIGH_WATERMARK: Question = (Asker::Consumer, End::Latest);
pub const LOG_END: Question = (Asker::Debugger, End::Latest);
pub const LOG_START: Question = (Asker::Consumer, End::Earliest);

/// Asks about every partition: a deposed leader's answers matter most.
pub async fn watch(world: &World, node: NodeId, question: Question) {
    loop {
        let asked = world.journal.stamp();
        record(world, node, question, asked, ask(world, node, question).await.unwrap_or_default());
        world.clock.sleep(interval(world) * if question == LOG_START { 3 } else { 1 }).await;
    }
}

/// An external cluster may have many brokers, and may move replicas to new ones. Each is watched while it holds any.
pub async fn watch_replicas(probes: &Probes<'_>, questions: Vec<Question>) {
    let world = probes.world;
    let (mut watched, mut watchers) = (BTreeSet::new(), FuturesUnordered::<LocalBoxFuture<NodeId>>::new());
    // Without one that is always there, an empty set would end at once.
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
                watchers.push(watch_until_retired(probes, node, &questions).boxed_local());
            }
            Some(Err(retired)) => drop(watched.remove(&retired)),
            None => {}
        }
    }
}

async fn watch_until_retired(probes: &Probes<'_>, node: NodeId, questions: &[Question]) -> NodeId {
    let others = questions.iter().filter(|question| **question != HIGH_WATERMARK);
    let others = others.map(|question| watch(probes.world, node, *question).boxed_local());
    select_all(others.chain([watch_stranger(probes, node).boxed_local()])).await;
    node
}

/// A broker that others may restart, and that no fault may be holding back. So its silences are recorded, and it is
/// asked right after it has served a consumer: only for that moment can a healthy cluster's watermark lag behind.
async fn watch_stranger(probes: &Probes<'_>, node: NodeId) {
    let world = probes.world;
    let is_silent = || world.journal.view().unreachable.contains(&node);
    let mut last_answered = probes.last_polled();
    while is_silent() || world.journal.view().holds_replica(node) {
        let asked = world.journal.stamp();
        match ask(world, node, HIGH_WATERMARK).await {
            Ok(answers) => {
                if is_silent() {
                    world.journal.record(Event::Reachable { node });
                }
                last_answered = asked;
                record(world, node, HIGH_WATERMARK, asked, answers);
            }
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

async fn ask(world: &World, node: NodeId, question: Question) -> Result<Vec<Position>, WireError> {
    let partitions = world.journal.view().topics.partitions();
    list_offsets(world, node, partitions, question).await
}

fn record(world: &World, node: NodeId, question: Question, asked: Stamp, answers: Vec<Position>) {
    match question {
        _ if answers.is_empty() => {}
        LOG_START => world.journal.record(Event::LogStarts { node, asked, starts: answers }),
        LOG_END => world.journal.record(Event::LogEnds { node, asked, ends: answers }),
        _ => world.journal.record(Event::HighWatermarks { node, asked, marks: answers }),
    }
}
