//! Finds the outages in a history, as it is read. The result, the report and the metrics all use it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use highwater_history::{Acks, ClientId, Entry, Event, Outcome, Partition, Stamp};

use super::SendInfo;

/// A shorter wait is latency, and no outage.
pub const SHORTEST_OUTAGE: Duration = Duration::from_millis(250);
const SHORTEST: Stamp = SHORTEST_OUTAGE.as_nanos() as Stamp;

/// What can be unavailable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Writes(Partition, Acks),
    /// Those of transactions, without which nothing that they write counts.
    Commits,
    Reads(Partition),
}

impl Service {
    pub fn is_read(self) -> bool {
        matches!(self, Self::Reads(_))
    }
}

/// From the first attempt that had to wait until the next success, or until the clients stopped trying.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outage {
    pub of: Service,
    pub from: Stamp,
    pub to: Stamp,
}

impl Outage {
    pub fn length(&self) -> Duration {
        Duration::from_nanos(self.to.saturating_sub(self.from))
    }
}

#[derive(Default)]
struct Wait {
    since: Option<Stamp>,
    last_attempt: Stamp,
    /// How many answers each client awaits.
    pending: Vec<(ClientId, u64)>,
    /// The wait goes on even while nobody awaits an answer.
    is_unmet: bool,
    has_succeeded: bool,
}

impl Wait {
    fn attempt(&mut self, t: Stamp) {
        self.since.get_or_insert(t);
        self.last_attempt = t;
    }

    fn ask(&mut self, t: Stamp, client: ClientId) {
        self.attempt(t);
        match self.pending.iter_mut().find(|(other, _)| *other == client) {
            Some((_, count)) => *count += 1,
            None => self.pending.push((client, 1)),
        }
    }

    /// False if this client awaited nothing.
    fn answer(&mut self, t: Stamp, client: ClientId, answers: u64) -> bool {
        let Some(place) = self.pending.iter().position(|(other, _)| *other == client) else { return false };
        self.pending[place].1 = self.pending[place].1.saturating_sub(answers);
        if self.pending[place].1 == 0 {
            self.pending.swap_remove(place);
        }
        self.last_attempt = t;
        true
    }

    /// A client that stops waiting soon has shown nothing.
    fn give_up(&mut self, t: Stamp) {
        self.is_unmet |= self.since.is_some_and(|since| t - since >= SHORTEST);
        if self.pending.is_empty() && !self.is_unmet {
            self.since = None;
        }
    }

    fn until(&self, of: Service, now: Stamp) -> Option<Outage> {
        let to = if self.pending.is_empty() { self.last_attempt } else { now };
        self.since.filter(|from| to.saturating_sub(*from) >= SHORTEST).map(|from| Outage { of, from, to })
    }
}

#[derive(Default)]
pub struct OutageMeter {
    waits: BTreeMap<Service, Wait>,
    ended: Vec<Outage>,
    /// The partitions of each producer's open transaction.
    transactions: BTreeMap<ClientId, BTreeSet<Partition>>,
    first_fault: Option<Stamp>,
    has_reads: bool,
    now: Stamp,
}

