//! What a seed decides on `sim`. Each explores its own corner: a fault that is always on can hide what only its absence
//! reaches.

use highwater_history::FaultKind;
use highwater_workloads::Rate;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::{Config, FaultList, RateSetting, Scenario};

/// Keeps these draws apart from the nemesis's, which come from the same seed.
const DRAW_STREAM: u64 = 2;

/// Settings that suit one seed's simulated hardware. They are kept apart from the user's, because under another seed
/// or on another target they could starve a healthy cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Drawn {
    seed: u64,
    pub broker_config: Config,
    pub client_config: Config,
}

impl Scenario {
    /// Fills in the rate and the faults, and returns the settings that the user's own leave room for.
    pub(super) fn draw_from_seed(&mut self, seed: u64) -> Drawn {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(DRAW_STREAM);
        let rate = *[50, 100, 200, 400].choose(&mut rng).expect("the list is not empty");
        let RateSetting(rate) = *self.rate.get_or_insert(RateSetting(Rate::PerSecond(rate)));
        // With small fetches at a high rate a follower could never catch up, which would look like a defect.
        let sizes_fit = matches!(rate, Rate::PerSecond(..=highwater_sim::DRAWN_SIZES_RATE));
        if self.faults.is_none() && self.steps.is_empty() {
            let mut draw =
                || Vec::from_iter(FaultKind::ALL.iter().copied().filter(|_| rng.random_ratio(4, 5)));
            self.faults = std::iter::repeat_with(&mut draw).find(|kinds| !kinds.is_empty()).map(FaultList);
            self.optional_faults = true;
        }
        let mut drawn = self.drawn.take().filter(|stored| stored.seed == seed).unwrap_or_else(|| {
            let highwater_sim::Drawn { broker_config, client_config } = highwater_sim::draw_settings(seed);
            Drawn { seed, broker_config: Config(broker_config), client_config: Config(client_config) }
        });
        for (fixed, drawn) in
            [(&self.broker_config, &mut drawn.broker_config), (&self.client_config, &mut drawn.client_config)]
        {
            // Timeouts are drawn to fit each other, so one that is fixed rules out drawing the rest.
            let is_timeout = |key: &str| key.ends_with(".ms");
            let timeouts_fixed = fixed.0.keys().any(|key| is_timeout(key));
            drawn.0.retain(|key, _| {
                !fixed.0.contains_key(key) && if is_timeout(key) { !timeouts_fixed } else { sizes_fit }
            });
        }
        drawn
    }
}
