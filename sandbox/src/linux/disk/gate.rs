//! What stands between the program and the store: the power, and any trouble with the disk.

use std::io;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use super::store::Store;
use crate::DiskTrouble;
use crate::support::lock;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Power {
    #[default]
    On,
    /// On until the next fsync, which freezes it.
    Stalled,
    /// Operations wait.
    Frozen,
    /// Operations fail.
    Off,
}

#[derive(Default)]
pub(super) struct Gate {
    state: Mutex<(Power, Store)>,
    changed: Condvar,
    /// With how many operations have met it.
    trouble: Mutex<Option<(DiskTrouble, u64)>>,
}

impl Gate {
    pub fn pass<T>(&self, operation: impl FnOnce(&mut Store) -> io::Result<T>) -> io::Result<T> {
        let state = self.changed.wait_while(lock(&self.state), |(power, _)| *power == Power::Frozen);
        match &mut *state.unwrap_or_else(PoisonError::into_inner) {
            (Power::On | Power::Stalled, store) => operation(store),
            _ => Err(io::Error::from_raw_os_error(libc::EIO)),
        }
    }

    /// Reaches the store whatever the power, for what is not an operation of the program's.
    pub fn bypass<T>(&self, work: impl FnOnce(&mut Store) -> T) -> T {
        work(&mut lock(&self.state).1)
    }

    pub fn set_trouble(&self, trouble: Option<DiskTrouble>) {
        *lock(&self.trouble) = trouble.map(|trouble| (trouble, 0));
    }

    pub fn troubled_operations(&self) -> u64 {
        lock(&self.trouble).map_or(0, |(_, met)| met)
    }

    /// Comes before a write or an fsync. `grows` tells whether that needs more room.
    pub fn meet_trouble(&self, grows: impl FnOnce() -> bool) -> io::Result<()> {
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

    pub fn before_sync(&self) {
        // Only a write can be refused.
        let _ = self.meet_trouble(|| false);
        self.switch(Power::Stalled, Power::Frozen);
    }

    pub fn switch(&self, from: Power, to: Power) {
        let (power, _) = &mut *lock(&self.state);
        if *power == from {
            *power = to;
            self.changed.notify_all();
        }
    }
}
