//! A service under test: it is fed, watched, killed and started again.

mod consumer;
mod feeder;
mod ids;
mod outputs;
mod progress;
mod watch;

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::channel::oneshot;
use futures::future::{Either, LocalBoxFuture, join_all, select};
use highwater_history::{Event, Expectation, Partition, Value};

pub use ids::IdFormat;
pub(crate) use outputs::Outputs;

use crate::context::WorkloadContext;
use consumer::PlainConsumer;
use feeder::Feeder;
use progress::{Place, Progress};

const POLL: Duration = Duration::from_millis(5);
const TIME_TO_STOP: Duration = Duration::from_secs(10);
/// Like a supervisor, the run waits before it starts a service that has ended by itself.
const BACK_OFF: Duration = Duration::from_millis(500);
const TIME_AFTER_INTERRUPT: Duration = Duration::from_secs(20);
const MOST_FAILED_STARTS: u32 = 3;
/// A kill comes once the service is partway through this many records on each partition.
const BURST: u32 = 50;
const SHORTEST_QUIET: Duration = Duration::from_secs(3);

/// A program of the user's.
pub trait Service {
    /// Runs one process of it. `end` gives the time between SIGTERM and SIGKILL, and with none there is no SIGTERM.
    /// Returns `stopped` or `killed` for those two, or else how it ended by itself.
    fn live(&self, end: oneshot::Receiver<Duration>) -> LocalBoxFuture<'_, Result<String>>;

    /// The ids that it has added to its ledger since the last call.
    fn take_confirmed(&self) -> Result<Vec<String>>;
}

/// It has at least one of the two topics.
#[derive(Clone, Debug)]
pub struct AppPlan {
    pub input: Option<String>,
    pub output: Option<String>,
    pub format: IdFormat,
    pub first_id: Value,
    pub expect: Expectation,
    /// How long the service may take to start, and to catch up.
    pub timeout: Duration,
}

impl AppPlan {
    /// The output topic comes last among the run's topics.
    pub(crate) fn is_output(&self, topics: &highwater_interfaces::Topics, partition: Partition) -> bool {
        self.output.is_some() && topics.partitions_of(topics.names().len() - 1).contains(&partition)
    }
}

pub struct App<'a> {
    plan: &'a AppPlan,
    /// None for Highwater's own consumer.
    service: Option<&'a dyn Service>,
    feeder: Feeder,
    progress: RefCell<Progress>,
    /// Stops the current process.
    stop_signal: RefCell<Option<oneshot::Sender<Duration>>>,
    is_alive: Cell<bool>,
    stays_down: Cell<bool>,
    /// Once the run has been interrupted, when the waiting for it ends.
    interrupt_deadline: Cell<Duration>,
    /// How many processes have ended, how many of them by themselves, and how the last did.
    ends: Cell<u32>,
    exits: Cell<u32>,
    last_status: RefCell<String>,
}

impl<'a> App<'a> {
    pub fn new(ctx: &WorkloadContext, plan: &'a AppPlan, service: Option<&'a dyn Service>) -> Self {
        let inputs = if plan.input.is_some() { ctx.topics.partitions_of(0).len() } else { 0 };
        let AppPlan { input, output, expect, timeout, .. } = plan.clone();
        ctx.record(Event::App { expect, input, output, timeout_ms: Some(timeout.as_millis() as u64) });
        Self {
            plan,
            service,
            feeder: Feeder::new(inputs),
            progress: RefCell::default(),
            stop_signal: RefCell::default(),
            is_alive: Cell::new(false),
            stays_down: Cell::new(false),
            interrupt_deadline: Cell::new(Duration::MAX),
            ends: Cell::new(0),
            exits: Cell::new(0),
            last_status: RefCell::default(),
        }
    }

