//! The checker's permissions, held against real simulated histories. One anomaly is put at a random place in each,
//! and must be a violation unless an event in the history can have caused it.

mod events;
mod plant;

use std::collections::BTreeMap;

use highwater_checker::{Checker, RunResult, Verdict};
use highwater_history::{Entry, Header, Reader};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::harness::Run;
use crate::search::SEARCH;
use events::History;
use plant::{Plant, Planted};

/// So that about half the histories have an election which may lose committed records.
const LOSSY: &str = "--broker-config unclean.leader.election.enable=true";
const SEEDS: u64 = 16;
/// For each history and each way to plant: how many places are checked, and how many are drawn to find them.
const PLACES: usize = 6;
const DRAWS: usize = 100;

fn check(header: &Header, entries: &[Entry]) -> RunResult {
    let mut checker = Checker::new(header.clone());
    entries.iter().for_each(|entry| checker.push(entry).unwrap());
    checker.finish()
}

fn simulate(workload: &str, seed: u64) -> History {
    let flags = if seed.is_multiple_of(4) { "" } else { LOSSY };
    // The plants take every record to be a steady client's, in a log that nothing thins.
    let run =
        Run::of(&format!("{SEARCH} {flags} --workload {workload} --extras none --rate 50 --seed {seed}"));
    run.assert_verdict("pass");
    let text = run.read("history.jsonl");
    let (header, entries) = Reader::new(text.as_bytes()).unwrap();
    History::new(header, entries.map(Result::unwrap).collect(), run.count("lossy_elections") > 0)
}

/// For each way to plant, how many lay outside every excuse in a history that has a lossy election.
fn plant_in(workload: &str, plants: &[(&'static str, Plant)]) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut near_an_excuse = BTreeMap::<_, usize>::from_iter(plants.iter().map(|(name, _)| (*name, 0)));
    for seed in 1..=SEEDS {
        let history = simulate(workload, seed);
        for (name, plant) in plants {
            let drawn = (0..DRAWS).filter_map(|_| plant(&history, &mut rng));
            for Planted { entries, kind, place, .. } in drawn.filter(|it| !it.may_be_excused).take(PLACES) {
                let result = check(&history.header, &entries);
                let is_found =
                    result.findings.iter().any(|finding| finding.kind == kind && !finding.permitted);
                assert!(is_found, "{name} in {workload} seed {seed}, {place}: {:#?}", result.findings);
                assert_eq!(result.verdict, Verdict::Violation);
                *near_an_excuse.entry(name).or_default() += usize::from(history.is_lossy);
            }
        }
    }
    assert!(
        near_an_excuse.values().all(|count| *count >= 2 * PLACES),
        "too few were tried: {near_an_excuse:?}"
    );
}

#[test]
fn of_transactions() {
    let plants: [(_, Plant); 3] = [
        ("aborted read", plant::aborted_read),
        ("open read", plant::open_read),
        ("aborted commit", plant::aborted_commit),
    ];
    plant_in("txn", &plants);
}

#[test]
fn of_groups() {
    plant_in("group", &[("lost offset", plant::lost_offset)]);
}

#[test]
fn of_idempotent_producers_and_their_readers() {
    let plants: [(_, Plant); 3] =
        [("duplicate", plant::duplicate), ("hole", plant::hole), ("step back", plant::step_back)];
    plant_in("idempotent", &plants);
}

#[test]
fn of_exactly_once() {
    plant_in("exactly-once", &[("second output", plant::second_output)]);
}
