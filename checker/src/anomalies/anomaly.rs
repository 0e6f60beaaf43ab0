//! One thing that went wrong, before it is known what explains it.

use std::fmt::Display;

use crate::facts::Facts;
use crate::findings::{Findings, Key};
use crate::{Cause, Example, Kind};

pub struct Anomaly {
    pub kind: Kind,
    /// A sentence that says what was seen.
    pub what: &'static str,
    pub example: Example,
}

impl Anomaly {
    /// `why` follows `what` in the finding's explanation.
    pub fn report(self, findings: &mut Findings, cause: Option<Cause>, permitted: bool, why: impl Display) {
        let Self { kind, what, example } = self;
        findings.add(Key { kind, cause, permitted }, || format!("{what} {why}"), || example);
    }

    pub fn report_as_unexplained(self, findings: &mut Findings) {
        self.report(findings, None, false, "No loss in the history explains it.");
    }

    pub fn report_as_defect(self, facts: &Facts, findings: &mut Findings) {
        let why = if facts.header.target.external {
            "Nothing in the history explains it, though it lacks the elections of an external cluster."
        } else {
            "Nothing in the history explains it, so this is a defect in the broker."
        };
        self.report(findings, None, false, why);
    }
}
