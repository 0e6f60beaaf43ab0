//! Watches the cluster from outside: each replica's log end, each leader's high watermark, leaders and ISRs.

mod controller_log;
mod metadata;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use highwater_history::{Event, NodeId, Partition, Replication, Topic};
use highwater_interfaces::World;
use highwater_wire::protocol::messages::TopicName;

use crate::requests::{Asker, End, fetch, list_offsets, retry, topic_name};
use controller_log::ControllerLog;

/// The probes that this target was seen to answer.
pub struct Probes<'a> {
    pub(crate) world: &'a World,
    pub(crate) topic: TopicName,
    pub(crate) partitions: u32,
    log_ends: bool,
    pub(crate) follower_reads: bool,
}

impl<'a> Probes<'a> {
    /// Tries each probe and records what this target cannot show. The futures then probe until dropped.
    pub async fn start(world: &'a World, topic: &Topic) -> Result<(Self, Vec<LocalBoxFuture<'a, ()>>)> {
        let mut probes = Self {
            world,
            topic: topic_name(&topic.name),
            partitions: topic.partitions,
            log_ends: false,
            follower_reads: false,
        };
        let mut watchers = vec![probes.watch_leaders(topic).await?];
        probes.try_replicas().await?;
        for node in &world.cluster.target().brokers {
            let watch = |asker| watch_offsets(world, *node, probes.topic.clone(), probes.partitions, asker);
            watchers.push(watch(Asker::Consumer).boxed_local());
            watchers.extend(probes.log_ends.then(|| watch(Asker::Debugger).boxed_local()));
        }
        Ok((probes, watchers))
    }

    /// Whether replicas tell their log ends. If not, only a fresh write shows that the log is readable to its end.
    pub fn sees_log_ends(&self) -> bool {
        self.log_ends
    }

    async fn watch_leaders(&self, topic: &Topic) -> Result<LocalBoxFuture<'a, ()>> {
        let (world, name, partitions) = (self.world, self.topic.clone(), self.partitions);
        let target = world.cluster.target();
        let knows_topic = move || world.journal.view().partitions.len() == partitions as usize;
        let mut log = ControllerLog::new(world, &topic.name);
        if target.replication == Replication::Isr {
            let trial = async || {
                log.advance().await?;
                ensure!(knows_topic(), "it does not list the topic");
                Ok(())
            };
            let limit = if target.controllers.is_empty() { Duration::ZERO } else { self.trial_limit() };
            match retry(world, limit, trial).await {
                Ok(()) => {
                    return Ok(async move {
                        give_up_controller_log(world, &log.follow().await);
                        metadata::watch(world, name).await;
                    }
                    .boxed_local());
                }
                Err(error) => give_up_controller_log(world, &error),
            }
        }
        let trial = async || {
            metadata::poll(world, target.brokers[0], &name).await?;
            ensure!(knows_topic(), "it does not list the topic");
            Ok(())
        };
        retry(world, world.cluster.pace().patience, trial).await.context("no usable answer to Metadata")?;
        Ok(metadata::watch(world, name).boxed_local())
    }

    async fn try_replicas(&mut self) -> Result<()> {
        let world = self.world;
        if world.cluster.target().replication != Replication::Isr {
            let why = "this broker does not replicate by ISR, so only its leaders' answers are judged";
            not_checked(
                world,
                "replica-divergence, and above-high-watermark by counting copies",
                why.to_owned(),
            );
            return Ok(());
        }
        let replicas = world.journal.view().state(0).map(|state| state.replicas.clone());
        // The last replica is a follower if there is one.
        let node =
            *replicas.as_ref().and_then(|replicas| replicas.last()).context("the topic has no replicas")?;
        let log_end = async || {
            let answers =
                list_offsets(world, node, &self.topic, 0..1, (Asker::Debugger, End::Latest)).await?;
            answers.first().copied().context("it answers with an error")
        };
        match retry(world, self.trial_limit(), log_end).await {
            Ok(_) => self.log_ends = true,
            Err(error) => {
                let why = format!("followers do not tell their log ends ({error:#})");
                not_checked(world, "above-high-watermark by counting copies", why);
            }
        }
        let read = async || fetch(world, node, &self.topic, (0, 0, None), Asker::Debugger).await;
        match retry(world, self.trial_limit(), read).await {
            Ok(_) => self.follower_reads = true,
            Err(error) => {
                not_checked(world, "replica-divergence", format!("followers cannot be read ({error:#})"))
            }
        }
        Ok(())
    }

    fn trial_limit(&self) -> Duration {
        self.world.cluster.pace().patience / 3
    }
}

pub(crate) fn not_checked(world: &World, what: &str, why: String) {
    world.journal.record(Event::NotChecked { what: what.to_owned(), why });
}

fn give_up_controller_log(world: &World, error: &anyhow::Error) {
    let why = format!("the controller's records cannot be read ({error:#}), and polling misses changes");
    world.journal.record(Event::ControllerUnreadable);
    not_checked(world, "how each leader was elected", why);
}

/// Several answers fit into the shortest stretch for which a fault can hold the watermark back.
fn interval(world: &World) -> Duration {
    (world.cluster.pace().session_timeout / 6).clamp(Duration::from_millis(20), Duration::from_millis(200))
}

/// Asks every broker about every partition: a deposed leader's answers matter most. No answer proves nothing.
async fn watch_offsets(world: &World, node: NodeId, topic: TopicName, partitions: u32, asker: Asker) {
    loop {
        let asked = world.journal.stamp();
        let answers =
            list_offsets(world, node, &topic, 0..partitions as Partition, (asker, End::Latest)).await;
        match (answers, asker) {
            (Ok(marks), Asker::Consumer) if !marks.is_empty() => {
                world.journal.record(Event::HighWatermarks { node, asked, marks });
            }
            (Ok(ends), Asker::Debugger) if !ends.is_empty() => {
                world.journal.record(Event::LogEnds { node, asked, ends })
            }
            _ => {}
        }
        world.clock.sleep(interval(world)).await;
    }
}
