//! Carries out a plan, step by step.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{Either, LocalBoxFuture, Shared, select};
use futures::lock::Mutex;
use highwater_history::{Event, FaultKind, NodeId, Partition, Topic};
use highwater_interfaces::{View, World, WriteOrder};
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use crate::active::{ActiveFaults, restart_exited};
use crate::condition::{Watch, describe};
use crate::executed::ExecutedSteps;
use crate::faults::{FaultType, profile, with_inner};
use crate::operations::Operations;
use crate::roles::Roles;
use crate::{Condition, Election, FaultStep, RaiseStep, RandomPlan, Step, UntilStep};
use crate::{elections, features, seeded_rng, survivable};

/// Resolves when the plan should end early. Only waits are cut short, never a fault that is being applied.
pub type Stop = Shared<LocalBoxFuture<'static, ()>>;

/// Keeps the nemesis's own draws apart from the plan's.
const ROLE_STREAM: u64 = 1;
const MAX_EXTRA_SWEEPS: u64 = 5;

/// Why a plan did not go on.
enum Halt {
    Stopped,
    TimedOut,
    /// The step could not be done, for this reason.
    Refused(String),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

struct State {
    rng: ChaCha8Rng,
    /// The nodes of each named fault. Those of the latest fault are also under `None`.
    hit: BTreeMap<Option<String>, Vec<NodeId>>,
    trigger: Option<NodeId>,
    latest_was_skipped: bool,
    executed: ExecutedSteps,
}

pub struct Nemesis<'a> {
    world: &'a World,
    topic: &'a Topic,
    /// Held while a node is started or stopped, so that supervision cannot come between.
    faults: Mutex<ActiveFaults<'a>>,
    operations: Rc<Operations>,
    state: RefCell<State>,
}

impl<'a> Nemesis<'a> {
    pub fn new(world: &'a World, topic: &'a Topic, seed: u64) -> Self {
        let (hit, trigger, latest_was_skipped, executed) = Default::default();
        let state = State { rng: seeded_rng(seed, ROLE_STREAM), hit, trigger, latest_was_skipped, executed };
        let operations = Rc::new(Operations::new());
        let faults = Mutex::new(ActiveFaults::new(world, operations.clone()));
        Self { world, topic, faults, operations, state: RefCell::new(state) }
    }

