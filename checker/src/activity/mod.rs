//! Whether the clients did the work that the workload is meant to test, and if not, which error stopped them.

pub mod extras;
mod progress;

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Acks, ClientId, Entry, Event, Outcome, Partition, Stamp};

use crate::Counts;
use crate::facts::RunFacts;
use crate::facts::records::{NEVER, Producer, Record, RecordId};
use crate::findings::{list, time};
use progress::{Condition, OpenClients, Progress};

/// One or two failures at the end of a run may be caused by the run's end itself.
const MIN_FAILURES: u64 = 5;
/// Clients go on reporting a fault for a while after the cluster has recovered from it.
const TIME_TO_RECONNECT: Stamp = 5_000_000_000;
/// No record may get through during the last round of faults, and a run ends with one more recovery, so two are normal.
const MIN_IDLE_ROUNDS: usize = 3;

const MAX_LISTED: usize = 5;

/// Clients that do one kind of work.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Writers(Acks),
    Transactions,
    Readers,
    Group(String),
    /// The offset commits of that group's members.
    Commits(String),
}

#[derive(Default)]
pub struct ClientActivity {
    roles: BTreeMap<ClientId, Role>,
    progress: BTreeMap<Role, Progress>,
    /// The groups that were given partitions.
    joined: BTreeSet<String>,
    /// The members that were given records and have not crashed, and so are expected to commit.
    must_commit: BTreeSet<ClientId>,
    producers: OpenClients,
    readers: OpenClients,
    pub extras: extras::Extras,
}

impl ClientActivity {
    /// Call this after `facts` has taken the same entry.
    pub fn push(&mut self, facts: &RunFacts, entry @ &Entry { t, ref event }: &Entry) {
        self.extras.push(entry);
        let condition = match facts.cluster.disturbances.anywhere.open_since() {
            Some(_) => Condition::Disturbed,
            None if facts.cluster.faults.iter().next().is_none() => Condition::BeforeAnyFault,
            None => Condition::Recovered,
        };
        match event {
            Event::Producer { client, .. }
            | Event::Consumer { client, .. }
            | Event::TxnBegin { client, .. }
            | Event::TxnEnded { client, .. }
                if facts.clients.on_the_side.contains(client) => {}
            Event::Producer { client, acks, .. } => {
                self.roles.insert(*client, Role::Writers(*acks));
                self.producers.open(*client);
            }
            Event::Consumer { client, group, .. } => {
                let role = group.clone().map_or(Role::Readers, Role::Group);
                if role == Role::Readers {
                    self.readers.open(*client);
                }
                self.progress.entry(role.clone()).or_default();
                self.roles.insert(*client, role);
            }
            Event::Closed { client, crashed } => {
                self.producers.close(t, *client, *crashed);
                self.readers.close(t, *client, *crashed);
                if *crashed {
                    self.must_commit.remove(client);
                }
            }
            Event::Fault { .. } => {
                [&mut self.producers, &mut self.readers].into_iter().for_each(OpenClients::fault)
            }
            Event::Healed { .. } => self.progress.values_mut().for_each(|progress| progress.late_errors = 0),
            Event::Sent { value, outcome, error, .. } => {
                let Some(id) = facts.records.find(*value) else { return };
                let Some(producer) = steady_producer(facts, &facts.records[id]) else { return };
                let progress = self.progress.entry(Role::Writers(producer.acks)).or_default();
                match error {
                    Some(error) if is_later_in_transaction(facts, id) => progress.note(error, condition),
                    Some(error) => progress.fail(t, error, condition),
                    None if *outcome == Outcome::Ok || producer.acks == Acks::None => progress.succeed(t),
                    None => {}
                }
            }
            Event::TxnBegin { client, .. } => drop(self.roles.insert(*client, Role::Transactions)),
            Event::TxnEnded { client, error: None } => {
                let latest = facts.transactions.of_client(*client).last();
                if latest.is_some_and(|index| facts.transactions.all[*index].is_acknowledged_commit()) {
                    self.progress.entry(Role::Transactions).or_default().succeed(t)
                }
            }
            Event::Rebalanced { client, assigned: true, .. } => {
                self.joined.extend(facts.clients.groups.get(client).cloned())
            }
            Event::Poll { client, .. } => {
                self.of_client(*client).into_iter().for_each(|it| it.succeed(t));
                self.must_commit.extend(facts.clients.groups.contains_key(client).then_some(*client));
            }
            Event::OffsetCommit { client, .. } => _ = self.of_commits(facts, *client),
            Event::OffsetCommitted { client, error } => match (self.of_commits(facts, *client), error) {
                (Some(progress), Some(error)) => progress.fail(t, error, condition),
                (Some(progress), None) => progress.succeed(t),
                (None, _) => {}
            },
            Event::ClientError { client, error } | Event::TxnEnded { client, error: Some(error) } => {
                self.of_client(*client).into_iter().for_each(|it| it.fail(t, error, condition))
            }
            _ => {}
        }
    }

    fn of_commits(&mut self, facts: &RunFacts, member: ClientId) -> Option<&mut Progress> {
        Some(self.progress.entry(Role::Commits(facts.clients.groups.get(&member)?.clone())).or_default())
    }

