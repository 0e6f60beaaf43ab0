//! The sentences about a run that the terminal and the page share. All of it is plain text.

use std::collections::BTreeMap;

use highwater_checker::{
    AppResult, Blame, Cause, Change, Counts, Example, Finding, Imported, Kind, RunResult, Verdict,
};
use highwater_history::{Extra, FaultKind, Guarantee};

use crate::text::{commas, counted, nonzero, number};

const MAX_IDS: usize = 5;
/// By its design, or by one of its known defects.
const ALLOWED: &str = "as is known to happen in Kafka under these faults and settings";

fn violations(result: &RunResult) -> String {
    let mut kinds: Vec<_> = result.violations().map(|finding| finding.kind.name()).collect();
    kinds.dedup();
    format!("Found {}", kinds.join(", "))
}

/// None if the cluster, and not a service, decides the verdict.
fn service_headline(result: &RunResult) -> Option<String> {
    let app = result.app.as_ref().filter(|_| result.counts.lost_committed == 0)?;
    let mut violations = result.violations();
    let [missing, repeated] = [&app.missing, &app.duplicated].map(|ids| counted(ids.len() as u64, "id"));
    let outcome = match violations.find(|it| matches!(it.kind, Kind::MissingOutput | Kind::DuplicateOutput)) {
        Some(_) if app.missing.is_empty() => format!("{repeated} came out of the service more than once"),
        Some(_) => format!("{missing} never came out of the service"),
        None if result.verdict == Verdict::Violation => return None,
        None if app.missing.is_empty() => "Every id came out of the service".to_owned(),
        None => format!("{missing} lost, {ALLOWED}"),
    };
    Some(format!("{outcome} (expected: {}).", app.expect))
}

/// The sentence beside the verdict.
pub fn headline(result: &RunResult) -> String {
    let lost = result.counts.lost_committed;
    let finding = match result.verdict {
        Verdict::Inconclusive => return "This run is neither a pass nor a violation.".to_owned(),
        Verdict::Pass if result.imported.is_some() => {
            return "Every acknowledged record was seen, and none of Jepsen's rules was broken.".to_owned();
        }
        Verdict::Violation if result.imported.is_some() => return format!("{}.", violations(result)),
        Verdict::Pass if lost > 0 => {
            format!("{} lost, {ALLOWED}", counted(lost, "committed record"))
        }
        Verdict::Pass | Verdict::Violation if let Some(words) = service_headline(result) => return words,
        Verdict::Pass
            if result.counts.transactions_committed > 0
                && result.findings.iter().any(|it| it.kind == Kind::LostWrite) =>
        {
            format!("Acknowledged records were lost, {ALLOWED}")
        }
        Verdict::Pass if result.not_checked.iter().any(|gap| gap.starts_with("above-high-watermark")) => {
            "Every committed record survived".to_owned()
        }
        Verdict::Pass => {
            "Every committed record survived, and no read was above the high watermark".to_owned()
        }
        Verdict::Violation if lost > 0 && result.guarantee != Guarantee::Kafka => {
            format!("{} lost", counted(lost, "committed record"))
        }
        Verdict::Violation => violations(result),
    };
    let simulated = if result.simulated { ", simulated" } else { "" };
    let saw_no_fault =
        result.faults.is_empty() && result.counts.leader_changes + result.counts.lossy_elections == 0;
    let caveat = if saw_no_fault { "No fault or leader change was seen. " } else { "" };
    format!("{caveat}{finding} (guarantee: {}{simulated}).", result.guarantee)
}

/// The heading above the reasons why a result is inconclusive, or would be if it had not found a violation.
pub fn inconclusive_heading(verdict: Verdict) -> &'static str {
    if verdict == Verdict::Inconclusive { "Inconclusive because" } else { "Other problems" }
}

/// Such as `3 lost-write (unflushed-leader)`.
pub fn finding(count: u64, kind: Kind, cause: Option<Cause>) -> String {
    let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
    format!("{} {kind}{cause}", number(count))
}