    /// Returns only if the service cannot be run.
    pub async fn run(&self, ctx: &'a WorkloadContext<'a>) -> Result<()> {
        let own = PlainConsumer::new(ctx, &self.plan.format);
        let service = self.service.unwrap_or(&own);
        let outputs =
            ctx.topics.partitions().filter(|partition| self.plan.is_output(&ctx.topics, *partition));
        let others = async {
            futures::join!(
                self.feeder.run(ctx, &self.plan.format, &self.progress),
                join_all(outputs.map(|partition| self.watch_output(ctx, partition))),
                self.crash_on_request(ctx),
            );
            Ok(())
        };
        futures::try_join!(self.supervise(ctx, service), others).map(drop)
    }

    async fn supervise(&self, ctx: &WorkloadContext<'_>, service: &dyn Service) -> Result<()> {
        while !self.stays_down.get() {
            let (stop_signal, end) = oneshot::channel();
            self.stop_signal.replace(Some(stop_signal));
            self.is_alive.set(true);
            ctx.record(Event::AppStarted);
            let watching = pin!(self.watch_ledger(ctx, service));
            let status = match select(service.live(end), watching).await {
                Either::Left((status, _)) => status?,
                Either::Right((error, _)) => return Err(error),
            };
            self.read_ledger(ctx, service)?;
            let by_itself = self.stop_signal.take().is_some();
            ctx.record(Event::AppEnded { killed: status == "killed", status: status.clone() });
            self.last_status.replace(status);
            self.is_alive.set(false);
            self.ends.update(|ends| ends + 1);
            if by_itself {
                self.exits.update(|exits| exits + 1);
                ctx.world.clock.sleep(BACK_OFF).await;
            }
        }
        Ok(())
    }

    async fn end_process(&self, ctx: &WorkloadContext<'_>, grace: Duration) {
        let ends = self.ends.get();
        if let Some(stop_signal) = self.stop_signal.take() {
            // It may have just ended by itself.
            let _ = stop_signal.send(grace);
        }
        until(ctx, Duration::MAX, || !self.is_alive.get() || self.ends.get() > ends).await;
    }

    async fn crash_on_request(&self, ctx: &WorkloadContext<'_>) {
        let mut handled = 0;
        loop {
            ctx.world.orders.until(|orders| orders.crashes > handled).await;
            handled += 1;
            if self.plan.input.is_some() {
                let before = ctx.world.journal.view().last_value;
                self.feeder.partitions().for_each(|partition| self.feeder.add(partition, BURST));
                until(ctx, ctx.timeouts.session_timeout, || self.progress.borrow().touched > before).await;
            }
            self.end_process(ctx, Duration::ZERO).await;
        }
    }

    /// Waits until the service works on every partition. If it never does, that is recorded.
    pub async fn warm_up(&self, ctx: &WorkloadContext<'_>) -> bool {
        let has_given_up = || self.exits.get() >= MOST_FAILED_STARTS;
        let is_ready = if self.plan.input.is_some() {
            self.probe(ctx, ctx.world.clock.now().saturating_add(self.plan.timeout), has_given_up).await
        } else {
            until(ctx, self.plan.timeout, || self.progress.borrow().ledger_agrees || has_given_up()).await;
            self.progress.borrow().ledger_agrees
        };
        if !is_ready {
            let problem = self.why_not_ready(has_given_up());
            ctx.record(Event::StepFailed { step: "the service never got to work".to_owned(), problem });
            return false;
        }
        self.progress.borrow_mut().awaited.clear();
        ctx.record(Event::AppReady);
        self.feeder.is_steady.set(true);
        true
    }