    fn of_client(&mut self, client: ClientId) -> Option<&mut Progress> {
        let role = self.roles.get(&client)?;
        if !self.progress.contains_key(role) {
            self.progress.insert(role.clone(), Progress::default());
        }
        self.progress.get_mut(role)
    }

    /// Such as `; its members kept getting "Invalid session timeout"`, if they got any error.
    fn errors_of(&self, role: &Role) -> String {
        let related = match role {
            // A producer that never manages to begin a transaction is known only as a producer.
            Role::Transactions => self.progress.get(&Role::Writers(Acks::All)),
            Role::Commits(group) => self.progress.get(&Role::Group(group.clone())),
            _ => None,
        };
        let errors = self.progress.get(role).into_iter().chain(related).flat_map(Progress::errors);
        let who = match role {
            Role::Writers(_) | Role::Transactions => "the producers",
            Role::Readers => "the consumers",
            Role::Group(_) | Role::Commits(_) => "its members",
        };
        let commonest = errors.max_by_key(|(count, _)| *count);
        commonest.map(|(_, error)| format!("; {who} kept getting {error:?}")).unwrap_or_default()
    }

    pub fn errors_of_producers(&self) -> String {
        let roles = [Role::Transactions, Role::Writers(Acks::Leader)];
        roles.iter().map(|role| self.errors_of(role)).find(|errors| !errors.is_empty()).unwrap_or_default()
    }

    /// In a short run, a fault can crash a group's members between their first record and their first commit. That is
    /// accepted if another group committed, since it tests the same thing.
    fn failed_to_commit(&self, facts: &RunFacts, counts: &Counts, group: &String, reads: &Progress) -> bool {
        let is_member = |member| facts.clients.groups.get(member) == Some(group);
        match self.progress.get(&Role::Commits(group.clone())) {
            Some(commits) => commits.worked_at.is_none(),
            None => {
                reads.worked_at.is_none()
                    || counts.offset_commits == 0
                    || self.must_commit.iter().any(is_member)
            }
        }
    }

    /// The kinds of work that never succeeded, as reasons for an inconclusive run.
    pub fn never_succeeded(&self, facts: &RunFacts, counts: &Counts) -> Vec<String> {
        let mut reasons = Vec::new();
        let transforms = facts.header.workload == "exactly-once" || !facts.transactions.outputs.is_empty();
        for (role, progress) in &self.progress {
            let reason = match role {
                Role::Group(name) if progress.worked_at.is_none() && !self.joined.contains(name) => {
                    format!("no member of the group {name:?} was ever assigned a partition")
                }
                Role::Group(name) if !transforms && self.failed_to_commit(facts, counts, name, progress) => {
                    let errors = self.errors_of(&Role::Commits(name.clone()));
                    reasons.push(format!("the group {name:?} never committed an offset{errors}"));
                    continue;
                }
                Role::Readers
                    if (counts.consumed == 0
                        || (progress.worked_at.is_none() && !facts.clients.on_the_side.is_empty()))
                        && counts.acknowledged > 0
                        && facts.transactions.all.is_empty() =>
                {
                    "no consumer was given a record".to_owned()
                }
                _ => continue,
            };
            reasons.push(reason + &self.errors_of(role));
        }
        let has_transactions = !facts.transactions.all.is_empty();
        let was_read =
            || facts.records.iter().any(|(id, it)| it.consumed && facts.transactions.of(id).is_some());
        if (has_transactions || transforms) && counts.transactions_committed == 0 {
            reasons.push("no transaction was committed".to_owned() + &self.errors_of(&Role::Transactions));
        } else if has_transactions && !facts.clients.read_committed.is_empty() && !was_read() {
            reasons.push(
                "no consumer was given a record of a transaction".to_owned()
                    + &self.errors_of(&Role::Readers),
            );
        }
        reasons
    }

