//! The outcomes of experiments on common beliefs.

use highwater_checker::Verdict;
use highwater_history::named_enum;
use serde::Serialize;

use crate::document::in_order;
use crate::terminal::rows;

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
    /// Inconclusive if any claim is. A refuted belief is no violation.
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
        let is_open = claims.iter().any(|(_, claim)| claim.outcome == Outcome::Inconclusive);
        let verdict = if is_open { Verdict::Inconclusive } else { Verdict::Pass };
        Self { format: 1, verdict, target, version, seed, claims }
    }

    pub fn summary(&self) -> String {
        let mut text = String::new();
        for (id, ClaimResult { belief, outcome, evidence }) in &self.claims {
            text += &format!("{id}: {}\n", outcome.name().to_uppercase());
            text +=
                &(rows("  Belief", [(*belief).to_owned()]) + &rows("  Evidence", [evidence.clone()]) + "\n");
        }
        let count = |outcome: &Outcome| {
            let count = self.claims.iter().filter(|(_, claim)| claim.outcome == *outcome).count();
            (count > 0).then(|| format!("{outcome}: {count}"))
        };
        text + &rows(
            "Beliefs",
            [format!(
                "on {}, {}",
                self.target,
                Vec::from_iter(Outcome::ALL.iter().filter_map(count)).join(", ")
            )],
        )
    }
}
