//! Finds the outages in a history, as it is read. The result, the report and the metrics all use it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use highwater_history::{Acks, ClientId, Entry, Event, Outcome, Partition, Stamp};

use super::SendInfo;

/// A shorter wait is latency, and no outage.
pub const SHORTEST_OUTAGE: Duration = Duration::from_millis(250);
const SHORTEST: Stamp = SHORTEST_OUTAGE.as_nanos() as Stamp;
/// If nobody tries for longer than this after a failure, nothing is known about that time.
const LONGEST_LULL: Stamp = 2_000_000_000;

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
    pending: BTreeMap<ClientId, u64>,
    /// The wait goes on even while nobody awaits an answer.
    is_unmet: bool,
    /// When the last attempt failed, unless another has begun since.
    failed_at: Option<Stamp>,
    /// A record has been written and not yet read.
    is_owed: bool,
    has_succeeded: bool,
}

impl Wait {
    /// False if this client awaited nothing.
    fn answer(&mut self, t: Stamp, client: ClientId, answers: u64) -> bool {
        let Some(count) = self.pending.get_mut(&client) else { return false };
        *count = count.saturating_sub(answers);
        if *count == 0 {
            self.pending.remove(&client);
        }
        self.last_attempt = t;
        true
    }

    fn fail(&mut self, t: Stamp) {
        self.failed_at = (self.pending.is_empty() && !self.is_owed).then_some(t);
    }

    /// A client that stops waiting soon has shown nothing.
    fn give_up(&mut self, t: Stamp) {
        self.is_unmet |= self.since.is_some_and(|since| t - since >= SHORTEST);
        if self.pending.is_empty() && !self.is_unmet {
            self.since = None;
        }
        self.fail(t);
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
    /// The open clients that do only an extra. They neither begin nor end an outage.
    on_the_side: BTreeSet<ClientId>,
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
            (Event::SideClient { client }, _) => drop(self.on_the_side.insert(*client)),
            (Event::Closed { client, .. }, _) if self.on_the_side.remove(client) => {}
            (
                Event::Poll { client, .. }
                | Event::TxnProducer { client, .. }
                | Event::TxnBegin { client, .. }
                | Event::TxnEnding { client, .. },
                _,
            ) if self.on_the_side.contains(client) => {}
            (_, Some(send)) if self.on_the_side.contains(&send.client) => {}
            (Event::Send { .. }, Some(send)) => self.send(t, send),
            (Event::Sent { outcome, .. }, Some(send)) => self.delivered(t, send, *outcome),
            (Event::Poll { partition, .. }, _) => {
                self.has_reads = true;
                self.succeed(t, Service::Reads(*partition))
            }
            (Event::TxnBegin { client, .. }, _) => drop(self.transactions.insert(*client, BTreeSet::new())),
            (Event::TxnProducer { client, .. }, _) => self.ask(t, Service::Commits, *client),
            (Event::TxnReady { client }, _) if self.wait(Service::Commits).answer(t, *client, 1) => {
                // A start ends only its own wait: the commits of others may still be failing.
                let wait = self.wait(Service::Commits);
                if wait.pending.is_empty() && !wait.is_unmet {
                    self.succeed(t, Service::Commits)
                } else {
                    wait.fail(t)
                }
            }
            (Event::TxnEnding { client, commit: true }, _) => {
                self.ask(t, Service::Commits, *client);
                for partition in self.transactions.get(client).cloned().unwrap_or_default() {
                    self.attempt(t, Service::Reads(partition)).is_unmet = true;
                }
            }
            (Event::TxnEnded { client, error }, _) if self.wait(Service::Commits).answer(t, *client, 1) => {
                // A producer that was fenced fails at once, and that is no outage.
                if error.is_none() {
                    self.succeed(t, Service::Commits)
                } else {
                    self.wait(Service::Commits).give_up(t)
                }
                for partition in self.transactions.remove(client).unwrap_or_default() {
                    self.written(t, partition, error.is_none());
                }
            }
            (Event::Closed { client, .. }, _) => {
                let mut unwritten = self.transactions.remove(client).unwrap_or_default();
                for (of, wait) in &mut self.waits {
                    if wait.answer(t, *client, u64::MAX) {
                        wait.give_up(t);
                        if let Service::Writes(partition, _) = of {
                            unwritten.insert(*partition);
                        }
                    }
                }
                unwritten.into_iter().for_each(|partition| self.written(t, partition, false));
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
        self.ask(t, Service::Writes(partition, acks), client);
        let transaction = self.transactions.get_mut(&client).map(|partitions| partitions.insert(partition));
        // A record that is not yet due to be read counts only while its own write is held up.
        self.attempt(t, Service::Reads(partition)).is_unmet |= transaction.is_none();
    }

    fn ask(&mut self, t: Stamp, of: Service, client: ClientId) {
        *self.attempt(t, of).pending.entry(client).or_default() += 1;
    }

    fn attempt(&mut self, t: Stamp, of: Service) -> &mut Wait {
        if let Some(failed_at) = self.wait(of).failed_at.take().filter(|at| t - at > LONGEST_LULL) {
            self.end(failed_at, of);
        }
        let wait = self.wait(of);
        wait.since.get_or_insert(t);
        wait.last_attempt = t;
        wait
    }

    /// Consumers wait for a record only if it has been written.
    fn written(&mut self, t: Stamp, partition: Partition, has_succeeded: bool) {
        let reads = self.wait(Service::Reads(partition));
        reads.is_owed |= has_succeeded && reads.since.is_some();
        reads.fail(t);
    }

    fn delivered(&mut self, t: Stamp, SendInfo { client, partition, acks, .. }: SendInfo, outcome: Outcome) {
        let Some(writes) = acks.map(|acks| Service::Writes(partition, acks)) else { return };
        let Some(wait) = self.waits.get_mut(&writes) else { return };
        if !wait.answer(t, client, 1) {
            return;
        }
        if outcome != Outcome::Ok {
            wait.is_unmet = true;
            wait.fail(t);
            return self.written(t, partition, false);
        }
        self.succeed(t, writes);
        if self.transactions.contains_key(&client) {
            self.wait(Service::Reads(partition)).give_up(t);
        } else {
            self.written(t, partition, true);
        }
    }

    fn succeed(&mut self, t: Stamp, of: Service) {
        self.end(t, of);
        self.wait(of).has_succeeded = true;
    }

    fn end(&mut self, t: Stamp, of: Service) {
        let wait = self.wait(of);
        let since = std::mem::replace(&mut wait.since, (!wait.pending.is_empty()).then_some(t));
        (wait.is_unmet, wait.is_owed, wait.failed_at) = (false, false, None);
        let had_succeeded = wait.has_succeeded;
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
