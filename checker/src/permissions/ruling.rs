//! What a rule says of an anomaly.

use std::borrow::Cow;

use highwater_history::Guarantee;

use super::explain::explain;
use super::losses::LossExplanation;
use crate::anomalies::Anomaly;
use crate::cluster::LogId;
use crate::facts::RunFacts;
use crate::facts::records::NEVER;
use crate::findings::{Findings, Key, Origin};
use crate::{Blame, Cause, Example};

pub enum Outcome<'a> {
    Finding(Ruling<'a>),
    /// The anomaly is counted as a consequence of this finding, and is permitted if that is.
    FollowsFrom(Key),
    /// A correct cluster behaves like this, so there is no finding.
    Expected,
}

/// Under which guarantees an anomaly is permitted.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowed {
    Always,
    UnlessAcksAreTrusted,
    /// Kafka's design allows it, but data is not safe.
    UnderKafka,
    Never,
}

enum Why<'a> {
    Text(Cow<'static, str>),
    Event(LogId, LossExplanation<'a>),
}

pub struct Ruling<'a> {
    pub allowed: Allowed,
    pub blame: Blame,
    cause: Option<Cause>,
    why: Why<'a>,
    is_defect: bool,
}

impl<'a> From<Ruling<'a>> for Outcome<'a> {
    fn from(ruling: Ruling<'a>) -> Self {
        Self::Finding(ruling)
    }
}

impl<'a> Ruling<'a> {
    /// In the finding's explanation, `why` comes after the anomaly's `what`.
    pub fn new(allowed: Allowed, blame: Blame, why: impl Into<Cow<'static, str>>) -> Self {
        Self { allowed, blame, cause: None, why: Why::Text(why.into()), is_defect: false }
    }

    /// For what Kafka's design forbids.
    pub fn defect(blame: Blame, why: &'static str) -> Self {
        Self { is_defect: true, ..Self::new(Allowed::Never, blame, why) }
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// For an event that removed records from this log. `committed` says whether they had been committed.
    pub fn of_loss(facts: &RunFacts, log: LogId, explanation: LossExplanation<'a>, committed: bool) -> Self {
        let is_defect = !explanation.by_design && !explanation.is_undecidable(facts);
        let (allowed, blame) = match (explanation.by_design, committed) {
            (false, _) => (Allowed::Never, if is_defect { Blame::Broker } else { Blame::Unknown }),
            (true, true) => (Allowed::UnderKafka, Blame::Settings),
            (true, false) => (Allowed::UnlessAcksAreTrusted, Blame::Settings),
        };
        Self { allowed, blame, cause: Some(explanation.cause), why: Why::Event(log, explanation), is_defect }
    }

    pub fn report(
        &self,
        facts: &RunFacts,
        findings: &mut Findings,
        anomaly: &Anomaly,
        example: impl FnOnce() -> Example,
    ) -> Key {
        let permitted = match self.allowed {
            Allowed::Always => true,
            Allowed::UnlessAcksAreTrusted => facts.header.guarantee != Guarantee::Acknowledged,
            Allowed::UnderKafka => facts.header.guarantee == Guarantee::Kafka,
            Allowed::Never => false,
        };
        let event = match &self.why {
            Why::Event(_, LossExplanation { power_loss: Some(fault), .. }) => Some((fault.began, None)),
            Why::Event(log, LossExplanation { term: Some(term), .. }) if term.seen_at != NEVER => {
                Some((term.seen_at, Some(*log)))
            }
            _ => None,
        };
        let key = Key { kind: anomaly.kind, cause: self.cause, permitted };
        let Anomaly { partition, copy_of, .. } = *anomaly;
        let origin = Origin { blame: self.blame, event, partition, copy_of, is_defect: self.is_defect };
        let explanation = || match &self.why {
            Why::Text(why) => format!("{} {why}", anomaly.what).trim_end().to_owned(),
            Why::Event(log, explanation) => format!("{} {}", anomaly.what, explain(facts, *log, explanation)),
        };
        findings.add(key, origin, explanation, example);
        key
    }
}
