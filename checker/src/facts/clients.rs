//! For each client: when it was opened, its errors, and where it began to read.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{ClientId, Entry, Event, Interception, Partition, Stamp};

use crate::cluster::Cluster;

/// A request, from when it was made until it was acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub client: ClientId,
    pub began: Stamp,
    pub acknowledged: Stamp,
    /// When its client made its next request of the same kind.
    pub next: Stamp,
}

/// A group's member read a partition from its first offset.
#[derive(Clone, Copy)]
pub struct Restart {
    /// When it had been given that partition.
    pub assigned_at: Stamp,
    /// If a broker rejected its position as out of range, that happened after this time.
    pub refused_after: Stamp,
    pub at: Stamp,
}

#[derive(Default)]
pub struct Clients {
    /// The consumers that see only committed transactions.
    pub read_committed: BTreeSet<ClientId>,
    /// A read_uncommitted consumer was given a record.
    pub has_read_uncommitted: bool,
    /// The group of each consumer that is in one.
    pub groups: BTreeMap<ClientId, String>,
    /// Those that do only an extra.
    pub on_the_side: BTreeSet<ClientId>,
    pub opened_at: BTreeMap<ClientId, Stamp>,
    pub restarts: BTreeMap<Partition, Vec<Restart>>,
    /// When each client lost a connection, timed out or had a request held.
    errors: BTreeMap<ClientId, Vec<Stamp>>,
    /// When a broker rejected each consumer's position in each partition as out of range.
    resets: BTreeMap<(ClientId, Partition), Vec<Stamp>>,
    /// When each member was last given each partition, and when it last got a record of it.
    holdings: BTreeMap<(ClientId, Partition), (Stamp, Stamp)>,
}

impl Clients {
    pub fn push(&mut self, &Entry { t, ref event }: &Entry, cluster: &Cluster) {
        match event {
            Event::Producer { client, .. } => drop(self.opened_at.insert(*client, t)),
            Event::SideClient { client } => drop(self.on_the_side.insert(*client)),
            Event::Consumer { client, read_committed, group } => {
                self.opened_at.insert(*client, t);
                self.read_committed.extend(read_committed.then_some(*client));
                self.groups.extend(group.clone().map(|group| (*client, group)));
            }
            Event::ClientError { client, .. }
            | Event::Intercepted {
                client: Some(client), action: Interception::Hold, response: false, ..
            } => {
                self.errors.entry(*client).or_default().push(t);
            }
            Event::OffsetReset { client, topic, index } => {
                let partition = cluster.settings.number(topic, *index).unwrap_or(*index);
                self.resets.entry((*client, partition)).or_default().push(t);
            }
            Event::Rebalanced { client, assigned: true, partitions } => {
                self.holdings.extend(partitions.iter().map(|partition| ((*client, *partition), (t, t))));
            }
            Event::Poll { client, partition, records, .. } => {
                self.has_read_uncommitted |= !self.read_committed.contains(client);
                let Some((assigned_at, polled_at)) = self.holdings.get_mut(&(*client, *partition)) else {
                    return;
                };
                let (assigned_at, polled_at) = (*assigned_at, std::mem::replace(polled_at, t));
                if matches!(records.first(), Some((0, _))) {
                    // The rejection is reported late, and records that were fetched before it can still arrive after
                    // it.
                    let reset_at =
                        self.resets(*client, *partition, assigned_at, t).last().copied().unwrap_or(t);
                    let refused_after =
                        assigned_at.max(cluster.disturbances.recovery_before(polled_at.min(reset_at)));
                    self.restarts.entry(*partition).or_default().push(Restart {
                        assigned_at,
                        refused_after,
                        at: t,
                    });
                }
            }
            _ => {}
        }
    }

    pub fn errors(&self, client: ClientId, from: Stamp, to: Stamp) -> &[Stamp] {
        between(self.errors.get(&client), from, to)
    }

    pub fn resets(&self, client: ClientId, partition: Partition, from: Stamp, to: Stamp) -> &[Stamp] {
        between(self.resets.get(&(client, partition)), from, to)
    }
}

fn between(stamps: Option<&Vec<Stamp>>, from: Stamp, to: Stamp) -> &[Stamp] {
    let stamps = stamps.map_or(&[][..], Vec::as_slice);
    let earlier = &stamps[..stamps.partition_point(|at| *at < to)];
    &earlier[earlier.partition_point(|at| *at < from)..]
}
