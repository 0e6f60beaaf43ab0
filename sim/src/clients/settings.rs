//! The librdkafka settings that simulated clients honour, with librdkafka's defaults and ranges.

use anyhow::{Context, Result, bail, ensure};
use highwater_history::ClientId;
use highwater_interfaces::{ClientSettings, client_named};
use highwater_wire::StrBytes;
use highwater_wire::batch::Codec;

use crate::timeline::{MILLISECOND, NEVER, Nanos};

const INT_MAX: i64 = i32::MAX as i64;
const HOUR_MS: i64 = 3_600_000;

/// Other names for a setting. Where both are given, the one on the right wins.
const ALIASES: [(&str, &str); 7] = [
    ("compression.codec", "compression.type"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("retries", "message.send.max.retries"),
];

#[derive(Clone)]
pub struct Settings {
    pub acks: i16,
    pub linger: Nanos,
    pub batch_bytes: usize,
    pub batch_records: usize,
    pub max_message_bytes: usize,
    pub max_queued: usize,
    pub max_retries: u32,
    pub message_timeout: Nanos,
    pub request_timeout_ms: i32,
    pub socket_timeout: Nanos,
    pub setup_timeout: Nanos,
    pub max_in_flight: usize,
    pub retry_backoff: Nanos,
    pub retry_backoff_max: Nanos,
    pub reconnect_backoff: Nanos,
    pub reconnect_backoff_max: Nanos,
    pub refresh_interval: Nanos,
    pub fast_refresh_interval: Nanos,
    pub fetch_wait_ms: i32,
    pub fetch_error_backoff: Nanos,
    pub fetch_min_bytes: i32,
    pub fetch_max_bytes: i32,
    pub partition_fetch_bytes: i32,
    pub read_committed: bool,
    pub check_crcs: bool,
    pub client: Option<ClientId>,
    pub codec: Codec,
    pub idempotent: bool,
    pub transactional_id: Option<StrBytes>,
    pub transaction_timeout_ms: i32,
    pub rack: Option<StrBytes>,
    pub group: Option<StrBytes>,
    pub cooperative: bool,
    pub session_timeout: Nanos,
    pub heartbeat_interval: Nanos,
    pub rebalance_timeout: Nanos,
}

const DEFAULTS: Settings = Settings {
    acks: -1,
    linger: 5 * MILLISECOND,
    batch_bytes: 1_000_000,
    batch_records: 10_000,
    max_message_bytes: 1_000_000,
    max_queued: 100_000,
    max_retries: INT_MAX as u32,
    message_timeout: 300_000 * MILLISECOND,
    request_timeout_ms: 30_000,
    socket_timeout: 60_000 * MILLISECOND,
    setup_timeout: 30_000 * MILLISECOND,
    max_in_flight: 1_000_000,
    retry_backoff: 100 * MILLISECOND,
    retry_backoff_max: 1000 * MILLISECOND,
    reconnect_backoff: 100 * MILLISECOND,
    reconnect_backoff_max: 10_000 * MILLISECOND,
    refresh_interval: 300_000 * MILLISECOND,
    fast_refresh_interval: 100 * MILLISECOND,
    fetch_wait_ms: 500,
    fetch_error_backoff: 500 * MILLISECOND,
    fetch_min_bytes: 1,
    fetch_max_bytes: 52_428_800,
    partition_fetch_bytes: 1_048_576,
    read_committed: true,
    check_crcs: false,
    client: None,
    codec: Codec::None,
    idempotent: false,
    transactional_id: None,
    transaction_timeout_ms: 60_000,
    rack: None,
    group: None,
    cooperative: false,
    session_timeout: 45_000 * MILLISECOND,
    heartbeat_interval: 3000 * MILLISECOND,
    rebalance_timeout: 300_000 * MILLISECOND,
};

/// Refuses a setting, or a value of it, that the simulated clients cannot honour.
pub fn check_client_setting(key: &str, value: &str) -> Result<()> {
    { DEFAULTS }.set(key, value)
}

impl Settings {
    pub fn read(given: &ClientSettings) -> Result<Self> {
        let mut settings = DEFAULTS;
        for (key, value) in given {
            if main_name(key) == key || !given.contains_key(main_name(key)) {
                settings.set(key, value)?;
            }
        }
        ensure!(
            settings.message_timeout > settings.linger,
            "message.timeout.ms must be greater than linger.ms"
        );
        ensure!(
            settings.reconnect_backoff_max >= settings.reconnect_backoff,
            "reconnect.backoff.max.ms must be at least reconnect.backoff.ms"
        );
        settings.idempotent |= settings.transactional_id.is_some();
        ensure!(!settings.idempotent || settings.acks == -1, "enable.idempotence needs acks=all");
        Ok(settings)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.set_main(main_name(key), Given(value.trim())).map_err(|cause| anyhow::anyhow!("{key}: {cause}"))
    }

    fn set_main(&mut self, key: &str, value: Given) -> Result<()> {
        match key {
            "acks" => self.acks = [-1, -1, 0, 1][value.one_of(&["all", "-1", "0", "1"])?],
            "linger.ms" => self.linger = value.millis(0, 900_000)?,
            "batch.size" => self.batch_bytes = value.number(1, INT_MAX)?,
            "batch.num.messages" => self.batch_records = value.number(1, 1_000_000)?,
            "message.max.bytes" => self.max_message_bytes = value.number(1000, 1_000_000_000)?,
            "queue.buffering.max.messages" => {
                self.max_queued =
                    Some(value.number(0, INT_MAX)?).filter(|max| *max > 0).unwrap_or(usize::MAX);
            }
            "message.send.max.retries" => self.max_retries = value.number(0, INT_MAX)?,
            "message.timeout.ms" => self.message_timeout = value.millis_or_never(0, INT_MAX)?,
            "request.timeout.ms" => self.request_timeout_ms = value.number(1, 900_000)?,
            "socket.timeout.ms" => self.socket_timeout = value.millis(10, 300_000)?,
            "socket.connection.setup.timeout.ms" => self.setup_timeout = value.millis(1000, INT_MAX)?,
            "max.in.flight.requests.per.connection" => self.max_in_flight = value.number(1, 1_000_000)?,
            "retry.backoff.ms" => self.retry_backoff = value.millis(1, 300_000)?,
            "retry.backoff.max.ms" => self.retry_backoff_max = value.millis(1, 300_000)?,
            "reconnect.backoff.ms" => self.reconnect_backoff = value.millis(0, HOUR_MS)?,
            "reconnect.backoff.max.ms" => self.reconnect_backoff_max = value.millis(0, HOUR_MS)?,
            "topic.metadata.refresh.interval.ms" => {
                self.refresh_interval = value.millis_or_never(-1, HOUR_MS)?
            }
            "topic.metadata.refresh.fast.interval.ms" => {
                self.fast_refresh_interval = value.millis(1, 60_000)?
            }
            "fetch.wait.max.ms" => self.fetch_wait_ms = value.number(0, 300_000)?,
            "fetch.error.backoff.ms" => self.fetch_error_backoff = value.millis(0, 300_000)?,
            "fetch.min.bytes" => self.fetch_min_bytes = value.number(0, INT_MAX)?,
            "fetch.max.bytes" => self.fetch_max_bytes = value.number(0, 2_147_483_135)?,
            "max.partition.fetch.bytes" => self.partition_fetch_bytes = value.number(1, 1_000_000_000)?,
            "isolation.level" => {
                self.read_committed = value.one_of(&["read_uncommitted", "read_committed"])? == 1
            }
            "check.crcs" => self.check_crcs = value.flag()?,
            "client.id" => self.client = client_named(value.0),
            "compression.type" => {
                let codecs = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
                self.codec = codecs[value.one_of(&["none", "gzip", "snappy", "lz4", "zstd"])?];
            }
            "enable.idempotence" => self.idempotent = value.flag()?,
            "transactional.id" => self.transactional_id = value.text(),
            "transaction.timeout.ms" => self.transaction_timeout_ms = value.number(1000, INT_MAX)?,
            "client.rack" => self.rack = value.text(),
            "group.id" => self.group = value.text(),
            "partition.assignment.strategy" => {
                self.cooperative = value.one_of(&["range", "cooperative-sticky"])? == 1
            }
            "session.timeout.ms" => self.session_timeout = value.millis(1, HOUR_MS)?,
            "heartbeat.interval.ms" => self.heartbeat_interval = value.millis(1, HOUR_MS)?,
            "max.poll.interval.ms" => self.rebalance_timeout = value.millis(1, 24 * HOUR_MS)?,
            _ => return check_without_effect(key, value),
        }
        Ok(())
    }
}

/// Settings that change nothing here, or of which only the value that changes nothing is simulated.
fn check_without_effect(key: &str, value: Given) -> Result<()> {
    match key {
        "group.protocol" => value.one_of(&["classic"]).map(drop),
        "socket.nagle.disable" | "enable.auto.commit" | "enable.auto.offset.store" => value.flag().map(drop),
        "fetch.queue.backoff.ms" => value.millis(0, 300_000).map(drop),
        "auto.offset.reset" => value.one_of(&["earliest", "smallest", "beginning"]).map(drop),
        _ => bail!("the simulated clients do not implement this setting"),
    }
}

fn main_name(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, name)| name)
}

