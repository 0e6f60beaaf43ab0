//! Jepsen's rules for its Kafka workload, for histories from Jepsen and Maelstrom.
//!
//! Such a history has no final log and nothing from the brokers, so the order of each key's values is reconstructed
//! from what clients saw. `facts` and `versions` do that; each file under `anomalies` checks one family of anomalies.

mod anomalies;
mod conclude;
mod describe;
mod facts;
mod interner;
mod versions;

use highwater_history::jepsen::Op;
use highwater_history::named_enum;

use crate::{Imported, RunResult};
use facts::JepsenFacts;

named_enum! {
    /// How a test's consumers get their keys.
    pub enum SubVia as "way to subscribe" {
        Assign = "assign",
        Subscribe = "subscribe",
    }
}

/// The options of a Jepsen test that change its verdict.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct JepsenOptions {
    /// With `subscribe`, a rebalance may move a consumer between polls. By default, what the operations show.
    pub sub_via: Option<Vec<SubVia>>,
    /// Include write-write edges, and so permit `G1c`. On by default.
    pub ww_deps: bool,
}

impl Default for JepsenOptions {
    fn default() -> Self {
        Self { sub_via: None, ww_deps: true }
    }
}

/// Checks a history from Jepsen or Maelstrom: [`push`](Self::push) each operation, then [`finish`](Self::finish).
pub struct JepsenChecker {
    facts: JepsenFacts,
    options: JepsenOptions,
}

impl JepsenChecker {
    pub fn new(options: JepsenOptions) -> Self {
        Self { facts: JepsenFacts::default(), options }
    }

    /// Takes the next invocation or completion.
    pub fn push(&mut self, op: &Op) {
        self.facts.push(op);
    }

    /// Judges all that was pushed. Pass `cut_short` if the file is known to lack its end; an operation that never
    /// completes shows the same. Such a history is never a pass.
    pub fn finish(mut self, cut_short: bool) -> RunResult {
        self.facts.close(cut_short);
        let sub_via = self.options.sub_via.unwrap_or_else(|| self.facts.sub_via.iter().copied().collect());
        let (operations, keys) = (self.facts.operations.len() as u64, self.facts.keys.len() as u64);
        let imported = Imported { operations, keys, sub_via, ww_deps: self.options.ww_deps };
        let findings = anomalies::judge(&self.facts, &imported);
        conclude::conclude(&self.facts, imported, findings)
    }
}
