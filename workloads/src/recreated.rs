//! The topic that `recreate-topic` deletes and creates again, and the clients that follow it.
//!
//! It is a topic of its own, because deleting the workload's would delete the evidence of every earlier fault.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::StreamExt;
use futures::future::{join_all, select};
use highwater_admin::{AdminClient, OffsetQuery};
use highwater_history::{Acks, ClientId, Event, FaultKind, NodeId, Partition};
use highwater_interfaces::{RECREATED_SUFFIX, Topics, View, World};
use highwater_wire::Uuid;

use crate::context::WorkloadContext;
use crate::groups::{GroupMember, RECREATED};
use crate::probes::interval;
use crate::readers::{open_reader, record_reports};
use crate::writers::{open_producer, record_deliveries};
use crate::{TopicPlan, Workload, client_settings};

const RECORDS_PER_SESSION: u32 = 8;

pub struct RecreatedTopic {
    plan: TopicPlan,
    /// The present topic has had a record read.
    has_worked: Cell<bool>,
}

impl RecreatedTopic {
    /// It has one partition, and the settings of the workload's first topic.
    pub fn new(ctx: &WorkloadContext, first: &TopicPlan) -> Self {
        let first = first.variant(ctx.plan.workload, "", ctx.timeouts);
        let name = format!("{}{RECREATED_SUFFIX}", ctx.plan.name);
        Self { plan: TopicPlan { name, partitions: 1, ..first }, has_worked: Cell::new(false) }
    }

    pub fn has_worked(&self) -> bool {
        self.has_worked.get()
    }

    /// Returns only if a client cannot be made, or the cluster refuses to delete or create the topic.
    pub async fn run(&self, ctx: &WorkloadContext<'_>) -> Result<()> {
        let (world, topic) = (ctx.world, self.plan.name.clone());
        let mut predecessor = None;
        for turn in 0.. {
            let first = world.journal.view().topics.next_number();
            ctx.record(Event::PartitionsOrdered { topic: topic.clone(), first, count: 1 });
            if let Some(id) = predecessor {
                let deleted =
                    highwater_admin::insist(world, async |it| it.delete_topic_by_id(id).await).await;
                deleted.with_context(|| format!("recreate-topic cannot delete {topic}"))?;
                // A broker may learn of the deletion and the creation together, or one by one.
                world.clock.sleep(ctx.random_duration(0, 1) / 4).await;
            }
            self.plan.create_again(world, turn).await.with_context(|| format!("cannot create {topic}"))?;
            let id = self.await_known(world).await;
            let (writer, reader) = (Cell::new(ctx.new_client()), ctx.new_client());
            ctx.record(Event::TopicInUse { topic: topic.clone(), id: id.to_string() });
            ctx.record(Event::SideClient { client: reader });
            let topics = world.journal.view().topics.only(&topic);
            let ordered = world.orders.until(|orders| orders.recreations > turn as u64);
            let work = async {
                futures::try_join!(
                    keep_writing(ctx, &writer, &topics, first),
                    self.read(ctx, reader, &topics)
                )
            };
            if let futures::future::Either::Left((Err(error), _)) = select(pin!(work), pin!(ordered)).await {
                return Err(error);
            }
            // What a client does across a deletion is its library's choice, so none outlives one.
            for client in [writer.get(), reader] {
                ctx.record(Event::Closed { client, crashed: false });
            }
            ctx.record(Event::DeletionOrdered { topic: topic.clone(), id: id.to_string() });
            predecessor = Some(id);
            self.has_worked.set(false);
        }
        Ok(())
    }

