//! `G1a`, `precommitted-read` and `phantom-read`: a poll returned a value that nobody had committed.

use foldhash::HashSet;
use highwater_history::Outcome;

use crate::Kind;
use crate::findings::Findings;
use crate::jepsen::facts::{JepsenFacts, Role};

pub fn judge(facts: &JepsenFacts, findings: &mut Findings) {
    let failed: Vec<bool> = facts.operations.iter().map(|op| op.outcome == Outcome::Failed).collect();
    let mut phantoms = HashSet::default();
    for op in facts.ids() {
        let mut read_its_own = false;
        for (access, values) in facts.accesses(op, Role::Poll) {
            let versions = facts.versions(access.key);
            for &value in values {
                let (kind, explanation) = match versions[value].writer() {
                    None if phantoms.insert((access.key, value)) => {
                        (Kind::PhantomRead, "Polls returned values that no operation sent to that key.")
                    }
                    Some(writer) if writer == op && !std::mem::replace(&mut read_its_own, true) => (
                        Kind::PrecommittedRead,
                        "Transactions polled their own sends, which were not yet committed.",
                    ),
                    // A reader that did not end ok may have been rolled back along with what it read.
                    Some(writer) if failed[writer as usize] && facts[op].outcome == Outcome::Ok => {
                        (Kind::AbortedRead, "Polls returned values whose send had definitely failed.")
                    }
                    _ => continue,
                };
                let example = || {
                    let sender = match versions[value].writer() {
                        None => "nobody".to_owned(),
                        Some(writer) if writer == op => "it".to_owned(),
                        Some(writer) => facts.op_label(writer),
                    };
                    let (reader, placed) = (facts.op_label(op), facts.placed(access.key, value));
                    facts.example(
                        access.key,
                        value,
                        &format!("{reader} polled {placed}, which {sender} sent"),
                    )
                };
                findings.add_violation(kind, explanation, example);
            }
        }
    }
}
