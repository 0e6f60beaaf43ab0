//! The sandbox's public API. It compiles on every system, although only Linux can enter a sandbox.

use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::Machine;
use crate::support::lock;
use crate::wiring::Wiring;

/// Packets from one address to another whose source or destination port is `port`. One direction only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The sender: a machine or the harness.
    pub from: IpAddr,
    /// The receiver: a machine or the harness.
    pub to: IpAddr,
    /// A TCP or UDP port at either end.
    pub port: u16,
}

/// Names a rule given to [`Sandbox::block`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleId(pub(crate) usize);

type AddMachine = dyn Fn(&str, &Path) -> io::Result<Machine> + Send + Sync;

/// A private network of machines. Clones share it, and it lasts as long as any clone or machine.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) address: IpAddr,
    pub(crate) wiring: Arc<Mutex<Wiring>>,
    /// It keeps the switch running.
    pub(crate) add_machine: Arc<AddMachine>,
}

impl Sandbox {
    /// Moves this process, which must have one thread, into new user, mount and network namespaces.
    ///
    /// Sockets opened before stay usable; new ones reach only the machines and a private loopback. There is no
    /// way back, even from a failure halfway, so ask [`probe`](crate::probe) first.
    pub fn enter() -> io::Result<Self> {
        #[cfg(linux)]
        return crate::linux::enter();
        #[cfg(not(linux))]
        Err(io::Error::new(io::ErrorKind::Unsupported, "the sandbox needs Linux"))
    }

    /// The harness's own address on the machines' network.
    pub fn address(&self) -> IpAddr {
        self.address
    }

    /// Adds a machine whose data folder is backed by `dir`, which is created if missing. What `dir` already
    /// holds counts as synced.
    pub fn machine(&self, name: &str, dir: &Path) -> io::Result<Machine> {
        (self.add_machine)(name, dir)
    }

    /// Starts dropping the packets that match.
    pub fn block(&self, rule: Rule) -> RuleId {
        lock(&self.wiring).rules.add(rule)
    }

    /// Starts holding each packet that matches for this long. It is counted and lifted like a block.
    pub fn delay(&self, rule: Rule, by: Duration) -> RuleId {
        lock(&self.wiring).rules.add_delay(rule, by)
    }

    /// How many packets the rule has stopped. Still answers after [`Self::unblock`].
    pub fn dropped(&self, id: RuleId) -> u64 {
        lock(&self.wiring).rules.dropped(id)
    }

    /// Lifts the rule, and delivers the last few packets of each connection so that TCP resumes at once.
    /// Lifting it again does nothing.
    pub fn unblock(&self, id: RuleId) {
        let mut wiring = lock(&self.wiring);
        for packet in wiring.rules.remove(id) {
            wiring.deliver(&packet);
        }
    }
}
