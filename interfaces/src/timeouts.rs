//! How quickly a target reacts, as its brokers' settings decide.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

/// Kafka's defaults, in milliseconds.
const SESSION: (&str, u32) = ("broker.session.timeout.ms", 9_000);
const HEARTBEAT: (&str, u32) = ("broker.heartbeat.interval.ms", 2_000);
const REPLICA_LAG: (&str, u32) = ("replica.lag.time.max.ms", 30_000);
const REPLICA_SOCKET: (&str, u32) = ("replica.socket.timeout.ms", 30_000);
const FETCH_WAIT: (&str, u32) = ("replica.fetch.wait.max.ms", 500);
const ABORT_INTERVAL: (&str, u32) = ("transaction.abort.timed.out.transaction.cleanup.interval.ms", 10_000);
const MEMBER_SESSION: (&str, u32) = ("group.consumer.session.timeout.ms", 45_000);
/// The waits after which a node tries again. The bundled broker has only these.
const RETRIES: &[(&str, u32)] = &[
    REPLICA_SOCKET,
    ("controller.quorum.fetch.timeout.ms", 2_000),
    ("controller.quorum.request.timeout.ms", 2_000),
    ("controller.socket.timeout.ms", 30_000),
    ("replica.fetch.backoff.ms", 1_000),
    ("socket.connection.setup.timeout.ms", 10_000),
];
const RETRIES_OF_KAFKA: &[(&str, u32)] =
    &[("request.timeout.ms", 30_000), ("socket.connection.setup.timeout.max.ms", 30_000)];

type Settings = BTreeMap<String, String>;

/// Plans scale their waits by these, and a stall must outlast them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timeouts {
    /// How long the controller waits before it fences a silent broker.
    pub session_timeout: Duration,
    /// How long a leader waits before it drops a follower from the ISR.
    pub replica_lag: Duration,
    /// The longest of the timeouts after which a node acts or tries again.
    pub longest_timeout: Duration,
    /// How often a coordinator looks for transactions that have timed out.
    pub abort_interval: Duration,
    /// How long a crashed member keeps its partitions under KIP-848. Zero on a target without it.
    pub member_session: Duration,
    /// How long to wait for a start, an election or a recovery before giving up.
    pub max_wait: Duration,
}

impl Timeouts {
    /// For a broker of which only these are known. The others are taken to be Kafka's defaults.
    pub fn assumed(session_timeout: Duration, replica_lag: Duration, max_wait: Duration) -> Self {
        let defaults = Self::of_kafka(&Settings::new(), max_wait);
        let longest_timeout =
            longest(&Settings::new(), RETRIES_OF_KAFKA).max(session_timeout).max(replica_lag * 3 / 2);
        Self { session_timeout, replica_lag, longest_timeout, max_wait, ..defaults }
    }

    /// `slack` covers what no setting governs, such as a process's start.
    pub fn of_kafka(settings: &Settings, slack: Duration) -> Self {
        let shared = Self::of_bundled(settings, slack);
        Self {
            longest_timeout: shared.longest_timeout.max(longest(settings, RETRIES_OF_KAFKA)),
            member_session: longest(settings, &[MEMBER_SESSION]),
            ..shared
        }
    }

    pub fn of_bundled(settings: &Settings, slack: Duration) -> Self {
        let [session_timeout, replica_lag, abort_interval] =
            [SESSION, REPLICA_LAG, ABORT_INTERVAL].map(|setting| longest(settings, &[setting]));
        Self {
            session_timeout,
            replica_lag,
            // A leader looks for followers that lag only twice in each such period.
            longest_timeout: longest(settings, RETRIES).max(session_timeout).max(replica_lag * 3 / 2),
            abort_interval,
            member_session: Duration::ZERO,
            max_wait: slack + 3 * session_timeout.max(replica_lag),
        }
    }

    /// Refuses timeouts under which a healthy cluster could not work.
    pub fn check(settings: &Settings) -> Result<()> {
        let millis = |(key, default): (&str, u32)| {
            let Some(value) = settings.get(key).map(|value| value.trim()) else { return Ok(default) };
            value.parse().ok().filter(|millis| *millis > 0).with_context(|| {
                format!("--broker-config {key} must be a positive number of milliseconds, not {value:?}")
            })
        };
        let (session, fetch_wait) = (millis(SESSION)?, millis(FETCH_WAIT)?);
        ensure!(
            millis(HEARTBEAT)? < session,
            "broker.heartbeat.interval.ms must be below broker.session.timeout.ms ({session}), or healthy brokers \
             are fenced; set both with --broker-config"
        );
        for limit @ (name, _) in [REPLICA_LAG, REPLICA_SOCKET] {
            ensure!(
                fetch_wait <= millis(limit)?,
                "replica.fetch.wait.max.ms ({fetch_wait}) must not exceed {name}; set both with --broker-config"
            );
        }
        Ok(())
    }
}

fn longest(settings: &Settings, timeouts: &[(&str, u32)]) -> Duration {
    let millis = |(key, default): &(&str, u32)| {
        settings.get(*key).and_then(|it| it.trim().parse().ok()).unwrap_or(*default)
    };
    Duration::from_millis(timeouts.iter().map(millis).max().unwrap_or(0).into())
}
