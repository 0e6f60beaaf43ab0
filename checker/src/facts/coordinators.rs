//! Who led the internal topics, and when a client's request to a coordinator may have been sent twice.

use std::collections::BTreeMap;

use highwater_history::{ClientId, Coordinated, Entry, Event, Interception, NodeId, Partition, Stamp};

use super::leadership::Leadership;

#[derive(Default)]
pub struct Coordinators {
    pub leaderships: BTreeMap<(Coordinated, Partition), Leadership>,
    /// The controller's records broke off, so those may be incomplete.
    is_blind: bool,
    /// When each client lost a connection, timed out or had a request held.
    troubles: BTreeMap<ClientId, Vec<Stamp>>,
    /// Each change of coordinator lies between two stamps.
    changes: BTreeMap<Coordinated, Vec<(Stamp, Stamp)>>,
}

impl Coordinators {
    /// `not_before` is the earliest that a change of which the controller now tells can have happened.
    pub fn push(
        &mut self,
        entry: &Entry,
        (not_before, last_recovered): (Stamp, Stamp),
        registrations: &BTreeMap<NodeId, Stamp>,
    ) {
        match &entry.event {
            Event::InternalState { of, state } => {
                let leadership = self.leaderships.entry((*of, state.partition)).or_default();
                let before = leadership.leader_changes;
                leadership.change(entry.t, not_before, state, registrations);
                if leadership.leader_changes > before {
                    self.changes.entry(*of).or_default().push((not_before.max(last_recovered), entry.t));
                }
            }
            Event::Coordinator { of, .. } => {
                self.changes.entry(*of).or_default().push((last_recovered, entry.t))
            }
            Event::ControllerUnreadable => self.is_blind = true,
            Event::ClientError { client, .. }
            | Event::Intercepted {
                client: Some(client), action: Interception::Hold, response: false, ..
            } => {
                self.troubles.entry(*client).or_default().push(entry.t);
            }
            _ => {}
        }
    }

    pub fn sees_every_election(&self, of: Coordinated) -> bool {
        !self.is_blind && self.leaderships.contains_key(&(of, 0))
    }

    pub fn had_trouble(&self, client: ClientId, from: Stamp, to: Stamp) -> bool {
        let troubles = self.troubles.get(&client).map_or(&[][..], Vec::as_slice);
        troubles.get(troubles.partition_point(|at| *at < from)).is_some_and(|at| *at < to)
    }

    /// Whether the client may have given up on a first attempt at a call, which can then arrive at any later time.
    /// Its troubles are reported late, so those up to its next call count.
    pub fn may_have_repeated(
        &self,
        client: ClientId,
        of: Coordinated,
        [began, answered, next]: [Stamp; 3],
    ) -> bool {
        let changes = self.changes.get(&of).map_or(&[][..], Vec::as_slice);
        self.had_trouble(client, began, next)
            || changes
                .get(changes.partition_point(|(_, seen)| *seen < began))
                .is_some_and(|(since, _)| *since < answered)
    }
}
