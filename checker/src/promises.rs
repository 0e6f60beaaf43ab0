//! Whether the clients got to do what the workload promises to test, and if not, the error that kept them from it.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Acks, ClientId, Entry, Event, Outcome, Partition, Stamp};

use crate::Counts;
use crate::facts::Facts;
use crate::facts::records::{NEVER, Record, RecordId};
use crate::findings::{list, time};

/// One or two failures at the end of a run show only that it ended.
const FEWEST_SETBACKS: u64 = 5;
/// Clients go on reporting a fault for a while after the cluster has recovered from it.
const TIME_TO_RECONNECT: Stamp = 5_000_000_000;
/// The last round of faults can be over before any record gets through, and a run ends with a recovery of its own.
const FEWEST_IDLE_ROUNDS: usize = 3;
const MAX_ERRORS: usize = 64;
const MAX_LISTED: usize = 5;

/// Clients that do one kind of work.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Writers(Acks),
    Transactions,
    Readers,
    Group(String),
}

/// An error that comes while nothing is wrong with the cluster says more than any number of those that a fault brings.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Frequency {
    while_calm: u64,
    in_all: u64,
}

/// How one role has fared since it last got any work done.
#[derive(Default)]
struct Progress {
    worked_at: Option<Stamp>,
    /// By their letters alone, since errors differ in their numbers: how often each came, and its latest wording.
    errors: BTreeMap<String, (Frequency, String)>,
    /// Those since the last fault was healed.
    late_errors: u64,
    last_error_at: Stamp,
}

#[derive(Default)]
pub struct Promises {
    roles: BTreeMap<ClientId, Role>,
    progress: BTreeMap<Role, Progress>,
    /// The groups that were given partitions, that asked to commit, and that had a commit acknowledged.
    joined: BTreeSet<String>,
    asked_to_commit: BTreeSet<String>,
    committed: BTreeSet<String>,
    open_producers: BTreeSet<ClientId>,
    /// A fault began while every producer was closed, and none has been opened since.
    struck_without_producers: bool,
}

impl Promises {
    /// Call this after `facts` has taken the same entry.
    pub fn push(&mut self, facts: &Facts, &Entry { t, ref event }: &Entry) {
        let is_calm = facts.cluster.disturbances.anywhere.open_since().is_none();
        match event {
            Event::Producer { client, acks, .. } => {
                self.roles.insert(*client, Role::Writers(*acks));
                self.open_producers.insert(*client);
                self.struck_without_producers = false;
            }
            Event::Consumer { client, group, .. } => {
                let role = group.clone().map_or(Role::Readers, Role::Group);
                self.progress.entry(role.clone()).or_default();
                self.roles.insert(*client, role);
            }
            Event::Closed { client, .. } => drop(self.open_producers.remove(client)),
            Event::Fault { .. } => {
                self.struck_without_producers |= self.open_producers.is_empty() && !self.roles.is_empty()
            }
            Event::Healed { .. } => self.progress.values_mut().for_each(|progress| progress.late_errors = 0),
            Event::Sent { value, outcome, error, .. } => {
                let Some(id) = facts.records.find(*value) else { return };
                let Some(producer) = facts.records[id].producer else { return };
                let progress = self.progress.entry(Role::Writers(producer.acks)).or_default();
                match error {
                    Some(error) if shares_fate(facts, id) => progress.note(error, is_calm),
                    Some(error) => progress.fail(t, error, is_calm),
                    None if *outcome == Outcome::Ok || producer.acks == Acks::None => progress.succeed(t),
                    None => {}
                }
            }
            Event::TxnBegin { client, .. } => drop(self.roles.insert(*client, Role::Transactions)),
            Event::TxnEnded { error: None, .. } => {
                self.progress.entry(Role::Transactions).or_default().succeed(t)
            }
            Event::Rebalanced { client, assigned: true, .. } => {
                self.joined.extend(facts.clients.groups.get(client).cloned())
            }
            Event::Poll { client, .. } => self.of_client(*client).into_iter().for_each(|it| it.succeed(t)),
            Event::OffsetCommit { client, .. } => {
                self.asked_to_commit.extend(facts.clients.groups.get(client).cloned())
            }
            Event::OffsetCommitted { client, error: None } => {
                self.committed.extend(facts.clients.groups.get(client).cloned())
            }
            Event::ClientError { client, error }
            | Event::TxnEnded { client, error: Some(error) }
            | Event::OffsetCommitted { client, error: Some(error) } => {
                self.of_client(*client).into_iter().for_each(|it| it.fail(t, error, is_calm))
            }
            _ => {}
        }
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
        // A producer that never gets to begin a transaction shows only as a producer.
        let as_writers = self.progress.get(&Role::Writers(Acks::All)).filter(|_| *role == Role::Transactions);
        let errors = self.progress.get(role).into_iter().chain(as_writers).flat_map(|it| it.errors.values());
        let who = match role {
            Role::Writers(_) | Role::Transactions => "the producers",
            Role::Readers => "the consumers",
            Role::Group(_) => "its members",
        };
        let commonest = errors.max_by_key(|(count, _)| *count);
        commonest.map(|(_, error)| format!("; {who} kept getting {error:?}")).unwrap_or_default()
    }

    pub fn errors_of_producers(&self) -> String {
        let roles = [Role::Transactions, Role::Writers(Acks::Leader)];
        roles.iter().map(|role| self.errors_of(role)).find(|errors| !errors.is_empty()).unwrap_or_default()
    }

