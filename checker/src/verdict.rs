//! Turns findings into a verdict, and refuses to call a run that tested nothing a pass.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{Acks, Ending, Extra, FaultKind, Outcome};

use crate::activity::{ClientActivity, extras};
use crate::anomalies::Judgement;
use crate::facts::RunFacts;
use crate::facts::records::NEVER;
use crate::findings::seconds;
use crate::{Counts, Finding, Kind, RunResult, Verdict};

pub const RESULT_FORMAT: u32 = 1;
pub const NOTHING_ACKNOWLEDGED: &str = "nothing was acknowledged";

pub fn decide(findings: &[Finding], inconclusive_reasons: &[String]) -> Verdict {
    if findings.iter().any(|finding| !finding.permitted) {
        Verdict::Violation
    } else if inconclusive_reasons.is_empty() {
        Verdict::Pass
    } else {
        Verdict::Inconclusive
    }
}

impl RunResult {
    /// Adds a reason from outside the history why the run is inconclusive. A violation remains a violation.
    pub fn add_inconclusive_reason(&mut self, reason: &str) {
        self.inconclusive.push(reason.to_owned());
        self.verdict = decide(&self.findings, &self.inconclusive);
    }
}

pub fn conclude(
    facts: RunFacts,
    Judgement { findings, mut counts, app, reasons, may_hang }: Judgement,
    activity: &ClientActivity,
) -> RunResult {
    count_records(&facts, &mut counts);
    counts.truncations = facts.truncation_counter.count(&facts);
    counts.remote_reads = facts.cluster.tiers.remote_reads();
    counts.outages = facts.cluster.disturbances.outages;
    counts.extras.clone_from(&activity.extras.0);
    counts.extras.entry(Extra::Compaction).and_modify(|count| *count = counts.compacted);
    let mut faults = BTreeMap::new();
    for fault in facts.cluster.faults.iter().filter(|fault| fault.confirmed != NEVER) {
        *faults.entry(fault.kind).or_default() += 1;
        counts.discarded_bytes = counts.discarded_bytes.saturating_add(fault.discarded);
    }
    let mut not_checked = not_checked(&facts, &counts, &faults);
    // What ended the run or kept the clients from their work comes first, since it often explains the rest.
    let mut inconclusive = facts.status.fatal_errors.clone();
    if app.is_none() {
        inconclusive.extend(missing_activity(&facts, &counts, activity));
        // Kafka's design allows a transaction whose state is lost to hang, along with the clients that wait for it.
        if may_hang { &mut not_checked } else { &mut inconclusive }.extend(activity.stopped_working(&facts));
    }
    inconclusive.extend(inconclusive_reasons(&facts, &faults));
    inconclusive.extend(reasons);
    // A scenario is written for its extras, while a random run has plenty to test without one of them.
    let unmet = if facts.header.scenario.is_some() { &mut inconclusive } else { &mut not_checked };
    unmet.extend(extras::missing(&counts.extras));
    if inconclusive.is_empty() {
        inconclusive.extend(facts.cluster.tiers.untested());
    }
    if inconclusive.is_empty() {
        inconclusive.extend(findings.iter().filter_map(unproved_stall));
    }
    let verdict = decide(&findings, &inconclusive);
    if app.is_none() {
        not_checked.extend(unchecked_by_clients(&facts, &counts));
    }
    let RunFacts { header, cluster, status, states, .. } = facts;
    RunResult {
        format: RESULT_FORMAT,
        verdict,
        guarantee: header.guarantee,
        target: header.target.name,
        seed: header.seed,
        counts,
        faults,
        availability: None,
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
        interrupted: status.ending == Some(Ending::Interrupted),
        seconds: seconds(status.last_stamp),
        states: states.reached.into_iter().collect(),
        imported: None,
        client: status.library,
        app,
        changes: cluster.changes.into_vec(),
    }
}

fn unproved_stall(finding: &Finding) -> Option<String> {
    let is_stall = matches!(finding.kind, Kind::NoRecovery | Kind::HangingTransaction | Kind::StalledClient);
    let example =
        finding.examples.first().filter(|_| is_stall && finding.permitted && finding.cause.is_none())?;
    Some(format!("something may be stuck: {}", example.detail))
}

fn count_records(facts: &RunFacts, counts: &mut Counts) {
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
    for leadership in facts.logs.keys().map(|partition| facts.cluster.leadership(*partition)) {
        counts.leader_changes += leadership.leader_changes;
        counts.isr_shrinks += leadership.isr_shrinks;
    }
}

fn missing_faults<'a>(
    facts: &'a RunFacts,
    applied: &'a BTreeMap<FaultKind, u64>,
) -> impl Iterator<Item = &'a FaultKind> {
    facts.header.faults.iter().filter(|kind| !applied.contains_key(kind))
}

