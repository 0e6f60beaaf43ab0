//! Machines that run any program and can be killed, paused, partitioned and cut from power.
//!
//! Every call blocks for a bounded time, and every type is `Send + Sync`. This crate knows nothing of Kafka.
//! The signatures below are settled; the calls that return `Unsupported` are being implemented.
#![allow(unused_variables)]

pub mod crash;
mod program;

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

pub use crash::{Discard, Discarded};
pub use program::Program;

/// Names the file in which a program on a plain machine notes its fsyncs.
pub const FSYNC_JOURNAL_VARIABLE: &str = "HIGHWATER_FSYNC_JOURNAL";

fn pending<T>() -> io::Result<T> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Call this first in `main`. In a helper process it never returns.
pub fn run_helper_if_asked() {}

/// Something that the sandbox needs from the host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capability {
    /// Such as "user namespaces".
    pub name: &'static str,
    /// Whether trying it worked.
    pub available: bool,
    /// What went wrong. `None` if available.
    pub problem: Option<String>,
    /// The command that enables it. `None` if available.
    pub fix: Option<String>,
}

/// Tries each capability in a child process. Enter the sandbox only if all are available.
pub fn probe() -> Vec<Capability> {
    unimplemented!()
}

/// Packets from one address to another whose source or destination port is `port`. One direction only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub from: IpAddr,
    pub to: IpAddr,
    pub port: u16,
}

/// Names a rule given to [`Sandbox::block`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleId(usize);

/// A private network of machines. Clones share it.
#[derive(Clone)]
pub struct Sandbox(());

impl Sandbox {
    /// Moves this process, which must have one thread, into new user, mount and network namespaces.
    pub fn enter() -> io::Result<Self> {
        pending()
    }
    /// The harness's own address on the machines' network.
    pub fn address(&self) -> IpAddr {
        unimplemented!()
    }
    /// Adds a machine whose data folder is backed by `dir`, which is created if missing.
    pub fn machine(&self, name: &str, dir: &Path) -> io::Result<Machine> {
        pending()
    }
    /// Starts dropping the packets that match.
    pub fn block(&self, rule: Rule) -> RuleId {
        unimplemented!()
    }
    /// How many packets the rule has stopped. Still answers after `unblock`.
    pub fn dropped(&self, id: RuleId) -> u64 {
        unimplemented!()
    }
    /// Lifts the rule. Lifting it again does nothing.
    pub fn unblock(&self, id: RuleId) {}
}

/// An address and a data folder, running one program at a time. Dropping it kills the program.
pub struct Machine(());

impl Machine {
    /// A machine without namespaces: a process group on 127.0.0.1, with emulated power loss.
    pub fn plain(name: &str, dir: &Path) -> io::Result<Self> {
        pending()
    }
    /// The name that it was given.
    pub fn name(&self) -> &str {
        unimplemented!()
    }
    /// The address that its program listens on.
    pub fn address(&self) -> IpAddr {
        unimplemented!()
    }
    /// The data folder as the program sees it: the absolute form of `dir`. The harness may read it too.
    pub fn data_dir(&self) -> &Path {
        unimplemented!()
    }
    /// Runs a set-up step to its end. After `timeout` it is killed and the error is `TimedOut`.
    pub fn run(&self, program: &Program, timeout: Duration) -> io::Result<ExitStatus> {
        pending()
    }
    /// Starts a program. Fails if it cannot be executed or another is still running.
    pub fn start(&self, program: &Program) -> io::Result<()> {
        pending()
    }
    /// SIGKILL. Returns once every process is reaped. Works on a paused or dead machine.
    pub fn kill(&self) -> io::Result<()> {
        pending()
    }
    /// Sends SIGTERM (resuming a paused program) and returns at once: watch `exit_status`.
    pub fn terminate(&self) -> io::Result<()> {
        pending()
    }
    /// Returns once every thread has stopped. Fails if no program is running.
    pub fn pause(&self) -> io::Result<()> {
        pending()
    }
    /// Returns once no thread is stopped. Does nothing if no program is running.
    pub fn resume(&self) -> io::Result<()> {
        pending()
    }
    /// How the program ended, by itself or after `terminate`. `None` while it runs and after a kill.
    pub fn exit_status(&self) -> io::Result<Option<ExitStatus>> {
        pending()
    }
    /// Counts everything now in the data folder as synced.
    pub fn make_durable(&self) -> io::Result<()> {
        pending()
    }
}

/// Freezes all the machines, kills them and drops unsynced data. One result per machine, in order.
pub fn power_loss(machines: &[&Machine], discard: Discard, seed: u64) -> io::Result<Vec<Discarded>> {
    pending()
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
