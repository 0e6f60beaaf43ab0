//! The phases of a run, the same on every target: start, clients and faults together, heal, read to the end.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::{self, Either, LocalBoxFuture, select, select_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use highwater_history::{FaultKind, Replication, Subtopic, Topic};
use highwater_interfaces::World;
use highwater_nemesis::{Nemesis, RandomPlan, Stop};
use highwater_workloads::{Probes, Service, TopicError, Watchdog, Workers, create_topics, final_read};

use crate::plan::{Schedule, TestPlan};
use crate::store::{PLAN_FILE, RunFolder};

/// Why a run did not get to its end.
pub enum Failure {
    /// The cluster or the client library refused something that the user asked for.
    Refused(anyhow::Error),
    Harness(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Harness(error)
    }
}

/// What to do with the cluster once it is up.
pub enum Activity<'a> {
    /// Run the workload under the faults, and read everything back.
    Test,
    /// Call this with the bootstrap servers and the time, and then apply any faults until the run is stopped.
    Serve(&'a dyn Fn(&str, Duration)),
    /// Leave the bare cluster to this.
    Experiment(&'a dyn Fn(&World) -> LocalBoxFuture<'_, Result<()>>),
}

pub struct RunPhases<'a> {
    pub world: &'a World,
    pub plan: &'a TestPlan,
    pub folder: &'a RunFolder,
    pub service: Option<&'a dyn Service>,
    pub stop: &'a Stop,
}