pub fn at_fault(blame: Blame) -> &'static str {
    match blame {
        Blame::Broker => "At fault: the broker.",
        Blame::Client => "At fault: the client library.",
        Blame::Service => "At fault: the service.",
        Blame::Settings => "At fault: the settings.",
        Blame::Unknown => "At fault: unknown.",
    }
}

/// The other anomalies that are counted under a finding, if any are.
pub fn consequences(finding: &Finding) -> Option<String> {
    let counts = nonzero(finding.echoes.iter().map(|(kind, count)| (*count, kind.name())))?;
    Some(format!("Consequences: {counts}."))
}

/// What was changed in the cluster during the run, in order, with at most this many of each kind.
pub fn changes(result: &RunResult, most: usize) -> Vec<String> {
    let mut seen = BTreeMap::new();
    let is_among_first = |change: &&Change| {
        let count = seen.entry(change.kind).or_insert(0);
        *count += 1;
        *count <= most
    };
    let shown = result.changes.iter().filter(is_among_first);
    let mut lines =
        Vec::from_iter(shown.map(|change| format!("at {:.1} s, {}", change.seconds, change.detail)));
    let rest = result.changes.len() - lines.len();
    lines.extend((rest > 0).then(|| format!("and {} more, listed in result.json", number(rest as u64))));
    lines
}

/// As much of `record 7, partition 0, offset 5` as is known.
pub fn place(example: &Example) -> String {
    let parts = [
        example.value.map(|value| format!("record {value}")),
        example.partition.map(|partition| format!("partition {partition}")),
        example.offset.map(|offset| format!("offset {offset}")),
    ];
    commas(parts.into_iter().flatten())
}

/// Such as `sim (as Kafka 4.1)`. The version is left out if the target's name ends with it.
pub fn target(result: &RunResult) -> String {
    match result.version.as_ref().filter(|version| !result.target.ends_with(*version)) {
        Some(version) => format!("{} (as Kafka {version})", result.target),
        None => result.target.clone(),
    }
}

pub fn topic(RunResult { topic, .. }: &RunResult) -> String {
    let flush = topic.flush_messages.map(|count| format!(", flush.messages={count}")).unwrap_or_default();
    let unclean = if topic.unclean_election { ", unclean.leader.election.enable=true" } else { "" };
    let (partitions, copies) = (counted(topic.partitions.into(), "partition"), topic.replication_factor);
    let too_high = if topic.min_insync_replicas > copies { " (above the replication factor)" } else { "" };
    format!(
        "{partitions}, replication factor {copies}, min.insync.replicas={}{too_high}{flush}{unclean}",
        topic.min_insync_replicas
    )
}

/// The size of a Jepsen history, and the options under which it was checked.
pub fn imported(imported: &Imported, seconds: f64) -> [String; 2] {
    let (operations, keys) = (counted(imported.operations, "operation"), counted(imported.keys, "key"));
    let sub_via = if imported.sub_via.is_empty() { "none".to_owned() } else { commas(&imported.sub_via) };
    [
        format!("a Jepsen history of {operations} on {keys}, {seconds:.1} s"),
        format!("sub-via {sub_via}, ww-deps {}", if imported.ww_deps { "on" } else { "off" }),
    ]
}

/// A cluster that does not report its version reports no features either.
pub fn elr(result: &RunResult) -> &'static str {
    match result.elr {
        true => "ELR on",
        false if result.version.is_none() && result.target.starts_with("external:") => "ELR not reported",
        false => "ELR off",
    }
}

/// Each as `2 power-loss (emulated)`.
pub fn faults(result: &RunResult) -> impl Iterator<Item = String> {
    result.faults.iter().map(|(kind, count)| {
        let emulated = if result.emulated.contains(kind) { " (emulated)" } else { "" };
        format!("{} {kind}{emulated}", number(*count))
    })
}

