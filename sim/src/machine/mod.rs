//! One node: the broker's core as a process that can be killed and paused, with its disk and its log.

mod actions;

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{Display, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, bail, ensure};
use highwater_broker::{ConnectionId, Input, LinkId, Node, NodeConfig, SyncId, TopicPartition};
use highwater_history::{Discard, NodeId, ProtocolStep};
use highwater_interfaces::Exit;

use crate::disk::Disk;
use crate::network::Network;
use crate::rng::{Latency, Rng};
use crate::timeline::{Alarm, Due, MICROSECOND, NEVER, Nanos, SECOND, Timeline, WALL_CLOCK_START, nanos};

/// A core that asks for this many ticks in one instant would keep virtual time from ever advancing.
const MAX_TICKS_AT_ONCE: u32 = 10_000;
const EXIT_LOG_LINES: usize = 20;
/// Part of the core's exit message when it cannot register in time.
const REGISTRATION_TIMEOUT: &str = "register with the controller";

/// What a machine acts on, besides itself.
pub struct Environment {
    pub network: Network,
    pub exits: Vec<Exit>,
    /// Protocol steps that the journal has yet to get.
    pub steps: Vec<(NodeId, TopicPartition, ProtocolStep)>,
}

pub struct Machine {
    id: NodeId,
    config: NodeConfig,
    timeline: Timeline,
    rng: Rng,
    pub disk: Disk,
    process: Option<Box<Process>>,
    alarm: Alarm,
    clock_shift_ms: i64,
    pub log: String,
}

struct Process {
    core: Node,
    links: BTreeMap<LinkId, ConnectionId>,
    paused: bool,
    /// What came during a pause and has not been handled yet.
    inbox: VecDeque<Input>,
    /// When the core next wants a tick.
    deadline: Nanos,
    /// The ticks in a row that left that deadline due.
    idle_ticks: u32,
}

/// How a process ended by itself.
enum Ending {
    Clean,
    Failed(String),
    Panicked(String),
}

impl Machine {
    pub fn new(id: NodeId, config: NodeConfig, timeline: Timeline, mut rng: Rng, fsync: Latency) -> Self {
        let disk = Disk::new(id, timeline.clone(), rng.fork(), fsync);
        Self {
            id,
            config,
            timeline,
            rng,
            disk,
            process: None,
            alarm: Alarm::default(),
            clock_shift_ms: 0,
            log: String::new(),
        }
    }

    pub fn start(&mut self, outside: &mut Environment) -> Result<()> {
        ensure!(self.process.is_none(), "node {} is already running", self.id);
        self.log_line("[sim] started");
        outside.network.process_started(self.id);
        self.guarded(outside, |machine, outside| {
            let (files, now) = (machine.disk.files(), machine.timeline.wall_clock());
            let mut core = Node::boot(machine.config.clone(), files, now, machine.rng.seed());
            core.handle(now, Input::ClockShifted(machine.clock_shift_ms));
            let (links, inbox) = Default::default();
            let process = Process { core, links, paused: false, inbox, deadline: NEVER, idle_ticks: 0 };
            machine.run(Box::new(process), outside)
        });
        Ok(())
    }

    pub fn kill(&mut self, outside: &mut Environment) {
        if self.process.is_some() {
            self.log_line("[sim] killed");
            self.drop_process();
            outside.network.process_ended(self.id);
        }
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn lose_disk(&mut self, outside: &mut Environment) {
        self.kill(outside);
        self.disk.replace();
        self.log_line("[sim] lost its disk");
    }

    pub fn shift_clock(&mut self, millis: i64, outside: &mut Environment) {
        self.clock_shift_ms = millis;
        self.log_line(format_args!("[sim] its clock is off by {millis} ms"));
        self.deliver(Input::ClockShifted(millis), outside);
    }

    /// Returns the bytes that were lost.
    pub fn lose_power(&mut self, discard: Discard, seed: u64, outside: &mut Environment) -> u64 {
        self.drop_process();
        outside.network.power_lost(self.id);
        let lost = self.disk.lose_power(discard, seed);
        self.log_line(format_args!("[sim] lost power, and {lost} unsynced bytes"));
        lost
    }

    pub fn set_paused(&mut self, paused: bool, outside: &mut Environment) -> Result<()> {
        let Some(process) = &mut self.process else { bail!("node {} is not running", self.id) };
        process.paused = paused;
        // After a real pause, overdue timers race with the messages that have piled up.
        if !paused && process.deadline <= self.timeline.now() && self.rng.one_in(2) {
            process.inbox.push_front(Input::Tick);
        }
        outside.network.set_impaired(self.id, paused);
        self.log_line(if paused { "[sim] paused" } else { "[sim] resumed" });
        self.set_alarm();
        Ok(())
    }

    pub fn deliver(&mut self, input: Input, outside: &mut Environment) {
        match &mut self.process {
            Some(process)
                if process.paused
                    || !process.inbox.is_empty()
                    || self.disk.busy_until > self.timeline.now() =>
            {
                process.inbox.push_back(input);
                self.set_alarm();
            }
            _ => self.handle(input, outside),
        }
    }

    pub fn finish_sync(&mut self, id: SyncId, outside: &mut Environment) {
        match self.disk.finish_sync(id) {
            Ok(()) => self.deliver(Input::Synced(id), outside),
            Err(error) => self.exit(disk_failure(error), outside),
        }
    }

    pub fn wake(&mut self, outside: &mut Environment) {
        self.alarm.rang();
        let Some(process) = self.process.as_mut().filter(|process| !process.paused) else { return };
        if self.disk.busy_until > self.timeline.now() {
            return self.set_alarm();
        }
        let tick = (process.deadline <= self.timeline.now()).then_some(Input::Tick);
        match process.inbox.pop_front().or(tick) {
            Some(input) => self.handle(input, outside),
            None => self.set_alarm(),
        }
    }

    fn handle(&mut self, input: Input, outside: &mut Environment) {
        let Some(mut process) = self.process.take() else { return };
        match &input {
            Input::LinkFailed(link) => drop(process.links.remove(link)),
            Input::Tick => process.idle_ticks += 1,
            _ => {}
        }
        self.guarded(outside, |machine, outside| {
            process.core.handle(machine.timeline.wall_clock(), input);
            machine.run(process, outside)
        });
    }

    /// Every call into the core goes through here, so that its panic is the node's crash and not the run's.
    fn guarded(
        &mut self,
        outside: &mut Environment,
        work: impl FnOnce(&mut Self, &mut Environment) -> Result<(), Ending>,
    ) {
        match catch_unwind(AssertUnwindSafe(|| work(self, outside))) {
            Ok(Ok(())) => self.set_alarm(),
            Ok(Err(ending)) => self.exit(ending, outside),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
                self.exit(Ending::Panicked(message.to_owned()), outside);
            }
        }
    }

