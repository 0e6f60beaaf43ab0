//! Runs the user's command, and ends what it leaves running.
//!
//! It stays in this process's group, so the terminal, Ctrl-C and Ctrl-Z work as they would without `exec`. Its
//! children are found by descent instead, which also finds a shell's jobs and daemons.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use highwater_sandbox::processes;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::iterator::Signals;

const POLL: Duration = Duration::from_millis(20);
/// For a child that is about to end by itself, such as a `tee` with output left to write.
const TIME_TO_FINISH: Duration = Duration::from_millis(300);
/// From SIGTERM or SIGHUP to SIGKILL.
const TIME_TO_STOP: Duration = Duration::from_secs(10);
const PASSED_ON: [Signal; 2] = [Signal::SIGTERM, Signal::SIGHUP];
/// The terminal sends these to the command too, which decides what they mean.
const LEFT_TO_THE_COMMAND: [Signal; 2] = [Signal::SIGINT, Signal::SIGQUIT];

/// Waits for every child of this process.
pub struct Children {
    /// The children whose exit code is wanted, with that code once they have ended.
    codes: BTreeMap<Pid, Option<u8>>,
    signals: Signals,
}

impl Children {
    pub fn beside(cluster: Option<&Child>) -> Result<Self> {
        let caught =
            PASSED_ON.into_iter().chain(LEFT_TO_THE_COMMAND).filter(|it| !processes::is_ignored(*it));
        let signals = Signals::new(caught.chain([Signal::SIGCHLD]).map(|signal| signal as i32))?;
        Ok(Self { codes: cluster.map(|cluster| (id_of(cluster), None)).into_iter().collect(), signals })
    }

    /// Leaves [`Self::keep`] to another process, which can still end the command's children if this one is killed.
    pub fn run(&mut self, words: &[OsString], servers: &str) -> Result<u8> {
        let mut supervisor = Command::new(std::env::current_exe()?);
        supervisor.args(["supervise-exec", "--"]).args(words).env("KAFKA_BOOTSTRAP_SERVERS", servers);
        let supervisor = self.start(&mut supervisor)?;
        while let Some(signal) = self.wait_unless_told_to_end(supervisor) {
            kill(supervisor, signal)?;
        }
        Ok(self.wait_for_id(supervisor))
    }

    /// Returns the exit code that a shell would give, once the command and all that it started have ended.
    pub fn supervise(&mut self, words: &[OsString]) -> Result<u8> {
        processes::adopt_orphans()?;
        let (program, arguments) = words.split_first().context("no command was given")?;
        let command = match self.start(Command::new(program).args(arguments)) {
            Ok(id) => id,
            Err(error) => {
                note!("error: cannot run {}: {error}", program.display());
                return Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 });
            }
        };
        match self.wait_unless_told_to_end(command) {
            Some(signal) => self.end_all(signal)?,
            None if self.all_end_within(TIME_TO_FINISH, None)? => {}
            None => self.end_all(Signal::SIGTERM)?,
        }
        Ok(self.wait_for_id(command))
    }

    fn start(&mut self, command: &mut Command) -> io::Result<Pid> {
        let id = id_of(&processes::ending_with_parent(command).spawn()?);
        self.codes.insert(id, None);
        Ok(id)
    }

    pub fn wait_for(&mut self, child: &Child) -> u8 {
        self.wait_for_id(id_of(child))
    }

    fn wait_for_id(&mut self, child: Pid) -> u8 {
        loop {
            if let Some(code) = self.code_of(child) {
                return code;
            }
            self.signals.wait().for_each(drop);
        }
    }

    fn wait_unless_told_to_end(&mut self, child: Pid) -> Option<Signal> {
        while self.code_of(child).is_none() {
            let mut caught = self.signals.wait().filter_map(|number| Signal::try_from(number).ok());
            if let Some(signal) = caught.find(|signal| PASSED_ON.contains(signal)) {
                return Some(signal);
            }
        }
        None
    }

    fn end_all(&mut self, signal: Signal) -> Result<()> {
        for process in processes::descendants()? {
            // A job that is stopped takes no signal until it goes on. One that has just ended takes none at all.
            let _ = kill(process, signal).and_then(|()| kill(process, Signal::SIGCONT));
        }
        if !(self.all_end_within(TIME_TO_STOP, None)?
            || self.all_end_within(TIME_TO_STOP, Some(Signal::SIGKILL))?)
        {
            for process in processes::descendants()? {
                note!("warning: the command's process {process} cannot be ended, and still runs");
            }
        }
        Ok(())
    }

    /// The signal is repeated, for those that were started meanwhile.
    fn all_end_within(&mut self, limit: Duration, signal: Option<Signal>) -> Result<bool> {
        let deadline = Instant::now() + limit;
        loop {
            let left = processes::descendants()?;
            // A process that forks and exits during the listing can hide its child, but not its own end.
            let is_settled = !self.reap();
            if (left.is_empty() && is_settled) || Instant::now() >= deadline {
                return Ok(left.is_empty());
            }
            for process in left {
                let _ = kill(process, signal);
            }
            sleep(POLL);
        }
    }

    fn code_of(&mut self, child: Pid) -> Option<u8> {
        self.reap();
        self.codes[&child]
    }

    /// Whether any child had ended.
    fn reap(&mut self) -> bool {
        let mut any = false;
        while let Some((child, status)) = processes::reap_any() {
            let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8;
            self.codes.entry(child).and_modify(|known| *known = known.or(Some(code)));
            any = true;
        }
        any
    }
}

fn id_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}
