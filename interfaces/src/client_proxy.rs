use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// Leads clients through one relay on loopback, whatever addresses their brokers advertise.
pub struct ClientProxy {
    pub port: u16,
    /// The `HOST:PORT` that each connection is meant for, by its own port.
    destinations: Mutex<BTreeMap<u16, String>>,
}

impl ClientProxy {
    pub fn new(port: u16) -> Self {
        Self { port, destinations: Mutex::default() }
    }

    /// A client calls this before it sends anything.
    pub fn announce(&self, from_port: u16, destination: String) {
        self.destinations.lock().unwrap_or_else(PoisonError::into_inner).insert(from_port, destination);
    }

    /// None for another program's connection, which must not travel under the run's certificate.
    pub fn destination(&self, from_port: u16) -> Option<String> {
        self.destinations.lock().unwrap_or_else(PoisonError::into_inner).remove(&from_port)
    }
}