    /// Carries out all that the core asks for. The process lives on only if that succeeds.
    fn run(&mut self, mut process: Box<Process>, outside: &mut Environment) -> Result<(), Ending> {
        while let Some(action) = process.core.poll_action() {
            self.carry_out(action, &mut process, outside)?;
        }
        let deadline = process.core.next_deadline();
        process.deadline = deadline.map_or(NEVER, |at| nanos(at.saturating_sub(WALL_CLOCK_START)));
        if process.deadline > self.timeline.now() {
            process.idle_ticks = 0;
        } else if process.idle_ticks >= MAX_TICKS_AT_ONCE {
            return Err(Ending::Failed("the core keeps asking for a tick at the same instant".to_owned()));
        }
        self.process = Some(process);
        Ok(())
    }

    fn set_alarm(&mut self) {
        if let Some(process) = self.process.as_ref().filter(|process| !process.paused) {
            let at = if process.inbox.is_empty() { process.deadline } else { self.timeline.now() };
            self.alarm.ring_by(&self.timeline, at.max(self.disk.busy_until), Due::Node(self.id));
        }
    }

    fn exit(&mut self, ending: Ending, outside: &mut Environment) {
        let registration_timeout =
            matches!(&ending, Ending::Failed(reason) if reason.contains(REGISTRATION_TIMEOUT));
        let (status, reason) = match &ending {
            Ending::Clean => ("exit code 0", "it shut down"),
            Ending::Failed(reason) => ("exit code 1", reason.as_str()),
            Ending::Panicked(message) => ("panic", message.as_str()),
        };
        self.log_line(format_args!("[sim] ended by {status}: {reason}"));
        self.drop_process();
        outside.network.process_ended(self.id);
        // Only an order to stop leads to a clean end.
        if matches!(ending, Ending::Clean) {
            return;
        }
        let start = self.log.rmatch_indices('\n').nth(EXIT_LOG_LINES).map_or(0, |(at, _)| at + 1);
        let log = self.log[start..].to_owned();
        outside.exits.push(Exit { node: self.id, status: status.to_owned(), registration_timeout, log });
    }

    fn drop_process(&mut self) {
        self.process = None;
        self.alarm.cancel(&self.timeline);
        self.disk.abandon_syncs();
    }

    fn log_line(&mut self, line: impl Display) {
        let now = self.timeline.now();
        writeln!(self.log, "{:4}.{:06} {line}", now / SECOND, now % SECOND / MICROSECOND)
            .expect("a string takes any text");
    }
}

fn disk_failure(error: std::io::Error) -> Ending {
    Ending::Failed(format!("a disk operation failed: {error}"))
}

#[cfg(test)]
mod tests {
    use highwater_interfaces::ClusterPlan;

    use super::*;
    use crate::node_settings::Layout;
    use crate::world::World;

    #[test]
    fn a_panic_is_the_nodes_exit() {
        let plan = ClusterPlan { brokers: 1, controllers: 1, ..ClusterPlan::default() };
        let mut world = World::boot(Layout::new(&plan).unwrap().nodes, &Timeline::default(), 0).unwrap();
        let (machine, outside) = world.machine(1).unwrap();
        machine.guarded(outside, |machine, _| panic!("node {} is broken", machine.id));
        assert!(matches!(&outside.exits[..], [exit] if exit.log.ends_with("panic: node 1 is broken\n")));
        machine.start(outside).unwrap();
    }
}