    /// A fault can crash a short run's members between their first record and their first commit. Other groups then
    /// test the same.
    fn failed_to_commit(&self, group: &str, progress: &Progress) -> bool {
        let was_cut_short = progress.worked_at.is_some() && !self.asked_to_commit.contains(group);
        self.committed.is_empty() || !(self.committed.contains(group) || was_cut_short)
    }

    /// The work that never got done at all.
    pub fn never_kept(&self, facts: &Facts, counts: &Counts) -> Vec<String> {
        let mut reasons = Vec::new();
        let transforms = facts.header.workload == "exactly-once" || !facts.transactions.outputs.is_empty();
        for (role, progress) in &self.progress {
            let reason = match role {
                Role::Group(name) if progress.worked_at.is_none() && !self.joined.contains(name) => {
                    format!("no member of the group {name:?} was ever assigned a partition")
                }
                Role::Group(name) if !transforms && self.failed_to_commit(name, progress) => {
                    format!("the group {name:?} never committed an offset")
                }
                Role::Readers
                    if counts.consumed == 0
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

    /// Producers that stopped getting records through, so that the rest of the run tested nothing.
    pub fn stopped_writing(&self, facts: &Facts) -> Vec<String> {
        let healed_at = facts.cluster.faults.last_healed;
        let worked_at = |acks| self.progress.get(&Role::Writers(acks)).and_then(|it| it.worked_at);
        let (mut unanswered, mut refused, mut written) =
            (BTreeMap::<Acks, u64>::new(), BTreeMap::<Partition, u64>::new(), BTreeSet::new());
        for (id, record) in facts.records.iter() {
            let Some(acks) = record.acks().filter(|acks| *acks != Acks::None) else { continue };
            if record.is_acknowledged() {
                written.insert(record.partition);
            } else if record.sent_at > healed_at && !shares_fate(facts, id) {
                *refused.entry(record.partition).or_default() += 1;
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
            if late_errors + unanswered.get(&acks).copied().unwrap_or(0) >= FEWEST_SETBACKS {
                let after = worked_at(acks).map(|at| format!(" after {}", time(at))).unwrap_or_default();
                reasons.push(format!(
                    "nothing was acknowledged under acks={acks}{after}{}",
                    self.errors_of(&role)
                ));
            }
        }
        if reasons.is_empty() && self.struck_without_producers {
            reasons.push(format!(
                "every producer had ended before the faults did, and nothing was acknowledged after {}{}",
                time(last),
                self.errors_of_producers()
            ));
        }
        let recoveries = &facts.cluster.disturbances.recoveries;
        let idle_rounds = recoveries.len() - recoveries.partition_point(|at| *at < last);
        if reasons.is_empty() && !facts.header.faults.is_empty() && idle_rounds >= FEWEST_IDLE_ROUNDS {
            reasons.push(format!(
                "nothing was acknowledged after {}, though the faults went on{}",
                time(last),
                self.errors_of_producers()
            ));
        }
        refused.retain(|partition, count| *count >= FEWEST_SETBACKS && !written.contains(partition));
        if !refused.is_empty() {
            let more = if refused.len() > MAX_LISTED { " and others" } else { "" };
            reasons.push(format!(
                "no record was ever acknowledged on partition {}{more}",
                list(refused.keys().take(MAX_LISTED))
            ));
        }
        reasons
    }

    /// Transactions, groups and readers that failed for a quarter of the run or more, and still did once all was well.
    pub fn stopped_working(&self, facts: &Facts) -> Vec<String> {
        let stopped = self.progress.iter().filter_map(|(role, progress)| {
            let at = progress.worked_at?;
            let failing_for = |since: Stamp| progress.last_error_at.saturating_sub(since);
            let has_lasted = failing_for(at) >= facts.course.last_stamp / 4
                && failing_for(
                    facts.cluster.disturbances.last_recovery().max(facts.cluster.faults.last_healed),
                ) >= TIME_TO_RECONNECT;
            let what = match role {
                Role::Writers(_) => return None,
                Role::Transactions => "no transaction ended".to_owned(),
                Role::Readers => "no consumer outside a group was given a record".to_owned(),
                Role::Group(name) => format!("the group {name:?} was given no record"),
            };
            (has_lasted && progress.late_errors >= FEWEST_SETBACKS)
                .then(|| format!("{what} after {}{}", time(at), self.errors_of(role)))
        });
        stopped.collect()
    }
}

/// A transaction that fails is one setback, however many records follow its first.
fn shares_fate(facts: &Facts, id: RecordId) -> bool {
    facts.transactions.of(id).is_some_and(|index| facts.transactions.all[index].records.first() != Some(&id))
}

fn is_unanswered(record: &Record, worked_at: Option<Stamp>) -> bool {
    record.delivered_at == NEVER && Some(record.sent_at) > worked_at
}

impl Progress {
    fn succeed(&mut self, t: Stamp) {
        (self.worked_at, self.late_errors) = (Some(t), 0);
        if !self.errors.is_empty() {
            self.errors.clear();
        }
    }

    fn fail(&mut self, t: Stamp, error: &str, is_calm: bool) {
        (self.late_errors, self.last_error_at) = (self.late_errors + 1, t);
        self.note(error, is_calm);
    }

    fn note(&mut self, error: &str, is_calm: bool) {
        let letters = error.chars().filter(|it| it.is_alphabetic()).collect();
        if self.errors.len() < MAX_ERRORS || self.errors.contains_key(&letters) {
            let (count, wording) = self.errors.entry(letters).or_default();
            count.while_calm += u64::from(is_calm);
            count.in_all += 1;
            error.clone_into(wording);
        }
    }
}
