//! The thread that carries packets between the namespaces' TUN devices.

use std::fs::File;
use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use super::tun::MTU;
use crate::support::lock;
use crate::wiring::Wiring;

/// How soon an idle thread notices that the switch was dropped.
const IDLE_CHECK_MS: u16 = 500;

pub(super) struct Switch {
    ready: Epoll,
    wiring: Arc<Mutex<Wiring>>,
}

impl Switch {
    pub fn start(wiring: Arc<Mutex<Wiring>>) -> io::Result<Arc<Self>> {
        let switch = Arc::new(Self { ready: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?, wiring });
        let weak = Arc::downgrade(&switch);
        thread::Builder::new().name("switch".into()).spawn(move || forward(&weak))?;
        Ok(switch)
    }

    pub fn plug(self: &Arc<Self>, address: Ipv4Addr, device: File) -> io::Result<Port> {
        let mut wiring = lock(&self.wiring);
        self.ready.add(&device, EpollEvent::new(EpollFlags::EPOLLIN, address.to_bits().into()))?;
        wiring.devices.insert(address, device);
        Ok(Port { switch: Arc::clone(self), address })
    }
}

fn forward(switch: &Weak<Switch>) {
    let mut packet = vec![0; MTU];
    let mut events = [EpollEvent::empty(); 16];
    while let Some(switch) = switch.upgrade() {
        let wait = lock(&switch.wiring).deliver_late().map_or(IDLE_CHECK_MS, |wait| wait.min(IDLE_CHECK_MS));
        let count = switch.ready.wait(&mut events, wait).unwrap_or(0);
        for event in &events[..count] {
            let mut wiring = lock(&switch.wiring);
            let device = wiring.devices.get_mut(&Ipv4Addr::from_bits(event.data() as u32));
            if let Some(Ok(len)) = device.map(|device| device.read(&mut packet)) {
                wiring.accept(&packet[..len]);
            }
        }
    }
}

/// An address on the switch. Dropping it unplugs the device.
pub(super) struct Port {
    switch: Arc<Switch>,
    address: Ipv4Addr,
}

impl Drop for Port {
    fn drop(&mut self) {
        if let Some(device) = lock(&self.switch.wiring).devices.remove(&self.address) {
            let _ = self.switch.ready.delete(&device);
        }
    }
}
