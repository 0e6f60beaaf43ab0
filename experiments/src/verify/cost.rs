//! What a change costs in throughput and latency, on this machine and without faults.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use highwater_history::{Event, Stamp};
use highwater_nemesis::Length;
use highwater_report::verify::{Cost, Speed};
use highwater_runner::scenario::{RateSetting, SandboxMode};
use highwater_runner::stderr::say;
use highwater_runner::store::read_history;
use highwater_workloads::Rate;

use super::{Setup, Trials};

const AT_MAX: Length = Length(Duration::from_secs(2));
const CALM: Length = Length(Duration::from_secs(1));
/// At full rate, latency is only the length of the producer's queue.
const CALM_RATE: u32 = 500;
/// Latency is shown to a tenth of a millisecond.
const LEAST_LATENCY_MS: f64 = 0.1;

/// The cost of each changed setup. There is none in the simulator, whose time is virtual, or if a run failed.
pub fn measure(trials: &Trials, setup: &Setup, changed: &[&Setup]) -> Vec<Option<Cost>> {
    if changed.is_empty() || trials.base.target().is_simulated() || trials.launcher.was_interrupted() {
        return Vec::new();
    }
    say("measuring", "throughput and latency");
    let run = |setup: &Setup| {
        speed(trials, setup)
            .inspect_err(|error| say("warning:", &format!("the cost could not be measured: {error:#}")))
            .ok()
    };
    // The unchanged setup runs before and after the others, so that a drift of the machine shows as noise.
    let Some(first) = run(setup) else { return Vec::new() };
    let after = Vec::from_iter(changed.iter().map(|changed| run(changed)));
    let Some((second, third)) = run(setup).zip(run(setup)) else { return Vec::new() };
    let before = [first, second, third];
    let cost = |(changed, after): (&&Setup, Option<Speed>)| match compare(before, after?) {
        cost if cost.is_within_noise() => Some(cost),
        // One run may have met a busy moment.
        _ => Some(compare(before, best_of(after?, run(changed)?))),
    };
    changed.iter().zip(after).map(cost).collect()
}

fn best_of(one: Speed, other: Speed) -> Speed {
    Speed {
        records_per_second: one.records_per_second.max(other.records_per_second),
        median_latency_ms: one.median_latency_ms.min(other.median_latency_ms),
        p99_latency_ms: one.p99_latency_ms.min(other.p99_latency_ms),
    }
}

/// The noise is the spread of the runs without the change. A fourth would fall outside three as often as not, so a cost
/// counts only if it is beyond the worst of them by more than that.
fn compare(before: [Speed; 3], after: Speed) -> Cost {
    let sorted = |figure: fn(Speed) -> f64| {
        let mut figures = before.map(figure);
        figures.sort_by(f64::total_cmp);
        figures
    };
    let rates = sorted(|speed| speed.records_per_second as f64);
    let (medians, tails) = (sorted(|speed| speed.median_latency_ms), sorted(|speed| speed.p99_latency_ms));
    let each = |pick: fn([f64; 3]) -> f64| Speed {
        records_per_second: pick(rates) as u64,
        median_latency_ms: pick(medians),
        p99_latency_ms: pick(tails),
    };
    let noise = each(|[least, _, most]| ((most - least) * 100.0).round() / 100.0);
    Cost {
        before: each(|[_, middle, _]| middle),
        after,
        noise,
        lowers_throughput: ((after.records_per_second + noise.records_per_second) as f64) < rates[0],
        raises_latency: after.median_latency_ms > medians[2] + noise.median_latency_ms.max(LEAST_LATENCY_MS),
    }
}

fn speed(trials: &Trials, setup: &Setup) -> Result<Speed> {
    let at_max = deliveries(trials, setup, Rate::Max, AT_MAX)?;
    let (began, ended) = at_max
        .first()
        .zip(at_max.last())
        .map(|(first, last)| (first.0, last.1))
        .context("nothing was written")?;
    let calm = deliveries(trials, setup, Rate::PerSecond(CALM_RATE), CALM)?;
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
fn deliveries(trials: &Trials, setup: &Setup, rate: Rate, length: Length) -> Result<Vec<(Stamp, Stamp)>> {
    let mut scenario = setup.scenario(trials.base, "cost", &[]);
    (scenario.time, scenario.rate, scenario.writeback) = (Some(length), Some(RateSetting(rate)), None);
    // An fsync must reach the machine's real disk, which the sandbox's does not.
    scenario.sandbox = Some(SandboxMode::Off);
    let folder = tempfile::tempdir_in(trials.launcher.folder.path())?;
    trials.launcher.run(&scenario, None, folder.path())?;
    let (mut in_flight, mut delivered) = (HashMap::new(), Vec::new());
    read_history(folder.path(), |entry| match entry.event {
        Event::Send { value, .. } => drop(in_flight.insert(value, entry.t)),
        Event::Sent { value, error: None, .. } => {
            delivered.extend(in_flight.remove(&value).map(|sent| (sent, entry.t)))
        }
        _ => {}
    })?;
    Ok(delivered)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn speed((records_per_second, median_latency_ms): (u64, f64)) -> Speed {
        Speed { records_per_second, median_latency_ms, p99_latency_ms: median_latency_ms * 2.0 }
    }

    #[test]
    fn the_same_difference_is_a_cost_on_a_quiet_machine_and_none_on_a_noisy_one() {
        let quiet = [(1000, 3.0), (990, 3.0), (1010, 3.1)].map(speed);
        let noisy = [(1000, 3.0), (850, 2.5), (1100, 3.8)].map(speed);
        let costs = |before, after| {
            let cost = compare(before, speed(after));
            (cost.lowers_throughput, cost.raises_latency)
        };
        assert_eq!(costs(quiet, (800, 4.0)), (true, true));
        assert_eq!(costs(noisy, (800, 4.0)), (false, false));
        assert_eq!(costs(noisy, (300, 4.0)), (true, false));
        assert_eq!(costs(quiet, (2000, 1.0)), (false, false));
        let cost = compare(noisy, speed((800, 4.0)));
        assert_eq!((cost.before.records_per_second, cost.noise.records_per_second), (1000, 250));
    }
}