impl RunPhases<'_> {
    pub async fn run(&self, activity: &Activity<'_>, servers: &str) -> Result<(), Failure> {
        let Self { world, plan, stop, .. } = *self;
        if let Activity::Experiment(experiment) = activity {
            return Ok(select(experiment(world), stop.clone().map(Ok)).await.factor_first().0?);
        }
        if let (Activity::Serve(announce), true) = (activity, plan.faults.kinds.is_empty()) {
            announce(servers, world.clock.now());
            stop.clone().await;
            return Ok(());
        }
        let (topic, subtopics) =
            create_topics(world, &plan.topic, &plan.clients).await.map_err(|error| match error {
                TopicError::Refused(_) => Failure::Refused(error.into()),
                TopicError::Failed(_) => Failure::Harness(anyhow!("{error}")),
            })?;
        let probes = Probes::start(world, &plan.clients).await?;
        let nemesis = Nemesis::new(world, &topic, plan.header.seed);
        let watchdog = Watchdog::new(&probes);
        let phases = async {
            if !nemesis.recovers_at_rest().await {
                return Ok(());
            }
            world.cluster.make_durable().await?;
            let work = async {
                let Activity::Serve(announce) = activity else {
                    return self.test(&nemesis, &probes, &watchdog, &topic, &subtopics).await;
                };
                announce(servers, world.clock.now());
                self.apply_faults(&nemesis, &topic, &subtopics).await?;
                nemesis.heal().await?;
                stop.clone().await;
                Ok(())
            };
            select(work.boxed_local(), self.write_back().boxed_local()).await.factor_first().0
        };
        let mut watchers = probes.watchers(&topic);
        if plan.faults.kinds.is_empty() && world.cluster.target().replication == Replication::Isr {
            watchers.push(nemesis.note_recoveries().boxed_local());
        }
        let supervisor = nemesis.supervise().map(|error| Err(error.into()));
        let deleted = world.journal.until(|view| view.a_topic_was_deleted).map(Ok);
        let first_end = select_all([phases.boxed_local(), supervisor.boxed_local(), deleted.boxed_local()]);
        alongside(watchers, first_end).await.0
    }

    async fn test(
        &self,
        nemesis: &Nemesis<'_>,
        probes: &Probes<'_>,
        watchdog: &Watchdog<'_>,
        topic: &Topic,
        subtopics: &[Subtopic],
    ) -> Result<(), Failure> {
        let to_recreate =
            self.plan.faults.kinds.contains(&FaultKind::RecreateTopic).then_some(&self.plan.topic);
        let workers =
            Workers::new(self.world, &self.plan.clients, subtopics, probes, self.service, to_recreate);
        let has_service = self.plan.clients.workload.has_service();
        let phases = async {
            // Only a service can take minutes to get to work.
            let is_warm = if has_service {
                matches!(select(pin!(workers.warm_up()), self.stop.clone()).await, Either::Left((true, _)))
            } else {
                workers.warm_up().await
            };
            if !is_warm {
                return Ok(false);
            }
            self.apply_faults(nemesis, topic, subtopics).await?;
            nemesis.heal().await?;
            let fresh_work = workers.await_fresh_work();
            let recovered = nemesis.recovers().await;
            if recovered {
                fresh_work.await;
                watchdog.settle().await;
            }
            workers.stop_writing();
            // A follower may simply be slower than the producers.
            let recovered = recovered || nemesis.recovers_at_rest().await;
            let on_interrupt = self.stop.clone().map(|()| workers.on_interrupt()).boxed_local();
            alongside(Vec::from_iter(has_service.then_some(on_interrupt)), workers.drain()).await;
            if recovered {
                watchdog.settle().await;
            }
            anyhow::Ok(recovered && (probes.sees_log_ends() || workers.write_and_read_back().await))
        };
        // The final read may move leaders, which the watchdog would take for trouble.
        let phases = alongside(vec![watchdog.watch().boxed_local()], phases);
        let both = [workers.run().map(Either::Left).boxed_local(), phases.map(Either::Right).boxed_local()];
        let readable = match FuturesUnordered::from_iter(both).into_future().await.0.expect("there are two") {
            Either::Left(refusal) => return Err(Failure::Refused(refusal)),
            Either::Right(readable) => readable?,
        };
        if readable {
            final_read(probes).await;
        }
        probes.poll_once_more().await;
        Ok(nemesis.supervise_once_more().await?)
    }

    /// The kernel's background flush. Returns only if it fails.
    async fn write_back(&self) -> Result<(), Failure> {
        let Some(interval) = self.plan.faults.writeback else { return future::pending().await };
        loop {
            self.world.clock.sleep(interval).await;
            self.world.cluster.make_durable().await?;
        }
    }

    async fn apply_faults(&self, nemesis: &Nemesis<'_>, topic: &Topic, subtopics: &[Subtopic]) -> Result<()> {
        let Self { world, plan: TestPlan { header, clients, faults, stored, .. }, stop, .. } = *self;
        let session_timeout = world.cluster.timeouts().session_timeout;
        match &faults.schedule {
            Schedule::Random { overlap, within_promises } => {
                let plan = RandomPlan::new(header.seed, &faults.kinds, *overlap, world.cluster.info(), topic)
                    .for_workload(clients.workload.coordinators(), clients.busy_apis())
                    .for_topics(subtopics)
                    .within_promises(*within_promises);
                let outcome = nemesis.run_random(plan, faults.time, stop).await;
                let steps = nemesis.executed_steps();
                if !steps.is_empty() {
                    self.folder.write_or_warn(PLAN_FILE, &stored.to_script(&steps, session_timeout)?);
                }
                outcome
            }
            Schedule::Script { steps, paced_for } => {
                let assumed = paced_for.unwrap_or(session_timeout);
                let steps: Vec<_> = steps.iter().map(|step| step.paced(assumed, session_timeout)).collect();
                let time_is_up = world.clock.sleep(faults.time);
                nemesis.run_script(&steps, stop).await?;
                select(time_is_up, stop.clone()).await;
                Ok(())
            }
        }
    }
}

/// Runs `main` to its end, and the others for as long as it takes. Each is polled only when it was woken.
pub async fn alongside<'a, T: 'a>(
    others: Vec<LocalBoxFuture<'a, ()>>,
    main: impl Future<Output = T> + 'a,
) -> T {
    let all: FuturesUnordered<_> =
        others.into_iter().map(|other| other.map(|()| None).boxed_local()).collect();
    all.push(main.map(Some).boxed_local());
    all.filter_map(future::ready).next().await.expect("`main` is among them, and gives a value")
}
