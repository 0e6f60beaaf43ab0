//! The outcomes of experiments on common beliefs.

use highwater_checker::Verdict;
use highwater_history::named_enum;
use serde::Serialize;

use crate::document::in_order;
use crate::terminal::rows;
use crate::text::nonzero;

named_enum! {
    pub enum Outcome as "outcome" {
        Holds = "holds",
        Refuted = "refuted",
        NotApplicable = "not-applicable",
        Inconclusive = "inconclusive",
    }
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct ClaimsResult {
    pub format: u32,
    /// Inconclusive if any claim is. A refuted belief is not a violation.
    pub verdict: Verdict,
    pub target: String,
    pub version: Option<String>,
    pub seed: u64,
    #[serde(serialize_with = "in_order")]
    pub claims: Vec<(&'static str, ClaimResult)>,
}

#[derive(Debug, Serialize)]
pub struct ClaimResult {
    pub belief: &'static str,
    pub outcome: Outcome,
    /// What was observed, or why nothing could be.
    pub evidence: String,
}

impl ClaimsResult {
    pub fn new(
        target: String,
        version: Option<String>,
        seed: u64,
        claims: Vec<(&'static str, ClaimResult)>,
    ) -> Self {
        let is_inconclusive = claims.iter().any(|(_, claim)| claim.outcome == Outcome::Inconclusive);
        let verdict = if is_inconclusive { Verdict::Inconclusive } else { Verdict::Pass };
        Self { format: 1, verdict, target, version, seed, claims }
    }

    pub fn summary(&self) -> String {
        let mut text = String::new();
        for (id, ClaimResult { belief, outcome, evidence }) in &self.claims {
            let (belief, evidence) = (rows("  Belief", [belief]), rows("  Evidence", [evidence]));
            text += &format!("{id}: {}\n{belief}{evidence}\n", outcome.name().to_uppercase());
        }
        let count = |outcome| self.claims.iter().filter(|(_, claim)| claim.outcome == outcome).count() as u64;
        let counts = nonzero([
            (count(Outcome::Holds), "held"),
            (count(Outcome::Refuted), "refuted"),
            (count(Outcome::NotApplicable), "not applicable"),
            (count(Outcome::Inconclusive), "inconclusive"),
        ]);
        text + &rows("Beliefs", [format!("on {}: {}", self.target, counts.unwrap_or_default())])
    }
}
