//! Making namespaces and mounts.
//!
//! The user keeps their own ids, so a process loses its capabilities when it executes a program. Everything
//! that needs one therefore happens in the harness, or between fork and exec.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::thread;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use crate::helper::Helper;
use crate::support::Context;

pub(crate) const FUSE_DEVICE: &str = "/dev/fuse";
const NONE: Option<&CStr> = None;

pub(crate) fn enter_user() -> io::Result<()> {
    if fs::read_dir("/proc/self/task").context("cannot read /proc")?.count() > 1 {
        return Err(io::Error::other("the sandbox must be entered before any thread starts"));
    }
    let (uid, gid) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER).context("cannot create a user namespace")?;
    let maps = [
        ("setgroups", "deny".into()),
        ("uid_map", format!("{uid} {uid} 1")),
        ("gid_map", format!("{gid} {gid} 1")),
    ];
    for (file, text) in maps {
        fs::write(format!("/proc/self/{file}"), text)
            .context(format!("cannot write the user namespace's {file}"))?;
    }
    Ok(())
}

pub(crate) fn enter_mount() -> io::Result<()> {
    isolate_mounts().context("cannot create a mount namespace")
}

/// Moves only the calling thread.
pub(crate) fn enter_network() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNET).context("cannot create a network namespace")
}

fn isolate_mounts() -> nix::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, c"/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)
}

/// Runs `work` on a thread that ends with it, because it changes that thread's namespaces.
pub(crate) fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, work)?;
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// A FUSE connection, and where to mount it.
pub(crate) struct FuseMount {
    pub device: File,
    target: CString,
    options: CString,
}

impl FuseMount {
    pub fn prepare(target: &Path) -> io::Result<Self> {
        let device = File::options().read(true).write(true).open(FUSE_DEVICE);
        let device = device.context(format!("cannot open {FUSE_DEVICE}"))?;
        let (fd, uid, gid) = (device.as_raw_fd(), geteuid(), getegid());
        let options = CString::new(format!("fd={fd},rootmode=40000,user_id={uid},group_id={gid}"))?;
        Ok(Self { device, target: CString::new(target.as_os_str().as_bytes())?, options })
    }

    pub fn mount_now(&self) -> io::Result<()> {
        mount_fuse(&self.target, &self.options).context("cannot mount a FUSE file system")
    }
}

fn mount_fuse(target: &CStr, options: &CStr) -> nix::Result<()> {
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOATIME;
    mount(Some(c"highwater"), target, Some(c"fuse"), flags, Some(options))
}

/// Starts a supervisor as the init of new PID and mount namespaces. Call it through [`on_own_thread`].
pub(crate) fn spawn_init(disk: Option<&FuseMount>) -> io::Result<Helper> {
    unshare(CloneFlags::CLONE_NEWPID).context("cannot create a PID namespace")?;
    let disk = disk.map(|disk| (disk.target.clone(), disk.options.clone()));
    let make_mounts = move || {
        isolate_mounts()?;
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        mount(Some(c"proc"), c"/proc", Some(c"proc"), flags, NONE)?;
        Ok(disk.as_ref().map_or(Ok(()), |(target, options)| mount_fuse(target, options))?)
    };
    Helper::spawn("supervisor", |command| {
        // SAFETY: the closure makes only system calls, on strings that were allocated before the fork.
        unsafe { command.pre_exec(make_mounts) };
    })
    .context("cannot make a PID namespace's mounts")
}
