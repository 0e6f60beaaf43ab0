//! The completed operations of an imported history, with keys and values replaced by numbers.

use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use highwater_history::jepsen::{Action, Datum, Op, Record, Step};
use highwater_history::{Offset, Outcome};
use indexmap::IndexMap;

use super::SubVia;
use super::versions::{ValueId, Versions};

/// Operations are numbered in the order in which they completed.
pub type OpId = u32;
pub type KeyId = u32;

pub struct Operation {
    /// The `:index` of its completion, by which Jepsen names it too.
    pub index: i64,
    pub process: i64,
    /// How many operations had completed when it was invoked.
    pub invoked: OpId,
    pub outcome: Outcome,
    /// It ended ok, or its outcome is unknown and something that it sent was seen.
    pub committed: bool,
    accesses: Range<usize>,
    /// For an assign or a subscribe, whether it asked to go back to the beginning.
    pub reassigns: Option<bool>,
}

/// All that one operation sent to one key, or polled from it, in order.
pub struct Access {
    pub key: KeyId,
    pub role: Role,
    /// The operation's `:rebalance-log` names the key.
    pub rebalanced: bool,
    values: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Send,
    Poll,
    /// An assign or a subscribe named the key.
    Keep,
}

/// What must be known of an invocation until it completes, or in case it never does.
#[derive(Default)]
struct Invocation {
    index: i64,
    invoked: OpId,
    open: bool,
    sends: Vec<Step>,
}

#[derive(Default)]
pub struct Facts {
    pub keys: IndexMap<Datum, Versions, RandomState>,
    pub operations: Vec<Operation>,
    accesses: Vec<Access>,
    values: Vec<ValueId>,
    /// Each process's latest invocation.
    invocations: HashMap<i64, Invocation>,
    /// Sends of unknown outcome, whose offsets count only if they turn out to be committed.
    doubtful: Vec<(OpId, KeyId, ValueId, Offset)>,
    /// Room to sort one operation's steps in.
    sorted_steps: Vec<(Role, KeyId, usize)>,
    pub sub_via: BTreeSet<SubVia>,
    pub cut_short: bool,
    /// The `:index` of each invocation that never completed.
    pub unfinished: Vec<i64>,
    /// Sends of a value that had already been sent to that key.
    pub resent: u64,
    pub last_time: i64,
}

impl Facts {
    pub fn push(&mut self, op: &Op) {
        self.last_time = self.last_time.max(op.time.unwrap_or(0));
        let mut invocation = std::mem::take(self.invocations.entry(op.process).or_default());
        let steps = if let Action::Transact { steps, .. } = &op.action { &steps[..] } else { &[] };
        let sends = steps.iter().filter(|step| matches!(step, Step::Send { .. }));
        if let Some(outcome) = op.outcome {
            let invoked = if invocation.open { invocation.invoked } else { 0 };
            // A completion that is not ok may leave out sends that were made all the same.
            let omitted =
                invocation.sends.get(sends.count()..).filter(|_| outcome != Outcome::Ok).unwrap_or_default();
            self.begin(op.index, op.process, invoked, outcome);
            match &op.action {
                Action::Transact { rebalanced, .. } if omitted.is_empty() => self.transact(steps, rebalanced),
                Action::Transact { rebalanced, .. } => self.transact(&[steps, omitted].concat(), rebalanced),
                Action::Assign { keys, seek_to_beginning } => {
                    self.reassign(SubVia::Assign, keys, *seek_to_beginning)
                }
                Action::Subscribe { keys } => self.reassign(SubVia::Subscribe, keys, false),
                _ => {}
            }
            invocation.open = false;
            invocation.sends.clear();
        } else {
            self.abandon(op.process, &invocation);
            invocation.sends.clear();
            invocation.sends.extend(sends.cloned());
            invocation =
                Invocation { index: op.index, invoked: self.next_id(), open: true, sends: invocation.sends };
        }
        self.invocations.insert(op.process, invocation);
    }

    /// Settles what only the end of the history can tell.
    pub fn close(&mut self, cut_short: bool) {
        let mut invocations = Vec::from_iter(std::mem::take(&mut self.invocations));
        invocations.sort_unstable_by_key(|(process, invocation)| (invocation.index, *process));
        invocations.iter().for_each(|(process, invocation)| self.abandon(*process, invocation));
        self.cut_short = cut_short;
        for id in 0..self.next_id() {
            if self[id].outcome == Outcome::Unknown {
                let seen = |(access, values): (&Access, &[ValueId])| {
                    values.iter().any(|value| self.versions(access.key)[*value].seen)
                };
                let committed = self.accesses(id, Role::Send).any(seen);
                self.operations[id as usize].committed = committed;
            }
        }
        for (op, key, value, offset) in std::mem::take(&mut self.doubtful) {
            if self[op].committed {
                self.keys[key as usize].place(value, Some(offset));
            }
        }
        self.keys.values_mut().for_each(Versions::close);
    }

