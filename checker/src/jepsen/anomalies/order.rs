//! Skips and steps back: a client's next value on a key is not the next in the log.
//!
//! The `int-` kinds are within one operation; the others are between two operations of one process. Values are compared
//! by their rank in the log, and not by the offset that one poll reported.

use foldhash::HashMap;
use highwater_history::Outcome;

use crate::Kind;
use crate::findings::{Findings, Key, Origin};
use crate::jepsen::SubVia;
use crate::jepsen::facts::{JepsenFacts, KeyId, OpId, ProcessId, Role};
use crate::jepsen::versions::ValueId;

#[derive(Clone, Copy)]
struct Visit {
    op: OpId,
    value: ValueId,
}

/// Where a process last was on each key.
#[derive(Default)]
struct Positions {
    last: HashMap<KeyId, Visit>,
    /// Its latest seek to the beginning.
    rewound_by: Option<OpId>,
}

struct OrderChecker<'a> {
    facts: &'a JepsenFacts,
    findings: &'a mut Findings,
    subscribes: bool,
}

pub fn judge(facts: &JepsenFacts, sub_via: &[SubVia], findings: &mut Findings) {
    let mut judge = OrderChecker { facts, findings, subscribes: sub_via.contains(&SubVia::Subscribe) };
    let mut processes = HashMap::<ProcessId, [Positions; 2]>::default();
    for op in facts.ids() {
        let [sends, polls] = processes.entry(facts[op].process).or_default();
        match facts[op].reassigns {
            None => {
                judge.sends(op, sends);
                judge.polls(op, polls);
            }
            Some(rewinds) if facts[op].outcome != Outcome::Failed => {
                // An assign also clears a producer's positions. That makes no sense for Kafka, but it is Jepsen's rule.
                for positions in [sends, &mut *polls] {
                    let listed = facts.accesses(op, Role::Keep).map(|(access, _)| access.key);
                    positions.last =
                        listed.filter_map(|key| Some((key, *positions.last.get(&key)?))).collect();
                }
                polls.rewound_by = if rewinds { Some(op) } else { polls.rewound_by };
            }
            Some(_) => {}
        }
    }
}

impl OrderChecker<'_> {
    fn sends(&mut self, op: OpId, positions: &mut Positions) {
        for (access, values) in self.facts.accesses(op, Role::Send) {
            self.within(op, access.key, values, [Kind::IntNonmonotonicSend, Kind::IntSendSkip]);
            let (Some(&first), Some(&last)) = (values.first(), values.last()) else { continue };
            if self.facts[op].outcome != Outcome::Failed
                && let Some(from) = positions.last.insert(access.key, Visit { op, value: last })
                && self.facts.versions(access.key).step(from.value, first) < 1
            {
                self.report(Kind::NonmonotonicSend, access.key, from, Visit { op, value: first });
            }
        }
    }

    fn polls(&mut self, op: OpId, positions: &mut Positions) {
        for (access, values) in self.facts.accesses(op, Role::Poll) {
            let key = access.key;
            if !access.rebalanced {
                self.within(op, key, values, [Kind::IntNonmonotonicPoll, Kind::IntPollSkip]);
            }
            // A consumer must rewind after an abort, so only an operation that ended ok advances its position.
            let from = match (self.facts[op].outcome, values.last()) {
                (Outcome::Ok, Some(&value)) => positions.last.insert(key, Visit { op, value }),
                (Outcome::Ok, None) => positions.last.remove(&key),
                _ => positions.last.get(&key).copied(),
            };
            let (Some(from), Some(&value)) = (from, values.first()) else { continue };
            match self.facts.versions(key).step(from.value, value) {
                2.. => self.report(Kind::PollSkip, key, from, Visit { op, value }),
                ..=0 if positions.rewound_by < Some(from.op) => {
                    self.report(Kind::NonmonotonicPoll, key, from, Visit { op, value });
                }
                _ => {}
            }
        }
    }

    fn within(&mut self, op: OpId, key: KeyId, values: &[ValueId], [back, skip]: [Kind; 2]) {
        let versions = self.facts.versions(key);
        for pair in values.windows(2) {
            let step = versions.step(pair[0], pair[1]);
            if step != 1 {
                let [from, to] = [pair[0], pair[1]].map(|value| Visit { op, value });
                self.report(if step < 1 { back } else { skip }, key, from, to);
            }
        }
    }

    fn report(&mut self, kind: Kind, key: KeyId, from: Visit, to: Visit) {
        let facts = self.facts;
        let (verb, meaning) = describe(kind);
        let excuse = match kind {
            Kind::IntSendSkip => " Kafka does not isolate transactions' writes from each other.",
            Kind::PollSkip | Kind::NonmonotonicPoll if self.subscribes => {
                " The consumers used subscribe, so a rebalance may have moved them; --sub-via assign forbids this."
            }
            _ => "",
        };
        let example = || {
            let mut what = format!("{} {verb} {}", facts.op_label(from.op), facts.placed(key, from.value));
            let by =
                if from.op == to.op { String::new() } else { format!("{} {verb} ", facts.op_name(to.op)) };
            what += &format!(" and then {by}{}", facts.placed(key, to.value));
            let skipped = facts.versions(key).between(from.value, to.value);
            if !skipped.is_empty() {
                what += &format!(", skipping {}", facts.value_names(key, skipped));
            }
            facts.example(key, to.value, &what)
        };
        let key = Key { permitted: !excuse.is_empty(), kind, cause: None };
        self.findings.add(key, Origin::default(), || format!("{meaning}{excuse}"), example);
    }
}

fn describe(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::IntPollSkip => {
            ("polled", "Within one operation, a consumer skipped values that are in the log.")
        }
        Kind::IntNonmonotonicPoll => {
            ("polled", "Within one operation, a consumer went back or repeated a value.")
        }
        Kind::PollSkip => {
            ("polled", "From one operation to the next, a consumer skipped values that are in the log.")
        }
        Kind::NonmonotonicPoll => {
            ("polled", "From one operation to the next, a consumer went back or repeated a value.")
        }
        Kind::IntSendSkip => ("sent", "Other values lie between two that one transaction sent to a key."),
        Kind::IntNonmonotonicSend => {
            ("sent", "One transaction's values are in the log in a different order than it sent them.")
        }
        _ => ("sent", "One producer's values are in the log in a different order than it sent them."),
    }
}
