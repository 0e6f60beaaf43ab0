//! What the terminal and the page both say of a run. All of it is plain text.

use std::collections::BTreeMap;

use highwater_checker::{
    AppResult, Blame, Cause, Change, Counts, Example, Finding, Kind, RunResult, Verdict,
};
use highwater_history::Guarantee;

use crate::text::{counted, number};

const MAX_IDS: usize = 5;

fn violations(result: &RunResult) -> String {
    let violations = result.findings.iter().filter(|finding| !finding.permitted);
    let mut kinds: Vec<_> = violations.map(|finding| finding.kind.name()).collect();
    kinds.dedup();
    format!("Found {}", kinds.join(", "))
}

/// None if the cluster, and not a service, decides the verdict.
fn of_service(result: &RunResult) -> Option<String> {
    let app = result.app.as_ref().filter(|_| result.counts.lost_committed == 0)?;
    let mut violations = result.findings.iter().filter(|finding| !finding.permitted);
    let outcome = match violations.find(|it| matches!(it.kind, Kind::MissingOutput | Kind::DuplicateOutput)) {
        Some(_) if app.missing.is_empty() => {
            format!("{} came more than once", counted(app.duplicated.len() as u64, "id"))
        }
        Some(_) => format!("{} never came", counted(app.missing.len() as u64, "id")),
        None if result.verdict == Verdict::Violation => return None,
        None if app.missing.is_empty() => "Every id came".to_owned(),
        None => format!("{} lost, as Kafka's design allows here", counted(app.missing.len() as u64, "id")),
    };
    Some(format!("{outcome} (expected: {}).", app.expect))
}

/// The sentence beside the verdict.
pub fn headline(result: &RunResult) -> String {
    let lost = result.counts.lost_committed;
    let finding = match result.verdict {
        Verdict::Inconclusive => return "This run proves nothing either way.".to_owned(),
        Verdict::Pass if result.imported.is_some() => {
            return "Every acknowledged record was seen, and Jepsen's rules forbid nothing here.".to_owned();
        }
        Verdict::Violation if result.imported.is_some() => return format!("{}.", violations(result)),
        Verdict::Pass if lost > 0 => {
            format!("{} lost, as Kafka's design allows here", counted(lost, "committed record"))
        }
        Verdict::Pass | Verdict::Violation if let Some(words) = of_service(result) => return words,
        Verdict::Pass
            if result.counts.transactions_committed > 0
                && result.findings.iter().any(|it| it.kind == Kind::LostWrite) =>
        {
            "Acknowledged records are gone, as Kafka's design allows here".to_owned()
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
    let was_calm =
        result.faults.is_empty() && result.counts.leader_changes + result.counts.lossy_elections == 0;
    let calm = if was_calm { "No fault or leader change was seen. " } else { "" };
    format!("{calm}{finding} (guarantee: {}{simulated}).", result.guarantee)
}

/// Such as `3 lost-write (unflushed-leader)`.
pub fn finding(count: u64, kind: Kind, cause: Option<Cause>) -> String {
    let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
    format!("{} {kind}{cause}", number(count))
}

pub fn blame(blame: Blame) -> &'static str {
    match blame {
        Blame::Broker => "the broker",
        Blame::Client => "the client library",
        Blame::Service => "the service",
        Blame::Settings => "the settings",
        Blame::Unknown => "unknown",
    }
}

/// The other anomalies that are counted under a finding, if any are.
pub fn consequences(finding: &Finding) -> Option<String> {
    let each = finding.echoes.iter().map(|(kind, count)| format!("{} {kind}", number(*count)));
    Some(format!("It also explains {}.", each.reduce(|all, one| all + ", " + &one)?))
}

/// What was changed in the cluster during the run, in order, with at most this many of each kind.
pub fn changes(result: &RunResult, most: usize) -> Vec<String> {
    let mut told = BTreeMap::new();
    let is_among_first = |change: &&Change| {
        let count = told.entry(change.kind).or_insert(0);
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
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The release that the target is or behaves as, unless its name already says so.
pub fn unnamed_version(result: &RunResult) -> Option<&str> {
    result.version.as_deref().filter(|version| !result.target.ends_with(version))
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

/// What only some workloads do, if this one did any of it.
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
    ];
    parts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(_, words)| words)
        .reduce(|all, words| all + ", " + &words)
}

/// What became of a service's ids.
pub fn app_counts(app: &AppResult) -> String {
    let route = match (&app.input, &app.output) {
        (Some(input), Some(output)) => format!("from {input} to {output}"),
        (Some(input), None) => format!("from {input} to its ledger"),
        (None, output) => format!("from its ledger to {}", output.as_deref().unwrap_or_default()),
    };
    let listed = |ids: &[String], word: &str| match ids.split_at_checked(MAX_IDS) {
        _ if ids.is_empty() => format!("none {word}"),
        Some((first, [_, ..])) => format!("{} {word} ({}, …)", number(ids.len() as u64), first.join(", ")),
        _ => format!("{} {word} ({})", ids.len(), ids.join(", ")),
    };
    let behind =
        if app.behind > 0 { format!(", {} still to come", number(app.behind)) } else { String::new() };
    format!(
        "{} {route}, in {}: {}, {}{behind}",
        counted(app.owed, "id"),
        counted(app.starts, "start"),
        listed(&app.missing, "missing"),
        listed(&app.duplicated, "repeated")
    )
}
