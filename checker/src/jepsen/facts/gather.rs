//! Adds invocations and completions to the facts, one at a time.

use highwater_history::Outcome;
use highwater_history::jepsen::{Action, Datum, Op, Record, Step};

use super::{Access, JepsenFacts, KeyId, OpId, Operation, ProcessId, Role};
use crate::jepsen::SubVia;
use crate::jepsen::versions::{ValueId, Versions};

/// What is kept of an invocation until it completes, and is used if it never does.
#[derive(Default)]
pub struct Invocation {
    index: i64,
    invoked: OpId,
    open: bool,
    sends: Vec<Step>,
}

impl JepsenFacts {
    pub fn push(&mut self, op: &Op) {
        self.last_time = self.last_time.max(op.time.unwrap_or(0));
        let process =
            self.process_ids.intern(&Datum::Integer(op.process), &mut self.invocations, Invocation::default);
        let mut invocation = std::mem::take(&mut self.invocations[process as usize]);
        let steps = if let Action::Transact { steps, .. } = &op.action { &steps[..] } else { &[] };
        let sends = steps.iter().filter(|step| matches!(step, Step::Send { .. }));
        if let Some(outcome) = op.outcome {
            let invoked = if invocation.open { invocation.invoked } else { 0 };
            // A completion that is not ok may leave out sends that were made all the same.
            let omitted =
                invocation.sends.get(sends.count()..).filter(|_| outcome != Outcome::Ok).unwrap_or_default();
            self.begin(op.index, process, invoked, outcome);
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
            self.abandon(process, &invocation);
            invocation.sends.clear();
            invocation.sends.extend(sends.cloned());
            invocation =
                Invocation { index: op.index, invoked: self.next_id(), open: true, sends: invocation.sends };
        }
        self.invocations[process as usize] = invocation;
    }

    /// Call this at the end of the history, before any anomaly is judged.
    pub fn close(&mut self, cut_short: bool) {
        let mut invocations: Vec<(ProcessId, _)> = (0..).zip(std::mem::take(&mut self.invocations)).collect();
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
        for (op, key, value, offset) in std::mem::take(&mut self.unconfirmed) {
            if self[op].committed {
                self.keys[key as usize].place(value, Some(offset));
            }
        }
        self.keys.iter_mut().for_each(Versions::close);
    }

    /// An invocation that never completes may have taken effect, like one that ends as `:info`.
    fn abandon(&mut self, process: ProcessId, invocation: &Invocation) {
        if invocation.open {
            self.unfinished.push(invocation.index);
            self.begin(invocation.index, process, invocation.invoked, Outcome::Unknown);
            self.transact(&invocation.sends, &[]);
        }
    }

    /// Adds an operation, which the accesses that follow belong to.
    fn begin(&mut self, index: i64, process: ProcessId, invoked: OpId, outcome: Outcome) {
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
            if let Some(key) = self.key_ids.find(key) {
                self.add_access(key, Role::Keep, false, self.values.len());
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
            sorted.push((role, self.key_ids.intern(key, &mut self.keys, Versions::default), index));
        }
        sorted.sort_unstable();
        let mut rebalanced: Vec<_> = rebalanced.iter().filter_map(|key| self.key_ids.find(key)).collect();
        rebalanced.sort_unstable();
        for group in sorted.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let ((role, key, _), first_value) = (group[0], self.values.len());
            for (_, _, index) in group {
                match &steps[*index] {
                    Step::Send { record, .. } => self.send(key, record),
                    Step::Poll { records, .. } => self.poll(key, records),
                }
            }
            self.add_access(key, role, rebalanced.binary_search(&key).is_ok(), first_value);
        }
        self.sorted_steps = sorted;
    }

    fn send(&mut self, key: KeyId, record: &Record) {
        let op = self.next_id() - 1;
        let outcome = self[op].outcome;
        let versions = &mut self.keys[key as usize];
        let value = versions.intern(&record.value);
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
            Outcome::Unknown => self.unconfirmed.extend(record.offset.map(|offset| (op, key, value, offset))),
            Outcome::Failed => {}
        }
    }

    fn poll(&mut self, key: KeyId, records: &[Record]) {
        let seen = self[self.next_id() - 1].outcome == Outcome::Ok;
        let versions = &mut self.keys[key as usize];

        self.values.extend(records.iter().map(|record| {
            let value = versions.intern(&record.value);
            versions[value].seen |= seen;
            versions.place(value, record.offset);

            value
        }));
    }
}
