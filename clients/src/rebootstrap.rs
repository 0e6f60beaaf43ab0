//! Gives a client its bootstrap servers again when it knows no broker.
//!
//! While every broker is fenced, a Metadata response lists none. librdkafka then forgets them all, and may never look for
//! one again (its issue 5301). The client would stall for the rest of the run through no fault of the cluster.
#![allow(unsafe_code)]

use rdkafka::client::Client;
use rdkafka::{ClientContext, bindings};

use crate::external::Access;

#[derive(Default)]
pub struct Rebootstrap {
    /// How many checks in a row have found no broker.
    misses: u64,
}

impl Rebootstrap {
    /// Call this a few times a second. It does no harm to a client that is still trying its bootstrap servers.
    pub fn check<C: ClientContext + AsRef<Access>>(&mut self, client: &Client<C>) {
        self.misses = if known_brokers(client) == 0 { self.misses + 1 } else { 0 };
        // librdkafka keeps a copy of each list that it is given, so a long outage must not add many.
        if self.misses.is_power_of_two() {
            Access::add_bootstrap_servers(client).expect("the client was made with these servers");
        }
    }
}

fn known_brokers<C: ClientContext>(client: &Client<C>) -> usize {
    let mut count = 0;
    // SAFETY: the client is alive, and the list that it returns is the caller's to free.
    unsafe {
        let ids = bindings::rd_kafka_brokers_learned_ids(client.native_ptr(), &raw mut count);
        bindings::rd_kafka_mem_free(client.native_ptr(), ids.cast());
    }
    count
}
