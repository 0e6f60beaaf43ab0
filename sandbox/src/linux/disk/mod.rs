//! A machine's disk: a FUSE file system that passes everything to a folder and remembers what was not synced.
//!
//! Its server is a process of its own, outside the machine's namespaces. It is therefore never paused with the
//! program, and cannot see the mount, let alone wait on it.

mod fuse;
mod store;

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use nix::sys::stat::{Mode, umask};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::crash::Model;
use crate::helper::{self, Helper};
use crate::host_files::HostNames;
use crate::support::{Context, PATIENCE, lock, wait_for};
use crate::{Discard, DiskTrouble};
use store::Store;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Serve the connection whose device was just sent.
    Attach,
    /// Freeze at the next fsync.
    Stall,
    /// Hold every operation's reply.
    Freeze,
    /// Fail the held operations and all later ones: the program can no longer act on the error.
    FailIfFrozen,
    /// Wait for the mount to end.
    Detach,
    Crash {
        discard: Discard,
        seed: u64,
    },
    MakeDurable,
    Trouble(Option<DiskTrouble>),
    /// Answers with how many operations have met that trouble.
    CountTroubled,
}

/// The harness's end of a disk server.
pub(crate) struct Disk {
    server: Helper,
    /// Carries FUSE devices to the server, where it is standard output.
    devices: UnixDatagram,
}

impl Disk {
    pub fn start(dir: &Path) -> io::Result<Self> {
        let (devices, theirs) = UnixDatagram::pair()?;
        let server = Helper::spawn("disk", |command| {
            command.arg(dir).stdout(OwnedFd::from(theirs));
        })?;
        Ok(Self { server, devices })
    }

    /// Hands over the only copy of a mounted device, so that the server's death aborts the connection.
    pub fn attach(&mut self, device: File) -> io::Result<()> {
        let rights = [ControlMessage::ScmRights(&[device.as_raw_fd()])];
        sendmsg::<()>(self.devices.as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::MSG_DONTWAIT, None)
            .context("cannot reach the disk process")?;
        drop(device);
        self.call(&Request::Attach)
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &Request) -> io::Result<T> {
        self.server.call(request)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Power {
    On,
    Stalled,
    Frozen,
    Off,
}

/// The store, behind the switch that a power loss throws.
struct Gate {
    state: Mutex<(Power, Store)>,
    changed: Condvar,
    /// With how many operations have met it.
    trouble: Mutex<Option<(DiskTrouble, u64)>>,
}

impl Gate {
    fn pass<T>(&self, operation: impl FnOnce(&mut Store) -> io::Result<T>) -> io::Result<T> {
        let state = self.changed.wait_while(lock(&self.state), |(power, _)| *power == Power::Frozen);
        match &mut *state.unwrap_or_else(PoisonError::into_inner) {
            (Power::On | Power::Stalled, store) => operation(store),
            _ => Err(io::Error::from_raw_os_error(libc::EIO)),
        }
    }

    /// Comes before a write or an fsync. `grows` tells whether that needs more room.
    fn meet_trouble(&self, grows: impl FnOnce() -> bool) -> io::Result<()> {
        let trouble = *lock(&self.trouble);
        let Some((trouble, _)) = trouble.filter(|(it, _)| *it != DiskTrouble::Full || grows()) else {
            return Ok(());
        };
        lock(&self.trouble).iter_mut().for_each(|(_, met)| *met += 1);
        match trouble {
            DiskTrouble::Full => return Err(io::Error::from_raw_os_error(libc::ENOSPC)),
            DiskTrouble::Slow(delay) => thread::sleep(delay),
        }
        Ok(())
    }

    fn before_sync(&self) {
        // Only a write can be refused.
        let _ = self.meet_trouble(|| false);
        self.switch(Power::Stalled, Power::Frozen);
    }

    fn switch(&self, from: Power, to: Power) {
        let (power, _) = &mut *lock(&self.state);
        if *power == from {
            *power = to;
            self.changed.notify_all();
        }
    }
}

pub(crate) fn main() -> io::Result<()> {
    let dir = std::env::args_os().nth(3).ok_or_else(|| io::Error::other("no folder was given"))?;
    // The kernel has applied the program's umask already, and each file that it knows is held open here.
    umask(Mode::empty());
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    let gate = Arc::new(Gate {
        state: Mutex::new((Power::On, Store::default())),
        changed: Condvar::new(),
        trouble: Mutex::default(),
    });
    let mut session = None;
    helper::serve(|request| {
        match request {
            Request::Attach => session = Some(attach(&gate, dir.as_ref())?),
            Request::Stall => gate.switch(Power::On, Power::Stalled),
            Request::Freeze => {
                [Power::On, Power::Stalled].into_iter().for_each(|from| gate.switch(from, Power::Frozen))
            }
            Request::FailIfFrozen => gate.switch(Power::Frozen, Power::Off),
            Request::Detach => session.take().map_or(Ok(()), detach)?,
            Request::Crash { discard, seed } => {
                let discarded = lock(&gate.state).1.model.crash(&mut HostNames, discard, seed);
                return Ok(json!(discarded.context("cannot roll the data folder back")?));
            }
            Request::Trouble(trouble) => *lock(&gate.trouble) = trouble.map(|trouble| (trouble, 0)),
            Request::CountTroubled => return Ok(json!(lock(&gate.trouble).map_or(0, |(_, met)| met))),
            Request::MakeDurable => lock(&gate.state).1.model = Model::default(),
        }
        Ok(Value::Null)
    })
}

fn attach(gate: &Arc<Gate>, dir: &Path) -> io::Result<JoinHandle<io::Result<()>>> {
    let device = receive_device()?;
    gate.switch(Power::Off, Power::On);
    gate.pass(|store| store.mount(dir))?;
    let files = fuse::Fuse::new(Arc::clone(gate));
    // The kernel already keeps other users out.
    let session = fuser::Session::from_fd(files, device, fuser::SessionACL::All, fuser::Config::default())?;
    thread::Builder::new().spawn(move || session.run())
}

fn detach(session: JoinHandle<io::Result<()>>) -> io::Result<()> {
    wait_for("the data folder to be unmounted", PATIENCE, || Ok(session.is_finished().then_some(())))?;
    match session.join().map_err(|_| io::Error::other("the disk panicked"))? {
        // The kernel says this when the mount ends while a request is being read.
        Err(error) if error.raw_os_error() == Some(libc::ECONNABORTED) => Ok(()),
        result => result.context("the disk failed"),
    }
}

fn receive_device() -> io::Result<OwnedFd> {
    let (mut byte, mut space) = ([0], nix::cmsg_space!(RawFd));
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(libc::STDOUT_FILENO, &mut buffers, Some(&mut space), MsgFlags::MSG_DONTWAIT)?;
    match message.cmsgs()?.next() {
        Some(ControlMessageOwned::ScmRights(fds)) if fds.len() == 1 => {
            // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
            Ok(unsafe { OwnedFd::from_raw_fd(fds[0]) })
        }
        _ => Err(io::Error::other("no FUSE device was sent")),
    }
}
