//! What a seed decides: how records are shaped and batched, and on `sim` much more. Each seed explores its own corner:
//! a fault that is always on can hide what only its absence reaches.

use std::time::Duration;

use highwater_history::FaultKind;
use highwater_history::librdkafka::{main_name, without_topic_prefix};
use highwater_nemesis::seeded_rng;
use highwater_workloads::Rate;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::scenario::{Config, Drawn, FaultList, RateSetting, Scenario, TimeoutsChoice, Workload};

/// Keeps these draws apart from the nemesis's, which come from the same seed.
const DRAW_STREAM: u64 = 2;
const RECORD_STREAM: u64 = 4;
const LONG_RUN: Duration = Duration::from_secs(120);
/// Each setting that is drawn on every target, and its values.
const BATCHING: &[(&str, &[&str])] = &[
    ("linger.ms", &["0", "2", "5", "20"]),
    ("batch.size", &["16384", "131072", "1000000"]),
    ("compression.type", &["none", "none", "gzip", "snappy", "lz4", "zstd"]),
];
/// The others would cost the simulator more than all the rest of a run.
const SIMULATED_CODECS: &[&str] = &["none", "none", "snappy"];

impl Scenario {
    /// Fills in the size and the keys of records, and returns the client settings that the user's own leave room for.
    /// Those `of_client_file` take the place of draws.
    pub(super) fn draw_records(&mut self, seed: u64, simulated: bool, of_client_file: Config) -> Config {
        let mut rng = seeded_rng(seed, RECORD_STREAM);
        let sizes: &[u32] =
            if simulated { &[0, 0, highwater_sim::DRAWN_SIZES_PAYLOAD] } else { &[0, 100, 300, 1000] };
        self.record_size = self.record_size.or(sizes.choose(&mut rng).copied());
        self.keys = self.keys.or([0, 0, 10, 1000].choose(&mut rng).copied());
        let mut drawn = of_client_file;
        for (key, values) in BATCHING {
            let values = if simulated && *key == "compression.type" { SIMULATED_CODECS } else { values };
            let value = values.choose(&mut rng).expect("the list is not empty");
            let names = |given: &String| main_name(without_topic_prefix(given)) == main_name(key);
            if self.client_config.0.keys().any(names) {
                drawn.0.remove(*key);
            } else {
                drawn.set_default(key, value);
            }
        }
        drawn
    }

    /// Fills in the rate and the faults, and returns the settings that the user's own leave room for.
    pub(super) fn draw_from_seed(&mut self, seed: u64, batching: Config) -> Drawn {
        let mut rng = seeded_rng(seed, DRAW_STREAM);
        let rate = *[50, 100, 200, 400].choose(&mut rng).expect("the list is not empty");
        let RateSetting(rate) = *self.rate.get_or_insert(RateSetting(Rate::PerSecond(rate)));
        // With small fetches at a high rate a follower could never catch up, which would look like a defect.
        let sizes_fit = matches!(rate, Rate::PerSecond(..=highwater_sim::DRAWN_SIZES_RATE))
            && self.record_size <= Some(highwater_sim::DRAWN_SIZES_PAYLOAD);
        if self.faults.is_none() && self.steps.is_empty() {
            let has_followers = self.replication_factor.or(self.brokers) != Some(1);
            let explores = self.explores();
            let is_drawn = |kind: &FaultKind, rng: &mut ChaCha8Rng| match kind {
                _ if kind.needs_real_kafka() => false,
                _ if FaultKind::DEFAULT.contains(kind) => rng.random_ratio(4, 5),
                // With these, chains hold an ISR change back.
                FaultKind::Request if explores => rng.random_ratio(3, 4),
                _ => rng.random_ratio(1, 3) && (has_followers || *kind != FaultKind::Elect),
            };
            let draw =
                || Vec::from_iter(FaultKind::ALL.iter().copied().filter(|kind| is_drawn(kind, &mut rng)));
            let has_a_usual_one =
                |kinds: &Vec<FaultKind>| kinds.iter().any(|kind| FaultKind::DEFAULT.contains(kind));
            self.faults = std::iter::repeat_with(draw).find(has_a_usual_one).map(FaultList);
            self.optional_faults = true;
        }
        // After these a whole log is fetched again, which in small pieces would take up most of a long run.
        let rereads = |kind: &FaultKind| {
            matches!(kind, FaultKind::DiskLoss | FaultKind::ClientCrash) || kind.is_operation()
        };
        let rereads_much = self.time.is_some_and(|time| time.0 > LONG_RUN)
            && self.faults.iter().flat_map(|list| &list.0).any(rereads);
        let sizes_fit = sizes_fit && !rereads_much;
        let mut drawn = self.drawn.take().filter(|stored| stored.seed == Some(seed)).unwrap_or_else(|| {
            let highwater_sim::DrawnSettings { broker_config, client_config } =
                highwater_sim::draw_settings(seed);
            Drawn {
                seed: Some(seed),
                broker_config: Config(broker_config),
                client_config: Config(client_config),
            }
        });
        for (fixed, drawn) in
            [(&self.broker_config, &mut drawn.broker_config), (&self.client_config, &mut drawn.client_config)]
        {
            // Timeouts are drawn to fit each other, so one that is fixed rules out drawing the rest.
            let is_timeout = |key: &str| key.ends_with(".ms");
            let timeouts_fixed =
                fixed.0.keys().any(|key| is_timeout(key)) || self.timeouts == Some(TimeoutsChoice::Kafka);
            drawn.0.retain(|key, _| {
                !fixed.0.contains_key(key) && if is_timeout(key) { !timeouts_fixed } else { sizes_fit }
            });
        }
        batching.0.iter().for_each(|(key, value)| drawn.client_config.set_default(key, value));
        // The idempotent workload sets this for each producer.
        drawn
            .client_config
            .0
            .retain(|key, _| key != "request.timeout.ms" || self.workload != Some(Workload::Idempotent));
        drawn
    }
}
