//! Hazards in the simulator, for the search for proposals. Each run is made once, however many ask for it.

use std::sync::{Arc, Mutex, OnceLock};

use highwater_report::verify::HazardResult;
use highwater_runner::{Scenario, TargetSpec};

use super::{Hazard, Setup, Trials};

/// A loss can depend on a race, so one lucky run must not decide.
const SEEDS: u64 = 3;

type Key = (Hazard, u64, Setup);
type Slot = Arc<OnceLock<HazardResult>>;

pub struct Simulations<'a> {
    trials: &'a Trials<'a>,
    made: Mutex<Vec<(Key, Slot)>>,
}

impl<'a> Simulations<'a> {
    pub fn new(trials: &'a Trials<'a>) -> Self {
        Self { trials, made: Mutex::default() }
    }

    /// A result for each seed. A run is made only when its result is taken.
    pub fn of(&self, hazard: Hazard, setup: &Setup) -> impl Iterator<Item = HazardResult> {
        (1..=SEEDS).map(move |seed| {
            self.slot((hazard, seed, setup.clone())).get_or_init(|| self.run(hazard, seed, setup)).clone()
        })
    }

    fn slot(&self, key: Key) -> Slot {
        let mut made = self.made.lock().expect("nothing panics while it is held");
        let index = made.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
            made.push((key, Slot::default()));
            made.len() - 1
        });
        made[index].1.clone()
    }

    fn run(&self, hazard: Hazard, seed: u64, setup: &Setup) -> HazardResult {
        let base = Scenario { target: Some(TargetSpec::Sim), seed: Some(seed), ..Scenario::default() };
        match tempfile::tempdir() {
            Ok(folder) => self.trials.run_in(hazard, setup, &base, folder.path()),
            Err(error) => self.trials.inconclusive(hazard, error.to_string()),
        }
    }
}
