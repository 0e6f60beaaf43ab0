//! Carries a plan out, in this process or in one of its own.

mod child;
mod disk_space;
mod metrics;
mod phases;
mod progress;
mod recording;
mod runner;
mod service;
mod spool;

use std::path::Path;

use anyhow::Result;
use highwater_checker::{RunResult, Verdict};

pub use child::{Ended, Experimenter, run_in_child, serve_parent};
pub use metrics::{Metrics, MetricsAddress};
pub use phases::Activity;
pub use runner::RunOptions;
pub use service::supervise_service;

use crate::Plan;
use crate::interrupt::Interrupt;
use crate::store::{RESULT_FILE, RunFolder, to_json, write_page};

impl Plan {
    /// Makes the run and checks it. `folder` gets the history, the result and the logs, and the report unless the run
    /// passes. An error means that the settings or the folder were at fault, or that the run's process died. Any other
    /// failure gives an inconclusive result.
    pub fn run(self, folder: impl AsRef<Path>) -> Result<RunResult> {
        if self.header().target.simulated {
            return self.run_and_store(&RunFolder::at(folder.as_ref())?, &Interrupt::default());
        }
        run_in_child(&self.test.stored.into_scenario(), None, folder.as_ref(), &|| false)?.into_result()
    }

    fn run_and_store(self, folder: &RunFolder, interrupt: &Interrupt) -> Result<RunResult> {
        let result = self.run_here(&RunOptions::new(Activity::Test, folder, interrupt))?;
        folder.write_or_warn(RESULT_FILE, &to_json(&result)?);
        if result.verdict != Verdict::Pass
            && let Err(error) = write_page(folder.path(), &result)
        {
            note!("warning: {error:#}");
        }
        Ok(result)
    }
}
