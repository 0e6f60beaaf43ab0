//! What a seed decides before the run starts: how fast the hardware is, and the settings that suit it.

use std::collections::BTreeMap;

use highwater_interfaces::ClientSettings;

use crate::rng::{Latency, Rng, Stream};
use crate::timeline::{MICROSECOND, MILLISECOND, Nanos, SECOND};

/// With the drawn fetch sizes, a reader that is behind catches up at up to this many records a second.
pub const DRAWN_SIZES_RATE: u32 = 1000;
/// How many times faster than that rate a reader can fetch.
const HEADROOM: u64 = 3;
/// A small record in a batch of its own, the worst case for a size limit.
const RECORD_BYTES: u64 = 200;
/// The largest payload that the drawn sizes allow for.
pub const DRAWN_SIZES_PAYLOAD: u32 = 120;

#[derive(Clone, Copy)]
pub struct Conditions {
    /// One way.
    pub network: Latency,
    pub fsync: Latency,
    /// The longest that held messages wait for TCP to send them again once a block ends.
    pub retransmission: Nanos,
    /// While a fault is in force, one message in this many breaks its connection.
    pub reset_odds: Option<u64>,
}

impl Conditions {
    pub fn draw(seed: u64) -> Self {
        let mut rng = Rng::new(seed, Stream::Conditions);
        let mut latency = |typical: &[u64]| Latency {
            typical: rng.pick(typical) * MICROSECOND,
            spike: rng.pick(&[0, 2, 15]) * MILLISECOND,
        };
        Self {
            network: latency(&[25, 100, 300, 1000]),
            fsync: latency(&[50, 400, 2000]),
            retransmission: rng.pick(&[1, 20, 200]) * MILLISECOND,
            reset_odds: rng.pick(&[None, Some(5000), Some(500)]),
        }
    }

    /// The records that one fetch must be able to carry, if the follower syncs after each.
    fn records_per_round(self) -> u64 {
        let round = 2 * self.network.mean() + self.fsync.mean();
        (round * u64::from(DRAWN_SIZES_RATE) * HEADROOM).div_ceil(SECOND)
    }
}

/// One seed's own settings, under Kafka's and librdkafka's names.
#[derive(Clone, Debug, PartialEq)]
pub struct DrawnSettings {
    pub broker_config: BTreeMap<String, String>,
    /// For producers and consumers alike.
    pub client_config: ClientSettings,
}

/// Timeouts and sizes for the [`Simulation`](crate::Simulation) of the same seed. With them a healthy cluster
/// stays healthy, and a follower or consumer that is behind catches up at up to 1,000 records a second.
pub fn draw_settings(seed: u64) -> DrawnSettings {
    let mut rng = Rng::new(seed, Stream::Settings);
    let round = Conditions::draw(seed).records_per_round();
    DrawnSettings { broker_config: draw_broker(&mut rng, round), client_config: draw_client(&mut rng, round) }
}

fn draw_broker(rng: &mut Rng, round: u64) -> BTreeMap<String, String> {
    let session = rng.pick(&[400, 600, 1000, 2000]);
    let lag = rng.pick(&[400, 700, 1200, 2500]);
    named([
        ("broker.session.timeout.ms", session),
        ("broker.heartbeat.interval.ms", session / rng.pick(&[4, 6, 10])),
        ("replica.lag.time.max.ms", lag),
        ("replica.fetch.wait.max.ms", rng.pick(&[100, lag / 4, lag / 3])),
        ("replica.fetch.backoff.ms", rng.pick(&[10, 50, 100])),
        ("replica.socket.timeout.ms", rng.pick(&[1000, 2000])),
        ("replica.fetch.max.bytes", fetch_bytes(rng, round)),
        ("replica.high.watermark.checkpoint.interval.ms", rng.pick(&[250, 1000, 5000])),
    ])
}

fn draw_client(rng: &mut Rng, round: u64) -> ClientSettings {
    // A broker takes a connection's requests one at a time, and under acks=all each lasts two rounds.
    let batch = 2 * round;
    let backoff = rng.pick(&[10, 50, 100]);
    named([
        ("linger.ms", rng.pick(&[0, 1, 5, 20, 50])),
        ("batch.num.messages", rng.pick(&[batch, 8 * batch, 10_000])),
        ("batch.size", rng.pick(&[batch * RECORD_BYTES, 16_384, 1_000_000])),
        ("max.in.flight.requests.per.connection", rng.pick(&[1, 2, 5])),
        ("request.timeout.ms", rng.pick(&[300, 1000, 2000])),
        ("retry.backoff.ms", backoff),
        ("retry.backoff.max.ms", backoff * rng.pick(&[1, 4])),
        ("fetch.wait.max.ms", rng.pick(&[100, 250, 500])),
        ("fetch.error.backoff.ms", rng.pick(&[10, 50, 200])),
        ("max.partition.fetch.bytes", fetch_bytes(rng, round)),
    ])
}

fn fetch_bytes(rng: &mut Rng, round: u64) -> u64 {
    let least = round * RECORD_BYTES;
    rng.pick(&[least, 8 * least, 1 << 20])
}

fn named(settings: impl IntoIterator<Item = (&'static str, u64)>) -> BTreeMap<String, String> {
    settings.into_iter().map(|(key, value)| (key.to_owned(), value.to_string())).collect()
}
