//! The scheduler's state letters, as `ps` shows them, to confirm a pause.

use std::io;

/// The state of each thread in a process group or, given `None`, in every process but init.
#[cfg(linux)]
pub(crate) fn read(group: Option<i32>) -> io::Result<Vec<char>> {
    use nix::unistd::{Pid, getpgid};
    use std::fs;

    let pids = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let members = pids.filter(|pid: &i32| match group {
        Some(group) => getpgid(Some(Pid::from_raw(*pid))) == Ok(Pid::from_raw(group)),
        None => *pid != 1,
    });
    // Whatever cannot be read has just exited.
    let threads =
        members.filter_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).ok()).flatten().flatten();
    let states = threads.filter_map(|thread| {
        let stat = fs::read(thread.path().join("stat")).ok()?;
        let end_of_name = stat.iter().rposition(|byte| *byte == b')')?;
        stat.get(end_of_name + 2).copied().map(char::from)
    });
    Ok(states.collect())
}

/// The state of each process in a process group.
#[cfg(not(linux))]
pub(crate) fn read(group: Option<i32>) -> io::Result<Vec<char>> {
    let output =
        std::process::Command::new("/bin/ps").args(["-A", "-o", "pgid=", "-o", "state="]).output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("ps failed: {}", output.status)));
    }
    let table = String::from_utf8_lossy(&output.stdout);
    let states = table.lines().filter_map(|line| {
        let (pgid, state) = line.trim().split_once(' ')?;
        state.trim().chars().next().filter(|_| pgid.parse().ok() == group)
    });
    Ok(states.collect())
}
