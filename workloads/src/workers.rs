//! A workload's clients as the run sees them: started together, then wound down.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, TryStreamExt};
use highwater_history::{ClientId, Coordinated, Subtopic, Suspect};
use highwater_interfaces::{View, World};

use crate::app::{App, Service};
use crate::context::WorkloadContext;
use crate::probes::{self, Probes};
use crate::recreated::RecreatedTopic;
use crate::share::ShareConsumers;
use crate::writers::Writers;
use crate::{
    TopicPlan, Workload, WorkloadPlan, client_settings, delete_records, extras, groups, readers,
    transactions, transform, write_check,
};

/// A driver's first clients can take this long to load their code.
const DRIVER_START: Duration = Duration::from_secs(30);

/// Longer than a group waits for a member that has crashed, under Kafka's defaults.
const LONGEST_WAIT_FOR_WORK: Duration = Duration::from_secs(120);

pub struct Workers<'a> {
    ctx: WorkloadContext<'a>,
    writers: Writers,
    /// The client in each reader's slot.
    readers: Vec<Cell<Option<ClientId>>>,
    groups: Vec<groups::Group>,
    /// How many transactional slots have yet to finish.
    transacting: Cell<usize>,
    /// The steady clients have been started.
    has_started: Cell<bool>,
    share_consumers: ShareConsumers,
    app: Option<App<'a>>,
    recreated: Option<RecreatedTopic>,
}

impl<'a> Workers<'a> {
    /// `service` is the user's, under `--app`. `to_recreate` is the first topic's plan, in a run with `recreate-topic`.
    pub fn new(
        world: &'a World,
        plan: &'a WorkloadPlan,
        subtopics: &'a [Subtopic],
        probes: &Probes,
        service: Option<&'a dyn Service>,
        to_recreate: Option<&TopicPlan>,
    ) -> Self {
        let ctx = WorkloadContext::new(world, plan, subtopics);
        let producers = plan.acks.len();
        let (writers, transacting) = match plan.workload {
            _ if plan.app.is_some() => (Writers::new(0, ctx.topics.clone()), 0),
            Workload::Txn => (Writers::new(0, ctx.topics.clone()), producers),
            Workload::ExactlyOnce => (Writers::new(1, ctx.topics.first_only()), producers),
            _ => (Writers::new(producers, ctx.topics.clone()), 0),
        };
        let readers = (0..plan.consumers).map(|_| Cell::new(None)).collect();
        Self {
            app: plan.app.as_ref().map(|app| App::new(&ctx, app, service)),
            recreated: to_recreate.map(|topic| RecreatedTopic::new(&ctx, topic)),
            share_consumers: ShareConsumers::default(),
            has_started: Cell::new(false),
            ctx,
            writers,
            readers,
            groups: groups::steady_groups(probes.has_kip_848),
            transacting: Cell::new(transacting),
        }
    }

    /// Runs every client, and records what they report, until dropped. Returns only if one cannot be made.
    pub async fn run(&'a self) -> anyhow::Error {
        if let Some(app) = &self.app {
            return app.run(&self.ctx).await.expect_err("its feeder never ends");
        }
        let (ctx, all) = (&self.ctx, FuturesUnordered::<LocalBoxFuture<Result<()>>>::new());
        extras::prepare(ctx).await;
        self.has_started.set(true);
        (0..self.writers.count()).for_each(|slot| all.push(self.writers.run_slot(ctx, slot).boxed_local()));
        self.readers
            .iter()
            .enumerate()
            .for_each(|(slot, present)| all.push(readers::run_slot(ctx, slot, present).boxed_local()));
        all.push(self.writers.send_at_rate(ctx).map(Ok).boxed_local());
        all.push(ctx.crash_on_request().map(Ok).boxed_local());
        if ctx.world.cluster.target().tiered {
            all.push(crate::tiered::read_repeatedly(ctx).boxed_local());
        }
        self.recreated.iter().for_each(|topic| all.push(topic.run(ctx).boxed_local()));
        if ctx.plan.tries_writes {
            all.push(write_check::write_on_request(ctx).map(Ok).boxed_local());
        }
        let finished = |outcome: &Result<()>| {
            self.transacting.set(self.transacting.get() - usize::from(outcome.is_ok()))
        };
        for (slot, reader) in (0..self.transacting.get()).zip(self.readers.iter().cycle()) {
            all.push(match ctx.plan.workload {
                Workload::Txn => transactions::transact(ctx, slot, reader).inspect(finished).boxed_local(),
                _ => transform::transform(ctx, slot).inspect(finished).boxed_local(),
            });
        }
        match ctx.plan.workload {
            Workload::Group => {
                for group in &self.groups {
                    (0..self.readers.len())
                        .for_each(|seat| all.push(groups::join_and_leave(ctx, *group, seat).boxed_local()));
                }
                all.push(groups::replay(ctx).boxed_local());
                for group in self.groups.iter().chain([&groups::REPLAYING]) {
                    all.push(probes::watch_group(ctx.world, group.name(ctx.plan)).map(Ok).boxed_local());
                }
            }
            Workload::Share => self
                .readers
                .iter()
                .for_each(|_| all.push(self.share_consumers.join_and_leave(ctx).boxed_local())),
            Workload::Retention => all.push(delete_records::run(ctx).map(Ok).boxed_local()),
            _ => {}
        }
        extras::side_clients(ctx).into_iter().for_each(|client| all.push(client));
        all.try_collect::<()>().await.expect_err("readers never end by themselves")
    }

