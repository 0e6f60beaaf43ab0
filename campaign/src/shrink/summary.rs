//! What a search achieved.

use std::fmt;

use serde::Serialize;

use crate::finding::FindingName;

/// What `--json` adds to the result of the smallest run.
#[derive(Serialize)]
pub struct ShrinkSummary {
    pub finding: FindingName,
    pub faults_before: usize,
    pub faults: usize,
    pub runs: u64,
    /// Of `tries` further tries, on other seeds if simulated.
    pub failed: usize,
    pub tries: usize,
    /// No reduction was left to try.
    pub complete: bool,
    #[serde(skip)]
    pub simulated: bool,
}

impl fmt::Display for ShrinkSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { finding, faults_before, faults, runs, failed, tries, .. } = self;
        write!(f, "Shrunk in {runs} runs, keeping {finding}; faults went from {faults_before} to {faults}.")?;
        match (self.simulated, tries) {
            (true, 0) => write!(f, " The scenario always fails with its own seed.")?,
            (true, _) => write!(
                f,
                " The scenario always fails with its own seed, and failed with {failed} of {tries} other seeds."
            )?,
            (false, 0) => write!(f, " How often the scenario fails was not measured.")?,
            (false, _) => write!(f, " The scenario failed {failed} of {tries} further tries.")?,
        }
        if !self.complete {
            write!(f, " The search was cut short: shrink this run again, or raise --time-limit.")?;
        }
        Ok(())
    }
}