    /// Runs a scenario's steps. A step that times out is recorded, and ends the plan.
    pub async fn run_script(&self, steps: &[Step], stop: &Stop) -> Result<()> {
        for (number, step) in (1..).zip(steps) {
            let name = || format!("step {number} ({step})");
            match self.step(step, stop).await {
                Ok(()) => continue,
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::TimedOut) => self.record_timeout(name()),
                Err(Halt::Refused(problem)) => {
                    self.world.journal.record(Event::StepFailed { step: name(), problem })
                }
                Err(Halt::Stopped) => {
                    let problem = "the run was interrupted".to_owned();
                    self.world.journal.record(Event::StepFailed { step: name(), problem });
                }
            }
            break;
        }
        Ok(())
    }

    /// Runs rounds of random faults for `length`, or one whole round if that is longer.
    pub async fn run_random(&self, mut plan: RandomPlan, length: Duration, stop: &Stop) -> Result<()> {
        let deadline = self.world.clock.now().saturating_add(length);
        let stop_or_deadline = select(stop.clone(), self.world.clock.sleep_until(deadline));
        let stop_or_deadline = stop_or_deadline.map(drop).boxed_local().shared();
        if plan.kinds().is_empty() {
            stop_or_deadline.await;
            return Ok(());
        }
        for round in 0.. {
            let missing = self.missing_kinds(&plan);
            let is_late = round > 0 && self.world.clock.now().saturating_add(length / 4) >= deadline;
            let catches_up = is_late && plan.overlaps() && !missing.is_empty();
            for step in if catches_up { plan.round_of(&missing) } else { plan.next_round() } {
                let step = if plan.keeps_to_promises() { self.kept_survivable(step).await } else { step };
                let began = self.world.clock.now();
                let stop = if round == 0 || !self.missing_kinds(&plan).is_empty() {
                    stop
                } else {
                    &stop_or_deadline
                };
                let outcome = self.step(&step, stop).await;
                self.note_executed(step, &outcome, self.world.clock.now() - began);
                match outcome {
                    Ok(()) => {}
                    Err(Halt::Failed(error)) => return Err(error),
                    Err(Halt::Stopped) => return Ok(()),
                    // Recovery is the only wait that a random plan insists on.
                    Err(Halt::TimedOut | Halt::Refused(_)) => {
                        self.record_timeout("the recovery between faults".to_owned());
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    /// The step, or a kill in its place if it would take the cluster beyond what Kafka promises to survive.
    async fn kept_survivable(&self, step: Step) -> Step {
        let Step::Fault(fault) = step else { return step };
        // If the others failed first, a broker that has lost records would be the last in the ISR.
        let (began, limit) = (self.world.clock.now(), self.world.cluster.timeouts().session_timeout * 2);
        if !survivable::losses_are_known(&self.world.journal.view()) {
            self.world.until(limit, survivable::losses_are_known).await;
            // In the script this is a plain wait, which must not end at the very instant of that news.
            self.world.clock.sleep(Duration::from_millis(1)).await;
            self.state.borrow_mut().executed.waited(self.world.clock.now() - began);
        }
        let roles = Roles::new(self.world, self.state.borrow().trigger, &|_| true);
        let view = self.world.journal.view();
        let is_too_much = !survivable::survives(&view, self.topic, &fault, &roles.candidates(&view, &fault));
        Step::Fault(if is_too_much { FaultStep { fault: FaultKind::Kill.into(), ..fault } } else { fault })
    }

    /// Records each recovery of a cluster whose faults come from outside, for a plan that has none. Never returns.
    pub async fn note_recoveries(&self) {
        let journal = &self.world.journal;
        loop {
            journal
                .until(|view| {
                    view.last_change > view.last_recovered
                        && view.unreachable.is_empty()
                        && view.is_recovered(view.last_change)
                })
                .await;
            journal.record(Event::Recovered);
        }
    }

    /// The kinds of fault that have not taken effect yet, and for which the run goes on past its time.
    /// Under overlap, a fault is skipped if no node has its role.
    fn missing_kinds(&self, plan: &RandomPlan) -> Vec<FaultKind> {
        let view = self.world.journal.view();
        let is_missing =
            |kind: &FaultKind| plan.sweeps_drawn() <= MAX_EXTRA_SWEEPS && !view.kinds_applied.contains(kind);
        plan.kinds().iter().copied().filter(is_missing).collect()
    }

    /// A script that does again what [`Self::run_random`] has done.
    pub fn executed_steps(&self) -> Vec<Step> {
        self.state.borrow().executed.steps().to_vec()
    }

    fn note_executed(&self, step: Step, outcome: &Result<(), Halt>, took: Duration) {
        let State { executed, latest_was_skipped, .. } = &mut *self.state.borrow_mut();
        match (step, outcome) {
            (_, Err(Halt::Stopped)) => executed.waited(took),
            (Step::Fault(fault), _) if *latest_was_skipped => executed.skipped(fault),
            (step, _) => executed.took(step, took),
        }
    }

    pub async fn heal(&self) -> Result<()> {
        self.faults.lock().await.heal(None).await
    }

    /// Waits for the healed cluster to recover, and says whether it did.
    pub async fn recovers(&self) -> bool {
        elections::assist_recovery(self.world).await;
        let never = futures::future::pending().boxed_local().shared();
        self.until(&UntilStep::new(Condition::Recovered), &never).await.is_ok()
    }

    /// The same, for when no client is writing. Only then is a failure the cluster's own, so it is recorded
    /// unless the history already shows why.
    pub async fn recovers_at_rest(&self) -> bool {
        let recovered = self.recovers().await;
        if !recovered && !self.world.journal.view().cannot_recover() {
            let problem = describe(&self.world.journal.view(), &self.operations);
            self.world.journal.record(Event::NoRecovery { problem });
        }
        recovered
    }

    /// Carries out operations, and records and restarts nodes that end by themselves. Returns only if that fails.
    pub async fn supervise(&self) -> anyhow::Error {
        let operating = futures::future::join(
            self.operations.carry_out(self.world, &self.faults),
            elections::rescue_stranded(self.world),
        );
        let operating = operating.then(|_| futures::future::pending());
        select(pin!(self.restart_exits()), pin!(operating)).await.factor_first().0
    }

    async fn restart_exits(&self) -> anyhow::Error {
        loop {
            self.world.clock.sleep(self.world.cluster.timeouts().session_timeout / 2).await;
            let _no_fault_meanwhile = self.faults.lock().await;
            if let Err(error) = restart_exited(self.world).await {
                return error;
            }
        }
    }

    /// Records what the nodes have done since the last look, at the end of a run.
    pub async fn supervise_once_more(&self) -> Result<()> {
        let _no_restart_meanwhile = self.faults.lock().await;
        restart_exited(self.world).await
    }

    fn record_timeout(&self, step: String) {
        let problem = {
            let view = self.world.journal.view();
            match view.stalls.stuck().next() {
                Some(suspect) => format!("given up, because {suspect}"),
                None if view.cannot_recover() => "given up, because a node keeps exiting".to_owned(),
                None => format!("timed out while {}", describe(&view, &self.operations)),
            }
        };
        self.world.journal.record(Event::StepFailed { step, problem });
    }

    async fn step(&self, step: &Step, stop: &Stop) -> Result<(), Halt> {
        if stop.clone().now_or_never().is_some() {
            return Err(Halt::Stopped);
        }
        match step {
            Step::Fault(fault) => self.fault(fault, stop).await,
            Step::Heal(name) => Ok(self.faults.lock().await.heal(name.as_deref()).await?),
            Step::Wait(length) => unless_stopped(stop, self.world.clock.sleep(*length)).await,
            Step::Until(until) if until.condition == Condition::Recovered => {
                let timeout = self.service_timeout();
                self.until(until, stop).await?;
                let is_at_work = self.world.until(timeout, |view| view.app_worked > view.last_recovered);
                if timeout.is_zero() { Ok(()) } else { unless_stopped(stop, is_at_work).await.map(drop) }
            }
            Step::Until(until) => self.until(until, stop).await,
            Step::Elect(election, partition) => self.elect(*election, *partition, stop).await,
            Step::Raise(step) => self.raise(step, stop).await,
        }
    }

    async fn raise(&self, step: &RaiseStep, stop: &Stop) -> Result<(), Halt> {
        let timeouts = self.world.cluster.timeouts();
        let limit = if step.optional { timeouts.session_timeout * 8 } else { timeouts.max_wait };
        match unless_stopped(stop, features::raise(self.world, step, limit)).await? {
            Err(obstacle) if !step.optional => Err(Halt::Refused(format!("{obstacle:#}"))),
            _ => Ok(()),
        }
    }

    async fn fault(&self, step: &FaultStep, stop: &Stop) -> Result<(), Halt> {
        let immune = self.faults.lock().await.immune_to(step.kind());
        let trigger = self.state.borrow().trigger;
        let (world, can_hit) = (self.world, |node| !immune.contains(&node));
        let roles = || Roles::new(world, trigger, &can_hit);
        let is_possible = |view: &View| {
            roles().is_filled(view, step)
                && self.operations.has_room_for(step)
                && with_inner!(&step.fault, fault => fault.can_begin(world, step))
        };
        let timeouts = world.cluster.timeouts();
        let limit = if step.optional { Duration::ZERO } else { timeouts.max_wait };
        unless_stopped(stop, world.until(limit, is_possible)).await?;
        // From here on, no broker is retired.
        let mut faults = self.faults.lock().await;
        let (nodes, seed) = {
            let (state, view) = (&mut *self.state.borrow_mut(), world.journal.view());
            let (is_possible, nodes) = (is_possible(&view), roles().choose(&view, step, &mut state.rng));
            state.hit.extend([(None, nodes.clone()), (step.name.clone(), nodes.clone())]);
            state.latest_was_skipped = !is_possible;
            // A skipped fault draws nothing, so that a script without it repeats the run.
            if !is_possible {
                return if step.optional { Ok(()) } else { Err(Halt::TimedOut) };
            }
            (nodes, state.rng.next_u64())
        };
        // A kill would hide a crash that came just before it.
        restart_exited(world).await?;
        let (caught, id) = (faults.apply(step, nodes, seed).await?, faults.latest_id());
        drop(faults);
        let limit = if step.optional { timeouts.session_timeout } else { timeouts.max_wait };
        let has_begun =
            unless_stopped(stop, world.clock.within(limit, self.operations.until_begun(id))).await;
        if has_begun.is_ok_and(|begun| begun.is_none()) && !step.optional {
            return Err(Halt::TimedOut);
        }
        if !profile(step.kind()).sets_trigger {
            return Ok(());
        }
        let state = &mut *self.state.borrow_mut();
        state.trigger = caught;
        state.hit.extend([None, step.name.clone()].map(|name| (name, Vec::from_iter(caught))));
        if caught.is_some() || step.optional { Ok(()) } else { Err(Halt::TimedOut) }
    }

    async fn until(&self, step: &UntilStep, stop: &Stop) -> Result<(), Halt> {
        let world = self.world;
        let timeouts = world.cluster.timeouts();
        if step.condition == Condition::Fenced && world.journal.view().registered.is_empty() {
            // Without the controller's records, the best that can be done is to wait until the session has expired.
            return unless_stopped(stop, world.clock.sleep(timeouts.session_timeout * 2)).await;
        }
        let nodes = self.state.borrow().hit.get(&step.of).cloned().unwrap_or_default();
        let watch = Watch::new(world, &self.operations, step, nodes);
        if matches!(step.condition, Condition::Written | Condition::LateWrite) {
            let (partition, count, is_late) =
                (step.partition, step.count, step.condition == Condition::LateWrite);
            world.journal.record(Event::WritesOrdered { partition, count });
            world.orders.change(|orders| {
                orders.writes = Some(WriteOrder { given_at: watch.since, partition, count, is_late })
            });
        }
        let held = unless_stopped(stop, watch.wait(world)).await?;
        if step.condition.is_trigger() {
            self.state.borrow_mut().trigger = watch.trigger(&world.journal.view());
        }
        if held && step.condition == Condition::Recovered {
            world.journal.record(Event::Recovered);
            // The next fault should meet clients that are at work, not ones that are still backing off.
            let before = world.journal.view().last_value;
            unless_stopped(
                stop,
                world.until(timeouts.session_timeout * 2, |view| view.clients_passed(before)),
            )
            .await?;
        }
        let may_go_on = step.optional && !world.journal.view().cannot_recover();
        if held || may_go_on { Ok(()) } else { Err(Halt::TimedOut) }
    }

    /// How long the next fault waits for a service under test. One that has been idle since the last recovery gets no time.
    fn service_timeout(&self) -> Duration {
        let view = self.world.journal.view();
        view.app_timeout.filter(|_| view.app_worked > view.last_recovered).unwrap_or_default()
    }

    async fn elect(&self, election: Election, partition: Partition, stop: &Stop) -> Result<(), Halt> {
        let world = self.world;
        let target = world.cluster.target();
        let has_leader = |view: &View| view.state(partition).is_some_and(|state| state.leader.is_some());
        let setting_is_ignored = self.topic.unclean_election && !target.automatic_unclean_election;
        if (election == Election::AsConfigured && !setting_is_ignored) || has_leader(&world.journal.view()) {
            return Ok(());
        }
        world.journal.record(Event::ForcedElection { partition });
        let (partitions, limit) = ([partition], world.cluster.timeouts().max_wait);
        let elected = elections::order(world, elections::UNCLEAN, &partitions, limit, has_leader);
        if unless_stopped(stop, elected).await? { Ok(()) } else { Err(Halt::TimedOut) }
    }
}

async fn unless_stopped<T>(stop: &Stop, work: impl Future<Output = T>) -> Result<T, Halt> {
    match select(pin!(work), stop.clone()).await {
        Either::Left((output, _)) => Ok(output),
        Either::Right(_) => Err(Halt::Stopped),
    }
}
