//! The result of an imported history, which says nothing of the cluster that it came from.

use highwater_history::{Guarantee, Outcome};

use super::facts::{JepsenFacts, Role};
use crate::findings::seconds;
use crate::verdict::{NOTHING_ACKNOWLEDGED, RESULT_FORMAT, decide};
use crate::{Counts, Finding, Imported, Kind, RunResult};

const NOT_CHECKED_IN_IMPORTS: [&str; 3] = [
    "above-high-watermark, replica-divergence, end-offset-regressed and the cause of a loss: the history holds \
     only what clients saw",
    "lost-read: the history does not say whether its last polls were complete",
    "reads of open, torn or aborted transactions, beyond G1a: the history does not say whether its polls were \
     read_committed",
];

pub fn conclude(facts: &JepsenFacts, imported: Imported, findings: Vec<Finding>) -> RunResult {
    let counts = count(facts, &findings);
    let mut inconclusive = Vec::new();
    let mut not_checked = NOT_CHECKED_IN_IMPORTS.map(str::to_owned).to_vec();
    if facts.cut_short {
        inconclusive.push("the file is cut short".to_owned());
    } else if let Some(index) = facts.unfinished.first() {
        inconclusive.push(format!("the history is cut short or lacks lines: op {index} never completes"));
    }
    if !facts.is_whole() {
        not_checked
            .push("unseen and lost-write: the polls that are missing may have returned any value".to_owned());
    }
    // A send with an unknown outcome whose value was polled tests as much as an acknowledged send.
    if !facts.ids().any(|op| facts[op].committed && facts.accesses(op, Role::Send).next().is_some()) {
        inconclusive.push(NOTHING_ACKNOWLEDGED.to_owned());
    }
    if !imported.ww_deps {
        not_checked.push("G0 and other cycles through write-write edges: ww-deps is off".to_owned());
    }
    if facts.resent > 0 {
        not_checked.push(format!(
            "which send wrote a value that was sent to its key more than once ({} repeats): the last one that did not \
                fail is assumed",
            facts.resent
        ));
    }
    RunResult {
        format: RESULT_FORMAT,
        verdict: decide(&findings, &inconclusive),
        // Jepsen requires every send that ended ok to survive, whatever its acks.
        guarantee: Guarantee::Acknowledged,
        target: "imported".to_owned(),
        counts,
        findings,
        not_checked,
        inconclusive,
        workload: "kafka".to_owned(),
        seconds: seconds(facts.last_time.unsigned_abs()),
        imported: Some(imported),
        ..RunResult::default()
    }
}

fn count(facts: &JepsenFacts, findings: &[Finding]) -> Counts {
    let mut counts = Counts::default();
    for op in facts.ids() {
        let sent = facts.accesses(op, Role::Send).map(|(_, values)| values.len() as u64).sum::<u64>();
        counts.sent += sent;
        counts.acknowledged += if facts[op].outcome == Outcome::Ok { sent } else { 0 };
    }
    let found =
        |kind| findings.iter().find(|finding| finding.kind == kind).map_or(0, |finding| finding.count);
    let versions = facts.keys.iter().flat_map(|versions| versions.iter());
    counts.consumed = versions.filter(|(_, version)| version.seen).count() as u64;
    counts.lost = found(Kind::Unseen);
    counts.lost_committed = found(Kind::LostWrite);
    counts
}
