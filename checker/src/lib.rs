//! History in, findings out.
//!
//! The checker is a fold: [`Checker::push`] each entry, then [`Checker::finish`]. It judges from the history
//! alone and proves findings from order and observation, never from elapsed time. It does no I/O, reads no
//! clock, and does not know which broker or planted bug ran.
//!
//! `facts` gathers what the history shows; each file under `anomalies` judges one family of anomalies from them.

mod anomalies;
mod facts;
mod findings;
mod result;
mod run_map;
mod verdict;

use highwater_history::{Entry, Header};

pub use facts::InvalidHistory;
pub use result::{AcksCounts, Cause, Counts, CycleStep, Edge, Example, Finding, Kind, RunResult, Verdict};

use anomalies::{LiveWitnesses, Tally};
use facts::Facts;

pub struct Checker {
    facts: Facts,
    witnesses: LiveWitnesses,
}

impl Checker {
    pub fn new(header: Header) -> Self {
        Self { facts: Facts::new(header), witnesses: LiveWitnesses::default() }
    }

    /// Takes the next entry. An error means that the history contradicts its own format.
    pub fn push(&mut self, entry: &Entry) -> Result<(), InvalidHistory> {
        self.facts.push(entry)?;
        self.witnesses.push(&mut self.facts, entry);
        Ok(())
    }

    /// Judges all that was pushed. A history that stops short is never a pass.
    pub fn finish(mut self) -> RunResult {
        self.facts.close();
        let Tally { findings, counts } = anomalies::judge(&self.facts, self.witnesses);
        verdict::conclude(self.facts, findings, counts)
    }
}
