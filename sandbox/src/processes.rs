//! The host's ordinary processes: identifying them, and tracking this process's descendants.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use nix::sys::signal::Signal;
use nix::unistd::Pid;

/// A process that has not exited.
struct Process {
    id: Pid,
    parent: Pid,
    start: String,
}

/// A token that distinguishes this process from any other that has had its id. None if it has exited.
pub fn start_of(id: Pid) -> io::Result<Option<String>> {
    Ok(read(Some(id))?.pop().map(|process| process.start))
}

/// This process's descendants.
pub fn descendants() -> io::Result<Vec<Pid>> {
    let (mut rest, mut found, mut next) = (read(None)?, vec![Pid::this()], 0);
    while let Some(&parent) = found.get(next) {
        found.extend(rest.extract_if(.., |process| process.parent == parent).map(|process| process.id));
        next += 1;
    }
    Ok(found.split_off(1))
}

/// On Linux, a descendant whose parent ends becomes this process's child, which must then wait for it.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(linux)]
    nix::sys::prctl::set_child_subreaper(true)?;
    Ok(())
}

/// A child that has ended, if there is one. It does not wait.
pub fn reap_any() -> Option<(Pid, ExitStatus)> {
    let mut status = 0;
    // SAFETY: `status` outlives the call. nix's wrapper would lose a child that a real-time signal ended.
    let child = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) };
    (child > 0).then(|| (Pid::from_raw(child), ExitStatus::from_raw(status)))
}

/// On Linux, the command gets SIGTERM when the thread that starts it ends, even by SIGKILL.
pub fn ending_with_parent(command: &mut Command) -> &mut Command {
    signal_when_parent_ends(command, Signal::SIGTERM)
}

#[cfg_attr(not(linux), allow(unused_variables))]
pub(crate) fn signal_when_parent_ends(command: &mut Command, signal: Signal) -> &mut Command {
    #[cfg(linux)]
    // SAFETY: prctl is async-signal-safe, and the closure does not allocate.
    unsafe {
        use std::os::unix::process::CommandExt;
        command.pre_exec(move || Ok(nix::sys::prctl::set_pdeathsig(signal)?))
    };
    command
}

/// Whether this process ignores the signal, as `nohup` makes it ignore SIGHUP. A handler would undo that.
pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(linux)]
fn read(only: Option<Pid>) -> io::Result<Vec<Process>> {
    use std::fs;

    // Start times count from the boot.
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let describe = |id: Pid| {
        // Whatever cannot be read has just exited.
        let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (parent, ticks) = (Pid::from_raw(fields.get(1)?.parse().ok()?), fields.get(19)?);
        (!matches!(fields[0], "Z" | "X")).then(|| Process {
            id,
            parent,
            start: format!("{}/{ticks}", boot.trim()),
        })
    };
    if let Some(id) = only {
        return Ok(Vec::from_iter(describe(id)));
    }
    let ids = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    Ok(ids.map(Pid::from_raw).filter_map(describe).collect())
}

#[cfg(not(linux))]
fn read(only: Option<Pid>) -> io::Result<Vec<Process>> {
    let ps = Command::new("/bin/ps")
        .args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "state=", "-o", "lstart="])
        .envs([("LC_ALL", "C"), ("TZ", "UTC")])
        .stdout(std::process::Stdio::piped())
        .spawn()?;
    let (own, output) = (Pid::from_raw(ps.id().cast_signed()), ps.wait_with_output()?);
    if !output.status.success() {
        return Err(io::Error::other(format!("ps failed: {}", output.status)));
    }
    let describe = |line: &str| {
        let [id, parent, state, start @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (id, parent) = (Pid::from_raw(id.parse().ok()?), Pid::from_raw(parent.parse().ok()?));
        let is_wanted = id != own && only.is_none_or(|only| only == id) && !state.starts_with('Z');
        is_wanted.then(|| Process { id, parent, start: start.join("-") })
    };
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(describe).collect())
}
