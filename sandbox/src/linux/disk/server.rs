//! The disk's process: serves the mounts, and answers the harness.

use std::io::{self, IoSliceMut};
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::sys::stat::{Mode, umask};
use serde_json::{Value, json};

use super::gate::{Gate, Power};
use super::{Request, fuse};
use crate::crash::Model;
use crate::helper;
use crate::host_files::HostNames;
use crate::support::{Context, MAX_WAIT, wait_for};

pub(crate) fn main() -> io::Result<()> {
    let dir = std::env::args_os().nth(3).ok_or_else(|| io::Error::other("no folder was given"))?;
    // The kernel has applied the program's umask already, and each file that it knows is held open here.
    umask(Mode::empty());
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;

    let gate = Arc::new(Gate::default());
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
                let discarded = gate.bypass(|store| store.model.crash(&mut HostNames, discard, seed));
                return Ok(json!(discarded.context("cannot roll the data folder back")?));
            }
            Request::SetFault(fault) => gate.set_fault(fault),
            Request::FailFolder(folder) => gate.bypass(|store| store.failed_folder = folder),
            Request::CountFaulted => return Ok(json!(gate.faulted_operations())),
            Request::MakeDurable => gate.bypass(|store| store.model = Model::default()),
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
    wait_for("the data folder to be unmounted", MAX_WAIT, || Ok(session.is_finished().then_some(())))?;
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
