//! One node or service on its machine. Every call blocks, and is whole even if its caller stops waiting.

use std::io;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use highwater_history::Discard;
use highwater_interfaces::DiskFault;
use highwater_sandbox::{Machine, Program};
use highwater_secrets::PipedLog;

use crate::conditions::{Conditions, ConditionsReader};
use crate::launcher::{Argv, Launch};
use crate::layout::Site;
use crate::logs::Death;
use crate::{lock, logs};

const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long a node that is at work takes, at most, to read its conditions.
const TIME_TO_HEAR: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Life {
    /// Started, and not since stopped or seen to end.
    up: bool,
    /// Since its last start.
    was_killed: bool,
    deaths: Vec<Death>,
}

pub struct Node {
    pub site: Site,
    launch: Mutex<Launch>,
    machine: Machine,
    pub log: PipedLog,
    life: Mutex<Life>,
    conditions: Mutex<Conditions>,
}

impl Node {
    pub fn new(site: Site, launch: Launch, machine: Machine) -> Result<Self> {
        let log = logs::create(&site.log).and_then(PipedLog::new);
        let log = log.with_context(|| format!("cannot begin {}", site.log.display()))?;
        Ok(Self {
            site,
            launch: launch.into(),
            machine,
            log,
            life: Mutex::default(),
            conditions: Mutex::default(),
        })
    }

    pub fn launch(&self) -> Launch {
        lock(&self.launch).clone()
    }

    /// For its next start.
    pub fn set_launch(&self, launch: Launch) {
        *lock(&self.launch) = launch;
    }

    fn mark(&self, what: &str) -> io::Result<()> {
        self.log.mark(&logs::stamped(what))
    }

    fn program(&self, argv: &Argv) -> Program {
        let Launch { env, working_dir, .. } = self.launch();
        Program { env, working_dir, ..Program::new(argv, self.log.inlet()) }
    }

