//! The thread that carries packets between the namespaces' TUN devices.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use super::rules::{Flow, Rules};
use super::tun::MTU;
use crate::support::lock;
use crate::{Rule, RuleId};

/// How soon an idle thread notices that the switch was dropped.
const IDLE_CHECK_MS: u16 = 500;

pub(super) struct Switch {
    ready: Epoll,
    wiring: Mutex<Wiring>,
}

#[derive(Default)]
struct Wiring {
    devices: BTreeMap<Ipv4Addr, File>,
    rules: Rules,
    /// By when each is due, and then in order of arrival.
    late: BTreeMap<(Instant, u64), Vec<u8>>,
    delayed: u64,
}

impl Wiring {
    fn accept(&mut self, packet: &[u8]) {
        let Some(delay) = Flow::of(packet).and_then(|flow| self.rules.delay(flow)) else {
            return self.deliver(packet);
        };
        self.delayed += 1;
        self.late.insert((Instant::now() + delay, self.delayed), packet.to_vec());
    }

    /// Returns the milliseconds until the next is due.
    fn deliver_late(&mut self) -> Option<u16> {
        loop {
            let next = self.late.first_entry()?;
            match next.key().0.checked_duration_since(Instant::now()) {
                Some(wait) => return (wait.as_millis() + 1).try_into().ok(),
                None => {
                    let packet = next.remove();
                    self.deliver(&packet);
                }
            }
        }
    }

    fn deliver(&mut self, packet: &[u8]) {
        if let Some(flow) = Flow::of(packet)
            && !self.rules.stop(flow, packet)
            && let Some(device) = self.devices.get_mut(&flow.to)
        {
            // A packet that a device refuses is lost, as on any network.
            let _ = device.write(packet);
        }
    }
}

impl Switch {
    pub fn start() -> io::Result<Arc<Self>> {
        let switch =
            Arc::new(Self { ready: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?, wiring: Mutex::default() });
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

    pub fn block(&self, rule: Rule) -> RuleId {
        lock(&self.wiring).rules.add(rule)
    }

    pub fn delay(&self, rule: Rule, by: Duration) -> RuleId {
        lock(&self.wiring).rules.add_delay(rule, by)
    }

    pub fn dropped(&self, id: RuleId) -> u64 {
        lock(&self.wiring).rules.dropped(id)
    }

    pub fn unblock(&self, id: RuleId) {
        let mut wiring = lock(&self.wiring);
        for packet in wiring.rules.remove(id) {
            wiring.deliver(&packet);
        }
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
