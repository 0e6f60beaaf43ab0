//! One file for each family of Jepsen's anomalies.

mod cycles;
mod losses;
mod offsets;
mod order;
mod reads;

use super::Rules;
use super::facts::Facts;
use crate::Finding;
use crate::findings::Findings;

/// The search for cycles costs as much as all the rest, so it gets a thread of its own.
pub fn judge(facts: &Facts, rules: &Rules) -> Vec<Finding> {
    let (mut findings, mut cycles) = (Findings::default(), Findings::default());
    std::thread::scope(|scope| {
        scope.spawn(|| cycles::judge(facts, rules, &mut cycles));
        judge_records(facts, rules, &mut findings);
    });
    findings.merge(cycles);
    findings.into_vec()
}

fn judge_records(facts: &Facts, rules: &Rules, findings: &mut Findings) {
    offsets::judge(facts, findings);
    reads::judge(facts, findings);
    // A consumer may start anywhere, so only the final polls show that a value was never going to be seen.
    if facts.is_whole() {
        losses::judge(facts, findings);
    }
    order::judge(facts, rules, findings);
}