fn inconclusive_reasons(facts: &RunFacts, faults: &BTreeMap<FaultKind, u64>) -> Vec<String> {
    let mut reasons = facts.status.failed_steps.clone();
    if facts.status.ending.is_none() {
        reasons.push("the history stops before the end of the run".to_owned());
    }

    if facts.header.faults_required {
        reasons.extend(missing_faults(facts, faults).map(|kind| format!("no {kind} fault took effect")));
    } else if faults.is_empty() && !facts.header.faults.is_empty() {
        reasons.push("no fault took effect".to_owned());
    }
    if facts.header.scenario.is_some() {
        let unconfirmed = facts.cluster.faults.iter().filter(|fault| fault.confirmed == NEVER);
        reasons.extend(unconfirmed.map(|fault| {
            format!("the scenario's {} fault on nodes {:?} had no effect", fault.kind, fault.nodes)
        }));
    }
    let read = facts.logs.values().filter(|log| log.final_log().is_some()).count();
    let partitions = facts.final_partitions();
    if read < partitions {
        reasons.push(format!("the final read is incomplete: it covers {read} of {partitions} partitions"));
    }
    reasons
}

/// The work that the clients should have done and did not, as reasons for an inconclusive run.
fn missing_activity(facts: &RunFacts, counts: &Counts, activity: &ClientActivity) -> Vec<String> {
    let mut reasons = Vec::new();
    if counts.acknowledged == 0 {
        reasons.push(format!("{NOTHING_ACKNOWLEDGED}{}", activity.errors_of_producers()));
    }
    reasons.extend(activity.never_succeeded(facts, counts));
    let was_read_back = facts.workload_logs().all(|(_, log)| log.final_log().is_some());
    let transforms = !facts.transactions.outputs.is_empty();
    if transforms && was_read_back && counts.transformed == 0 && !every_output_was_lost(facts, counts) {
        reasons.push("no input has a committed output".to_owned());
    }
    reasons.extend(activity.stopped_writing(facts));
    reasons.extend(activity.stopped_reading(facts));
    let mut unwritten = BTreeSet::from_iter(facts.cluster.later_partitions.present());
    if !unwritten.is_empty() && reasons.is_empty() {
        facts
            .records
            .iter()
            .filter(|(_, it)| it.is_acknowledged())
            .for_each(|(_, it)| _ = unwritten.remove(&it.partition));
        reasons.extend(
            unwritten.first().map(|it| format!("no record was acknowledged on the new partition {it}")),
        );
    }
    reasons
}

/// Consumers were given outputs, and the final log has none. That loss is a finding of its own.
fn every_output_was_lost(facts: &RunFacts, counts: &Counts) -> bool {
    counts.transformed == 0
        && counts.lost_committed > 0
        && facts.transactions.outputs.iter().any(|(id, _)| facts.records[*id].consumed)
}

fn not_checked(facts: &RunFacts, counts: &Counts, faults: &BTreeMap<FaultKind, u64>) -> Vec<String> {
    let status = &facts.status;
    let mut gaps = status.not_checked.clone();
    if !facts.header.faults_required {
        gaps.extend(missing_faults(facts, faults).map(|kind| format!("{kind}: no such fault took effect")));
    }
    let topics = || facts.cluster.settings.subtopics.values();
    // An external cluster's retention settings are its owner's, and only the `retention` workload aims to test them.
    let tests_retention = !facts.header.target.external || facts.header.workload == "retention";
    let has_limits = topics().any(|topic| topic.retention_ms.or(topic.retention_bytes).is_some());
    if tests_retention && has_limits && counts.deleted == 0 {
        gaps.push("retention: no record was deleted".to_owned());
    }
    if topics().any(|topic| topic.compacted)
        && counts.compacted == 0
        && !counts.extras.contains_key(&Extra::Compaction)
    {
        gaps.push("compaction: no record was removed".to_owned());
    }
    if every_output_was_lost(facts, counts) {
        gaps.push("duplicate-output and missing-output: every output was lost".to_owned());
    }
    gaps
}

/// The checks that could not be made for lack of client activity.
fn unchecked_by_clients(facts: &RunFacts, counts: &Counts) -> Vec<String> {
    let (status, mut gaps) = (&facts.status, Vec::new());
    if counts.consumed > 0 && status.library.is_some() && !status.knows_who_served {
        let why = "this client does not report which broker served a record";
        gaps.push(format!("whether a broker contradicts its own high watermark: {why}"));
    }
    if counts.consumed == 0 {
        gaps.push("above-high-watermark and lost-read: no consumer was given a record".to_owned());
    } else if !status.was_probed {
        gaps.push("above-high-watermark: no probe was answered".to_owned());
    }
    if counts.acknowledged > 0 {
        let unheard = counts.by_acks.iter().filter(|(acks, of)| **acks != Acks::None && of.acknowledged == 0);
        gaps.extend(unheard.map(|(acks, _)| format!("acks={acks}: nothing was acknowledged under it")));
        let acknowledged = facts.records.iter().filter(|(_, record)| record.is_acknowledged());
        let mut written = BTreeSet::new();
        written.extend(acknowledged.map(|(_, record)| record.partition));
        written.retain(|partition| !facts.cluster.later_partitions.is_deleted(*partition));
        let partitions = facts.final_partitions();
        if written.len() < partitions {
            gaps.push(format!(
                "{} of {partitions} partitions: nothing was acknowledged there",
                partitions - written.len()
            ));
        }
    }
    gaps
}
