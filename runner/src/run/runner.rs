//! Starts a run's cluster and clients, records what happens, and takes everything down again.

use std::cell::RefCell;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::FutureExt;
use futures::future::{Either, select};
use highwater_checker::RunResult;
use highwater_clients::{DrivenClients, DriverFailure, External, RdKafkaClients};
use highwater_cluster::{Backend, ClientAccess, RunSetup, Running};
use highwater_history::{Ending, Event};
use highwater_interfaces::{Clients, Clock, Journal, Sink, World};
use highwater_nemesis::Stop;
use highwater_workloads::Rate;

use super::disk_space::DiskSpaceMonitor;
use super::metrics::Metrics;
use super::phases::{Activity, Failure, RunPhases, alongside};
use super::progress::Progress;
use super::recording::Recording;
use super::service::ServiceSupervisor;
use crate::interrupt::Interrupt;
use crate::plan::{Plan, TestPlan};
use crate::store::{RunFolder, SCENARIO_FILE};

/// How much of the history a SIGKILL can cost, and how often the progress line moves.
const TICK: Duration = Duration::from_millis(200);
const DRIVER_LOG: &str = "logs/client.log";

/// How a plan is run, beside what it says itself.
pub struct RunOptions<'a> {
    pub activity: Activity<'a>,
    pub folder: &'a RunFolder,
    pub interrupt: &'a Interrupt,
    pub metrics: Option<&'a Metrics>,
    /// Show a live line on stderr, if that is a terminal.
    pub shows_progress: bool,
}

impl<'a> RunOptions<'a> {
    pub fn new(activity: Activity<'a>, folder: &'a RunFolder, interrupt: &'a Interrupt) -> Self {
        Self { activity, folder, interrupt, metrics: None, shows_progress: false }
    }
}

impl Plan {
    /// [`Plan::run`] in this process, for a program that does nothing else: it must have one thread, and it may enter the
    /// sandbox, from which there is no way back. The caller stores the result.
    pub fn run_here(self, options: &RunOptions) -> Result<RunResult> {
        let (Self { mut backend, test: plan }, folder) = (self, options.folder);
        let disk = Rc::new(DiskSpaceMonitor::under(folder.path()));
        if let Some(shortage) = disk.check() {
            bail!("{shortage}; free some space, or choose another --out");
        }
        let recording = Recording::start(folder, &plan.header, plan.faults.time)?;
        folder.write(SCENARIO_FILE, &plan.stored.to_toml()?)?;
        let service = plan.service_command.as_ref().map(|command| ServiceSupervisor::spawn(command, folder));
        let service = service.transpose()?.map(RefCell::new);
        backend.enter(service.is_some() || matches!(options.activity, Activity::Serve(_)))?;
        if backend.outlives_process() {
            options.interrupt.clean_up_before_exit()?;
        }
        if plan.header.target.simulated || plan.clients.rate == Rate::Max {
            recording.move_to_second_thread()?;
        }
        let clock = backend.clock();
        let journal = Rc::new(Journal::new(clock.clone(), sink(&recording, disk.clone(), options.metrics)));
        let stop = options.interrupt.stop(clock.clone());
        let runner = Runner {
            plan: &plan,
            backend: &*backend,
            options,
            recording: &recording,
            disk,
            service,
            clock,
            journal,
            stop,
        };
        backend.block_on(runner.record().boxed_local())?;
        drop(runner);
        drop(backend);
        Ok(recording.finish())
    }
}

fn sink(recording: &Recording, disk: Rc<DiskSpaceMonitor>, metrics: Option<&Metrics>) -> Sink {
    let (mut record, mut tally) = (recording.sink(), metrics.map(Metrics::tally));
    Box::new(move |entry| {
        // A disk can fill between two ticks. The node that dies of it has not crashed by itself.
        if matches!(entry.event, Event::Exited { .. }) && disk.check().is_some() {
            return;
        }
        if let Some(tally) = &mut tally {
            tally.take(&entry);
        }
        record(entry);
    })
}

struct Runner<'a> {
    plan: &'a TestPlan,
    backend: &'a dyn Backend,
    options: &'a RunOptions<'a>,
    recording: &'a Recording,
    disk: Rc<DiskSpaceMonitor>,
    service: Option<RefCell<ServiceSupervisor>>,
    clock: Rc<dyn Clock>,
    journal: Rc<Journal>,
    stop: Stop,
}

