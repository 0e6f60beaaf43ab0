//! What a setup's writes cost in throughput and latency, on this machine and without faults.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use highwater_history::{Event, Stamp};
use highwater_nemesis::Length;
use highwater_report::verify::Speed;
use highwater_workloads::Rate;

use super::{Setup, Trials};
use crate::run::Bench;
use crate::scenario::{RateSetting, SandboxMode};
use crate::stderr::say;

const LENGTH: Length = Length(Duration::from_secs(2));
/// At full rate, latency is only the length of the producer's queue.
const CALM_RATE: u32 = 500;

/// None in the simulator, whose time is virtual, or if a run failed.
pub fn measure(trials: &Trials, setup: &Setup) -> Option<Speed> {
    if trials.base.is_simulated() || trials.bench.was_interrupted() {
        return None;
    }
    say("measuring", "throughput and latency");
    speed(trials, setup)
        .inspect_err(|error| say("warning:", &format!("the cost could not be measured: {error:#}")))
        .ok()
}

fn speed(trials: &Trials, setup: &Setup) -> Result<Speed> {
    let at_max = deliveries(trials, setup, Rate::Max)?;
    let (began, ended) = at_max
        .first()
        .zip(at_max.last())
        .map(|(first, last)| (first.0, last.1))
        .context("nothing was written")?;
    let calm = deliveries(trials, setup, Rate::PerSecond(CALM_RATE))?;
    // The first half holds connecting and warming up.
    let mut latencies: Vec<_> =
        calm[calm.len() / 2..].iter().map(|(sent, delivered)| delivered - sent).collect();
    latencies.sort_unstable();
    let percentile = |percent: usize| {
        let nanos = latencies.get(latencies.len() * percent / 100).context("nothing was written")?;
        anyhow::Ok((nanos / 10_000) as f64 / 100.0)
    };
    Ok(Speed {
        records_per_second: (at_max.len() as f64 * 1e9 / (ended - began) as f64) as u64,
        median_latency_ms: percentile(50)?,
        p99_latency_ms: percentile(99)?,
    })
}

/// When each record was sent, and when its delivery was reported.
fn deliveries(trials: &Trials, setup: &Setup, rate: Rate) -> Result<Vec<(Stamp, Stamp)>> {
    let mut scenario = setup.scenario(trials.base, "cost", &[]);
    (scenario.time, scenario.rate, scenario.writeback) = (Some(LENGTH), Some(RateSetting(rate)), None);
    // An fsync must reach the machine's real disk, which the sandbox's does not.
    scenario.sandbox = Some(SandboxMode::Off);
    let folder = tempfile::tempdir_in(trials.bench.folder.path())?;
    trials.bench.run(&scenario, None, folder.path())?;
    let (mut in_flight, mut delivered) = (HashMap::new(), Vec::new());
    Bench::read_history(folder.path(), |entry| match entry.event {
        Event::Send { value, .. } => drop(in_flight.insert(value, entry.t)),
        Event::Sent { value, error: None, .. } => {
            delivered.extend(in_flight.remove(&value).map(|sent| (sent, entry.t)))
        }
        _ => {}
    })?;
    Ok(delivered)
}
