//! Starting, stopping and faulting a machine, with or without namespaces.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Mutex;
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::helper::Helper;
use crate::plain::Plain;
use crate::supervisor::Request;
use crate::support::{Context, MAX_WAIT, lock, wait_for};
use crate::{Discard, Discarded, Program};

/// What can be wrong with a disk while its machine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum DiskFault {
    /// A write that would make a file longer fails with `ENOSPC`.
    Full,
    /// Each write and fsync waits this long first.
    Slow(Duration),
}

/// What differs between a plain machine and one in namespaces.
pub(crate) trait Platform: Send {
    /// Starts a supervisor for `program`, whose environment it may add to.
    fn boot(&mut self, program: &mut Program) -> io::Result<Helper>;
    /// From now on no fsync succeeds.
    fn freeze(&mut self, supervisor: &mut Helper) -> io::Result<()>;
    /// The same, but the program goes on until its next fsync, where that can be done.
    fn stall(&mut self, supervisor: &mut Helper) -> io::Result<()> {
        self.freeze(supervisor)
    }
    /// SIGKILL is on its way to every process.
    fn killed(&mut self) -> io::Result<()>;
    /// The program and its supervisor are gone.
    fn halted(&mut self) -> io::Result<()>;
    fn crash(&mut self, discard: Discard, seed: u64) -> io::Result<Discarded>;
    fn make_durable(&mut self) -> io::Result<()>;
    fn set_disk_fault(&mut self, _: Option<DiskFault>) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "only the sandbox's disk can be made full or slow"))
    }
    fn fail_folder(&mut self, _: Option<PathBuf>) -> io::Result<()> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "only a folder on the sandbox's disk can be made to fail",
        ))
    }
    fn faulted_operations(&mut self) -> io::Result<u64> {
        Ok(0)
    }
}

/// An address and a data folder, running one program at a time. Dropping it kills the program.
pub struct Machine {
    name: String,
    address: IpAddr,
    data_dir: PathBuf,
    state: Mutex<State>,
}

impl Machine {
    /// A machine without namespaces: a process group on 127.0.0.1, whose power loss is emulated from the
    /// journal that [`FSYNC_JOURNAL_VARIABLE`](crate::FSYNC_JOURNAL_VARIABLE) names. `dir` is created if missing.
    pub fn plain(name: &str, dir: &Path) -> io::Result<Self> {
        Self::new(name, dir, |dir| Ok((Ipv4Addr::LOCALHOST.into(), Box::new(Plain::new(dir)?))))
    }

