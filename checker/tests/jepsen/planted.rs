//! Correct histories pass, however they are cut, and whatever is planted in one is found.

use highwater_checker::{Kind, RunResult, Verdict};
use highwater_history::jepsen::Op;
use proptest::prelude::*;

use crate::world::Shape;
use crate::{check, correct, generated, parse, seeded};

/// Operations apart by `;`, each as its process, its type and its steps. One of type `invoke` stays open until
/// that process's next; the others are invoked just before they complete.
const SCENES: [(&str, &str); 18] = [
    ("inconsistent-offsets", "a ok [:send :k [0 1]]; b ok [:send :k [0 2]]"),
    ("duplicate", "a ok [:send :k [0 1]]; b ok [:poll {:k [[7 1]]}]"),
    ("G1a", "a fail [:send :k 1]; b ok [:poll {:k [[0 1]]}]"),
    ("phantom-read", "b ok [:poll {:k [[0 1]]}]"),
    ("precommitted-read", "a ok [:send :k [0 1]] [:poll {:k [[0 1]]}]"),
    ("unseen", "a ok [:send :k [nil 1]]"),
    ("lost-write", "a ok [:send :k [0 1]]; a ok [:send :k [1 2]]; b ok [:poll {:k [[1 2]]}]"),
    ("int-poll-skip", "THREE; b ok [:poll {:k [[0 1] [2 3]]}]"),
    ("int-nonmonotonic-poll", "THREE; b ok [:poll {:k [[1 2]]}] [:poll {:k [[0 1]]}]"),
    ("poll-skip", "THREE; b ok [:poll {:k [[0 1]]}]; b ok [:poll {:k [[2 3]]}]"),
    ("nonmonotonic-poll", "THREE; b ok [:poll {:k [[1 2]]}]; b fail [:poll {:k [[1 2]]}]"),
    ("int-send-skip", "a ok [:send :k [0 1]] [:send :k [2 3]]; b ok [:send :k [1 2]]"),
    ("int-nonmonotonic-send", "a ok [:send :k [1 1]] [:send :k [0 2]]"),
    ("nonmonotonic-send", "a ok [:send :k [1 1]]; a ok [:send :k [0 2]]"),
    ("G0", "a ok [:send :k [0 1]] [:send :j [1 1]]; b ok [:send :k [1 2]] [:send :j [0 2]]"),
    ("G0-realtime", "a ok [:send :k [1 1]]; b ok [:send :k [0 2]]"),
    (
        "G1c",
        "b invoke; a ok [:send :k [0 1]] [:poll {:j [[0 1]]}]; b ok [:send :j [0 1]] [:poll {:k [[0 1]]}]",
    ),
    ("G1c-realtime", "a ok [:poll {:k [[0 1]]}]; b ok [:send :k [0 1]]"),
];

fn scene(script: &str) -> Vec<Op> {
    let (mut text, mut open) = (String::new(), None);
    for line in script.replace("THREE", "a ok [:send :k [0 1]] [:send :k [1 2]] [:send :k [2 3]]").split("; ")
    {
        let mut words = line.splitn(3, ' ');
        let process = -i64::from(words.next().unwrap().as_bytes()[0]);
        let (kind, steps) = (words.next().unwrap(), words.next().unwrap_or(""));
        if open.take_if(|open| *open == process).is_none() {
            text += &format!("{{:type :invoke, :process {process}, :f :txn, :value []}}");
        }
        if kind == "invoke" {
            open = Some(process);
        } else {
            text += &format!("{{:type :{kind}, :process {process}, :f :txn, :value [{steps}]}}");
        }
    }
    parse(&text)
}

fn count(result: &RunResult, kind: &str) -> u64 {
    result.findings.iter().filter(|finding| finding.kind.name() == kind).map(|finding| finding.count).sum()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_correct_history_passes(seed: u64, operations in 20..300u64, ww_deps: bool) {
        let result = check(&generated(correct(operations, seed)), ww_deps);
        prop_assert_eq!(result.verdict, Verdict::Pass, "{:#?}", result.findings);
    }

    #[test]
    fn cut_after_any_invocation_it_is_inconclusive(seed: u64) {
        let history = generated(correct(60, seed));
        for end in (0..history.len()).filter(|end| history[*end].outcome.is_none()).step_by(3) {
            let result = check(&history[..=end], false);
            prop_assert_eq!(result.verdict, Verdict::Inconclusive, "{:#?}", result.findings);
        }
    }

    #[test]
    fn each_planted_anomaly_is_found(seed: u64, place: prop::sample::Index) {
        let clean = generated(correct(60, seed));
        let (before, after) = clean.split_at(place.index(clean.len()));
        let baseline = check(&clean, true);
        for (kind, script) in SCENES {
            let result = check(&[before, &scene(script), after].concat(), true);
            prop_assert_eq!(count(&result, kind), count(&baseline, kind) + 1, "{}", kind);
        }
    }
}

#[test]
fn a_history_that_is_cut_short_still_shows_what_it_proves() {
    let result = check(
        &scene("a fail [:send :k 1]; a ok [:send :k [1 2]]; b ok [:poll {:k [[0 1]]}]; c invoke"),
        true,
    );
    assert_eq!((result.verdict, count(&result, "G1a"), count(&result, "unseen")), (Verdict::Violation, 1, 0));
}

#[test]
fn a_value_sent_again_after_a_failure_is_not_aborted() {
    for order in ["a fail [:send :k 1]; a ok [:send :k [0 1]]", "a ok [:send :k [0 1]]; a fail [:send :k 1]"]
    {
        assert_eq!(
            check(&scene(&format!("{order}; b ok [:poll {{:k [[0 1]]}}]")), true).verdict,
            Verdict::Pass
        );
    }
}

#[test]
fn a_send_that_only_its_invocation_shows_is_no_phantom() {
    let history = "{:type :invoke, :process 0, :f :send, :value [[:send 1 1]]} {:type :info, :process 0, :f :send, :value nil}";
    assert_eq!(
        check(&[parse(history), scene("b ok [:poll {1 [[0 1]]}]")].concat(), true).verdict,
        Verdict::Pass
    );
}

#[test]
fn examples_are_capped_and_counts_are_not() {
    let result = check(&generated(Shape { anomalous: 0.1, ..correct(2_000, 1) }), true);
    assert!(
        count(&result, "unseen") > 50 && result.findings.iter().all(|finding| finding.examples.len() <= 5)
    );
}

#[test]
fn a_cycle_through_every_operation_needs_no_deep_stack() {
    const LENGTH: usize = 30_000;
    let link = |op| format!("a info [:send {op} 1] [:poll {{{} [[0 1]]}}]", (op + 1) % LENGTH);
    let result = check(&scene(&(0..LENGTH).map(link).collect::<Vec<_>>().join("; ")), true);
    let cycles: Vec<_> = result.findings.iter().map(|it| (it.kind, it.examples[0].cycle.len())).collect();
    assert_eq!(cycles, [(Kind::DependencyCycle, LENGTH)]);
}
