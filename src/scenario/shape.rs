//! A run that asks whether the broker is correct, under overlapping faults, draws the shape of its cluster too. Some
//! defects show only under one setting, and under that guarantee no setting can make a correct broker fail.

use highwater_cluster::TargetSpec;
use highwater_history::Guarantee;
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use super::defaults::MIN_ISR;
use super::{Scenario, Switch};
use crate::target::{BUNDLED, SIMULATOR};

const SHAPE_STREAM: u64 = 6;
/// Each topic setting, its name as a broker's default, and its values. None leaves it alone.
const TOPIC_SETTINGS: &[(&str, &str, &[Option<&str>])] = &[
    (MIN_ISR, MIN_ISR, &[None, None, Some("1")]),
    (UNCLEAN, UNCLEAN, &[None, None, None, None, Some("true")]),
    ("flush.messages", "log.flush.interval.messages", &[None, None, None, Some("1")]),
];
const UNCLEAN: &str = "unclean.leader.election.enable";

impl Scenario {
    /// Whether the seed draws the cluster's shape, where the user has left it open.
    pub fn explores(&self) -> bool {
        self.guarantee == Some(Guarantee::Kafka) && self.overlap > Some(1) && self.steps.is_empty()
    }

    pub(super) fn draw_shape(&mut self, seed: u64, target: &str) {
        let is_own = target == SIMULATOR || target == BUNDLED;
        let is_kafka = matches!(target.parse(), Ok(TargetSpec::KafkaVersion(_) | TargetSpec::KafkaDir(_)));
        // A stored run has had its draws, and one that left a setting alone must not be made again.
        if !self.explores() || self.drawn.is_some() || !(is_own || is_kafka) {
            return;
        }
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(SHAPE_STREAM);
        self.partitions = self.partitions.or([1, 1, 2, 3].choose(&mut rng).copied());
        for (key, default_key, values) in TOPIC_SETTINGS {
            let value = values.choose(&mut rng).copied().flatten();
            if let Some(value) = value.filter(|_| !self.broker_config.0.contains_key(*default_key)) {
                self.topic_config.set_default(key, value);
            }
        }
        // Not every Kafka has eligible leader replicas, and each further JVM would slow the run.
        if is_own {
            self.elr = self.elr.or([true, true, false].choose(&mut rng).copied().map(Switch));
            let drawn = [3, 3, 3, 4, 5].choose(&mut rng).copied();
            self.brokers = self.brokers.or(drawn.max(self.replication_factor));
        }
    }
}
