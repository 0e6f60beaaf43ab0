//! History in, findings out.
//!
//! The checker is a fold: [`Checker::push`] each entry, then [`Checker::finish`]. It judges from the history
//! alone and proves findings from order and observation. Only a stall or an outage rests on elapsed time. It does no I/O, reads no
//! clock, and does not know which broker or planted bug ran.
//!
//! [`JepsenChecker`] is the same fold for histories from Jepsen and Maelstrom. Both give a [`RunResult`], and both
//! take their input from the readers in `highwater_history`.
//!
//! ```
//! use highwater_checker::{JepsenChecker, JepsenOptions, Kind, Verdict};
//! use highwater_history::jepsen::Reader;
//!
//! let history = "
//!     {:type :invoke, :process 0, :f :send, :value [[:send :k 7]]}
//!     {:type :fail,   :process 0, :f :send, :value [[:send :k 7]]}
//!     {:type :invoke, :process 1, :f :poll, :value [[:poll]]}
//!     {:type :ok,     :process 1, :f :poll, :value [[:poll {:k [[0 7]]}]]}";
//!
//! let mut reader = Reader::new(history.as_bytes());
//! let mut checker = JepsenChecker::new(JepsenOptions::default());
//! for op in &mut reader {
//!     checker.push(&op?);
//! }
//! let result = checker.finish(reader.is_cut_short());
//!
//! assert_eq!(result.verdict, Verdict::Violation);
//! assert_eq!(result.findings[0].kind, Kind::AbortedRead);
//! # Ok::<(), highwater_history::ReadError>(())
//! ```
//!
//! One of Highwater's own histories is checked like this:
//!
//! ```
//! use highwater_checker::{Checker, Verdict};
//! use highwater_history::Reader;
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/stored/format-1/history.jsonl");
//! let (header, entries) = Reader::new(std::io::BufReader::new(std::fs::File::open(path)?))?;
//! let mut checker = Checker::new(header);
//! for entry in entries {
//!     checker.push(&entry?)?;
//! }
//! assert_eq!(checker.finish().verdict, Verdict::Violation);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `cluster` is the cluster at any time of the run, and `facts` what the clients saw. Each file under `anomalies` finds
//! one family of anomalies in them, and `permissions` alone decides which are allowed. `jepsen` has facts and anomalies
//! of its own, and `graph` finds the cycles of both.

mod activity;
mod anomalies;
pub mod availability;
mod cluster;
mod facts;
mod findings;
mod graph;
mod jepsen;
mod permissions;
mod result;
mod run_map;
mod verdict;

use highwater_history::{Entry, Event, Header};

pub use facts::InvalidHistory;
pub use jepsen::{JepsenChecker, JepsenOptions, SubVia};
pub use result::{
    AcksCounts, AppResult, Blame, Cause, Change, ChangeKind, Counts, CycleStep, Edge, Example, Finding,
    Imported, Kind, RunResult, Verdict,
};

use activity::ClientActivity;
use anomalies::Detectors;
use availability::Measuring;
use facts::RunFacts;

/// Checks one of Highwater's own histories.
pub struct Checker {
    facts: RunFacts,
    detectors: Detectors,
    activity: ClientActivity,
    availability: Measuring,
    /// The final read is over, and any election is one that the run ordered to read a replica.
    moves_leaders: bool,
}

impl Checker {
    /// The header's `guarantee` decides which findings are permitted.
    pub fn new(header: Header) -> Self {
        Self {
            facts: RunFacts::new(header),
            detectors: Detectors::default(),
            activity: ClientActivity::default(),
            availability: Measuring::default(),
            moves_leaders: false,
        }
    }

    /// Takes the next entry. An error means that the history breaks the rules of the file format.
    pub fn push(&mut self, entry: &Entry) -> Result<(), InvalidHistory> {
        match entry.event {
            Event::CommittedReadsBegin => self.moves_leaders = true,
            // Those elections must not excuse what happened before them.
            Event::PartitionState(_) | Event::HighWatermarks { .. } | Event::LogEnds { .. }
                if self.moves_leaders =>
            {
                return Ok(());
            }
            _ => {}
        }
        self.facts.push(entry)?;
        self.activity.push(&self.facts, entry);
        self.availability.push(&self.facts, entry);
        self.detectors.push(&self.facts, entry)
    }

    /// Judges all that was pushed. A history that stops short is never a pass.
    pub fn finish(mut self) -> RunResult {
        self.facts.close();
        let (availability, outages) = self.availability.finish(&self.facts);
        let judgement = anomalies::judge(&self.facts, self.detectors, &outages);
        RunResult {
            availability: Some(availability),
            ..verdict::conclude(self.facts, judgement, &self.activity)
        }
    }
}
