//! Loopback ports that stay a run's own while its nodes are down.
//!
//! A killed node's port is free until it restarts. The kernel never hands out one that lies outside the
//! ephemeral range, and other runs keep off it because each TCP port has a UDP port as its lock. That lock
//! works across users and cache folders, and ends with the process.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Result};

const PORTS: Range<u16> = 20_000..30_000;
/// The lock has another number, in case a broker wants UDP on its own port.
const LOCK_DISTANCE: u16 = 10_000;

#[derive(Default)]
pub struct Ports {
    locks: Vec<UdpSocket>,
}

impl Ports {
    pub fn reserve(&mut self) -> Result<u16> {
        let mut candidates: Vec<u16> = PORTS.collect();
        fastrand::shuffle(&mut candidates);
        if let Some(ephemeral) = ephemeral_range() {
            // Some machines make nearly every port ephemeral, so these come last but are not ruled out.
            candidates.sort_by_key(|port| ephemeral.contains(port));
        }
        candidates.into_iter().find(|port| self.claim(*port)).with_context(|| {
            format!("no port from {} to {} is free on 127.0.0.1", PORTS.start, PORTS.end - 1)
        })
    }

    /// Whether some run on this machine holds the port.
    pub fn is_reserved(port: u16) -> bool {
        PORTS.contains(&port) && UdpSocket::bind((Ipv4Addr::LOCALHOST, port - LOCK_DISTANCE)).is_err()
    }

    fn claim(&mut self, port: u16) -> bool {
        let Ok(lock) = UdpSocket::bind((Ipv4Addr::LOCALHOST, port - LOCK_DISTANCE)) else { return false };
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        if free {
            self.locks.push(lock);
        }
        free
    }
}

fn ephemeral_range() -> Option<RangeInclusive<u16>> {
    let text = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    let mut ends = text.split_whitespace().map(str::parse);
    Some(ends.next()?.ok()?..=ends.next()?.ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_refused_to_another_run_while_nothing_listens() {
        let mut first = Ports::default();
        let port = first.reserve().unwrap();
        assert!(PORTS.contains(&port));
        assert!(!Ports::default().claim(port));
    }
}
