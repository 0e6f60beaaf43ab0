//! The librdkafka settings that simulated clients honour, with librdkafka's defaults and ranges.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use highwater_history::ClientId;
use highwater_history::librdkafka::main_name;
use highwater_interfaces::{ClientSettings, client_named};
use highwater_wire::StrBytes;
use highwater_wire::batch::Codec;

use crate::timeline::{MILLISECOND, NEVER, Nanos};

const INT_MAX: i64 = i32::MAX as i64;
const HOUR_MS: i64 = 3_600_000;
const CODECS: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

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
    pub instance: Option<StrBytes>,
    pub cooperative: bool,
    pub session_timeout: Nanos,
    pub heartbeat_interval: Nanos,
    pub rebalance_timeout: Nanos,
}

/// Refuses a setting, or a value of it, that the simulated clients cannot honour.
pub fn check_client_setting(key: &str, value: &str) -> Result<()> {
    Settings::parse(&[(key.to_owned(), value.to_owned())].into()).map(drop)
}

impl Settings {
    pub fn read(given: &ClientSettings) -> Result<Self> {
        let mut settings = Self::parse(given)?;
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

    /// Checks each value by itself. Where a setting is given under both its names, the main one wins.
    fn parse(given: &ClientSettings) -> Result<Self> {
        let mut unread = BTreeMap::new();
        for (key, text) in given {
            if main_name(key) == key || !given.contains_key(main_name(key)) {
                unread.insert(main_name(key), Value { key, text: text.trim() });
            }
        }
        let mut get = |key, default| unread.remove(key).unwrap_or(Value { key, text: default });
        let settings = Self {
            acks: [-1, -1, 0, 1][get("acks", "all").one_of(&["all", "-1", "0", "1"])?],
            linger: get("linger.ms", "5").millis(0, 900_000)?,
            batch_bytes: get("batch.size", "1000000").number(1, INT_MAX)?,
            batch_records: get("batch.num.messages", "10000").number(1, 1_000_000)?,
            max_message_bytes: get("message.max.bytes", "1000000").number(1000, 1_000_000_000)?,
            max_queued: match get("queue.buffering.max.messages", "100000").number(0, INT_MAX)? {
                0 => usize::MAX,
                max => max,
            },
            max_retries: get("message.send.max.retries", "2147483647").number(0, INT_MAX)?,
            message_timeout: get("message.timeout.ms", "300000").millis_or_never(0, INT_MAX)?,
            request_timeout_ms: get("request.timeout.ms", "30000").number(1, 900_000)?,
            socket_timeout: get("socket.timeout.ms", "60000").millis(10, 300_000)?,
            setup_timeout: get("socket.connection.setup.timeout.ms", "30000").millis(1000, INT_MAX)?,
            max_in_flight: get("max.in.flight.requests.per.connection", "1000000").number(1, 1_000_000)?,
            retry_backoff: get("retry.backoff.ms", "100").millis(1, 300_000)?,
            retry_backoff_max: get("retry.backoff.max.ms", "1000").millis(1, 300_000)?,
            reconnect_backoff: get("reconnect.backoff.ms", "100").millis(0, HOUR_MS)?,
            reconnect_backoff_max: get("reconnect.backoff.max.ms", "10000").millis(0, HOUR_MS)?,
            refresh_interval: get("topic.metadata.refresh.interval.ms", "300000")
                .millis_or_never(-1, HOUR_MS)?,
            fast_refresh_interval: get("topic.metadata.refresh.fast.interval.ms", "100").millis(1, 60_000)?,
            fetch_wait_ms: get("fetch.wait.max.ms", "500").number(0, 300_000)?,
            fetch_error_backoff: get("fetch.error.backoff.ms", "500").millis(0, 300_000)?,
            fetch_min_bytes: get("fetch.min.bytes", "1").number(0, INT_MAX)?,
            fetch_max_bytes: get("fetch.max.bytes", "52428800").number(0, 2_147_483_135)?,
            partition_fetch_bytes: get("max.partition.fetch.bytes", "1048576").number(1, 1_000_000_000)?,
            read_committed: get("isolation.level", "read_committed")
                .one_of(&["read_uncommitted", "read_committed"])?
                == 1,
            check_crcs: get("check.crcs", "false").flag()?,
            client: client_named(get("client.id", "").text),
            codec: CODECS
                [get("compression.type", "none").one_of(&["none", "gzip", "snappy", "lz4", "zstd"])?],
            idempotent: get("enable.idempotence", "false").flag()?,
            transactional_id: get("transactional.id", "").name(),
            transaction_timeout_ms: get("transaction.timeout.ms", "60000").number(1000, INT_MAX)?,
            rack: get("client.rack", "").name(),
            group: get("group.id", "").name(),
            instance: get("group.instance.id", "").name(),
            cooperative: get("partition.assignment.strategy", "range")
                .one_of(&["range", "cooperative-sticky"])?
                == 1,
            session_timeout: get("session.timeout.ms", "45000").millis(1, HOUR_MS)?,
            heartbeat_interval: get("heartbeat.interval.ms", "3000").millis(1, HOUR_MS)?,
            rebalance_timeout: get("max.poll.interval.ms", "300000").millis(1, 24 * HOUR_MS)?,
        };
        unread.into_values().try_for_each(check_without_effect)?;
        Ok(settings)
    }
}

/// Settings that change nothing here, or of which only the value that changes nothing is simulated.
fn check_without_effect(value: Value) -> Result<()> {
    match value.key {
        "group.protocol" => value.one_of(&["classic"]).map(drop),
        "socket.nagle.disable" | "enable.auto.commit" | "enable.auto.offset.store" => value.flag().map(drop),
        "fetch.queue.backoff.ms" => value.millis(0, 300_000).map(drop),
        "auto.offset.reset" => value.one_of(&["earliest", "smallest", "beginning"]).map(drop),
        _ => bail!("{}: the simulated clients do not implement this setting", value.key),
    }
}

#[derive(Clone, Copy)]
struct Value<'a> {
    /// The name that it was given under.
    key: &'a str,
    text: &'a str,
}

impl Value<'_> {
    fn number<T: TryFrom<i64>>(self, min: i64, max: i64) -> Result<T> {
        let Self { key, text } = self;
        let number = text.parse().ok().filter(|number| (min..=max).contains(number));
        (number.and_then(|number| T::try_from(number).ok()))
            .with_context(|| format!("{key}: `{text}` is not a whole number from {min} to {max}"))
    }

    fn millis(self, min: i64, max: i64) -> Result<Nanos> {
        Ok(self.number::<Nanos>(min, max)? * MILLISECOND)
    }

    /// Zero and below turn the timer off.
    fn millis_or_never(self, min: i64, max: i64) -> Result<Nanos> {
        if self.number::<i64>(min, max)? > 0 { self.millis(min, max) } else { Ok(NEVER) }
    }

    fn name(self) -> Option<StrBytes> {
        (!self.text.is_empty()).then(|| self.text.to_owned().into())
    }

    fn flag(self) -> Result<bool> {
        Ok(self.one_of(&["false", "true"])? == 1)
    }

    fn one_of(self, words: &[&str]) -> Result<usize> {
        let Self { key, text } = self;
        (words.iter().position(|word| word.eq_ignore_ascii_case(text))).with_context(|| {
            format!("{key}: the simulated clients take {}, not `{text}`", words.join(" or "))
        })
    }
}
