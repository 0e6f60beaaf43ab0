//! The checker against [`reference`], on histories of the [`Model`].

use std::collections::BTreeMap;

use highwater_checker::Kind::{self, *};
use highwater_checker::{RunResult, Verdict};
use highwater_history::{Acks, Guarantee, Partition};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::model::{Model, Step};
use crate::reference;

const KINDS: [Kind; 16] = [
    AboveHighWatermark,
    LostWrite,
    LostRead,
    InconsistentOffsets,
    PhantomRead,
    AbortedRead,
    CorruptRecord,
    ReplicaDivergence,
    EndOffsetRegressed,
    Duplicate,
    NonmonotonicSend,
    NonmonotonicPoll,
    PollSkip,
    LostMetadata,
    BrokerCrash,
    NoRecovery,
];

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Default::default()
    })
}

fn sound_steps(most: usize) -> impl Strategy<Value = Vec<(Partition, Step)>> {
    let step = prop_oneof![
        6 => prop::sample::select(Acks::ALL).prop_map(Step::Send),
        6 => Just(Step::Append),
        9 => (0..3usize).prop_map(Step::Replicate),
        4 => (0..2usize, 1..4usize).prop_map(|(consumer, most)| Step::Poll(consumer, most)),
        2 => Just(Step::Probe),
        1 => (0..2usize).prop_map(Step::FailOver),
    ];
    prop::collection::vec((0..2, step), 0..most)
}

/// As findings or as consequences.
fn anomalies(result: &RunResult) -> BTreeMap<Kind, u64> {
    let mut counts = BTreeMap::new();
    for finding in &result.findings {
        let all = finding.echoes.clone().into_iter().chain([(finding.kind, finding.count)]);
        all.filter(|(kind, _)| KINDS.contains(kind))
            .for_each(|(kind, count)| *counts.entry(kind).or_default() += count);
    }
    counts
}

#[test]
fn a_correct_log_always_passes() {
    let permitted = std::cell::RefCell::new(BTreeMap::new());
    let outcome = runner(300).run(&(sound_steps(300), any::<bool>()), |(steps, sparse)| {
        let story = Model::run(&steps, sparse);
        for guarantee in [Guarantee::Committed, Guarantee::Kafka] {
            let result = story.check(guarantee);
            prop_assert_eq!(result.verdict, Verdict::Pass, "{:#?}", result.findings);
            prop_assert_eq!(anomalies(&result), reference::anomalies(&story.entries));
            permitted.borrow_mut().extend(anomalies(&result));
        }
        Ok(())
    });
    outcome.unwrap();
    // The model must come close to the line, or passing it shows little.
    let kinds: Vec<Kind> = permitted.take().into_keys().collect();
    assert_eq!(kinds, [LostWrite, InconsistentOffsets, Duplicate, NonmonotonicSend]);
}

#[test]
fn each_planted_anomaly_is_found_as_often_as_the_reference_finds_it() {
    let stretch = (sound_steps(80), 0..2, 0..3usize);
    let history = (prop::collection::vec(stretch, 1..4), sound_steps(60), any::<bool>());
    for kind in KINDS {
        let outcome = runner(40).run(&history, |(stretches, last, sparse)| {
            let planted = stretches.len() as u64;
            let steps = stretches.into_iter().flat_map(|(steps, partition, way)| {
                steps.into_iter().chain([(partition, Step::Plant(kind, way))])
            });
            let story = Model::run(&steps.chain(last).collect::<Vec<_>>(), sparse);
            let result = story.check(Guarantee::Committed);
            let violations =
                result.findings.iter().filter(|finding| finding.kind == kind && !finding.permitted);
            let count: u64 = violations.map(|finding| finding.count).sum();
            prop_assert!(count >= planted, "{:#?}", result.findings);
            prop_assert_eq!(result.verdict, Verdict::Violation);
            prop_assert_eq!(anomalies(&result), reference::anomalies(&story.entries));
            Ok(())
        });
        outcome.unwrap_or_else(|error| panic!("{kind}: {error}"));
    }
}