    /// Producers whose records stopped being acknowledged, so that the rest of the run tested nothing.
    pub fn stopped_writing(&self, facts: &RunFacts) -> Vec<String> {
        let healed_at = facts.cluster.faults.last_healed;
        let worked_at = |acks| self.progress.get(&Role::Writers(acks)).and_then(|it| it.worked_at);
        let (mut unanswered, mut partitions) =
            (BTreeMap::<Acks, u64>::new(), BTreeMap::<Partition, FailedSends>::new());
        for (id, record) in facts.records.iter() {
            let acks = steady_producer(facts, record).map(|producer| producer.acks);
            let Some(acks) = acks.filter(|acks| *acks != Acks::None) else { continue };
            if record.is_acknowledged() {
                partitions
                    .insert(record.partition, FailedSends { was_written: true, ..FailedSends::default() });
            } else if record.sent_at > healed_at && !is_later_in_transaction(facts, id) {
                partitions.entry(record.partition).or_default().add(record.sent_at);
                *unanswered.entry(acks).or_default() += u64::from(is_unanswered(record, worked_at(acks)));
            }
        }
        let Some(last) = [Acks::Leader, Acks::All].into_iter().filter_map(worked_at).max() else {
            return Vec::new();
        };
        let mut reasons = Vec::new();
        for acks in [Acks::Leader, Acks::All] {
            let role = Role::Writers(acks);
            let late_errors = self.progress.get(&role).map_or(0, |it| it.late_errors);
            if late_errors + unanswered.get(&acks).copied().unwrap_or(0) >= MIN_FAILURES {
                let after = worked_at(acks).map(|at| format!(" after {}", time(at))).unwrap_or_default();
                reasons.push(format!(
                    "nothing was acknowledged under acks={acks}{after}{}",
                    self.errors_of(&role)
                ));
            }
        }
        if let Some(when) = stopped_early(facts, &self.producers).filter(|_| reasons.is_empty()) {
            reasons.push(format!(
                "every producer had stopped {when}, and nothing was acknowledged after {}{}",
                time(last),
                self.errors_of_producers()
            ));
        }
        let recoveries = &facts.cluster.disturbances.recoveries;
        let idle_rounds = recoveries.len() - recoveries.partition_point(|at| *at < last);
        if reasons.is_empty() && !facts.header.faults.is_empty() && idle_rounds >= MIN_IDLE_ROUNDS {
            reasons.push(format!(
                "nothing was acknowledged after {}, so the later faults tested nothing{}",
                time(last),
                self.errors_of_producers()
            ));
        }
        let has_other_reason = !reasons.is_empty();
        for (was_written, what) in
            [(false, "no record was ever acknowledged on"), (true, "records stopped being acknowledged on")]
        {
            let is_stuck = |it: &FailedSends| {
                !was_written || (!has_other_reason && has_lasted(facts, it.first, it.last))
            };
            let such = partitions
                .iter()
                .filter(|(_, it)| it.was_written == was_written && it.count >= MIN_FAILURES && is_stuck(it));
            let such = Vec::from_iter(such.map(|(partition, _)| partition));
            if !such.is_empty() {
                let more = if such.len() > MAX_LISTED { " and others" } else { "" };
                reasons.push(format!("{what} partition {}{more}", list(such.iter().take(MAX_LISTED))));
            }
        }
        reasons
    }

    pub fn stopped_reading(&self, facts: &RunFacts) -> Option<String> {
        let when = stopped_early(facts, &self.readers)?;
        Some(format!("every consumer outside a group had stopped {when}{}", self.errors_of(&Role::Readers)))
    }

    /// Transactions, groups and readers that kept failing.
    pub fn stopped_working(&self, facts: &RunFacts) -> Vec<String> {
        let stopped = self.progress.iter().filter_map(|(role, progress)| {
            let at = progress.worked_at?;
            let what = match role {
                Role::Writers(_) => return None,
                Role::Transactions => "no transaction was committed".to_owned(),
                Role::Readers => "no consumer outside a group was given a record".to_owned(),
                Role::Group(name) => format!("the group {name:?} was given no record"),
                Role::Commits(name) => format!("the group {name:?} committed no offset"),
            };
            (has_lasted(facts, at, progress.last_error_at) && progress.late_errors >= MIN_FAILURES)
                .then(|| format!("{what} after {}{}", time(at), self.errors_of(role)))
        });
        stopped.collect()
    }
}

fn steady_producer(facts: &RunFacts, record: &Record) -> Option<Producer> {
    record.producer.filter(|it| !facts.clients.on_the_side.contains(&it.client))
}

/// A failed transaction counts as one failure, so its records after the first are not counted.
fn is_later_in_transaction(facts: &RunFacts, id: RecordId) -> bool {
    facts.transactions.containing(id).is_some_and(|it| it.records.first() != Some(&id))
}

fn is_unanswered(record: &Record, worked_at: Option<Stamp>) -> bool {
    record.delivered_at == NEVER && Some(record.sent_at) > worked_at
}

/// Whether a failure lasted for a quarter of the run or more, and continued after the cluster had recovered.
fn has_lasted(facts: &RunFacts, from: Stamp, to: Stamp) -> bool {
    let well_since = facts.cluster.disturbances.last_recovery().max(facts.cluster.faults.last_healed);
    to.saturating_sub(from) >= facts.status.last_stamp / 4
        && to.saturating_sub(well_since) >= TIME_TO_RECONNECT
}

/// When all these clients had stopped, if that left part of the run untested.
fn stopped_early(facts: &RunFacts, clients: &OpenClients) -> Option<&'static str> {
    let is_early = |at: Stamp| facts.status.last_stamp - at >= at.max(TIME_TO_RECONNECT);
    let halfway = clients.crashed_at().is_some_and(is_early).then_some("in the first half of the run");
    clients.missed_a_fault.then_some("before the last fault").or(halfway)
}

/// The unacknowledged sends to one partition, after the last fault and after its last acknowledged record.
#[derive(Default)]
struct FailedSends {
    was_written: bool,
    count: u64,
    first: Stamp,
    last: Stamp,
}

impl FailedSends {
    fn add(&mut self, sent_at: Stamp) {
        self.first = if self.count == 0 { sent_at } else { self.first };
        (self.count, self.last) = (self.count + 1, sent_at);
    }
}
