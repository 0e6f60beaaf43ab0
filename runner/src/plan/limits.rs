//! The range of each number and length of time that a scenario or a flag can set.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use highwater_nemesis::{Length, Step};
use highwater_workloads::Rate;

use crate::scenario::Scenario;

pub(super) const MAX_PARTITIONS: u32 = 1_000;
/// Broker ids must stay below the first controller's.
const MAX_NODES: u32 = 100;
const MAX_LOG_DIRS: u32 = 16;
const MAX_CLIENTS: u32 = 32;
const MAX_OVERLAP: u32 = 100;
/// A record must fit Kafka's default `max.message.bytes`.
const MAX_RECORD_SIZE: u32 = 900_000;
const MAX_COUNT: u32 = 1_000_000_000;
/// The simulator's logs are in memory.
const MAX_SIMULATED_RATE: u32 = 100_000;
const MAX_SIMULATED_MB_A_SECOND: u64 = 500;

/// A kernel counts its writeback interval in these.
const TICK: Duration = Duration::from_millis(10);
const HOUR: Duration = Duration::from_secs(3_600);
const DAY: Duration = Duration::from_secs(24 * 3_600);

/// A value that was not given is in range.
pub fn check_range<T: PartialOrd + Display>(
    name: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<()> {
    let Some(value) = value else { return Ok(()) };
    ensure!(range.contains(&value), "{name} must be from {} to {}, not {value}", range.start(), range.end());
    Ok(())
}

fn check_length(name: &str, length: Option<Length>, least: Duration, most: Duration) -> Result<()> {
    check_range(name, length, Length(least)..=Length(most))
}

/// A shorter wait is not measured, so a lower limit could not be held.
pub fn check_max_outage(limit: Option<Length>) -> Result<()> {
    check_length("--max-outage", limit, highwater_checker::availability::SHORTEST_OUTAGE, DAY)
}

/// Of a campaign or of shrinking.
pub fn check_time_limit(limit: Option<Length>) -> Result<()> {
    ensure!(limit.is_none_or(|limit| limit.0.as_millis() > 0), "--time-limit must be from 1ms to 365 days");
    Ok(())
}

impl Scenario {
    /// `--rate` and the longest length of time are checked as they are parsed.
    pub(super) fn check_limits(&self) -> Result<()> {
        for (name, value, range) in [
            ("--brokers", self.brokers, 1..=MAX_NODES),
            ("--controllers", self.controllers, 1..=MAX_NODES),
            ("--log-dirs", self.log_dirs, 1..=MAX_LOG_DIRS),
            ("--replication-factor", self.replication_factor, 1..=MAX_NODES),
            ("--partitions", self.partitions, 1..=MAX_PARTITIONS),
            ("the number of --acks", self.acks.as_ref().map(|acks| acks.0.len() as u32), 1..=MAX_CLIENTS),
            ("--consumers", self.consumers, 1..=MAX_CLIENTS),
            ("--overlap", self.overlap, 1..=MAX_OVERLAP),
            ("--record-size", self.record_size, 0..=MAX_RECORD_SIZE),
            ("--keys", self.keys, 0..=MAX_COUNT),
        ] {
            check_range(name, value, range)?;
        }
        check_length("--writeback", self.writeback, TICK, HOUR)?;
        check_max_outage(self.max_outage)?;
        check_length("--app-timeout", self.app_timeout, TICK, DAY)?;
        check_length("paced-for", self.paced_for, TICK, DAY)?;
        for (number, step) in (1..).zip(self.steps()?) {
            check_step(&step).with_context(|| format!("step {number} ({step})"))?;
        }
        Ok(())
    }
}

fn check_step(step: &Step) -> Result<()> {
    match step {
        Step::Until(until) => check_range("count", Some(until.count), 1..=MAX_COUNT.into()),
        _ => Ok(()),
    }
}

pub(super) fn check_simulated_load(rate: Rate, record_size: u32) -> Result<()> {
    let Rate::PerSecond(rate) = rate else { return Ok(()) };
    check_range("--rate on sim", Some(rate), 1..=MAX_SIMULATED_RATE)?;
    ensure!(
        u64::from(rate) * u64::from(record_size) <= MAX_SIMULATED_MB_A_SECOND * 1_000_000,
        "{rate} records a second of {record_size} bytes are over the limit on sim of {MAX_SIMULATED_MB_A_SECOND} MB a \
         second; lower --rate or --record-size"
    );
    Ok(())
}
