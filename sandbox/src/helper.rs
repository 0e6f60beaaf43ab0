//! Helper processes: this executable run again, answering JSON lines on a socket that is its standard input.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::{Context, MAX_WAIT, wait_for};

const FLAG: &str = "--highwater-sandbox-helper";

/// Without the check in `main`, a helper would run the whole program again, and so would its helpers.
static MAIN_CHECKS_FLAG: AtomicBool = AtomicBool::new(false);

static HELPER_PROGRAM: OnceLock<PathBuf> = OnceLock::new();

/// Names the `highwater` program to use, in a process that is not that program. The first call counts.
pub fn set_helper_program(program: impl Into<PathBuf>) {
    HELPER_PROGRAM.get_or_init(|| program.into());
}

/// The program that runs helpers: this one if its `main` serves them, or else the one that was set or is on the PATH.
pub fn helper_program() -> io::Result<PathBuf> {
    if MAIN_CHECKS_FLAG.load(Ordering::Relaxed) {
        return std::env::current_exe();
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = || std::env::split_paths(&path).map(|dir| dir.join("highwater")).find(|it| it.is_file());
    HELPER_PROGRAM.get().cloned().or_else(on_path).ok_or_else(|| {
        io::Error::other(
            "this needs the highwater program; put it on the PATH, or name it with set_helper_program",
        )
    })
}

/// Call this first in `main`. In a helper process it never returns.
pub fn run_helper_if_asked() {
    MAIN_CHECKS_FLAG.store(true, Ordering::Relaxed);
    let mut args = std::env::args_os().skip(1);
    if args.next().is_none_or(|arg| arg != FLAG) {
        return;
    }
    let role = args.next().unwrap_or_default().to_string_lossy().into_owned();
    // Otherwise `ps` shows it as "exe". A failure here does no harm.
    #[cfg(linux)]
    let _ = std::fs::write("/proc/self/comm", format!("hw-{role}"));
    let result = match role.as_str() {
        "supervisor" => crate::supervisor::main(),
        #[cfg(linux)]
        "disk" => crate::linux::disk::main(),
        #[cfg(linux)]
        "probe" => crate::probe::trial::main(),
        _ => Err(io::Error::other("there is no such helper")),
    };
    if let Err(error) = &result {
        let _ = writeln!(io::stderr(), "highwater: helper {role:?}: {error}");
    }
    std::process::exit(result.is_err().into());
}

/// The harness's end of a helper. Dropping it ends the helper and reaps it.
pub(crate) struct Helper {
    role: &'static str,
    child: Child,
    socket: BufReader<UnixStream>,
}

impl Helper {
    /// Starts a helper in a session of its own, out of reach of the terminal's Ctrl-C.
    pub fn spawn(role: &'static str, prepare: impl FnOnce(&mut Command)) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(2 * MAX_WAIT))?;
        ours.set_write_timeout(Some(MAX_WAIT))?;
        // The link still works after a rebuild has replaced the executable.
        let is_this_program = cfg!(linux) && MAIN_CHECKS_FLAG.load(Ordering::Relaxed);
        let executable = if is_this_program { "/proc/self/exe".into() } else { helper_program()? };
        let mut command = Command::new(executable);
        command.arg0(std::env::args_os().next().unwrap_or_default()).args([FLAG, role]);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
        // SAFETY: setsid is async-signal-safe, and the closure does not allocate.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        prepare(&mut command);
        let child = command.spawn().context(format!("cannot start the {role} process"))?;
        Ok(Self { role, child, socket: BufReader::new(ours) })
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> io::Result<T> {
        let request = line(request)?;
        let reply = self.exchange(&request).inspect_err(|_| self.hang_up());
        let reply = reply.context(format!("the {} process does not answer", self.role))?;
        serde_json::from_str::<Result<T, String>>(&reply)?.map_err(io::Error::other)
    }

    fn exchange(&mut self, request: &[u8]) -> io::Result<String> {
        self.socket.get_mut().write_all(request)?;
        let mut reply = String::new();
        match self.socket.read_line(&mut reply)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(reply),
        }
    }

    /// Tells the helper to clean up and exit. It also keeps a late reply from answering the next request.
    fn hang_up(&self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.hang_up();
        if wait_for("a helper to exit", MAX_WAIT, || self.child.try_wait()).is_err() {
            let _ = self.child.kill();
            let _ = wait_for("a helper to die", MAX_WAIT, || self.child.try_wait());
        }
    }
}

/// The helper's end: answers requests until the harness hangs up or dies.
pub(crate) fn serve<R: DeserializeOwned>(mut answer: impl FnMut(R) -> io::Result<Value>) -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    for request in BufReader::new(&socket).lines().map_while(Result::ok) {
        let reply = answer(serde_json::from_str(&request)?).map_err(|error| error.to_string());
        if (&socket).write_all(&line(&reply)?).is_err() {
            break;
        }
    }
    Ok(())
}

fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(message)?;
    bytes.push(b'\n');
    Ok(bytes)
}
