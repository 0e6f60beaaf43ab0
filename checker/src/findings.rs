//! Gathers anomalies into findings, one for each kind, cause and permission.

use std::collections::BTreeMap;

use highwater_history::{Offset, Partition, Stamp, Value};

use crate::{Cause, Example, Finding, Kind};

pub const MAX_EXAMPLES: usize = 5;

/// Ordered so that violations come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub permitted: bool,
    pub kind: Kind,
    pub cause: Option<Cause>,
}

impl Key {
    pub fn violation(kind: Kind) -> Self {
        Self { permitted: false, kind, cause: None }
    }
}

#[derive(Default)]
pub struct Findings(BTreeMap<Key, Finding>);

impl Findings {
    /// Counts one anomaly. The texts are built only if they will be kept.
    pub fn add(&mut self, key: Key, explanation: impl FnOnce() -> String, example: impl FnOnce() -> Example) {
        let finding = self.0.entry(key).or_insert_with(|| Finding {
            kind: key.kind,
            count: 0,
            permitted: key.permitted,
            cause: key.cause,
            explanation: explanation(),
            examples: Vec::new(),
            echoes: BTreeMap::new(),
        });
        finding.count += 1;
        if finding.examples.len() < MAX_EXAMPLES {
            finding.examples.push(example());
        }
    }

    /// Adds a whole finding at once.
    pub fn add_all(&mut self, key: Key, count: u64, explanation: String, examples: Vec<Example>) {
        let Key { permitted, kind, cause } = key;
        self.0.insert(
            key,
            Finding { kind, count, permitted, cause, explanation, examples, echoes: BTreeMap::new() },
        );
    }

    /// Takes in findings of other kinds.
    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn contains(&self, key: Key) -> bool {
        self.0.contains_key(&key)
    }

    pub fn has_violation(&self, kind: Kind) -> bool {
        self.0.keys().any(|key| key.kind == kind && !key.permitted)
    }

    /// Lists an anomaly under the finding that explains it.
    pub fn echo(&mut self, of: Key, kind: Kind) {
        let finding = self.0.get_mut(&of).expect("an echo follows the finding that it belongs to");
        *finding.echoes.entry(kind).or_default() += 1;
    }

    pub fn into_vec(self) -> Vec<Finding> {
        self.0.into_values().collect()
    }
}

impl Example {
    pub(crate) fn at(partition: Partition, offset: Offset, value: Value, detail: String) -> Self {
        Self {
            partition: Some(partition),
            offset: Some(offset),
            value: Some(value),
            detail,
            ..Self::default()
        }
    }
}

/// A stamp as a reader finds it on the run's timeline.
pub fn time(stamp: Stamp) -> String {
    format!("{:.2}s", stamp as f64 / 1e9)
}
