//! The devices on the switch, and the delivery of packets to them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::net::Ipv4Addr;
use std::time::Instant;

use crate::rules::{Flow, Rules};

#[derive(Default)]
pub(crate) struct Wiring {
    pub devices: BTreeMap<Ipv4Addr, File>,
    pub rules: Rules,
    /// By when each is due, and then in order of arrival.
    late: BTreeMap<(Instant, u64), Vec<u8>>,
    delayed: u64,
}

impl Wiring {
    pub fn accept(&mut self, packet: &[u8]) {
        let Some(delay) = Flow::of(packet).and_then(|flow| self.rules.delay(flow)) else {
            return self.deliver(packet);
        };
        self.delayed += 1;
        self.late.insert((Instant::now() + delay, self.delayed), packet.to_vec());
    }

    /// Returns the milliseconds until the next is due.
    pub fn deliver_late(&mut self) -> Option<u16> {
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

    pub fn deliver(&mut self, packet: &[u8]) {
        if let Some(flow) = Flow::of(packet)
            && !self.rules.stop(flow, packet)
            && let Some(device) = self.devices.get_mut(&flow.to)
        {
            // A packet that a device refuses is lost, as on any network.
            let _ = device.write(packet);
        }
    }
}
