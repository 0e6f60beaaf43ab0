//! Carries out a plan, step by step.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{Either, LocalBoxFuture, Shared, select};
use futures::lock::Mutex;
use highwater_history::{Event, FaultKind, NodeId, Partition, Topic};
use highwater_interfaces::{View, World};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::aim::Aim;
use crate::condition::{Watch, describe};
use crate::faults::Faults;
use crate::trail::Trail;
use crate::{Condition, Election, FaultStep, RandomPlan, Step, UntilStep};
use crate::{elections, promised};

/// Resolves when the plan should end early. Only waits are cut short, never a fault that is being applied.
pub type Stop = Shared<LocalBoxFuture<'static, ()>>;

/// Keeps the nemesis's own draws apart from the plan's.
const AIM_STREAM: u64 = 1;
const MAX_SWEEPS_OVERTIME: u64 = 5;

/// Why a plan did not go on.
enum Halt {
    Stopped,
    TimedOut,
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

struct Memory {
    rng: ChaCha8Rng,
    /// The nodes of each named fault, and under none of the latest fault.
    hit: BTreeMap<Option<String>, Vec<NodeId>>,
    trigger: Option<NodeId>,
    latest_was_skipped: bool,
    trail: Trail,
}

pub struct Nemesis<'a> {
    world: &'a World,
    topic: &'a Topic,
    /// Held while a node is started or stopped, so that supervision cannot come between.
    faults: Mutex<Faults<'a>>,
    memory: RefCell<Memory>,
}

impl<'a> Nemesis<'a> {
    pub fn new(world: &'a World, topic: &'a Topic, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(AIM_STREAM);
        let (hit, trigger, latest_was_skipped, trail) = Default::default();
        let memory = Memory { rng, hit, trigger, latest_was_skipped, trail };
        Self { world, topic, faults: Mutex::new(Faults::new(world)), memory: RefCell::new(memory) }
    }

