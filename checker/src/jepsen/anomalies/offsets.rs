//! `inconsistent-offsets` and `duplicate`: an offset has several values, or a value has several offsets.

use crate::findings::Findings;
use crate::jepsen::facts::JepsenFacts;
use crate::{Example, Kind};

const INCONSISTENT: &str =
    "Clients saw different values at the same offset. The record at an offset must never change.";

pub fn judge(facts: &JepsenFacts, findings: &mut Findings) {
    for (key, versions) in facts.each_key() {
        for (offset, values) in &versions.disputes {
            findings.add_violation(Kind::InconsistentOffsets, INCONSISTENT, || {
                let what = format!("offset {offset} held the values {}", facts.value_names(key, values));
                Example { offset: Some(*offset), ..facts.example(key, values[0], &what) }
            });
        }
        let mut previous = None;
        for (value, _) in versions.copies.iter().filter(|(value, _)| previous.replace(*value) != Some(*value))
        {
            findings.add_violation(Kind::Duplicate, "Values are in the log more than once.", || {
                facts.example(key, *value, &format!("{} is stored more than once", facts.placed(key, *value)))
            });
        }
    }
}
