//! What can excuse an anomaly in a history, worked out plainly and generously, with none of the checker's code.

use std::collections::BTreeMap;

use highwater_history::*;

/// An election of a broker that was out of sync, or that had lost power or its disk since the last recovery.
struct Election {
    /// None for a coordinator's log.
    partition: Option<Partition>,
    epoch: Epoch,
    /// The recoveries before and after it.
    round: (Stamp, Stamp),
}

#[derive(Clone)]
pub struct Transaction {
    pub client: ClientId,
    pub began: Stamp,
    pub values: Vec<Value>,
    pub asked: Stamp,
    pub commit: bool,
    pub ended: Stamp,
}

#[derive(Clone, Copy)]
pub struct Stored {
    pub partition: Partition,
    pub offset: Offset,
    pub epoch: Epoch,
}

pub struct History {
    pub header: Header,
    pub entries: Vec<Entry>,
    pub is_lossy: bool,
    /// Those whose end was acknowledged.
    pub transactions: Vec<Transaction>,
    pub stored: BTreeMap<Value, Stored>,
    elections: Vec<Election>,
    recoveries: Vec<Stamp>,
}

impl History {
    pub fn new(header: Header, entries: Vec<Entry>, is_lossy: bool) -> Self {
        let recoveries =
            Vec::from_iter(entries.iter().filter(|it| it.event == Event::Recovered).map(|it| it.t));
        let (transactions, stored, elections) = Default::default();
        let mut history = Self { header, entries, is_lossy, transactions, stored, elections, recoveries };
        history.elections = history.find_elections();
        history.find_records();
        history
    }

    /// The recoveries before and after this stamp.
    pub fn round_of(&self, t: Stamp) -> (Stamp, Stamp) {
        let before = self.recoveries.iter().rfind(|at| **at < t).copied();
        (before.unwrap_or(0), self.recoveries.iter().find(|at| **at >= t).copied().unwrap_or(Stamp::MAX))
    }

    fn find_elections(&self) -> Vec<Election> {
        let (mut elections, mut latest, mut struck) = (Vec::new(), BTreeMap::new(), Vec::new());
        for Entry { t, event } in &self.entries {
            let (of, state) = match event {
                Event::PartitionState(state) => (None, state),
                Event::InternalState { of, state } => (Some(*of), state),
                Event::Fault { kind: FaultKind::PowerLoss | FaultKind::DiskLoss, nodes, .. } => {
                    struck.extend(nodes);
                    continue;
                }
                Event::Recovered => {
                    struck.clear();
                    continue;
                }
                _ => continue,
            };
            if let Some((before, leader)) = latest.insert((of, state.partition), state).zip(state.leader)
                && before.leader != state.leader
                && (struck.contains(&leader)
                    || !(before.isr.contains(&leader) || before.elr.contains(&leader)))
            {
                let partition = Some(state.partition).filter(|_| of.is_none());
                elections.push(Election { partition, epoch: state.epoch, round: self.round_of(*t) });
            }
        }
        elections
    }

    fn find_records(&mut self) {
        let mut open = BTreeMap::new();
        for &Entry { t, ref event } in &self.entries {
            match *event {
                Event::TxnBegin { client, .. } => {
                    open.insert(
                        client,
                        Transaction {
                            client,
                            began: t,
                            values: Vec::new(),
                            asked: 0,
                            commit: false,
                            ended: 0,
                        },
                    );
                }
                Event::Send { client, value, .. } => {
                    open.get_mut(&client).into_iter().for_each(|it| it.values.push(value))
                }
                Event::TxnEnding { client, commit } => {
                    open.get_mut(&client).into_iter().for_each(|it| (it.asked, it.commit) = (t, commit))
                }
                Event::TxnEnded { client, error: None } => {
                    self.transactions.extend(open.remove(&client).map(|it| Transaction { ended: t, ..it }))
                }
                Event::FinalRead { partition, epoch: Some(epoch), ref records, .. } => self.stored.extend(
                    records.iter().map(|&(offset, value)| (value, Stored { partition, offset, epoch })),
                ),
                _ => {}
            }
        }
    }

