//! `inconsistent-offsets` and `duplicate`: offsets and values do not pair off one to one.

use crate::findings::{Findings, Key};
use crate::jepsen::facts::Facts;
use crate::{Example, Kind};

pub fn judge(facts: &Facts, findings: &mut Findings) {
    for (key, versions) in facts.each_key() {
        for (offset, values) in &versions.disputes {
            findings.add(
                Key::violation(Kind::InconsistentOffsets),
                || {
                    "Clients saw different values at one offset. An offset must name one record for good."
                        .to_owned()
                },
                || {
                    let what = format!("offset {offset} held the values {}", facts.value_names(key, values));
                    Example { offset: Some(*offset), ..facts.example(key, values[0], &what) }
                },
            );
        }
        let mut previous = None;
        for (value, _) in versions.copies.iter().filter(|(value, _)| previous.replace(*value) != Some(*value))
        {
            findings.add(
                Key::violation(Kind::Duplicate),
                || "Values are in the log more than once.".to_owned(),
                || facts.example(key, *value, &format!("{} is stored repeatedly", facts.placed(key, *value))),
            );
        }
    }
}
