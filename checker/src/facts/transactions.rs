//! Each transaction as its producer saw it.

use std::collections::BTreeMap;

use foldhash::HashMap;
use highwater_history::{ClientId, Coordinated, Entry, Event, Stamp, Value};

use super::InvalidHistory;
use super::clients::Call;
use super::records::{NEVER, RecordId, Records};

pub struct Transaction {
    pub client: ClientId,
    pub began: Stamp,
    /// When its producer called commit or abort, and whether it was a commit.
    pub ending: Option<(Stamp, bool)>,
    /// When that was acknowledged.
    pub ended: Stamp,
    /// When its producer called commit or abort for its next transaction.
    pub next_ending: Stamp,
    pub records: Vec<RecordId>,
    /// The transactions whose records it read, each with the first of them.
    pub read_from: BTreeMap<usize, RecordId>,
}

impl Transaction {
    pub fn asked_to_commit(&self) -> Option<Stamp> {
        self.ending.filter(|(_, commit)| *commit).map(|(at, _)| at)
    }

    /// Its commit or abort call, if its producer made one.
    pub fn end_call(&self) -> Option<Call> {
        let (began, _) = self.ending?;
        Some(Call { client: self.client, began, acknowledged: self.ended, next: self.next_ending })
    }

    pub fn is_acknowledged_commit(&self) -> bool {
        self.asked_to_commit().is_some() && self.ended != NEVER
    }
}

#[derive(Default)]
pub struct Transactions {
    /// In the order in which they began.
    pub all: Vec<Transaction>,
    /// Each output with its input.
    pub outputs: Vec<(RecordId, Value)>,
    /// Each producer's transactions.
    by_client: BTreeMap<ClientId, Vec<usize>>,
    /// For each consumer, the open transactions that its reads count towards.
    readers: BTreeMap<ClientId, Vec<usize>>,
    of_record: HashMap<RecordId, usize>,
}

impl Transactions {
    /// Call this after `records` has taken the same entry.
    pub fn push(&mut self, entry: &Entry, records: &Records) -> Result<(), InvalidHistory> {
        let latest = |client: &ClientId| self.by_client.get(client).and_then(|own| own.last()).copied();
        match &entry.event {
            Event::TxnBegin { client, reader } => {
                self.by_client.entry(*client).or_default().push(self.all.len());
                reader
                    .iter()
                    .for_each(|reader| self.readers.entry(*reader).or_default().push(self.all.len()));
                let (records, read_from) = Default::default();
                let (client, began) = (*client, entry.t);
                self.all.push(Transaction {
                    client,
                    began,
                    ending: None,
                    ended: NEVER,
                    next_ending: NEVER,
                    records,
                    read_from,
                });
            }
            Event::Send { client, value, input, .. } if input.is_some() || !self.all.is_empty() => {
                let Some(id) = records.find(*value) else { return Ok(()) };
                self.outputs.extend(input.map(|input| (id, input)));
                if let Some(index) = latest(client) {
                    if self.all[index].ending.is_some() {
                        return Err(InvalidHistory::NoOpenTransaction(*client));
                    }
                    self.all[index].records.push(id);
                    self.of_record.insert(id, index);
                }
            }
            Event::TxnEnding { client, commit } => {
                let open = latest(client).filter(|index| self.all[*index].ending.is_none());
                let index = open.ok_or(InvalidHistory::NoOpenTransaction(*client))?;
                self.all[index].ending = Some((entry.t, *commit));
                if let [.., before, _] = self.by_client[client][..] {
                    self.all[before].next_ending = entry.t;
                }
                self.readers.values_mut().for_each(|open| open.retain(|other| *other != index));
            }
            Event::TxnEnded { client, error } => {
                let ending = latest(client).filter(|index| self.all[*index].ending.is_some());
                let index = ending.ok_or(InvalidHistory::NoOpenTransaction(*client))?;
                self.all[index].ended = if error.is_none() { entry.t } else { NEVER };
            }
            Event::Closed { client, .. } => {
                self.readers.remove(client);
                self.readers
                    .values_mut()
                    .for_each(|open| open.retain(|index| self.all[*index].client != *client));
            }
            Event::Poll { client, records: read, .. } => {
                for reader in self.readers.get(client).into_iter().flatten() {
                    for id in read.iter().filter_map(|(_, value)| records.find(*value)) {
                        if let Some(writer) = self.of_record.get(&id) {
                            self.all[*reader].read_from.entry(*writer).or_insert(id);
                        }
                    }
                }
            }

            _ => {}
        }
        Ok(())
    }

    /// The coordinators that keep the state of these transactions.
    pub fn coordinators(&self) -> &'static [Coordinated] {
        if self.outputs.is_empty() { &[Coordinated::Transactions] } else { Coordinated::EXACTLY_ONCE }
    }

    /// This producer's transactions, in order.
    pub fn of_client(&self, client: ClientId) -> &[usize] {
        self.by_client.get(&client).map_or(&[], Vec::as_slice)
    }

    /// The transaction that a record was sent in.
    pub fn containing(&self, record: RecordId) -> Option<&Transaction> {
        self.of(record).map(|index| &self.all[index])
    }

    /// The index in `all` of the transaction that a record was sent in.
    #[inline]
    pub fn of(&self, record: RecordId) -> Option<usize> {
        if self.all.is_empty() { None } else { self.of_record.get(&record).copied() }
    }
}