#[derive(Clone, Copy)]
struct Given<'a>(&'a str);

impl Given<'_> {
    fn number<T: TryFrom<i64>>(self, min: i64, max: i64) -> Result<T> {
        let number = self.0.parse().ok().filter(|number| (min..=max).contains(number));
        (number.and_then(|number| T::try_from(number).ok()))
            .with_context(|| format!("`{}` is not a whole number from {min} to {max}", self.0))
    }

    fn millis(self, min: i64, max: i64) -> Result<Nanos> {
        Ok(self.number::<Nanos>(min, max)? * MILLISECOND)
    }

    /// Zero and below turn the timer off.
    fn millis_or_never(self, min: i64, max: i64) -> Result<Nanos> {
        if self.number::<i64>(min, max)? > 0 { self.millis(min, max) } else { Ok(NEVER) }
    }

    fn text(self) -> Option<StrBytes> {
        (!self.0.is_empty()).then(|| self.0.to_owned().into())
    }

    fn flag(self) -> Result<bool> {
        Ok(self.one_of(&["false", "true"])? == 1)
    }

    fn one_of(self, words: &[&str]) -> Result<usize> {
        (words.iter().position(|word| word.eq_ignore_ascii_case(self.0)))
            .with_context(|| format!("the simulated clients take {}, not `{}`", words.join(" or "), self.0))
    }
}
