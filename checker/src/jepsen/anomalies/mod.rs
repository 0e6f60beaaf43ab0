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

pub fn judge(facts: &Facts, rules: &Rules) -> Vec<Finding> {
    let mut findings = Findings::default();
    offsets::judge(facts, &mut findings);
    reads::judge(facts, &mut findings);
    // A consumer may start anywhere, so only the final polls show that a value was never going to be seen.
    if facts.is_whole() {
        losses::judge(facts, &mut findings);
    }
    order::judge(facts, rules, &mut findings);
    cycles::judge(facts, rules, &mut findings);
    findings.into_vec()
}
