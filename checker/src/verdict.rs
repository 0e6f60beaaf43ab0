//! Turns findings into a verdict, and refuses to call a run that tested nothing a pass.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Acks, Ending, FaultKind, Outcome};

use crate::anomalies::Tally;
use crate::facts::Facts;
use crate::facts::records::NEVER;
use crate::findings::seconds;
use crate::promises::Promises;
use crate::{Counts, Finding, Kind, RunResult, Verdict};

pub const RESULT_FORMAT: u32 = 1;
pub const NOTHING_ACKNOWLEDGED: &str = "nothing was acknowledged";

pub fn decide(findings: &[Finding], reasons_to_doubt: &[String]) -> Verdict {
    if findings.iter().any(|finding| !finding.permitted) {
        Verdict::Violation
    } else if reasons_to_doubt.is_empty() {
        Verdict::Pass
    } else {
        Verdict::Inconclusive
    }
}

impl RunResult {
    /// Adds a reason, from outside the history, why it proves nothing. A violation stands.
    pub fn doubt(&mut self, reason: &str) {
        self.inconclusive.push(reason.to_owned());
        self.verdict = decide(&self.findings, &self.inconclusive);
    }
}

pub fn conclude(
    facts: Facts,
    Tally { findings, mut counts, app, doubts, may_hang }: Tally,
    promises: &Promises,
) -> RunResult {
    count_records(&facts, &mut counts);
    counts.truncations = facts.truncations.count(&facts);
    counts.outages = facts.cluster.disturbances.outages;
    let mut faults = BTreeMap::new();
    for fault in facts.cluster.faults.iter().filter(|fault| fault.confirmed != NEVER) {
        *faults.entry(fault.kind).or_default() += 1;
        counts.discarded_bytes = counts.discarded_bytes.saturating_add(fault.discarded);
    }
    let mut not_checked = not_checked(&facts, &counts, &faults);
    // What ended the run or kept the clients from their work comes first, since it often explains the rest.
    let mut inconclusive = facts.course.breakdowns.clone();
    if app.is_none() {
        inconclusive.extend(idle_promises(&facts, &counts, promises));
        // Kafka's design lets a transaction hang once its state is lost, and all that waits for it.
        if may_hang { &mut not_checked } else { &mut inconclusive }.extend(promises.stopped_working(&facts));
    }
    inconclusive.extend(reasons_to_doubt(&facts, &faults));
    inconclusive.extend(doubts);
    let is_timeout =
        |finding: &Finding| finding.kind == Kind::NoRecovery && finding.permitted && finding.cause.is_none();
    if inconclusive.is_empty() && findings.iter().any(is_timeout) {
        inconclusive.push("a committed transaction did not get all its markers in time".to_owned());
    }
    let verdict = decide(&findings, &inconclusive);
    if app.is_none() {
        not_checked.extend(idle_clients(&facts, &counts));
    }
    let Facts { header, cluster, course, states, .. } = facts;
    RunResult {
        format: RESULT_FORMAT,
        verdict,
        guarantee: header.guarantee,
        target: header.target.name,
        seed: header.seed,
        counts,
        faults,
        findings,
        not_checked,
        inconclusive,
        scenario: header.scenario,
        workload: header.workload,
        version: header.target.version,
        brokers: header.target.brokers.len(),
        elr: header.target.elr,
        topic: header.topic,
        simulated: header.target.simulated,
        sandboxed: header.target.sandboxed,
        emulated: header.target.emulated,
        shortened_timeouts: header.target.shortened_timeouts,
        interrupted: course.ending == Some(Ending::Interrupted),
        seconds: seconds(course.last_stamp),
        states: states.reached.into_iter().collect(),
        imported: None,
        client: course.library,
        app,
        changes: cluster.changes.into_vec(),
    }
}

fn count_records(facts: &Facts, counts: &mut Counts) {
    for (_, record) in facts.records.iter() {
        counts.consumed += u64::from(record.consumed);
        let Some(acks) = record.acks() else { continue };
        let by_acks = counts.by_acks.entry(acks).or_default();
        counts.sent += 1;
        by_acks.sent += 1;
        if record.is_acknowledged() {
            counts.acknowledged += 1;
            by_acks.acknowledged += 1;
        } else if record.outcome == Outcome::Failed {
            by_acks.failed += 1;
        } else {
            by_acks.unknown += 1;
        }
    }
    for known in facts.partitions.keys().map(|partition| facts.cluster.log(*partition)) {
        counts.leader_changes += known.leadership.leader_changes;
        counts.isr_shrinks += known.leadership.isr_shrinks;
    }
}

fn idle_faults<'a>(
    facts: &'a Facts,
    applied: &'a BTreeMap<FaultKind, u64>,
) -> impl Iterator<Item = &'a FaultKind> {
    facts.header.faults.iter().filter(|kind| !applied.contains_key(kind))
}

