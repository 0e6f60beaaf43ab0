//! Jepsen's rules, against a slow and obvious implementation of them and on histories with known answers.

mod planted;
mod random;
mod reference;
#[path = "../../examples/generate_edn/world.rs"]
mod world;

use highwater_checker::{JepsenChecker, JepsenOptions, RunResult, SubVia};
use highwater_history::jepsen::{Op, Reader};
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn parse(text: &str) -> Vec<Op> {
    Reader::new(text.as_bytes()).collect::<Result<_, _>>().unwrap()
}

fn check(ops: &[Op], ww_deps: bool) -> RunResult {
    let mut options = JepsenOptions::default();
    (options.sub_via, options.ww_deps) = (Some(vec![SubVia::Assign]), ww_deps);
    let mut checker = JepsenChecker::new(options);
    ops.iter().for_each(|op| checker.push(op));
    checker.finish(false)
}

fn generated(shape: world::Shape) -> Vec<Op> {
    let mut text = Vec::new();
    world::generate(shape, &mut text).unwrap();
    parse(str::from_utf8(&text).unwrap())
}

fn correct(operations: u64, seed: u64) -> world::Shape {
    world::Shape { operations, seed, writes_to_a_key: 20, anomalous: 0.0, tangled: false }
}
