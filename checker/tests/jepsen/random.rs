//! Histories without rhyme or reason, on which the checker and the reference must still agree.

use std::collections::BTreeSet;

use highwater_history::Outcome;
use highwater_history::jepsen::{Action, Datum, Op, Record, Step};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::reference::{Counts, Reference};
use crate::{check, correct, generated};

const KEYS: usize = 3;
const VALUES: i64 = 10;

struct Scribbler {
    dice: ChaCha8Rng,
    /// How often a value is not where it belongs. Calm histories have the rarer kinds of cycle.
    wildness: f64,
    sent: [i64; KEYS],
}

impl Scribbler {
    fn key(&mut self) -> usize {
        self.dice.random_range(0..KEYS)
    }

    fn keys(&mut self) -> Vec<Datum> {
        (0..KEYS as i64).filter(|_| self.dice.random_bool(0.6)).map(Datum::Integer).collect()
    }

    fn record(&mut self, value: i64) -> Record {
        let place =
            if self.dice.random_bool(self.wildness) { self.dice.random_range(0..VALUES) } else { value };
        Record { offset: self.dice.random_bool(0.95).then_some(place << 59), value: Datum::Integer(value) }
    }

    fn step(&mut self) -> Step {
        let index = self.key();
        let (key, sent) = (Datum::Integer(index as i64), self.sent[index]);
        if sent < VALUES && self.dice.random_bool(0.6) {
            self.sent[index] += 1;
            return Step::Send { key, record: self.record(sent) };
        }
        let first = self.dice.random_range(0..=sent).min(VALUES - 1);
        let values = (first..VALUES).take(self.dice.random_range(1..3));
        Step::Poll { key, records: values.map(|value| self.record(value)).collect() }
    }

    fn action(&mut self) -> Action {
        match self.dice.random_range(0..12) {
            0 => Action::Assign { keys: self.keys(), seek_to_beginning: self.dice.random_bool(0.5) },
            1 => Action::Subscribe { keys: self.keys() },
            draw => Action::Transact {
                steps: (0..self.dice.random_range(1..4)).map(|_| self.step()).collect(),
                rebalanced: if draw == 2 { self.keys() } else { Vec::new() },
            },
        }
    }
}

fn scribble(seed: u64) -> Vec<Op> {
    let wildness = [0.0, 0.05, 0.3][seed as usize % 3];
    let mut scribbler = Scribbler { dice: ChaCha8Rng::seed_from_u64(seed), wildness, sent: [0; KEYS] };
    let mut actions: Vec<_> = (0..scribbler.dice.random_range(2..14)).map(|_| scribbler.action()).collect();
    let (mut history, mut open) = (Vec::new(), [const { None }; 4]);
    while !actions.is_empty() || open.iter().any(Option::is_some) {
        let process = scribbler.dice.random_range(0..open.len());
        let (outcome, action) = match open[process].take() {
            Some(action) => {
                let unusual = [Outcome::Failed, Outcome::Unknown].get(scribbler.dice.random_range(0..8));
                (Some(*unusual.unwrap_or(&Outcome::Ok)), action)
            }
            None if actions.is_empty() => continue,
            None => {
                let next = scribbler.dice.random_range(0..actions.len().min(2));
                (None, open[process].insert(actions.remove(next)).clone())
            }
        };
        history.push(Op {
            index: history.len() as i64,
            time: None,
            process: process as i64,
            outcome,
            action,
        });
    }
    history
}

/// Returns the kinds that were found.
fn assert_agreement(history: &[Op], ww_deps: bool) -> Vec<&'static str> {
    let text: String = history.iter().map(|op| format!("{op}\n")).collect();
    let reference = Reference::new(history);
    let (counts, shortest) = reference.judge(ww_deps);
    let findings = check(history, ww_deps).findings;
    assert_eq!(findings.iter().map(|it| (it.kind.name(), it.count)).collect::<Counts>(), counts, "\n{text}");
    for finding in findings.iter().filter(|finding| shortest.contains_key(finding.kind.name())) {
        assert_eq!(finding.examples[0].cycle.len() as u64, shortest[finding.kind.name()], "\n{text}");
        for cycle in finding.examples.iter().map(|example| &example.cycle) {
            for (step, next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
                let [from, to] = [step, next].map(|step| step.operation["op ".len()..].parse().unwrap());
                assert!(reference.has_edge(from, to, step.edge.name()), "{step:?}\n{text}");
                assert_eq!(step.because.contains("completed before"), step.edge.name() == "realtime");
            }
        }
    }
    counts.into_keys().collect()
}

#[test]
fn the_reference_agrees_on_random_histories() {
    let mut kinds = BTreeSet::new();
    for seed in 0..2_000 {
        kinds.extend(assert_agreement(&scribble(seed), seed % 4 > 0));
    }
    assert_eq!(kinds.len(), 18, "some kind never came up: {kinds:?}");
}

#[test]
fn the_reference_agrees_on_correct_histories() {
    for seed in 0..5 {
        assert_agreement(&generated(correct(40, seed)), true);
    }
}

#[test]
fn an_operation_reads_back_as_it_is_written() {
    for history in (0..100).map(scribble) {
        assert_eq!(crate::parse(&history.iter().map(Op::to_string).collect::<String>()), history);
    }
}
