//! `lost-write` and `unseen`: a value was written, and no poll that ended ok returned it.

use crate::Kind;
use crate::findings::Findings;
use crate::jepsen::facts::JepsenFacts;

const LOST: &str = "Committed values were never polled, although later values in the log were.";
const UNSEEN: &str =
    "Acknowledged values were never polled. They are lost, or else the final polls did not catch up.";

pub fn judge(facts: &JepsenFacts, findings: &mut Findings) {
    for (key, versions) in facts.each_key() {
        // A duplicated value counts as reached only at its first copy, and as lost only if polls got past its last.
        let seen = versions.iter().filter(|(_, version)| version.seen);
        let furthest = seen.filter_map(|(value, version)| Some((version.offset()?, value))).max();
        for (value, version) in versions.iter().filter(|(_, version)| !version.seen) {
            let Some(writer) = version.writer() else { continue };
            let sent = || format!("{} sent {}", facts.op_label(writer), facts.placed(key, value));
            if let Some((bound, later)) = furthest
                && facts[writer].committed
                && versions.offsets(value).next_back().is_some_and(|last| last <= bound)
            {
                let what =
                    || format!("{}, but polls skipped it and reached {}", sent(), facts.placed(key, later));
                findings.add_violation(Kind::LostWrite, LOST, || facts.example(key, value, &what()));
            }
            if version.acknowledged {
                findings.add_violation(Kind::Unseen, UNSEEN, || facts.example(key, value, &sent()));
            }
        }
    }
}