fn reasons_to_doubt(facts: &Facts, faults: &BTreeMap<FaultKind, u64>) -> Vec<String> {
    let mut reasons = facts.course.setbacks.clone();
    if facts.course.ending.is_none() {
        reasons.push("the history stops before the end of the run".to_owned());
    }

    if facts.header.faults_required {
        reasons.extend(idle_faults(facts, faults).map(|kind| format!("no {kind} fault took effect")));
    } else if faults.is_empty() && !facts.header.faults.is_empty() {
        reasons.push("no fault took effect".to_owned());
    }
    if facts.header.scenario.is_some() {
        let unconfirmed = facts.cluster.faults.iter().filter(|fault| fault.confirmed == NEVER);
        reasons.extend(
            unconfirmed
                .map(|fault| format!("the scenario's {} on {:?} had no effect", fault.kind, fault.nodes)),
        );
    }
    let read = facts.partitions.values().filter(|known| known.log.final_log().is_some()).count();
    let partitions = facts.header.topic.partitions;
    if read < partitions as usize {
        reasons.push(format!("the final read is incomplete: it covers {read} of {partitions} partitions"));
    }
    reasons
}

/// What the clients set out to test, and never got to.
fn idle_promises(facts: &Facts, counts: &Counts, promises: &Promises) -> Vec<String> {
    let mut reasons = Vec::new();
    if counts.acknowledged == 0 {
        reasons.push(format!("{NOTHING_ACKNOWLEDGED}{}", promises.errors_of_producers()));
    }
    reasons.extend(promises.never_kept(facts, counts));
    let was_read_back = facts.partitions.values().all(|known| known.log.final_log().is_some());
    let transforms = !facts.transactions.outputs.is_empty();
    if transforms && was_read_back && counts.transformed == 0 && !every_output_was_lost(facts, counts) {
        reasons.push("no input got its output".to_owned());
    }
    reasons.extend(promises.stopped_writing(facts));
    reasons.extend(promises.lost_readers(facts));
    reasons
}

/// Consumers were given outputs, and the final log has none. That loss is a finding of its own.
fn every_output_was_lost(facts: &Facts, counts: &Counts) -> bool {
    counts.transformed == 0
        && counts.lost_committed > 0
        && facts.transactions.outputs.iter().any(|(id, _)| facts.records[*id].consumed)
}

fn not_checked(facts: &Facts, counts: &Counts, faults: &BTreeMap<FaultKind, u64>) -> Vec<String> {
    let course = &facts.course;
    let mut gaps = course.not_checked.clone();
    if !facts.header.faults_required {
        gaps.extend(idle_faults(facts, faults).map(|kind| format!("{kind}: no such fault took effect")));
    }
    let topics = || facts.cluster.settings.subtopics.values();
    // An external cluster's retention is its owner's, and only that workload sets out to test it.
    let tests_retention = !facts.header.target.external || facts.header.workload == "retention";
    let has_limits = topics().any(|topic| topic.retention_ms.or(topic.retention_bytes).is_some());
    if tests_retention && has_limits && counts.deleted == 0 {
        gaps.push("retention: no record was deleted".to_owned());
    }
    if topics().any(|topic| topic.compacted) && counts.compacted == 0 {
        gaps.push("compaction: no record was removed".to_owned());
    }
    if every_output_was_lost(facts, counts) {
        gaps.push("duplicate-output and missing-output: every output was lost".to_owned());
    }
    gaps
}

/// What the run's own clients left unchecked.
fn idle_clients(facts: &Facts, counts: &Counts) -> Vec<String> {
    let (course, mut gaps) = (&facts.course, Vec::new());
    if counts.consumed > 0 && course.library.is_some() && !course.knows_who_served {
        gaps.push("whether a broker contradicts its own high watermark: this client does not tell who served a record".to_owned());
    }
    if counts.consumed == 0 {
        gaps.push("above-high-watermark and lost-read: no consumer was given a record".to_owned());
    } else if !course.was_probed {
        gaps.push("above-high-watermark: no probe was answered".to_owned());
    }
    if counts.acknowledged > 0 {
        let unheard = counts.by_acks.iter().filter(|(acks, of)| **acks != Acks::None && of.acknowledged == 0);
        gaps.extend(unheard.map(|(acks, _)| format!("acks={acks}: nothing was acknowledged under it")));
        let acknowledged = facts.records.iter().filter(|(_, record)| record.is_acknowledged());
        let mut written = BTreeSet::new();
        written.extend(acknowledged.map(|(_, record)| record.partition));
        let partitions = facts.header.topic.partitions as usize;
        if written.len() < partitions {
            gaps.push(format!(
                "{} of {partitions} partitions: nothing was acknowledged there",
                partitions - written.len()
            ));
        }
    }
    gaps
}