    /// Whether an election in any log came in a round of faults that touches these stamps.
    pub fn had_election_during(&self, from: Stamp, to: Stamp) -> bool {
        self.elections.iter().any(|it| it.round.0 <= to && from <= it.round.1)
    }

    /// Whether an election of a coordinator that was not over by the first stamp began before the second.
    pub fn coordinator_had_election(&self, from: Stamp, to: Stamp) -> bool {
        self.elections.iter().any(|it| it.partition.is_none() && it.round.0 <= to && from <= it.round.1)
    }

    /// Whether a coordinator's partition got another leader in a round of faults that touches these stamps.
    pub fn coordinator_moved_around(&self, from: Stamp, to: Stamp) -> bool {
        let (rounds, mut leaders) = (self.round_of(from).0..=self.round_of(to).1, BTreeMap::new());
        self.entries.iter().any(|Entry { t, event }| {
            let Event::InternalState { of, state } = event else { return false };
            let before = leaders.insert((*of, state.partition), state.leader);
            before.is_some_and(|leader| leader != state.leader) && rounds.contains(t)
        })
    }

    /// Whether the final log shows each later election of its partition to have kept this record and what followed it.
    pub fn was_kept_with_margin(&self, record: Stored, margin: Offset) -> bool {
        let of_partition = || self.stored.values().filter(|other| other.partition == record.partition);
        let mut later = self
            .elections
            .iter()
            .filter(|it| it.partition == Some(record.partition) && it.epoch > record.epoch);
        later.all(|election| {
            of_partition().any(|other| other.epoch == election.epoch)
                && of_partition()
                    .any(|other| other.epoch < election.epoch && other.offset > record.offset + margin)
        })
    }

    /// Whether this client had an error or a held request, or a coordinator moved, in its life before this stamp.
    pub fn may_have_repeated_a_request(&self, client: ClientId, before: Stamp) -> bool {
        let is_opened = |event: &Event| matches!(event, Event::Producer { client: it, .. } | Event::Consumer { client: it, .. } if *it == client);
        let opened = self.entries.iter().find(|entry| is_opened(&entry.event)).map_or(0, |entry| entry.t);
        let during = self.entries.iter().filter(|entry| (opened..self.round_of(before).1).contains(&entry.t));
        during.map(|entry| &entry.event).any(|event| match event {
            Event::ClientError { client: it, .. } | Event::Intercepted { client: Some(it), .. } => {
                *it == client
            }
            Event::InternalState { .. } => true,
            _ => false,
        })
    }

    /// The offset of the marker that follows this record.
    pub fn marker_after(&self, record: Stored) -> Option<Offset> {
        let producer = self.entries.iter().find_map(|entry| match entry.event {
            Event::FinalTxnBatch { partition, producer, first, last } => {
                (partition == record.partition && (first..=last).contains(&record.offset)).then_some(producer)
            }
            _ => None,
        })?;
        self.entries.iter().find_map(|entry| match entry.event {
            Event::FinalMarker { partition, producer: it, offset, .. } => {
                ((partition, it) == (record.partition, producer) && offset > record.offset).then_some(offset)
            }
            _ => None,
        })
    }

    /// Whether an election can have taken a record, a marker or the coordinator's memory of this transaction.
    pub fn may_have_lost(&self, transaction: &Transaction) -> bool {
        let is_kept = |value| {
            let Some(&record) = self.stored.get(value) else { return false };
            self.marker_after(record)
                .is_some_and(|marker| self.was_kept_with_margin(record, marker - record.offset))
        };
        let next = self
            .transactions
            .iter()
            .find(|it| it.client == transaction.client && it.began > transaction.ended);
        let settled = next.map_or(Stamp::MAX, |next| next.asked);
        self.had_election_during(transaction.began, transaction.ended)
            || self.coordinator_had_election(transaction.began, settled)
            || !transaction.values.iter().all(is_kept)
    }
}