    /// Runs a scenario's steps. One that does not come to pass is recorded, and ends the plan.
    pub async fn run_script(&self, steps: &[Step], stop: &Stop) -> Result<()> {
        for (number, step) in (1..).zip(steps) {
            let name = || format!("step {number} ({step})");
            match self.step(step, stop).await {
                Ok(()) => continue,
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::TimedOut) => self.record_timeout(name()),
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
            let owed = self.owed(&plan);
            let is_late = round > 0 && self.world.clock.now().saturating_add(length / 4) >= deadline;
            let makes_up = is_late && plan.overlaps() && !owed.is_empty();
            for step in if makes_up { plan.make_up_for(&owed) } else { plan.next_round() } {
                let step = if plan.keeps_to_promises() { self.tempered(step).await } else { step };
                let began = self.world.clock.now();
                let stop = if round == 0 || !self.owed(&plan).is_empty() { stop } else { &stop_or_deadline };
                let outcome = self.step(&step, stop).await;
                self.leave_trail(step, &outcome, self.world.clock.now() - began);
                match outcome {
                    Ok(()) => {}
                    Err(Halt::Failed(error)) => return Err(error),
                    Err(Halt::Stopped) => return Ok(()),
                    // Recovery is the only wait that a random plan insists on.
                    Err(Halt::TimedOut) => {
                        self.record_timeout("the recovery between faults".to_owned());
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    /// The step, or a kill in its place if it would take the cluster beyond what Kafka promises to survive.
    async fn tempered(&self, step: Step) -> Step {
        let Step::Fault(fault) = step else { return step };
        // Were the others to fall first, a broker that has lost records would be the last in the ISR.
        let (began, limit) = (self.world.clock.now(), self.world.cluster.pace().session_timeout * 2);
        if !promised::losses_are_known(&self.world.journal.view()) {
            self.world.until(limit, promised::losses_are_known).await;
            self.memory.borrow_mut().trail.waited(self.world.clock.now() - began);
        }
        let (brokers, controllers) = (&self.world.brokers(), &self.world.cluster.target().controllers);
        let aim = Aim { brokers, controllers, trigger: self.memory.borrow().trigger, can_hit: &|_| true };
        let view = self.world.journal.view();
        let is_too_much = !promised::survives(&view, self.topic, &fault, &aim.candidates(&view, &fault));
        Step::Fault(if is_too_much { FaultStep { kind: FaultKind::Kill, ..fault } } else { fault })
    }

    /// Records each recovery of a cluster that others disturb, for a plan that has no faults. Never returns.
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

    /// The kinds of fault that are worth going on for. Under overlap a fault is skipped if nobody has its role.
    fn owed(&self, plan: &RandomPlan) -> Vec<FaultKind> {
        let view = self.world.journal.view();
        let is_owed = |kind: &FaultKind| {
            plan.sweeps_drawn() <= MAX_SWEEPS_OVERTIME && !view.kinds_applied.contains(kind)
        };
        plan.kinds().iter().copied().filter(is_owed).collect()
    }

    /// A script that does again what [`Self::run_random`] has done.
    pub fn trail(&self) -> Vec<Step> {
        self.memory.borrow().trail.steps().to_vec()
    }

    fn leave_trail(&self, step: Step, outcome: &Result<(), Halt>, took: Duration) {
        let Memory { trail, latest_was_skipped, .. } = &mut *self.memory.borrow_mut();
        match (step, outcome) {
            (_, Err(Halt::Stopped)) => trail.waited(took),
            (Step::Fault(fault), _) if *latest_was_skipped => trail.skipped(fault),
            (step, _) => trail.took(step, took),
        }
    }

    pub async fn heal(&self) -> Result<()> {
        self.faults.lock().await.heal(None).await
    }

    /// Waits for the healed cluster to recover, and says whether it did.
    pub async fn recovers(&self) -> bool {
        let never = futures::future::pending().boxed_local().shared();
        self.until(&UntilStep::new(Condition::Recovered), &never).await.is_ok()
    }

    /// The same, for when no client is writing. Only then is a failure the cluster's own, so it is recorded.
    pub async fn recovers_at_rest(&self) -> bool {
        let recovered = self.recovers().await;
        if !recovered {
            let problem = describe(&self.world.journal.view());
            self.world.journal.record(Event::NoRecovery { problem });
        }
        recovered
    }

    /// Records and restarts nodes that end by themselves. Returns only if that fails.
    pub async fn supervise(&self) -> anyhow::Error {
        loop {
            self.world.clock.sleep(self.world.cluster.pace().session_timeout / 2).await;
            if let Err(error) = self.faults.lock().await.restart_exited().await {
                return error;
            }
        }
    }

    fn record_timeout(&self, step: String) {
        let problem = format!("timed out while {}", describe(&self.world.journal.view()));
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
        }
    }

    async fn fault(&self, step: &FaultStep, stop: &Stop) -> Result<(), Halt> {
        let immune = self.faults.lock().await.immune_to(step.kind);
        let trigger = self.memory.borrow().trigger;
        let (brokers, controllers) = (&self.world.brokers(), &self.world.cluster.target().controllers);
        let aim = Aim { brokers, controllers, trigger, can_hit: &|node| !immune.contains(&node) };
        let limit = if step.optional { Duration::ZERO } else { self.world.cluster.pace().patience };
        let in_sight = self.world.until(limit, |view| aim.is_in_sight(view, step));
        let in_sight = unless_stopped(stop, in_sight).await?;
        let (nodes, seed) = {
            let memory = &mut *self.memory.borrow_mut();
            let nodes = aim.choose(&self.world.journal.view(), step, &mut memory.rng);
            memory.hit.extend([(None, nodes.clone()), (step.name.clone(), nodes.clone())]);
            memory.latest_was_skipped = !in_sight;
            // A skipped fault draws nothing, so that a trail without it repeats the run.
            if !in_sight {
                return if step.optional { Ok(()) } else { Err(Halt::TimedOut) };
            }

            (nodes, memory.rng.next_u64())
        };
        let mut faults = self.faults.lock().await;
        // A kill would hide a crash that came just before it.
        faults.restart_exited().await?;
        let caught = faults.apply(step, nodes, seed).await?;
        if step.kind != FaultKind::Request {
            return Ok(());
        }
        let memory = &mut *self.memory.borrow_mut();
        memory.trigger = caught;
        memory.hit.extend([None, step.name.clone()].map(|name| (name, Vec::from_iter(caught))));
        if caught.is_some() || step.optional { Ok(()) } else { Err(Halt::TimedOut) }
    }

    async fn until(&self, step: &UntilStep, stop: &Stop) -> Result<(), Halt> {
        let world = self.world;
        let pace = world.cluster.pace();
        if step.condition == Condition::Fenced && world.journal.view().registered.is_empty() {
            // Without the controller's records, the best that can be done is to outlast the session.
            return unless_stopped(stop, world.clock.sleep(pace.session_timeout * 2)).await;
        }
        let nodes = self.memory.borrow().hit.get(&step.of).cloned().unwrap_or_default();
        let watch = Watch::new(world, step, nodes);
        if step.condition == Condition::Written {
            world.journal.record(Event::WritesOrdered { partition: step.partition, count: step.count });
        }
        let limit = step.timeout.unwrap_or(pace.patience);
        let holds = pin!(world.until(limit, |view| watch.holds(view)));
        let held = if step.condition == Condition::Recovered {
            let help = pin!(elections::make_up_for_overlooked(world).map(|()| false));
            unless_stopped(stop, select(holds, help)).await?.factor_first().0
        } else {
            unless_stopped(stop, holds).await?
        };
        if step.condition.is_trigger() {
            self.memory.borrow_mut().trigger = watch.trigger(&world.journal.view());
        }
        if held && step.condition == Condition::Recovered {
            world.journal.record(Event::Recovered);
            // The next fault should meet clients that are at work, not ones that are still backing off.
            let before = world.journal.view().last_value;
            unless_stopped(stop, world.until(pace.session_timeout * 2, |view| view.clients_passed(before)))
                .await?;
        }
        if held || step.optional { Ok(()) } else { Err(Halt::TimedOut) }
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
        let partitions = [partition];
        let elected = elections::order(
            world,
            elections::UNCLEAN,
            &partitions,
            world.cluster.pace().patience,
            has_leader,
        );
        if unless_stopped(stop, elected).await? { Ok(()) } else { Err(Halt::TimedOut) }
    }
}

async fn unless_stopped<T>(stop: &Stop, work: impl Future<Output = T>) -> Result<T, Halt> {
    match select(pin!(work), stop.clone()).await {
        Either::Left((output, _)) => Ok(output),
        Either::Right(_) => Err(Halt::Stopped),
    }
}
