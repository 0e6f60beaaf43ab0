//! Sets up the surroundings of a run, real or simulated, and takes them down again.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::{Either, select};
use highwater_checker::RunResult;
use highwater_clients::RdKafkaClients;
use highwater_cluster::{HostListeners, ProcessCluster, ResolvedTarget, StartOptions, TokioClock};
use highwater_history::{Ending, Event};
use highwater_interfaces::{Clock, Journal, World};
use highwater_nemesis::Stop;
use highwater_sandbox::Sandbox;
use highwater_sim::Simulation;
use highwater_workloads::Rate;

use super::drive::{Activity, Failure, alongside, drive};
use super::prepare::{Backend, Prepared};
use super::progress::Progress;
use super::recording::Recording;
use super::{PLAN_FILE, RunFolder, SCENARIO_FILE};
use crate::interrupt::Interrupt;
use crate::scenario::{Scenario, Spec};

/// How much of the history a SIGKILL can cost, and how often the progress line moves.
const TICK: Duration = Duration::from_millis(200);

struct Stage<'a> {
    spec: &'a Spec,
    activity: Activity<'a>,
    folder: &'a RunFolder,
    recording: &'a Recording,
    interrupt: &'a Interrupt,
    gaps: &'a [Event],
}

/// Carries out a run and checks it. An error means that the user's input was at fault; any other failure is in
/// the result. Call it with one thread: it may enter the sandbox, and there is no way back.
pub fn stage(
    prepared: Prepared,
    activity: Activity,
    folder: &RunFolder,
    interrupt: &Interrupt,
) -> Result<RunResult> {
    let Prepared { mut spec, backend, header, gaps } = prepared;
    spec.scenario.anchor_target(&std::env::current_dir().unwrap_or_default());
    let recording = Recording::start(folder, &header)?;
    folder.write(SCENARIO_FILE, &spec.scenario.to_toml()?)?;
    let stage = Stage { spec: &spec, activity, folder, recording: &recording, interrupt, gaps: &gaps };
    match backend {
        Backend::Processes(target) => stage.with_processes(&target, header.target.sandboxed)?,
        Backend::Simulator(simulation) => stage.with_simulator(&simulation)?,
    }
    Ok(recording.finish())
}

impl Stage<'_> {
    fn with_simulator(&self, simulation: &Simulation) -> Result<()> {
        self.recording.move_to_second_thread()?;
        let clock = simulation.clock();
        let journal = Rc::new(Journal::new(clock.clone(), self.recording.sink()));
        simulation.attach(journal.clone());
        let stop = self.interrupt.stop(clock.clone());
        let (cluster, wire, clients) = (simulation.cluster(), simulation.wire(), simulation.clients());
        let world = World { clock, cluster, wire, clients, journal };
        let course = self.drive(&world, "", &stop);
        let outcome = simulation.block_on(self.record(&world.clock, &world.journal, course));
        for (node, log) in simulation.take_logs() {
            self.folder.write(&format!("logs/node-{node}.log"), &log)?;
        }
        outcome
    }

    fn with_processes(&self, target: &ResolvedTarget, sandboxed: bool) -> Result<()> {
        let serves_the_host = sandboxed && matches!(self.activity, Activity::Serve(_));
        let host_listeners =
            serves_the_host.then(|| HostListeners::bind(self.spec.cluster.brokers)).transpose()?;
        let sandbox = sandboxed
            .then(Sandbox::enter)
            .transpose()
            .context("cannot enter the sandbox; try --sandbox off")?;
        if self.spec.clients.rate == Rate::Max {
            self.recording.move_to_second_thread()?;
        }
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let clock: Rc<dyn Clock> = Rc::new(TokioClock::new());
            let journal = Rc::new(Journal::new(clock.clone(), self.recording.sink()));
            let stop = self.interrupt.stop(clock.clone());
            let course = async {
                let starting = ProcessCluster::start(
                    target,
                    sandbox,
                    self.folder.path(),
                    StartOptions { host_listeners },
                );
                match select(pin!(starting), stop.clone()).await {
                    // What keeps a broker from starting is nearly always its settings or its installation.
                    Either::Left((started, _)) => {
                        self.on_cluster(started.map_err(Failure::Refused)?, &clock, &journal, &stop).await
                    }
                    Either::Right(_) => Ok(()),
                }
            };
            self.record(&clock, &journal, course).await
        })
    }

    async fn on_cluster(
        &self,
        cluster: Rc<ProcessCluster>,
        clock: &Rc<dyn Clock>,
        journal: &Rc<Journal>,
        stop: &Stop,
    ) -> Result<(), Failure> {
        let servers = cluster.bootstrap_servers();
        let world = World {
            clock: clock.clone(),
            cluster: cluster.clone(),
            wire: cluster.wire(),
            clients: Rc::new(RdKafkaClients { bootstrap_servers: servers.clone() }),
            journal: journal.clone(),
        };
        let outcome = self.drive(&world, &servers, stop).await;
        let cleaned = cluster.shutdown().await;
        outcome.and(cleaned.map_err(Failure::Harness))
    }

    async fn drive(&self, world: &World, servers: &str, stop: &Stop) -> Result<(), Failure> {
        let keep_plan = |plan: &Scenario| {
            // The verdict does not depend on it, and the seed gives the same plan.
            if let Err(error) = plan.to_toml().and_then(|text| self.folder.write(PLAN_FILE, &text)) {
                eprintln!("warning: {error:#}");
            }
        };
        drive(world, self.spec, &self.activity, servers, stop, &keep_plan).await
    }

    /// Keeps the history file and the progress line current while `course` runs, and then ends the history.
    async fn record(
        &self,
        clock: &Rc<dyn Clock>,
        journal: &Journal,
        course: impl Future<Output = Result<(), Failure>>,
    ) -> Result<()> {
        self.gaps.iter().for_each(|gap| journal.record(gap.clone()));
        let progress = Progress::new(matches!(self.activity, Activity::Test));
        let tick = async {
            loop {
                self.recording.flush();
                progress.show(clock.now(), &journal.view(), self.interrupt.was_raised());
                clock.sleep(TICK).await;
            }
        };
        let outcome = alongside(vec![tick.boxed_local()], course).await;
        if let Err(Failure::Harness(error) | Failure::Refused(error)) = &outcome {
            journal.record(Event::HarnessError { error: format!("{error:#}") });
        }
        let ending = if self.interrupt.was_raised() { Ending::Interrupted } else { Ending::Finished };
        journal.record(Event::End { ending });
        self.recording.flush();
        match outcome {
            Err(Failure::Refused(error)) => Err(error),
            _ => Ok(()),
        }
    }
}