/// What the faults did to the cluster.
pub fn effects(RunResult { counts, faults, .. }: &RunResult) -> String {
    let effects = [
        Some(counted(counts.leader_changes, "leader change")),
        Some(counted(counts.isr_shrinks, "ISR shrink")),
        (counts.outages > 0).then(|| counted(counts.outages, "broker outage")),
        (counts.truncations > 0).then(|| counted(counts.truncations, "truncation")),
        faults.contains_key(&FaultKind::PowerLoss).then(|| discarded(counts.discarded_bytes)),
    ];
    commas(effects.into_iter().flatten())
}

pub fn totals(counts: &Counts) -> String {
    format!(
        "{} sent, {} acknowledged, {}",
        number(counts.sent),
        number(counts.acknowledged),
        consumed(counts)
    )
}

pub fn consumed(counts: &Counts) -> String {
    let under_replicated = match counts.read_under_replicated {
        0 => String::new(),
        count => format!(", {} of them while fewer than min.insync.replicas had a copy", number(count)),
    };
    format!("{} consumed{under_replicated}", number(counts.consumed))
}

pub fn discarded(bytes: u64) -> String {
    format!("{} discarded", counted(bytes, "unflushed byte"))
}

/// The counts of transactions, groups, retention and extras. None if the workload had none of those.
pub fn workload_counts(counts: &Counts) -> Option<String> {
    let parts = [
        (counts.transactions_committed, counted(counts.transactions_committed, "transaction") + " committed"),
        (counts.transactions_aborted, number(counts.transactions_aborted) + " aborted"),
        (counts.transformed, counted(counts.transformed, "input") + " transformed"),
        (counts.assignments, counted(counts.assignments, "group assignment")),
        (counts.offset_commits, counted(counts.offset_commits, "offset commit")),
        (counts.accepted, number(counts.accepted) + " accepted by the share group"),
        (counts.released, number(counts.released) + " released"),
        (counts.deleted, number(counts.deleted) + " deleted"),
        (counts.compacted, number(counts.compacted) + " compacted away"),
        (counts.remote_reads, counted(counts.remote_reads, "read") + " from the remote tier"),
    ];
    let extras =
        counts.extras.iter().filter_map(|(extra, count)| Some((*count, extra_count(*extra, *count)?)));
    let present = parts.into_iter().chain(extras).filter(|(count, _)| *count > 0);
    Some(commas(present.map(|(_, words)| words))).filter(|list| !list.is_empty())
}

/// None for compaction, which has a count of its own.
fn extra_count(extra: Extra, count: u64) -> Option<String> {
    Some(match extra {
        Extra::OldTimestamps => counted(count, "write") + " with old timestamps",
        Extra::FutureTimestamps => counted(count, "write") + " with future timestamps",
        Extra::LargeBatches => counted(count, "write") + " at the size limit",
        Extra::Seeks => counted(count, "seek"),
        Extra::GivingUp => counted(count, "record") + " given up",
        Extra::OverdueTransactions => counted(count, "overdue transaction"),
        Extra::LargeMetadata => counted(count, "commit") + " with large metadata",
        Extra::StaticMembers => counted(count, "static member"),
        Extra::EachLeader => counted(count, "replica") + " read as the leader",
        _ => return None,
    })
}

/// What became of a service's ids.
pub fn app_counts(app: &AppResult) -> String {
    let route = match (&app.input, &app.output) {
        (Some(input), Some(output)) => format!("from {input} to {output}"),
        (Some(input), None) => format!("from {input} to its ledger file"),
        (None, output) => format!("from its ledger file to {}", output.as_deref().unwrap_or_default()),
    };
    let listed = |ids: &[String], word: &str| match ids.split_at_checked(MAX_IDS) {
        _ if ids.is_empty() => format!("none {word}"),
        Some((first, [_, ..])) => format!("{} {word} ({}, …)", number(ids.len() as u64), first.join(", ")),
        _ => format!("{} {word} ({})", ids.len(), ids.join(", ")),
    };
    let behind =
        if app.behind > 0 { format!(", {} not yet processed", number(app.behind)) } else { String::new() };
    format!(
        "{} {route}, over {} of the service: {}, {}{behind}",
        counted(app.owed, "id"),
        counted(app.starts, "start"),
        listed(&app.missing, "missing"),
        listed(&app.duplicated, "repeated")
    )
}