    pub(crate) fn new(
        name: &str,
        dir: &Path,
        build: impl FnOnce(&Path) -> io::Result<(IpAddr, Box<dyn Platform>)>,
    ) -> io::Result<Self> {
        let data_dir = std::fs::create_dir_all(dir).and_then(|()| dir.canonicalize());
        let data_dir =
            data_dir.context(format!("{name}: cannot create the data folder {}", dir.display()))?;
        let (address, platform) = build(&data_dir).context(name)?;
        Ok(Self {
            name: name.into(),
            address,
            data_dir,
            state: Mutex::new(State { supervisor: None, platform }),
        })
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The address that its program listens on.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// The data folder as the program sees it: the absolute form of `dir`. The harness may read it at any time.
    /// It may change it while no program runs, with a call to [`Self::make_durable`] afterwards.
    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// Runs a set-up step to its end. After `timeout` it is killed and the error is `TimedOut`.
    pub fn run(&self, program: &Program, timeout: Duration) -> io::Result<ExitStatus> {
        self.start(program)?;
        let what = format!("{} to finish (its log is {})", program.argv[0].display(), program.log.display());
        let status = wait_for(&what, timeout, || {
            let mut state = lock(&self.state);
            state.supervisor.as_ref().ok_or_else(|| io::Error::other("the program was killed"))?;
            state.status()
        });
        self.kill()?;
        status.context(&self.name)
    }

    /// Starts a program. Fails if it cannot be executed or another is still running.
    pub fn start(&self, program: &Program) -> io::Result<()> {
        self.with(|state| state.start(program.clone()))
    }

    /// SIGKILL. Returns once every process is reaped. Works on a paused or dead machine.
    pub fn kill(&self) -> io::Result<()> {
        self.with(State::kill)
    }

    /// Sends SIGTERM (resuming a paused program) and returns at once: watch [`Self::exit_status`].
    pub fn terminate(&self) -> io::Result<()> {
        self.with(|state| state.ask(&Request::Terminate))
    }

    /// Returns once every thread has stopped. Fails if no program is running.
    pub fn pause(&self) -> io::Result<()> {
        self.with(|state| match state.ask(&Request::Pause)? {
            true => Ok(()),
            false => Err(io::Error::other("no program is running")),
        })
    }

    /// Returns once no thread is stopped. Does nothing if no program is running.
    pub fn resume(&self) -> io::Result<()> {
        self.with(|state| state.ask(&Request::Resume))
    }

    /// How the program ended, by itself or after `terminate`. `None` while it runs and after a kill.
    pub fn exit_status(&self) -> io::Result<Option<ExitStatus>> {
        self.with(State::status)
    }

    /// Counts everything now in the data folder as synced.
    pub fn make_durable(&self) -> io::Result<()> {
        self.with(|state| state.platform.make_durable())
    }

    /// Makes the disk full or slow, or with None normal again. This outlasts the program. A plain machine refuses.
    pub fn set_disk_fault(&self, fault: Option<DiskFault>) -> io::Result<()> {
        self.with(|state| state.platform.set_disk_fault(fault))
    }

    /// Under this folder of the disk, every change, fsync and uncached lookup fails with `EIO`, until this is called with
    /// None. Files that are open can still be read. This outlasts the program. A plain machine refuses.
    pub fn fail_folder(&self, folder: Option<&Path>) -> io::Result<()> {
        let folder = folder.map(Path::canonicalize).transpose()?;
        if let Some(outside) = folder.as_ref().filter(|folder| !folder.starts_with(&self.data_dir)) {
            let message = format!("{} is not on the disk of {}", outside.display(), self.name);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        self.with(|state| state.platform.fail_folder(folder))
    }

    /// How many operations the current disk fault has refused or slowed.
    pub fn faulted_operations(&self) -> io::Result<u64> {
        self.with(|state| state.platform.faulted_operations())
    }

    fn with<T>(&self, action: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        action(&mut lock(&self.state)).context(&self.name)
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

/// From now until a [`power_loss`], which must follow, no fsync on these machines returns.
///
/// A plain machine cannot hold an fsync back, so its program is stopped instead.
pub fn stall_disks(machines: &[&Machine]) -> io::Result<()> {
    machines.iter().try_for_each(|machine| lock(&machine.state).stall().context(&machine.name))
}

/// Freezes all the machines, then kills them, then drops unsynced data. One result per machine, in order.
///
/// It works on paused and dead machines too. They stay off until [`Machine::start`].
pub fn power_loss(machines: &[&Machine], discard: Discard, seed: u64) -> io::Result<Vec<Discarded>> {
    // Locking in one order lets overlapping calls wait for each other.
    let mut order: Vec<usize> = (0..machines.len()).collect();
    order.sort_by_key(|index| std::ptr::from_ref(machines[*index]));
    if let Some(pair) = order.windows(2).find(|pair| std::ptr::eq(machines[pair[0]], machines[pair[1]])) {
        let message = format!("{} is listed twice", machines[pair[0]].name);
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    let mut states: Vec<_> = order.into_iter().map(|index| (index, lock(&machines[index].state))).collect();
    states.sort_by_key(|(index, _)| *index);

    // Every step reaches every machine even after an error, so that none is left frozen.
    let mut outcome = Ok(());
    for step in [State::freeze, State::send_kill, State::finish_kill] {
        for (index, state) in &mut states {
            outcome = outcome.and(step(state).context(&machines[*index].name));
        }
    }
    outcome?;
    let mut seeds = ChaCha8Rng::seed_from_u64(seed);
    states
        .iter_mut()
        .map(|(index, state)| state.platform.crash(discard, seeds.next_u64()).context(&machines[*index].name))
        .collect()
}

struct State {
    /// Present from a start until the next kill, even if the program has ended.
    supervisor: Option<Helper>,
    platform: Box<dyn Platform>,
}

impl State {
    fn ask<T: serde::de::DeserializeOwned + Default>(&mut self, request: &Request) -> io::Result<T> {
        self.supervisor.as_mut().map_or(Ok(T::default()), |supervisor| supervisor.call(request))
    }

    fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        Ok(self.ask::<Option<i32>>(&Request::Status)?.map(ExitStatus::from_raw))
    }

    fn start(&mut self, mut program: Program) -> io::Result<()> {
        if self.supervisor.is_some() && self.status()?.is_none() {
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "a program is already running"));
        }
        self.kill()?;
        let mut supervisor = self.platform.boot(&mut program)?;
        if let Err(error) = supervisor.call::<()>(&Request::Start(program)) {
            drop(supervisor);
            let _ = self.platform.halted();
            return Err(error);
        }
        self.supervisor = Some(supervisor);
        Ok(())
    }

    fn kill(&mut self) -> io::Result<()> {
        let sent = self.send_kill();
        sent.and(self.finish_kill())
    }

    fn stall(&mut self) -> io::Result<()> {
        self.supervisor.as_mut().map_or(Ok(()), |supervisor| self.platform.stall(supervisor))
    }

    fn freeze(&mut self) -> io::Result<()> {
        self.supervisor.as_mut().map_or(Ok(()), |supervisor| self.platform.freeze(supervisor))
    }

    fn send_kill(&mut self) -> io::Result<()> {
        self.ask(&Request::Kill)
    }

    fn finish_kill(&mut self) -> io::Result<()> {
        if self.supervisor.is_none() {
            return Ok(());
        }
        let released = self.platform.killed();
        let reaped = wait_for("the program to die", MAX_WAIT, || self.status());
        self.supervisor = None;
        released.and(reaped).and(self.platform.halted())
    }
}
