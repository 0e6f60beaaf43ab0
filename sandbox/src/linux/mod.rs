//! Machines in namespaces.

pub(crate) mod disk;
pub(crate) mod namespaces;
mod switch;
pub(crate) mod tun;

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use nix::sched::{CloneFlags, setns};

use crate::helper::Helper;
use crate::machine::Platform;
use crate::support::Context;
use crate::{Discard, Discarded, DiskFault, Machine, Program, Sandbox};
use disk::Disk;
use switch::{Port, Switch};

/// In the range reserved for benchmarks, so that it is never a real host's address. Machines count up from it.
pub(crate) const HARNESS_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const MAX_MACHINES: u32 = 65_000;

struct Network {
    switch: Arc<Switch>,
    harness: Arc<Port>,
    machines_made: AtomicU32,
}

pub(crate) fn enter() -> io::Result<Sandbox> {
    namespaces::enter_user()?;
    namespaces::enter_mount()?;
    namespaces::enter_network()?;
    let device = tun::bring_up(HARNESS_ADDRESS)?;
    let wiring = Arc::default();
    let switch = Switch::start(Arc::clone(&wiring))?;
    let harness = Arc::new(switch.plug(HARNESS_ADDRESS, device)?);
    let network = Network { switch, harness, machines_made: 0.into() };
    let add_machine =
        Arc::new(move |name: &str, dir: &Path| Machine::new(name, dir, |dir| network.platform(dir)));
    Ok(Sandbox { address: HARNESS_ADDRESS.into(), wiring, add_machine })
}

impl Network {
    fn platform(&self, dir: &Path) -> io::Result<(IpAddr, Box<dyn Platform>)> {
        let number = self.machines_made.fetch_add(1, Ordering::Relaxed) + 1;
        if number > MAX_MACHINES {
            return Err(io::Error::other("the sandbox has run out of addresses"));
        }
        let address = Ipv4Addr::from_bits(HARNESS_ADDRESS.to_bits() + number);
        let (network, device) = namespaces::on_own_thread(|| {
            namespaces::enter_network()?;
            Ok((File::open("/proc/thread-self/ns/net")?, tun::bring_up(address)?))
        })?;
        let ports = [Arc::new(self.switch.plug(address, device)?), Arc::clone(&self.harness)];
        Ok((
            address.into(),
            Box::new(Isolated { dir: dir.into(), disk: Disk::start(dir)?, network, _ports: ports }),
        ))
    }
}

/// The network namespace and the disk last as long as the machine. Each program gets new PID and mount
/// namespaces, so the mount ends with it and the kernel's caches never outlive a power loss.
struct Isolated {
    dir: PathBuf,
    disk: Disk,
    network: File,
    /// Its own port and the harness's, which keep the switch running.
    _ports: [Arc<Port>; 2],
}

impl Platform for Isolated {
    fn boot(&mut self, _: &mut Program) -> io::Result<Helper> {
        let mount = namespaces::FuseMount::prepare(&self.dir)?;
        let init = namespaces::on_own_thread(|| {
            setns(&self.network, CloneFlags::CLONE_NEWNET).context("cannot join the network namespace")?;
            namespaces::spawn_init(Some(&mount))
        })?;
        self.disk.attach(mount.device)?;
        Ok(init)
    }

    fn stall(&mut self, _: &mut Helper) -> io::Result<()> {
        self.disk.call(&disk::Request::Stall)
    }

    fn freeze(&mut self, _: &mut Helper) -> io::Result<()> {
        self.disk.call(&disk::Request::Freeze)
    }

    fn killed(&mut self) -> io::Result<()> {
        self.disk.call(&disk::Request::FailIfFrozen)
    }

    fn halted(&mut self) -> io::Result<()> {
        self.disk.call(&disk::Request::Detach)
    }

    fn crash(&mut self, discard: Discard, seed: u64) -> io::Result<Discarded> {
        self.disk.call(&disk::Request::Crash { discard, seed })
    }

    fn make_durable(&mut self) -> io::Result<()> {
        self.disk.call(&disk::Request::MakeDurable)
    }

    fn set_disk_fault(&mut self, fault: Option<DiskFault>) -> io::Result<()> {
        self.disk.call(&disk::Request::SetFault(fault))
    }

    fn fail_folder(&mut self, folder: Option<PathBuf>) -> io::Result<()> {
        self.disk.call(&disk::Request::FailFolder(folder))
    }

    fn faulted_operations(&mut self) -> io::Result<u64> {
        self.disk.call(&disk::Request::CountFaulted)
    }
}
