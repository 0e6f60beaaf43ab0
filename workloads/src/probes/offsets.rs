//! Asks brokers for their high watermarks, log ends and log starts. No answer proves nothing.

use std::collections::BTreeSet;
use std::pin::pin;

use futures::future::{LocalBoxFuture, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use highwater_history::{Event, NodeId, Position, Stamp};
use highwater_interfaces::{View, WireError, World};

use super::interval;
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

/// An external cluster may have many brokers, and may move replicas to new ones. Each is watched once it holds any.
pub async fn watch_replicas(world: &World, questions: Vec<Question>) {
    let (mut watched, mut watchers) = (BTreeSet::new(), FuturesUnordered::<LocalBoxFuture<()>>::new());
    // Without one that is always there, an empty set would end at once.
    watchers.push(futures::future::pending().boxed_local());
    loop {
        let newcomer = |view: &View| {
            let states = view.partitions.values().filter_map(|known| known.state.as_ref());
            states.flat_map(|state| &state.replicas).copied().find(|node| !watched.contains(node))
        };
        select(pin!(world.journal.until(|view| newcomer(view).is_some())), watchers.next()).await;
        let Some(node) = newcomer(&world.journal.view()) else { continue };
        watched.insert(node);
        watchers.extend(questions.iter().map(|question| match *question {
            HIGH_WATERMARK => watch_stranger(world, node).boxed_local(),
            other => watch(world, node, other).boxed_local(),
        }));
    }
}

/// A broker that others may restart, and that no fault may be holding back. So its silences are recorded, and it is
/// asked right after it has served a consumer: only for that moment can a healthy cluster's watermark lag behind.
async fn watch_stranger(world: &World, node: NodeId) {
    let (mut last_answered, mut is_silent) = (0, false);
    loop {
        let asked = world.journal.stamp();
        match ask(world, node, HIGH_WATERMARK).await {
            Ok(answers) => {
                if std::mem::take(&mut is_silent) {
                    world.journal.record(Event::Reachable { node });
                }
                last_answered = asked;
                record(world, node, HIGH_WATERMARK, asked, answers);
            }
            Err(error) if !std::mem::replace(&mut is_silent, true) => {
                world.journal.record(Event::Unreachable {
                    node,
                    since: last_answered,
                    error: error.to_string(),
                });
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