    /// Whether every poll that was made is known.
    pub fn is_whole(&self) -> bool {
        !self.cut_short && self.unfinished.is_empty()
    }

    pub fn ids(&self) -> Range<OpId> {
        0..self.next_id()
    }

    /// One operation's accesses of one role, in order of key, each with its values.
    #[inline]
    pub fn accesses(&self, op: OpId, role: Role) -> impl Iterator<Item = (&Access, &[ValueId])> {
        let accesses =
            self.accesses[self[op].accesses.clone()].iter().filter(move |access| access.role == role);
        accesses.map(|access| (access, &self.values[access.values.clone()]))
    }

    #[inline]
    pub fn versions(&self, key: KeyId) -> &Versions {
        &self.keys[key as usize]
    }

    pub fn each_key(&self) -> impl Iterator<Item = (KeyId, &Versions)> {
        (0..).zip(self.keys.values())
    }

    fn next_id(&self) -> OpId {
        OpId::try_from(self.operations.len()).expect("a history has under 2^32 operations")
    }

    /// An invocation that never completes may have taken effect, like one that ends as `:info`.
    fn abandon(&mut self, process: i64, invocation: &Invocation) {
        if invocation.open {
            self.unfinished.push(invocation.index);
            self.begin(invocation.index, process, invocation.invoked, Outcome::Unknown);
            self.transact(&invocation.sends, &[]);
        }
    }

    /// Adds an operation, which the accesses that follow belong to.
    fn begin(&mut self, index: i64, process: i64, invoked: OpId, outcome: Outcome) {
        let (committed, accesses) = (outcome == Outcome::Ok, self.accesses.len()..self.accesses.len());
        self.operations.push(Operation {
            index,
            process,
            invoked,
            outcome,
            committed,
            accesses,
            reassigns: None,
        });
    }

    fn add_access(&mut self, key: KeyId, role: Role, rebalanced: bool, first_value: usize) {
        self.accesses.push(Access { key, role, rebalanced, values: first_value..self.values.len() });
        self.operations.last_mut().expect("begin comes first").accesses.end += 1;
    }

    fn reassign(&mut self, via: SubVia, keys: &[Datum], seek_to_beginning: bool) {
        self.sub_via.insert(via);
        self.operations.last_mut().expect("begin comes first").reassigns = Some(seek_to_beginning);
        for key in keys {
            if let Some(key) = self.keys.get_index_of(key) {
                self.add_access(key as KeyId, Role::Keep, false, self.values.len());
            }
        }
    }

    fn transact(&mut self, steps: &[Step], rebalanced: &[Datum]) {
        let mut sorted = std::mem::take(&mut self.sorted_steps);
        sorted.clear();
        for (index, step) in steps.iter().enumerate() {
            let (role, key) = match step {
                Step::Send { key, .. } => (Role::Send, key),
                Step::Poll { key, .. } => (Role::Poll, key),
            };
            let entry = self.keys.entry(key.clone());
            sorted.push((role, entry.index() as KeyId, index));
            entry.or_default();
        }
        sorted.sort_unstable();
        let rebalanced: BTreeSet<_> =
            rebalanced.iter().filter_map(|key| self.keys.get_index_of(key)).collect();
        for group in sorted.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let ((role, key, _), first_value) = (group[0], self.values.len());
            for (_, _, index) in group {
                match &steps[*index] {
                    Step::Send { record, .. } => self.send(key, record),
                    Step::Poll { records, .. } => self.poll(key, records),
                }
            }
            self.add_access(key, role, rebalanced.contains(&(key as usize)), first_value);
        }
        self.sorted_steps = sorted;
    }

    fn send(&mut self, key: KeyId, record: &Record) {
        let op = self.next_id() - 1;
        let outcome = self[op].outcome;
        let versions = &mut self.keys[key as usize];
        let value = versions.intern(&record.value, ValueId::MAX);
        self.values.push(value);
        let sent_before = versions[value].writer().is_some();
        self.resent += u64::from(sent_before);
        // A failed attempt must not make a value look aborted if another may have written it.
        if !sent_before || outcome != Outcome::Failed {
            versions[value].set_writer(op);
        }
        match outcome {
            Outcome::Ok => {
                versions[value].acknowledged = true;
                versions.place(value, record.offset);
            }
            Outcome::Unknown => self.doubtful.extend(record.offset.map(|offset| (op, key, value, offset))),
            Outcome::Failed => {}
        }
    }

    fn poll(&mut self, key: KeyId, records: &[Record]) {
        let seen = self[self.next_id() - 1].outcome == Outcome::Ok;
        let versions = &mut self.keys[key as usize];
        let mut guess = 0;
        self.values.extend(records.iter().map(|record| {
            let value = versions.intern(&record.value, guess);
            versions[value].seen |= seen;
            versions.place(value, record.offset);
            guess = value + 1;
            value
        }));
    }
}

impl std::ops::Index<OpId> for Facts {
    type Output = Operation;

    #[inline]
    fn index(&self, op: OpId) -> &Operation {
        &self.operations[op as usize]
    }
}
