//! A machine's disk: a FUSE file system that passes everything to a folder and remembers what was not synced.
//!
//! Its server is a process of its own, outside the machine's namespaces. It is therefore never paused with the
//! program, and cannot see the mount, let alone wait on it.

mod fuse;
mod gate;
mod server;
mod store;

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use server::main;

use crate::helper::Helper;
use crate::support::Context;
use crate::{Discard, DiskFault};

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
    SetFault(Option<DiskFault>),
    FailFolder(Option<PathBuf>),
    /// Answers with how many operations the disk fault has affected.
    CountFaulted,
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
