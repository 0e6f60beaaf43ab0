//! One file for each family of Jepsen's anomalies.

mod cycles;
mod losses;
mod offsets;
mod order;
mod reads;

use super::facts::JepsenFacts;
use crate::findings::Findings;
use crate::{Finding, Imported};

/// The search for cycles costs as much as all other checks together, so it gets its own thread.
pub fn judge(facts: &JepsenFacts, imported: &Imported) -> Vec<Finding> {
    let (mut findings, mut cycles) = (Findings::default(), Findings::default());
    std::thread::scope(|scope| {
        scope.spawn(|| cycles::judge(facts, imported.ww_deps, &mut cycles));
        judge_records(facts, imported, &mut findings);
    });
    findings.merge(cycles);
    findings.into_vec()
}

fn judge_records(facts: &JepsenFacts, imported: &Imported, findings: &mut Findings) {
    offsets::judge(facts, findings);
    reads::judge(facts, findings);
    // A consumer may start anywhere, so only the final polls can show that a value is lost.
    if facts.is_whole() {
        losses::judge(facts, findings);
    }
    order::judge(facts, &imported.sub_via, findings);
}