    fn why_not_ready(&self, keeps_ending: bool) -> String {
        let (progress, field) = (self.progress.borrow(), &self.plan.format.output_field);
        let (place, ledger) =
            (self.plan.output.as_deref().unwrap_or_default(), "the file named by HIGHWATER_LEDGER");
        let waited = format!("within {:?} (--app-timeout)", self.plan.timeout);
        let why = match (&self.plan.input, &self.plan.output) {
            _ if keeps_ending => {
                let status = self.last_status.borrow();
                let meaning = if status.ends_with(": 127") {
                    ", which the shell gives for a command that it cannot find"
                } else {
                    ""
                };
                format!("it ended {MOST_FAILED_STARTS} times ({status}{meaning})")
            }
            _ if progress.outputs_without_id => {
                format!("its records in {place} are not JSON with the field {field:?} (--output-id)")
            }
            (None, _) if !progress.has_ids_in(Place::Ledger) => {
                format!("it added no id to {ledger} {waited}")
            }
            (None, _) => format!("no id in its ledger was seen in {place} {waited}"),
            (Some(input), output) => {
                let place = if output.is_some() { place } else { ledger };
                let instead = match (progress.last_arrival.is_zero(), progress.has_reached_any()) {
                    (true, _) => ": nothing came there",
                    (false, false) => ": what came there is not the id of any input",
                    (false, true) => "",
                };
                format!("not every partition of {input} got an id into {place} {waited}{instead}")
            }
        };
        if self.service.is_some() { format!("{why}; its output is in logs/app.log") } else { why }
    }

    /// Feeds single records until one has come through from each partition.
    async fn probe(
        &self,
        ctx: &WorkloadContext<'_>,
        deadline: Duration,
        gives_up: impl Fn() -> bool,
    ) -> bool {
        let first = ctx.world.journal.view().last_value.map_or(0, |last| last + 1);
        let behind = || self.feeder.partitions().filter(|it| !self.progress.borrow().has_reached(*it, first));
        while behind().next().is_some() {
            if ctx.world.clock.now() > deadline || gives_up() {
                return false;
            }
            behind().for_each(|partition| self.feeder.add(partition, 1));
            until(ctx, BACK_OFF, || behind().next().is_none()).await;
        }
        true
    }

    pub fn on_interrupt(&self, ctx: &WorkloadContext) {
        self.interrupt_deadline.set(ctx.world.clock.now() + TIME_AFTER_INTERRUPT);
    }

    /// False if the service is still behind, or still busy, when its time is up.
    async fn catch_up(&self, ctx: &WorkloadContext<'_>) -> bool {
        let (clock, quiet) = (&ctx.world.clock, SHORTEST_QUIET.max(ctx.timeouts.session_timeout * 2));
        let (deadline, since) = (clock.now().saturating_add(self.plan.timeout), ctx.world.journal.stamp());
        let is_late = || clock.now() > self.interrupt_deadline.get();
        let is_done = || {
            if self.plan.input.is_none() {
                return ctx.world.journal.view().app_worked > since;
            }
            let progress = self.progress.borrow();
            self.feeder.is_idle()
                && (progress.awaited.is_empty() || clock.now() > progress.last_arrival + quiet)
        };
        if !self.probe(ctx, deadline, is_late).await {
            return false;
        }
        until(ctx, deadline.saturating_sub(clock.now()).saturating_add(quiet), || is_done() || is_late())
            .await;
        is_done()
    }

    /// Lets the service finish its inputs, and stops it. If any is missing, it first gets a clean restart: one that
    /// has not committed that input's offset then reads it again.
    pub async fn finish(&self, ctx: &WorkloadContext<'_>) {
        let mut is_idle = self.catch_up(ctx).await && self.plan.input.is_some();
        if is_idle && !self.progress.borrow().awaited.is_empty() {
            self.end_process(ctx, TIME_TO_STOP).await;
            until(ctx, Duration::MAX, || self.is_alive.get()).await;
            is_idle = self.catch_up(ctx).await;
        }
        if is_idle {
            ctx.record(Event::AppIdle);
        }
        self.stays_down.set(true);
        self.end_process(ctx, TIME_TO_STOP).await;
    }
}

/// Waits no longer than `limit`.
async fn until(ctx: &WorkloadContext<'_>, limit: Duration, holds: impl Fn() -> bool) {
    let clock = &ctx.world.clock;
    let deadline = clock.now().saturating_add(limit);
    while !holds() && clock.now() <= deadline {
        clock.sleep(POLL).await;
    }
}
