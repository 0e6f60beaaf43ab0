//! One attempt at one run, and what is kept of it.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use highwater_checker::RunResult;
use highwater_report::campaign::Outcome;
use highwater_runner::run::{Ended, run_in_child};
use highwater_runner::scenario::Scenario;
use highwater_runner::stderr::say;
use highwater_runner::store::input::read_whole;
use highwater_runner::store::{BULK_NAMES, PAGE_FILE, RESULT_FILE, SCENARIO_FILE, write_page};

use super::Plan;
use super::log::MAX_JSON_MIB;
use super::record::{Attempt, Record};

pub enum Tried {
    Recorded(Box<Record>),
    /// The campaign stopped it before it had shown anything. It is made again on resuming.
    CutShort,
    Refused(anyhow::Error),
}

pub fn make(
    attempt: Attempt,
    plan: &Plan,
    scenario: &Scenario,
    campaign: &Path,
    should_stop: &dyn Fn() -> bool,
) -> Result<Tried> {
    let (folder, start) = (campaign.join(attempt.folder()), Instant::now());
    let shows_nothing = |record: &Record| record.outcome(plan) == Outcome::Inconclusive;
    // A killed campaign can leave a result that it had no time to record, and a failure may not come twice.
    let left = left_in(&folder)
        .filter(|result| !(result.interrupted && shows_nothing(&Record::of(attempt, result))));
    let ended = match left {
        Some(result) => Ended::Judged(Box::new(result)),
        None => {
            clear(&folder)?;
            run_in_child(&scenario.with_seed(attempt.seed), None, &folder, should_stop)?
        }
    };
    let (mut record, result) = match ended {
        Ended::Judged(result) => (Record::of(attempt, &result), Some(result)),
        Ended::Refused(error) if !should_stop() => return Ok(Tried::Refused(error)),
        Ended::Died(error) | Ended::Refused(error) => {
            (Record::without_verdict(attempt, vec![format!("{error:#}")]), None)
        }
    };
    let whole = result.as_ref().is_some_and(|result| !result.interrupted);
    record.milliseconds = start.elapsed().as_millis() as u64;
    if !whole && should_stop() && shows_nothing(&record) {
        clear(&folder)?;
        return Ok(Tried::CutShort);
    }
    if record.outcome(plan) == Outcome::Passed {
        remove(&folder, BULK_NAMES)?;
    } else if let Some(result) = result.filter(|_| !folder.join(PAGE_FILE).exists())
        && let Err(error) = write_page(&folder, &result)
    {
        // A run writes none if it passes, which is a failure here if a violation was expected.
        say("warning:", &format!("{error:#}"));
    }
    record.page = folder.join(PAGE_FILE).is_file();
    Ok(Tried::Recorded(Box::new(record)))
}

/// The result in a run's folder, if it got that far.
pub fn left_in(folder: &Path) -> Option<RunResult> {
    serde_json::from_slice(&read_whole(&folder.join(RESULT_FILE), MAX_JSON_MIB).ok()?).ok()
}

/// The result goes first, so that half a clearing cannot look like a finished run.
fn clear(folder: &Path) -> Result<()> {
    remove(folder, &[RESULT_FILE, SCENARIO_FILE])?;
    remove(folder, BULK_NAMES)?;
    // It stays if someone else has put something there.
    let _ = fs::remove_dir(folder);
    Ok(())
}

fn remove(folder: &Path, names: &[&str]) -> Result<()> {
    for path in names.iter().map(|name| folder.join(name)) {
        match if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) } {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed.with_context(|| format!("cannot remove {}", path.display()))?,
        }
    }
    Ok(())
}