    /// Waits, though not for long, until every client has got a record through on every partition. A coordinator must
    /// have a commit to lose too, since the faults may leave it no other chance. False if a service never got to work.
    pub async fn warm_up(&self) -> bool {
        if let Some(app) = &self.app {
            return app.warm_up(&self.ctx).await;
        }
        let WorkloadContext { world, timeouts, plan, .. } = self.ctx;
        let is_warm = |view: &View| {
            self.has_started.get()
                && !view.clients.is_empty()
                && view.clients_passed(None)
                && self.recreated.as_ref().is_none_or(RecreatedTopic::has_worked)
                && (view.has_committed || plan.workload.coordinators().is_empty())
        };
        let start = if plan.is_driven { DRIVER_START } else { Duration::ZERO };
        world.until(start + timeouts.session_timeout * 5, is_warm).await;
        true
    }

    /// The run has been interrupted, so a service gets only a little longer.
    pub fn on_interrupt(&self) {
        self.app.iter().for_each(|app| app.on_interrupt(&self.ctx));
    }

    /// Waits, though not for ever, until the clients show that they are still at work: records have been acknowledged and
    /// a transaction committed since this was called, and every group has committed and got over its errors. Call it once the
    /// faults are healed.
    pub fn await_fresh_work(&self) -> impl Future<Output = ()> {
        let WorkloadContext { world, timeouts, plan, .. } = self.ctx;
        let (since, last_value) = (world.journal.stamp(), world.journal.view().last_value);
        let is_at_work = move |view: &View| {
            (self.writers.count() == 0 || view.writers_passed(last_value))
                && (self.transacting.get() == 0 || view.last_transaction > since)
                && self.have_followed(view)
                && (plan.workload != Workload::Group
                    || view.groups.values().all(|it| it.commits > 0 && it.trouble.is_none()))
        };
        let is_decided = move |view: &View| is_at_work(view) || view.stalls.stuck().next().is_some();
        async move { _ = world.until(timeouts.max_wait.min(LONGEST_WAIT_FOR_WORK), is_decided).await }
    }

    /// Every partition that was made during the run has been written and read.
    fn have_followed(&self, view: &View) -> bool {
        let first_added = self.ctx.topics.partitions_of(self.ctx.topics.names().len() - 1).end;
        let is_read =
            |partition| view.clients.values().any(|client| client.positions.contains_key(&partition));
        let mut added = self.ctx.topics.partitions().filter(|partition| *partition >= first_added);
        added.all(is_read) && self.recreated.as_ref().is_none_or(RecreatedTopic::has_worked)
    }

    pub fn stop_writing(&self) {
        self.ctx.is_winding_down.set(true);
    }

    /// Waits for the transactions and delivery reports that are still due, and then for the consumers to reach the
    /// end. None of it has to happen: what has no answer has an unknown outcome.
    pub async fn drain(&self) {
        if self.ctx.world.cluster.target().tiered {
            crate::tiered::read_at_the_end(&self.ctx).await;
        }
        if let Some(app) = &self.app {
            return app.finish(&self.ctx).await;
        }
        let WorkloadContext { world, timeouts, plan, .. } = self.ctx;
        let have_finished = |view: &View| {
            let stuck_slots = view.stalls.stuck().map(|suspect| match suspect {
                Suspect::TransactionalId { .. } => 1,
                Suspect::Coordinator { .. } => plan.acks.len(),
                _ => 0,
            });
            self.transacting.get() <= stuck_slots.sum()
        };
        world.until(client_settings::transaction_timeout(timeouts) * 3, have_finished).await;
        world.until(client_settings::delivery_timeout(timeouts), |view| view.in_flight() == 0).await;
        if plan.workload.coordinators().contains(&Coordinated::Transactions) {
            // Markers follow a commit, and a consumer's position stops short of them.
            probes::await_markers(world).await;
            return world.clock.sleep(timeouts.session_timeout / 2).await;
        }
        if plan.workload == Workload::Share {
            self.share_consumers.drain(&self.ctx).await;
        }
        let since = world.journal.stamp();
        // Others' records may follow the run's last one, and a consumer's position leaves those out.
        if plan.shared_from.is_some() {
            return world.clock.sleep(timeouts.session_timeout / 2).await;
        }
        let caught_up = world.until(timeouts.session_timeout * 2, |view| {
            view.partitions_in_use().all(|(partition, known)| {
                let Some(end) = known.high_watermark_since(since) else { return false };
                let mut consumers =
                    view.clients.values().filter(|client| client.acks.is_none() && !client.takes_turns);
                consumers.all(|consumer| consumer.positions.get(&partition).copied().unwrap_or(0) >= end)
            })
        });
        caught_up.await;
    }

    /// Sends one more record on each partition and waits until the consumers have it. Whatever was acknowledged
    /// earlier is then readable too, which is the only way to know that where log ends cannot be probed. After
    /// transactions, their markers have done the same.
    pub async fn write_and_read_back(&self) -> bool {
        let WorkloadContext { world, timeouts, plan, .. } = self.ctx;
        if plan.workload.coordinators().contains(&Coordinated::Transactions) || self.app.is_some() {
            return true;
        }
        let (before, deadline) = (world.journal.view().last_value, world.clock.now() + timeouts.max_wait);
        while world.clock.now() < deadline {
            self.writers.send_everywhere(&self.ctx);
            if world.until(timeouts.session_timeout * 2, |view| view.clients_passed(before)).await {
                return true;
            }
        }
        false
    }
}