    /// Requests name a topic, so a broker that has not yet heard of the deletion would answer from the old one.
    async fn await_known(&self, world: &World) -> Uuid {
        let patience = world.cluster.timeouts().max_wait / 3;
        loop {
            // A broker that keeps the old records for this long, with nothing in its way, is left to the checker.
            let is_overdue = {
                let View { faults, faults_changed_at, .. } = &*world.journal.view();
                faults.is_empty() && world.clock.now() > Duration::from_nanos(*faults_changed_at) + patience
            };
            let running =
                world.brokers().into_iter().filter(|node| !will_restart(&world.journal.view(), *node));
            let ids = join_all(running.map(|node| self.id_on(world, node, is_overdue))).await;
            if let Some(id) = ids.into_iter().collect::<Result<Vec<_>>>().ok().and_then(|mut ids| ids.pop()) {
                return id;
            }
            world.clock.sleep(interval(world)).await;
        }
    }

    async fn id_on(&self, world: &World, node: NodeId, may_hold_records: bool) -> Result<Uuid> {
        let (broker, name) = (AdminClient::of(world, node), self.plan.name.as_str());
        let topic = broker.metadata(Some(&[name])).await?.topics.pop().filter(|it| it.error_code == 0);
        let id = topic.context("it does not list the topic")?.topic_id;
        ensure!(!world.journal.view().deleted_topics.contains_key(&id.to_string()), "it lists the old topic");
        // A broker lists a topic a moment before its logs follow.
        match broker.offset(name, 0, OffsetQuery::ReplicaLogEnd).await {
            Ok(1..) if !may_hold_records => Err(anyhow!("it has records")),
            Err(error) if error.code().is_none() => Err(error.into()),
            _ => Ok(id),
        }
    }

    async fn read(&self, ctx: &WorkloadContext<'_>, client: ClientId, topics: &Topics) -> Result<()> {
        if ctx.plan.workload == Workload::Group {
            let mut member = GroupMember::join_as(ctx, client, RECREATED, None, topics)?;
            loop {
                member.read_and_commit(ctx).await;
                self.has_worked.set(!member.positions.is_empty());
            }
        }
        let mut consumer = open_reader(ctx, client, topics, None)?;
        while let Some(report) = consumer.reports.next().await {
            record_reports(ctx, client, vec![report], |_, _, _| self.has_worked.set(true));
        }
        Ok(())
    }
}

/// Its process is gone, and the next one catches up with the controller before it serves.
fn will_restart(view: &View, node: NodeId) -> bool {
    let mut faults = view.faults.values().filter(|fault| fault.is_confirmed && fault.nodes.contains(&node));
    faults.any(|fault| fault.kind.ends_process() && fault.kind != FaultKind::DiskFull)
}

/// Replaces a producer that has failed for good.
async fn keep_writing(
    ctx: &WorkloadContext<'_>,
    client: &Cell<ClientId>,
    topics: &Topics,
    partition: Partition,
) -> Result<()> {
    loop {
        ctx.record(Event::SideClient { client: client.get() });
        write(ctx, client.get(), topics, partition).await?;
        ctx.record(Event::Closed { client: client.replace(ctx.new_client()), crashed: false });
    }
}

async fn write(
    ctx: &WorkloadContext<'_>,
    client: ClientId,
    topics: &Topics,
    partition: Partition,
) -> Result<()> {
    let slot = ctx.plan.acks.iter().rposition(|acks| *acks == Acks::All).unwrap_or(0);
    let (acks, mut settings) =
        (ctx.plan.acks[slot], client_settings::producer(ctx.plan, ctx.timeouts, client, slot));
    // Highwater's own clusters create no topic by themselves in such a run.
    if ctx.world.cluster.target().external && !ctx.plan.is_driven {
        settings.insert("allow.auto.create.topics".to_owned(), "false".to_owned());
    }
    let (producer, mut reports) = open_producer(ctx, client, topics, acks, &settings)?;
    let sending = async {
        while !ctx.is_winding_down.get() {
            ctx.send(client, &*producer, partition, None);
            ctx.world.clock.sleep(ctx.timeouts.session_timeout / RECORDS_PER_SESSION).await;
        }
        futures::future::pending().await
    };
    select(pin!(record_deliveries(ctx, client, acks, &mut reports, &|| ())), pin!(sending))
        .await
        .factor_first();
    Ok(())
}
