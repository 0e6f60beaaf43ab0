//! Tries one capability with the very calls that the sandbox makes, in a process that is then thrown away.

use std::io;
use std::path::Path;

use serde_json::Value;

use super::Need;
use crate::helper::{self, Helper};
use crate::linux::namespaces::{self, FuseMount};
use crate::linux::{HARNESS_ADDRESS, tun};

pub(super) fn attempt(need: Need) -> io::Result<()> {
    Helper::spawn("probe", |_| {})?.call(&need)
}

pub(crate) fn main() -> io::Result<()> {
    helper::serve(|need| try_here(need).map(|()| Value::Null))
}

fn try_here(need: Need) -> io::Result<()> {
    namespaces::enter_user()?;
    match need {
        Need::User => Ok(()),
        Need::Pid => namespaces::on_own_thread(|| namespaces::spawn_init(None)).map(drop),
        Need::Mount => namespaces::enter_mount(),
        Need::Network => namespaces::enter_network(),
        Need::Fuse => {
            namespaces::enter_mount()?;
            // Any folder will do, since only this process sees the mount, and this one is sure to exist.
            FuseMount::prepare(Path::new("/dev"))?.mount_now()
        }
        Need::Tun => {
            namespaces::enter_network()?;
            tun::bring_up(HARNESS_ADDRESS).map(drop)
        }
    }
}
