//! Watches the cluster from outside: each replica's log end, each leader's high watermark, leaders,
//! replicas, settings and brokers.

mod controller_log;
mod coordinators;
mod metadata;
mod offsets;
mod settings;
pub(crate) mod share_group;
mod stale_replica_probe;

use std::cell::RefCell;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::{LocalBoxFuture, join_all, select};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use highwater_admin::{AdminClient, OffsetQuery};
use highwater_history::{Coordinated, Event, NodeId, Replication, Topic};
use highwater_interfaces::{Topics, World};

use crate::requests::{fetch, list_offsets, retry, trial_limit};
use crate::{Workload, WorkloadPlan};
use controller_log::ControllerLog;
pub(crate) use coordinators::{await_markers, watch_group};
use settings::SettingsProbe;

/// The probes that this target was seen to answer.
pub struct Probes<'a> {
    pub(crate) world: &'a World,
    pub(crate) plan: &'a WorkloadPlan,
    pub(crate) topics: Topics,
    pub(crate) has_kip_848: bool,
    /// The internal topics that the probes follow. On an external cluster none are.
    internal: &'static [Coordinated],
    log_ends: bool,
    pub(crate) follower_reads: bool,
    /// Taken by the watcher. Without it, leaders are polled.
    controller_log: RefCell<Option<ControllerLog<'a>>>,
    polled: RefCell<metadata::Polled>,
    settings: SettingsProbe<'a>,
}

impl<'a> Probes<'a> {
    /// Tries each probe, and records what this target cannot show.
    pub async fn start(world: &'a World, plan: &'a WorkloadPlan) -> Result<Self> {
        let (topics, target) = (world.journal.view().topics.clone(), world.cluster.target());
        let follows_internal = !target.external && target.replication == Replication::Isr;
        let internal = if follows_internal { plan.workload.coordinators() } else { &[] };
        let mut probes = Self {
            world,
            plan,
            topics,
            has_kip_848: false,
            log_ends: false,
            follower_reads: false,
            controller_log: RefCell::default(),
            polled: RefCell::default(),
            settings: SettingsProbe::new(world, internal),
            internal,
        };
        probes.find_coordinators().await?;
        probes.find_leaders().await?;
        probes.try_replicas().await?;
        Ok(probes)
    }

