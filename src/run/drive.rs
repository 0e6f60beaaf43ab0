//! The course of a run, the same on every target: start, clients and faults together, heal, read to the end.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::{self, Either, LocalBoxFuture, select, select_all};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use highwater_history::{Replication, Subtopic, Topic};
use highwater_interfaces::World;
use highwater_nemesis::{Length, Nemesis, RandomPlan, Stop};
use highwater_workloads::{Probes, Service, TopicError, Workers, create_topics, final_read};

use crate::scenario::{Scenario, Spec};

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

/// `keep_plan` is given a scenario that repeats the random faults, once they are over.
pub async fn drive(
    world: &World,
    spec: &Spec,
    activity: &Activity<'_>,
    servers: &str,
    stop: &Stop,
    keep_plan: &dyn Fn(&Scenario),
    service: Option<&dyn Service>,
) -> Result<(), Failure> {
    if let Activity::Experiment(experiment) = activity {
        return Ok(select(experiment(world), stop.clone().map(Ok)).await.factor_first().0?);
    }
    if let (Activity::Serve(announce), true) = (activity, spec.faults.is_empty()) {
        announce(servers, world.clock.now());
        stop.clone().await;
        return Ok(());
    }
    let (topic, subtopics) =
        create_topics(world, &spec.topic, &spec.clients).await.map_err(|error| match error {
            TopicError::Refused(_) => Failure::Refused(error.into()),
            TopicError::Failed(_) => Failure::Harness(anyhow!("{error}")),
        })?;
    let probes = Probes::start(world, &spec.clients).await?;
    let run =
        Run { world, spec, topic: &topic, nemesis: Nemesis::new(world, &topic, spec.seed), stop, keep_plan };
    let course = async {
        if !run.nemesis.recovers_at_rest().await {
            return Ok(());
        }
        world.cluster.make_durable().await?;
        let work = async {
            let Activity::Serve(announce) = activity else {
                return run.test(&probes, &subtopics, service).await;
            };
            announce(servers, world.clock.now());
            run.apply_faults().await?;
            run.nemesis.heal().await?;
            stop.clone().await;
            Ok(())
        };
        select(work.boxed_local(), run.write_back().boxed_local()).await.factor_first().0
    };
    let mut watchers = probes.watchers(&topic);
    if spec.faults.is_empty() && world.cluster.target().replication == Replication::Isr {
        watchers.push(run.nemesis.note_recoveries().boxed_local());
    }
    let supervisor = run.nemesis.supervise().map(|error| Err(error.into()));
    let deleted = world.journal.until(|view| view.a_topic_was_deleted).map(Ok);
    let first_end = select_all([course.boxed_local(), supervisor.boxed_local(), deleted.boxed_local()]);
    alongside(watchers, first_end).await.0
}

struct Run<'a> {
    world: &'a World,
    spec: &'a Spec,
    topic: &'a Topic,
    nemesis: Nemesis<'a>,
    stop: &'a Stop,
    keep_plan: &'a dyn Fn(&Scenario),
}

impl Run<'_> {
    async fn test(
        &self,
        probes: &Probes<'_>,
        subtopics: &[Subtopic],
        service: Option<&dyn Service>,
    ) -> Result<(), Failure> {
        let workers = Workers::new(self.world, &self.spec.clients, subtopics, probes, service);
        let course = async {
            // Only a service can take minutes to get to work.
            let is_warm = if self.spec.workload.has_service() {
                matches!(select(pin!(workers.warm_up()), self.stop.clone()).await, Either::Left((true, _)))
            } else {
                workers.warm_up().await
            };
            if !is_warm {
                return Ok(false);
            }
            self.apply_faults().await?;
            self.nemesis.heal().await?;
            let fresh_work = workers.await_fresh_work();
            let recovered = self.nemesis.recovers().await;
            if recovered {
                fresh_work.await;
            }
            workers.stop_writing();
            // A follower may simply be slower than the producers.
            let recovered = recovered || self.nemesis.recovers_at_rest().await;
            let hurry = self.stop.clone().map(|()| workers.hurry()).boxed_local();
            alongside(Vec::from_iter(self.spec.workload.has_service().then_some(hurry)), workers.drain())
                .await;
            anyhow::Ok(recovered && (probes.sees_log_ends() || workers.write_and_read_back().await))
        };
        let both: FuturesUnordered<_> =
            [workers.run().map(Either::Left).boxed_local(), course.map(Either::Right).boxed_local()]
                .into_iter()
                .collect();
        let readable = match both.into_future().await.0.expect("there are two") {
            Either::Left(refusal) => return Err(Failure::Refused(refusal)),
            Either::Right(readable) => readable?,
        };
        if readable {
            final_read(probes).await;
        }
        probes.look_once_more().await;
        Ok(())
    }

    /// The kernel's background flush. Returns only if it fails.
    async fn write_back(&self) -> Result<(), Failure> {
        let Some(Length(interval)) = self.spec.scenario.writeback else { return future::pending().await };
        loop {
            self.world.clock.sleep(interval).await;
            self.world.cluster.make_durable().await?;
        }
    }

    async fn apply_faults(&self) -> Result<()> {
        let Self { world, spec, topic, nemesis, stop, keep_plan } = self;
        let (target, pace) = (world.cluster.target(), world.cluster.pace());
        if spec.steps.is_empty() {
            let plan = RandomPlan::new(
                spec.seed,
                &spec.faults,
                spec.overlap,
                target,
                world.cluster.capabilities(),
                topic,
                pace,
            )
            .for_workload(spec.workload.coordinators(), spec.clients.busy_apis())
            .within_promises(spec.scenario.keeps_to_promises(spec.seed));
            let outcome = nemesis.run_random(plan, spec.time, stop).await;
            let trail = nemesis.executed_steps();
            if !trail.is_empty() {
                let mut plan = spec.scenario.with_steps(&trail);
                (plan.time, plan.paced_for, plan.optional_faults) =
                    (None, Some(Length(pace.session_timeout)), true);
                keep_plan(&plan);
            }
            return outcome;
        }
        let assumed = spec.scenario.paced_for.map_or(pace.session_timeout, |length| length.0);
        let steps: Vec<_> = spec.steps.iter().map(|step| step.paced(assumed, pace.session_timeout)).collect();
        let time_is_up = world.clock.sleep(spec.time);
        nemesis.run_script(&steps, stop).await?;
        select(time_is_up, (*stop).clone()).await;
        Ok(())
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
