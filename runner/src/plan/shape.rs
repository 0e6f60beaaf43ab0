//! A run that asks whether the broker is correct, under overlapping faults, draws the shape of its cluster too. Some
//! defects show only under one setting, and under that guarantee no setting can make a correct broker fail.

use highwater_history::Guarantee;
use highwater_nemesis::seeded_rng;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::draft::MIN_ISR;
use crate::scenario::{Scenario, Switch};

const SHAPE_STREAM: u64 = 6;
const UNSAFE_STREAM: u64 = 7;
/// One seed in this many may go beyond what Kafka promises to survive.
const UNSAFE_ODDS: u32 = 8;

/// A setting, and the values that are drawn for the topic and for the brokers. None leaves it alone.
struct Choice {
    key: &'static str,
    broker_key: &'static str,
    of_topic: &'static [Option<&'static str>],
    of_brokers: &'static [Option<&'static str>],
}

const CHOICES: &[Choice] = &[
    Choice {
        key: MIN_ISR,
        broker_key: MIN_ISR,
        of_topic: &[Some("2"), Some("2"), Some("1")],
        of_brokers: &[None, Some("2")],
    },
    Choice {
        key: "flush.messages",
        broker_key: "log.flush.interval.messages",
        of_topic: &[None, None, None, None, Some("1")],
        of_brokers: &[None, None, None, None, None, None, None, Some("1")],
    },
];
const UNSAFE_CHOICE: Choice = Choice {
    key: UNCLEAN,
    broker_key: UNCLEAN,
    of_topic: &[None, Some("false"), Some("true")],
    of_brokers: &[None, Some("true")],
};
const UNCLEAN: &str = "unclean.leader.election.enable";

impl Scenario {
    /// Whether the seed draws the cluster's shape, where the user has left it open.
    pub fn explores(&self) -> bool {
        self.guarantee == Some(Guarantee::Kafka) && self.overlap > Some(1) && self.steps.is_empty()
    }

    /// Whether this seed's faults stay within what Kafka promises to survive. Most do, since little can be concluded
    /// from a run in which Kafka may lose committed records.
    pub(super) fn keeps_to_promises(&self, seed: u64) -> bool {
        self.explores() && !seeded_rng(seed, UNSAFE_STREAM).random_ratio(1, UNSAFE_ODDS)
    }

    pub(super) fn draw_shape(&mut self, seed: u64) {
        let (is_own, is_kafka) = (self.target().runs_bundled_broker(), self.target().has_kafka_jars());
        // A stored run has had its draws, and one that left a setting alone must not be made again.
        if !self.explores() || self.drawn.is_some() || !(is_own || is_kafka) {
            return;
        }
        let mut rng = seeded_rng(seed, SHAPE_STREAM);
        self.partitions = self.partitions.or([1, 1, 2, 3].choose(&mut rng).copied());
        for choice in CHOICES.iter().chain((!self.keeps_to_promises(seed)).then_some(&UNSAFE_CHOICE)) {
            let [of_topic, of_brokers] =
                [choice.of_topic, choice.of_brokers].map(|it| it.choose(&mut rng).copied().flatten());
            // What the user gives the brokers is meant for the topic too.
            if !self.broker_config.0.contains_key(choice.broker_key) {
                of_topic.iter().for_each(|value| self.topic_config.set_default(choice.key, value));
                of_brokers.iter().for_each(|value| self.broker_config.set_default(choice.broker_key, value));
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