    /// They probe until dropped.
    pub fn watchers(&self, topic: &Topic) -> Vec<LocalBoxFuture<'_, ()>> {
        let (world, plan) = (self.world, self.plan);
        let of_coordinators =
            plan.workload.coordinators().iter().map(|of| coordinators::watch(world, plan, *of).boxed_local());
        let mut watchers = Vec::from_iter(of_coordinators);
        watchers.extend(
            (plan.workload == Workload::Share).then(|| share_group::watch(world, plan).boxed_local()),
        );
        watchers.extend([self.watch_leaders().boxed_local(), self.settings.watch().boxed_local()]);
        watchers.extend(self.watch_logs(topic));
        watchers
    }

    /// Polls a last time, since a change that was missed could be taken for a defect.
    pub async fn poll_once_more(&self) {
        for turn in (0..metadata::CONFIRMATIONS).filter(|_| self.world.cluster.target().external) {
            // The run is over, and what no broker tells any more stays as it was last seen.
            let _ = self.poll(self.world.broker_in_turn(turn)).await;
        }
        self.settings.poll().await;
    }

    /// Whether replicas report their log ends. If not, only a fresh write shows that the log is readable to its end.
    pub fn sees_log_ends(&self) -> bool {
        self.log_ends
    }

    /// Also sets up what the workload needs of the coordinators.
    async fn find_coordinators(&mut self) -> Result<()> {
        let (world, plan, workload) = (self.world, self.plan, self.plan.workload);
        let (target, max_wait) = (world.cluster.target(), world.cluster.timeouts().max_wait);
        for of in workload.coordinators() {
            let located = retry(world, max_wait, async || {
                coordinators::locate(world, plan, target.brokers[0], *of).await
            });
            located.await.with_context(|| format!("no broker coordinates {of}"))?;
        }
        if workload == Workload::Group {
            let is_offered = retry(world, max_wait, async || {
                AdminClient::of(world, world.broker_in_turn(0)).has_kip_848().await
            })
            .await?;
            self.has_kip_848 = is_offered && world.clients.has_kip_848();
            if !self.has_kip_848 {
                let older = if is_offered { "client" } else { "target" };
                not_checked(
                    world,
                    "groups under KIP-848",
                    format!("this {older} has only the classic protocol"),
                );
            }
        }
        if workload == Workload::Share {
            share_group::set_up(world, plan).await?;
        }
        Ok(())
    }

    fn watch_logs(&self, topic: &Topic) -> Vec<LocalBoxFuture<'_, ()>> {
        let (world, plan, target) = (self.world, self.plan, self.world.cluster.target());
        let mut watchers = Vec::new();
        let mut queries = vec![OffsetQuery::HighWatermark];
        queries.extend(self.log_ends.then_some(OffsetQuery::ReplicaLogEnd));
        queries.extend(topic.retention.then_some(OffsetQuery::LogStart));
        if target.external {
            watchers.push(offsets::watch_replicas(self, queries).boxed_local());
        } else {
            let watch = move |node| Vec::from_iter(queries.iter().map(|it| offsets::watch(world, node, *it)));
            watchers.push(on_each_broker(world, watch).boxed_local());
        }
        let is_plain = matches!(plan.workload, Workload::Log | Workload::Idempotent);
        if plan.reads_replicas && is_plain && self.follower_reads && !target.external {
            let partitions = self.topics.partitions().take(stale_replica_probe::MAX_PARTITIONS);
            let watch = move |node| {
                Vec::from_iter(partitions.clone().map(|it| stale_replica_probe::watch(world, plan, node, it)))
            };
            watchers.push(on_each_broker(world, watch).boxed_local());
        }
        watchers
    }

    async fn find_leaders(&mut self) -> Result<()> {
        let (world, partitions) = (self.world, self.topics.partitions().len());
        let target = world.cluster.target();
        let knows_topic = move || world.journal.view().partitions.len() == partitions;
        let mut log = ControllerLog::new(world, self.plan.workload.coordinators());
        if target.external {
            let why =
                "an external cluster's controller is not read, so a loss of committed records is unexplained";
            not_checked(world, "how each leader was elected", why.to_owned());
        } else if target.replication == Replication::Isr {
            let trial = async || {
                log.advance().await?;
                ensure!(knows_topic(), "it does not list the topic");
                Ok(())
            };
            let limit = if target.controllers.is_empty() { Duration::ZERO } else { trial_limit(world) };
            match retry(world, limit, trial).await {
                Ok(()) => {
                    self.controller_log.replace(Some(log));
                    return Ok(());
                }
                Err(error) => give_up_controller_log(world, &error),
            }
        }
        let trial = async || {
            self.poll(target.brokers[0]).await?;
            ensure!(knows_topic(), "it does not list the topic");
            Ok(())
        };
        retry(world, world.cluster.timeouts().max_wait, trial).await.context("no usable answer to Metadata")
    }

    async fn watch_leaders(&self) {
        if let Some(mut log) = self.controller_log.take() {
            give_up_controller_log(self.world, &log.follow().await);
        }
        for turn in 0.. {
            // A broker that does not answer is under a fault, and the next one is asked instead.
            let _ = self.poll(self.world.broker_in_turn(turn)).await;
            self.world.clock.sleep(interval(self.world)).await;
        }
    }

    async fn poll(&self, node: NodeId) -> Result<()> {
        let (world, asked) = (self.world, self.world.journal.stamp());
        let topics = world.journal.view().topics.clone();
        let own = topics.names().iter().map(|name| name.as_str());
        let names = Vec::from_iter(own.chain(self.internal.iter().map(|of| of.topic())));
        let response = AdminClient::of(world, node).metadata(Some(&names)).await?;
        self.polled.borrow_mut().take(world, asked, &response);
        Ok(())
    }

    /// Asks a few brokers other than this one.
    async fn poll_others(&self, silent: NodeId) {
        let others = self.world.brokers().into_iter().rev().filter(|node| *node != silent);
        join_all(others.take(metadata::CONFIRMATIONS).map(|node| self.poll(node))).await;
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
        let state = world.journal.view().state(0).cloned().context("the topic has no partition")?;
        let follower = state.replicas.iter().rfind(|node| Some(**node) != state.leader);
        let node = *follower.or(state.replicas.first()).context("the topic has no replicas")?;
        // On Redpanda only leaders answer, and this follower may just have been elected. Two replicas cannot both lead.
        let second = state.isr.iter().find(|other| **other != node && world.cluster.target().external);
        let nodes = || second.copied().into_iter().chain([node]);
        let log_end = async || {
            for node in nodes() {
                let answers = list_offsets(world, node, 0..1, OffsetQuery::ReplicaLogEnd).await?;
                ensure!(!answers.is_empty(), "it answers with an error");
            }
            Ok(())
        };
        match retry(world, trial_limit(world), log_end).await {
            Ok(_) => self.log_ends = true,
            Err(error) => {
                let why = format!("followers do not tell their log ends ({error:#})");
                not_checked(world, "above-high-watermark by counting copies", why);
            }
        }
        let read = async || {
            for node in nodes() {
                // A topic that was in use before the run may no longer start at 0.
                let starts =
                    list_offsets(world, node, 0..1, OffsetQuery::ReplicaLogStart).await.unwrap_or_default();
                fetch(world, node, (0, starts.first().map_or(0, |start| start.offset), None), true).await?;
            }
            anyhow::Ok(())
        };
        match retry(world, trial_limit(world), read).await {
            Ok(_) => self.follower_reads = true,
            Err(error) => {
                not_checked(world, "replica-divergence", format!("followers cannot be read ({error:#})"))
            }
        }
        Ok(())
    }
}

/// Runs these watchers for each broker, from when it joins the cluster until it leaves.
async fn on_each_broker<F: Future<Output = ()>>(world: &World, watchers: impl Fn(NodeId) -> Vec<F>) {
    let (mut watched, mut running) = (Vec::new(), FuturesUnordered::new());
    loop {
        let is_there = |node| world.journal.view().membership.get(&node) != Some(&false);
        for node in world.brokers() {
            if !watched.contains(&node) {
                watched.push(node);
                running.extend(watchers(node).into_iter().map(|watcher| async move {
                    let has_left = async {
                        while is_there(node) {
                            world.clock.sleep(interval(world) * 10).await;
                        }
                    };
                    select(pin!(watcher), pin!(has_left)).await;
                }));
            }
        }
        world
            .clock
            .within(interval(world) * 2, running.by_ref().chain(futures::stream::pending()).count())
            .await;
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

/// The time between polls. Several fit into the shortest time for which a fault can stall the high watermark.
pub(crate) fn interval(world: &World) -> Duration {
    (world.cluster.timeouts().session_timeout / 6)
        .clamp(Duration::from_millis(20), Duration::from_millis(200))
}