impl OutageMeter {
    /// For a send or a delivery report, `send` describes the send.
    pub fn push(&mut self, Entry { t, event }: &Entry, send: Option<SendInfo>) {
        self.now = self.now.max(*t);
        let t = self.now;
        match (event, send) {
            (Event::Send { .. }, Some(send)) => self.send(t, send),
            (Event::Sent { outcome, .. }, Some(send)) => self.delivered(t, send, *outcome),
            (Event::Poll { partition, .. }, _) => {
                self.has_reads = true;
                self.succeed(t, Service::Reads(*partition))
            }
            (Event::TxnBegin { client, .. }, _) => drop(self.transactions.insert(*client, BTreeSet::new())),
            (Event::TxnEnding { client, commit: true }, _) => {
                self.wait(Service::Commits).ask(t, *client);
                for partition in self.transactions.remove(client).unwrap_or_default() {
                    self.expect_read(t, partition, true);
                }
            }
            (Event::TxnEnded { client, error }, _) if self.wait(Service::Commits).answer(t, *client, 1) => {
                // A producer that was fenced fails at once, and that is no outage.
                if error.is_none() {
                    self.succeed(t, Service::Commits)
                } else {
                    self.wait(Service::Commits).give_up(t)
                }
            }
            (Event::Closed { client, .. }, _) => {
                self.transactions.remove(client);
                for wait in self.waits.values_mut() {
                    if wait.answer(t, *client, u64::MAX) {
                        wait.give_up(t);
                    }
                }
            }
            (Event::Fault { .. }, _) => _ = self.first_fault.get_or_insert(t),
            // The clients are closed before the final read, though no event says so.
            (Event::FinalRead { .. } | Event::FinalReadDone { .. }, _) => self.finish(),
            _ => {}
        }
    }

    /// Ends the outages that are still going on.
    pub fn finish(&mut self) {
        let ongoing = Vec::from_iter(self.ongoing());
        self.ended.extend(ongoing);
        self.waits.clear();
    }

    /// The outages that have ended since the last call.
    pub fn take_ended(&mut self) -> impl Iterator<Item = Outage> {
        self.ended.drain(..)
    }

    pub fn ongoing(&self) -> impl Iterator<Item = Outage> {
        self.waits
            .iter()
            .filter_map(|(of, wait)| self.counted(wait.until(*of, self.now)?, wait.has_succeeded))
    }

    /// Without a consumer that was given records, nothing is known about reads.
    pub fn has_reads(&self) -> bool {
        self.has_reads
    }

    fn send(&mut self, t: Stamp, SendInfo { client, partition, acks, .. }: SendInfo) {
        let Some(acks) = acks.filter(|acks| *acks != Acks::None) else { return };
        self.wait(Service::Writes(partition, acks)).ask(t, client);
        let transaction = self.transactions.get_mut(&client).map(|partitions| partitions.insert(partition));
        self.expect_read(t, partition, transaction.is_none());
    }

    /// A record that is not yet due to be read counts only while its own write is held up.
    fn expect_read(&mut self, t: Stamp, partition: Partition, is_due: bool) {
        let reads = self.wait(Service::Reads(partition));
        reads.attempt(t);
        reads.is_unmet |= is_due;
    }

    fn delivered(&mut self, t: Stamp, SendInfo { client, partition, acks, .. }: SendInfo, outcome: Outcome) {
        let Some(writes) = acks.map(|acks| Service::Writes(partition, acks)) else { return };
        let Some(wait) = self.waits.get_mut(&writes) else { return };
        if !wait.answer(t, client, 1) {
            return;
        }
        wait.is_unmet = true;
        if outcome == Outcome::Ok {
            self.succeed(t, writes);
            if self.transactions.contains_key(&client) {
                self.wait(Service::Reads(partition)).give_up(t);
            }
        }
    }

    fn succeed(&mut self, t: Stamp, of: Service) {
        let wait = self.wait(of);
        let since = std::mem::replace(&mut wait.since, (!wait.pending.is_empty()).then_some(t));
        let had_succeeded = std::mem::replace(&mut wait.has_succeeded, true);
        wait.is_unmet = false;
        if let Some(from) = since.filter(|from| t - from >= SHORTEST) {
            self.ended.extend(self.counted(Outage { of, from, to: t }, had_succeeded));
        }
    }

    /// Until its first success or the first fault, a client is only starting up.
    fn counted(&self, outage: Outage, had_succeeded: bool) -> Option<Outage> {
        let from = if had_succeeded { outage.from } else { outage.from.max(self.first_fault?) };
        let is_known = self.has_reads || !outage.of.is_read();
        Some(Outage { from, ..outage }).filter(|it| is_known && it.length() >= SHORTEST_OUTAGE)
    }

    fn wait(&mut self, of: Service) -> &mut Wait {
        self.waits.entry(of).or_default()
    }
}
