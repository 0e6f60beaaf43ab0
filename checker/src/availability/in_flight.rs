//! Joins each delivery report to its send, since only the send names the partition and the producer.

use std::collections::HashMap;

use highwater_history::{Acks, ClientId, Entry, Event, Partition, Stamp, Value};

/// More than the producers' queues hold together.
const MAX_RECORDS: usize = 1 << 20;
const MAX_PRODUCERS: usize = 10_000;

#[derive(Clone, Copy)]
pub struct SendInfo {
    pub t: Stamp,
    pub client: ClientId,
    pub partition: Partition,
    pub acks: Option<Acks>,
}

#[derive(Default)]
pub struct InFlight {
    acks: HashMap<ClientId, Acks>,
    records: HashMap<Value, SendInfo>,
}

impl InFlight {
    /// For a send or a delivery report, returns the send.
    pub fn push(&mut self, entry: &Entry) -> Option<SendInfo> {
        match entry.event {
            Event::Producer { client, acks, .. } if self.acks.len() < MAX_PRODUCERS => {
                self.acks.insert(client, acks);
                None
            }
            Event::Send { client, partition, value, .. } => {
                if self.records.len() == MAX_RECORDS {
                    self.make_room();
                }
                let sending =
                    SendInfo { t: entry.t, client, partition, acks: self.acks.get(&client).copied() };
                self.records.insert(value, sending);
                Some(sending)
            }
            Event::Sent { value, .. } => self.records.remove(&value),
            Event::Closed { client, .. } => {
                self.acks.remove(&client);
                None
            }
            _ => None,
        }
    }

    /// The records of closed producers go first, since no report will come for them.
    fn make_room(&mut self) {
        self.records.retain(|_, sending| self.acks.contains_key(&sending.client));
        if self.records.len() > MAX_RECORDS / 2 {
            self.records.clear();
        }
    }
}
