//! The parent of one program: the init of its PID namespace, or else the owner of its process group.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{Context, MAX_WAIT, wait_for};
use crate::{Program, helper, processes, thread_states};

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Start(Program),
    /// Answers once the signal is sent.
    Kill,
    Terminate,
    /// Answers whether there was a program to stop.
    Pause,
    Resume,
    /// Answers with the raw wait status, once every process is gone.
    Status,
}

pub(crate) fn main() -> io::Result<()> {
    processes::adopt_orphans()?;
    let mut tree: Option<Arc<ProcessTree>> = None;
    let served = helper::serve(|request| match (request, &tree) {
        (Request::Start(program), None) => {
            tree = Some(ProcessTree::start(&program)?);
            Ok(Value::Null)
        }
        (request, Some(tree)) => tree.answer(&request),
        (_, None) => Err(io::Error::other("no program was started")),
    });
    if let Some(tree) = tree {
        tree.signal(Signal::SIGKILL);
        wait_for("the program to die", MAX_WAIT / 2, || Ok(tree.status.get()))?;
    }
    served
}

/// A program and its descendants.
struct ProcessTree {
    leader: i32,
    /// Their process group, or `None` when they have a PID namespace to themselves.
    group: Option<i32>,
    terminating: AtomicBool,
    status: OnceLock<i32>,
}

impl ProcessTree {
    fn start(program: &Program) -> io::Result<Arc<Self>> {
        let leader = spawn(program)?;
        let group = (std::process::id() != 1).then_some(leader);
        let tree = Arc::new(Self { leader, group, terminating: false.into(), status: OnceLock::new() });
        let reaper = Arc::clone(&tree);
        let reaping = thread::Builder::new().spawn(move || reaper.reap());
        reaping.inspect_err(|_| tree.signal(Signal::SIGKILL))?;
        Ok(tree)
    }

    fn answer(&self, request: &Request) -> io::Result<Value> {
        match request {
            Request::Start(_) => return Err(io::Error::other("a program was already started")),
            Request::Kill => self.signal(Signal::SIGKILL),
            Request::Terminate => {
                self.terminating.store(true, Ordering::SeqCst);
                self.signal(Signal::SIGTERM);
                self.signal(Signal::SIGCONT);
            }
            Request::Pause => return self.pause().map(Value::Bool),
            Request::Resume => {
                self.signal_until(Signal::SIGCONT, "the program to resume", |state| state != 'T')?;
            }
            Request::Status => return Ok(json!(self.status.get())),
        }
        Ok(Value::Null)
    }

    fn pause(&self) -> io::Result<bool> {
        // A thread in an uninterruptible wait stops before it runs more of its own code. It may never show as
        // stopped: the parent of a stopped vfork child does not.
        let halted = |state| "TtDUZX".contains(state);
        let states = self.signal_until(Signal::SIGSTOP, "the program to stop", halted)?;
        Ok(states.iter().any(|state| !"ZX".contains(*state)))
    }

    /// Signals until every thread's state is as wanted, and returns those states.
    fn signal_until(&self, signal: Signal, what: &str, wanted: fn(char) -> bool) -> io::Result<Vec<char>> {
        wait_for(what, MAX_WAIT, || {
            if self.status.get().is_some() {
                return Ok(Some(Vec::new()));
            }
            self.signal(signal);
            let states = thread_states::read(self.group)?;
            Ok(states.iter().copied().all(wanted).then_some(states))
        })
    }

    /// The id that means all these processes to `kill` and `waitpid`.
    fn wait_id(&self) -> i32 {
        self.group.map_or(-1, |group| -group)
    }

    fn signal(&self, signal: Signal) {
        // Once they are gone, their group id may be reused by an unrelated process.
        if self.status.get().is_none() {
            let _ = kill(Pid::from_raw(self.wait_id()), signal);
        }
    }

    fn reap(&self) {
        let mut leader_status = 0;
        loop {
            let mut status = 0;
            // SAFETY: `status` outlives the call. nix's wrapper would lose the raw status.
            match Errno::result(unsafe { libc::waitpid(self.wait_id(), &mut status, 0) }) {
                Ok(pid) if pid == self.leader => {
                    leader_status = status;
                    // Stragglers would hold ports and locks, but after SIGTERM they may be shutting down cleanly.
                    if !self.terminating.load(Ordering::SeqCst) {
                        self.signal(Signal::SIGKILL);
                    }
                }
                Ok(_) | Err(Errno::EINTR) => {}
                Err(_) => break,
            }
        }
        // Without a subreaper, orphans are the system's to reap. The harness bounds this wait.
        while kill(Pid::from_raw(self.wait_id()), None) != Err(Errno::ESRCH) {
            thread::sleep(std::time::Duration::from_millis(2));
        }
        let _ = self.status.set(leader_status);
    }
}

fn spawn(program: &Program) -> io::Result<i32> {
    let [executable, args @ ..] = &program.argv[..] else {
        return Err(io::Error::other("the command is empty"));
    };
    let log = File::options().create(true).append(true).open(&program.log);
    let log = log.context(format!("cannot open the log {}", program.log.display()))?;
    let mut command = Command::new(executable);
    command.args(args).envs(program.env.iter().cloned()).process_group(0);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
    if let Some(dir) = &program.working_dir {
        std::fs::read_dir(dir).context(format!("cannot use the working folder {}", dir.display()))?;
        command.current_dir(dir);
    }
    // In case the supervisor itself is killed. The calling thread is its main one, so it lives as long.
    processes::signal_when_parent_ends(&mut command, Signal::SIGKILL);
    let child = command.spawn().context(format!("cannot run {}", executable.display()))?;
    Ok(child.id() as i32)
}
