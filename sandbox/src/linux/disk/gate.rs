//! Every file operation passes through this gate, which applies power losses and full or slow disks.

use std::io;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use super::store::Store;
use crate::DiskFault;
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
    /// The current fault, and how many operations it has affected.
    fault: Mutex<Option<(DiskFault, u64)>>,
}

impl Gate {
    pub fn pass<T>(&self, operation: impl FnOnce(&mut Store) -> io::Result<T>) -> io::Result<T> {
        let state = self.changed.wait_while(lock(&self.state), |(power, _)| *power == Power::Frozen);
        match &mut *state.unwrap_or_else(PoisonError::into_inner) {
            (Power::On | Power::Stalled, store) => operation(store),
            _ => Err(io::Error::from_raw_os_error(libc::EIO)),
        }
    }

    /// Reaches the store even without power, for work that the program did not ask for.
    pub fn bypass<T>(&self, work: impl FnOnce(&mut Store) -> T) -> T {
        work(&mut lock(&self.state).1)
    }

    pub fn set_fault(&self, fault: Option<DiskFault>) {
        *lock(&self.fault) = fault.map(|fault| (fault, 0));
    }

    pub fn faulted_operations(&self) -> u64 {
        lock(&self.fault).map_or(0, |(_, met)| met)
    }

    /// Call this before a write or an fsync. `grows` says whether the operation needs more space.
    pub fn apply_fault(&self, grows: impl FnOnce() -> bool) -> io::Result<()> {
        let fault = *lock(&self.fault);
        let Some((fault, _)) = fault.filter(|(it, _)| *it != DiskFault::Full || grows()) else {
            return Ok(());
        };
        lock(&self.fault).iter_mut().for_each(|(_, met)| *met += 1);
        match fault {
            DiskFault::Full => return Err(io::Error::from_raw_os_error(libc::ENOSPC)),
            DiskFault::Slow(delay) => thread::sleep(delay),
        }
        Ok(())
    }

    pub fn before_sync(&self) {
        // Only a write can be refused.
        let _ = self.apply_fault(|| false);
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