impl Runner<'_> {
    /// Keeps the history file and the progress line current while the run lasts, and then ends the history.
    async fn record(&self) -> Result<()> {
        let Self { journal, clock, options: RunOptions { interrupt, metrics, .. }, .. } = self;
        let _server = metrics.map(Metrics::serve).transpose()?;
        for (kind, why) in &self.plan.faults.left_out {
            journal.record(Event::NotChecked { what: kind.to_string(), why: why.clone() });
        }
        let progress = Progress::new(self.options.shows_progress);
        let tick = async {
            loop {
                self.recording.flush();
                self.disk.check_if_due();
                progress.show(clock.now(), &journal.view(), interrupt.was_raised());
                clock.sleep(TICK).await;
            }
        };
        let outcome = self.blame_a_full_disk(alongside(vec![tick.boxed_local()], self.with_cluster()).await);
        if let Err(Failure::Harness(error) | Failure::Refused(error)) = &outcome {
            journal.record(Event::HarnessError { error: format!("{error:#}") });
        }
        let ending = if interrupt.was_raised() { Ending::Interrupted } else { Ending::Finished };
        journal.record(Event::End { ending });
        self.recording.flush();
        if let Err(Failure::Refused(error)) = outcome { Err(error) } else { Ok(()) }
    }

    async fn with_cluster(&self) -> Result<(), Failure> {
        let setup = RunSetup {
            folder: self.options.folder.path(),
            journal: &self.journal,
            faults: &self.plan.faults.kinds,
            tell: &|line| note!("{line}"),
        };
        let run = async {
            let Some(started) = self.unless_stopped(self.backend.start(&setup)).await else { return Ok(()) };
            // What keeps a broker from starting is nearly always its settings or its installation.
            self.with_clients(started.map_err(Failure::Refused)?).await
        };
        if self.backend.outlives_process() {
            let outcome = self.unless_abandoned(run).await;
            // What is left behind matters more than how the run went.
            self.backend.clean_up(&setup).await.map_err(Failure::Harness).and(outcome)
        } else {
            run.await.and(self.backend.clean_up(&setup).await.map_err(Failure::Harness))
        }
    }

    async fn with_clients(&self, Running { cluster, wire, access }: Running) -> Result<(), Failure> {
        let (clock, journal) = (self.clock.clone(), self.journal.clone());
        let world = |clients: Rc<dyn Clients>| World {
            clock,
            cluster,
            wire,
            clients,
            journal,
            orders: Rc::default(),
        };
        let starts = self.plan.clients.shared_from.clone().unwrap_or_default();
        let librdkafka = match access {
            ClientAccess::Simulated(clients) => return self.run_phases(&world(clients), "").await,
            ClientAccess::Open(bootstrap_servers) => RdKafkaClients { bootstrap_servers, external: None },
            ClientAccess::Guest { bootstrap_servers, security, client_proxy } => RdKafkaClients {
                bootstrap_servers,
                external: Some(External { security, client_proxy, starts: starts.clone() }),
            },
        };
        let servers = (librdkafka.bootstrap_servers)();
        let Some(driver) = &self.plan.client_driver else {
            return self.run_phases(&world(Rc::new(librdkafka)), &servers).await;
        };
        let log = self.options.folder.create(DRIVER_LOG)?;
        let starting = DrivenClients::start(driver.command(), log, librdkafka.bootstrap_servers, starts);
        let Some(started) = self.unless_stopped(starting).await else { return Ok(()) };
        let (clients, failure) = started.with_context(|| format!("see {DRIVER_LOG}"))?;
        self.journal.record(Event::Library { name: driver.library.clone() });
        let world = world(Rc::new(clients));
        match select(pin!(self.run_phases(&world, &servers)), pin!(failure)).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right((DriverFailure::Refused(error), _)) => Err(Failure::Refused(error)),
            Either::Right((DriverFailure::Failed(error), _)) => {
                Err(anyhow!("{error:#}; see {DRIVER_LOG}").into())
            }
        }
    }

    async fn run_phases(&self, world: &World, servers: &str) -> Result<(), Failure> {
        let service =
            self.service.as_ref().map(|service| service.borrow_mut().connect(servers)).transpose()?;
        let phases = RunPhases {
            world,
            plan: self.plan,
            folder: self.options.folder,
            service: service.as_ref().map(|it| it as _),
            stop: &self.stop,
        };
        let run = phases.run(&self.options.activity, servers);
        select(pin!(run), pin!(self.disk.runs_out().map(Ok))).await.factor_first().0
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        select(pin!(work.map(Some)), self.stop.clone().map(|()| None)).await.factor_first().0
    }

    /// Drops the run at a second Ctrl-C, and turns its panic into a failure, so that the cleanup follows both.
    async fn unless_abandoned(&self, run: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
        let run = pin!(AssertUnwindSafe(run).catch_unwind());
        match select(run, pin!(self.options.interrupt.abandoned(&*self.clock))).await {
            Either::Left((outcome, _)) => outcome.unwrap_or_else(|_| Err(anyhow!("the run panicked").into())),
            Either::Right(_) => {
                note!(
                    "Undoing faults and removing what the run made. One more Ctrl-C would leave them as they are."
                );
                Ok(())
            }
        }
    }

    fn blame_a_full_disk(&self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        let shortage = if outcome.is_ok() { self.disk.shortage() } else { self.disk.check() };
        let Some(shortage) = shortage else { return outcome };
        Err(Failure::Harness(match outcome {
            Ok(()) => anyhow!("{shortage}, so the run was ended early"),
            Err(Failure::Harness(error) | Failure::Refused(error)) => error.context(shortage.to_owned()),
        }))
    }
}