    pub fn prepare(&self, limit: Duration) -> Result<()> {
        for step in &self.launch().prepare {
            self.log.begin()?;
            self.mark("preparing")?;
            let what = format!("{}: the prepare step {}", self.site.member, program_name(step));
            let status = match self.machine.run(&self.program(step), limit) {
                Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                    let limit = humantime::format_duration(limit);
                    bail!("{what} did not run to its end within {limit}{}", self.quote_present_log())
                }
                ended => ended.with_context(|| format!("{what} did not run to its end"))?,
            };
            ensure!(status.success(), "{what} ended with {}{}", describe(status), self.quote_present_log());
        }
        self.make_durable()
    }

    pub fn make_durable(&self) -> Result<()> {
        self.machine.make_durable().with_context(|| format!("cannot sync the disk of {}", self.site.member))
    }

    pub fn start(&self) -> Result<()> {
        let mut life = lock(&self.life);
        self.notice_death(&mut life);
        ensure!(!life.up, "{} is already running", self.site.member);
        // A process that ended by itself may have left children that hold its ports.
        self.machine.kill()?;
        self.log.begin()?;
        self.mark("starting")?;
        let command = self.launch().start;
        self.machine
            .start(&self.program(&command))
            .with_context(|| format!("{}: cannot run {}", self.site.member, program_name(&command)))?;
        (life.up, life.was_killed) = (true, false);
        Ok(())
    }

    pub fn kill(&self) -> Result<()> {
        let mut life = lock(&self.life);
        self.notice_death(&mut life);
        life.was_killed = true;
        self.machine.kill().with_context(|| format!("cannot kill {}", self.site.member))?;
        if std::mem::take(&mut life.up) {
            self.mark("killed")?;
        }
        Ok(())
    }

    /// False if it had to be killed.
    pub fn stop(&self, limit: Duration) -> Result<bool> {
        // The lock is not held while it waits, so that the node can be killed.
        let was_up = {
            let mut life = lock(&self.life);
            self.notice_death(&mut life);
            std::mem::take(&mut life.up)
        };
        self.mark("asked to shut down")?;
        self.machine.terminate().with_context(|| format!("cannot stop {}", self.site.member))?;
        let has_ended = || self.machine.exit_status().is_ok_and(|status| status.is_some());
        let stopped = was_up
            && comes_true(limit, || has_ended() || lock(&self.life).was_killed)
            && !lock(&self.life).was_killed;
        self.machine.kill()?;
        self.mark(if stopped { "stopped" } else { "killed, because it did not stop in time" })?;
        Ok(stopped)
    }

    /// `format` fills the empty folder, as for a new node.
    pub fn lose_disk(&self, format: impl FnOnce() -> Result<()>, limit: Duration) -> Result<()> {
        self.kill()?;
        let data_dir = self.site.data_dir();
        let emptied = std::fs::remove_dir_all(&data_dir).and_then(|()| std::fs::create_dir(&data_dir));
        emptied.with_context(|| format!("cannot empty {}", data_dir.display()))?;
        self.mark("lost its disk")?;
        format()?;
        self.make_durable()?;
        self.prepare(limit)
    }

    /// With a reader, the node is told to emulate the fault.
    pub fn set_disk_fault(&self, fault: Option<DiskFault>, reader: Option<&ConditionsReader>) -> Result<()> {
        let what = match fault {
            Some(DiskFault::Full) => "its disk is full".to_owned(),
            Some(DiskFault::Slow(delay)) => {
                format!("each write to its disk takes {} ms", delay.as_millis())
            }
            None => "its disk is well again".to_owned(),
        };
        self.mark(&what)?;
        if let Some(reader) = reader {
            return self.tell(reader, |conditions| conditions.disk = fault);
        }
        let fault = fault.map(|fault| match fault {
            DiskFault::Full => highwater_sandbox::DiskFault::Full,
            DiskFault::Slow(delay) => highwater_sandbox::DiskFault::Slow(delay),
        });
        Ok(self.machine.set_disk_fault(fault)?)
    }

    pub fn fail_folder(&self, folder: Option<&str>) -> Result<()> {
        self.mark(
            &folder
                .map_or("its log folders work again".to_owned(), |it| format!("its log folder {it} fails")),
        )?;
        Ok(self.machine.fail_folder(folder.map(std::path::Path::new))?)
    }

    pub fn disk_fault_took_effect(&self, reader: Option<&ConditionsReader>) -> Result<bool> {
        let conditions = *lock(&self.conditions);
        Ok(match reader {
            Some(_) if conditions.disk == Some(DiskFault::Full) => self.machine.exit_status()?.is_some(),
            Some(reader) => reader.has_heard(&self.site, conditions),
            None => self.machine.faulted_operations()? > 0,
        })
    }

    pub fn shift_clock(&self, millis: i64, reader: &ConditionsReader) -> Result<()> {
        self.mark(&format!("its clock is off by {millis} ms"))?;
        self.tell(reader, |conditions| conditions.clock_shift_ms = millis)
    }

    /// Returns once the node has heard. One that is down or paused finds out when it next runs.
    fn tell(&self, reader: &ConditionsReader, change: impl FnOnce(&mut Conditions)) -> Result<()> {
        let told = {
            let mut conditions = lock(&self.conditions);
            change(&mut conditions);
            reader.tell(&self.site, *conditions)?;
            *conditions
        };
        comes_true(TIME_TO_HEAR, || !lock(&self.life).up || reader.has_heard(&self.site, told));
        Ok(())
    }

    pub fn pause(&self) -> Result<()> {
        self.machine.pause().with_context(|| format!("cannot pause {}", self.site.member))?;
        self.mark("paused")?;
        Ok(())
    }

    pub fn resume(&self) -> Result<()> {
        self.mark("resuming")?;
        self.machine.resume().with_context(|| format!("cannot resume {}", self.site.member))
    }

    /// Never waits: what happens during a fault is reported by the next call.
    pub fn take_deaths(&self) -> Vec<Death> {
        let Ok(mut life) = self.life.try_lock() else { return Vec::new() };
        self.notice_death(&mut life);
        std::mem::take(&mut life.deaths)
    }

    /// Comes before every fault too, or a kill would hide the crash just before it.
    fn notice_death(&self, life: &mut Life) {
        if !life.up {
            return;
        }
        let status = match self.machine.exit_status() {
            Ok(None) => return,
            Ok(Some(status)) => describe(status),
            Err(error) => format!("an unknown status ({error})"),
        };
        life.up = false;
        life.deaths.push(Death::new(status, &self.log.recent_unscrubbed()));
    }

    /// The relevant end of what the present process has logged, worded to follow an error message.
    pub fn quote_present_log(&self) -> String {
        match logs::relevant_end(&self.log.recent()) {
            end if end.is_empty() => ", and logged nothing".to_owned(),
            end => format!(". From {}:\n{end}", self.site.log.display()),
        }
    }
}

fn comes_true(limit: Duration, holds: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !holds() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
    holds()
}

/// Returns the bytes that each node lost.
pub fn power_loss(nodes: &[Arc<Node>], discard: Discard, seed: u64) -> Result<Vec<u64>> {
    for node in nodes {
        let mut life = lock(&node.life);
        node.notice_death(&mut life);
        life.up = false;
    }
    let machines: Vec<&Machine> = nodes.iter().map(|node| &node.machine).collect();
    let losses = highwater_sandbox::power_loss(&machines, discard, seed).context("cannot cut the power")?;
    for (node, loss) in nodes.iter().zip(&losses) {
        node.mark(&format!("lost power, and {} bytes that were not fsynced", loss.bytes))?;
    }
    Ok(losses.iter().map(|loss| loss.bytes).collect())
}

pub fn stall_disks(nodes: &[Arc<Node>]) -> Result<()> {
    let machines: Vec<&Machine> = nodes.iter().map(|node| &node.machine).collect();
    highwater_sandbox::stall_disks(&machines).context("cannot stall the disks")?;
    for node in nodes {
        node.mark("its fsyncs hang from now on")?;
    }
    Ok(())
}

/// Arguments may hold secrets, so messages name the program alone.
pub fn program_name(argv: &Argv) -> String {
    argv.first().map(|program| format!("`{}`", program.display())).unwrap_or_default()
}

fn describe(status: ExitStatus) -> String {
    status.code().map_or_else(|| status.to_string().replace(':', ""), |code| format!("exit code {code}"))
}
