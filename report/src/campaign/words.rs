//! The sentences that every view of a campaign shares.

use highwater_checker::{Kind, Verdict};

use super::{
    CampaignResult, ConfigurationEntry, FindingGroup, FindingStatus, Group, KeptRun, Outcome, RunEntry, State,
};
use crate::availability;
use crate::text::{counted, nonzero, number};

/// A reader needs no more, and a job summary has a size limit. `result.json` has them all.
const MAX_CARDS: usize = 40;
const MAX_EXPLANATION_CHARS: usize = 1_500;

pub fn headline(result: &CampaignResult) -> String {
    let outcomes = &result.outcomes;
    let runs = counted(outcomes.finished, "run");
    match result.verdict {
        Verdict::Violation => {
            let failures = result.findings.iter().filter(|finding| finding.standing == FindingStatus::Failed);
            let mut what: Vec<_> = failures.map(|finding| finding.kind.name()).collect();
            what.dedup();
            what.extend(result.missed.first().map(|_| "an expected violation was not found"));
            format!("{} of {runs} failed: {}.", number(outcomes.failed), what.join(", "))
        }
        Verdict::Inconclusive => {
            let reason = result.inconclusive.first().map_or("", String::as_str);
            format!("The campaign cannot pass: {reason}.{}", untested(result).unwrap_or_default())
        }
        Verdict::Pass => {
            let never_seen =
                Vec::from_iter(coverage(result).into_iter().filter(|it| it.total == 0).map(|it| it.noun));
            let caveat = match never_seen.split_last() {
                None => String::new(),
                Some((only, [])) => format!(", but there was no {only}"),
                Some((last, others)) => format!(", but there was no {} or {last}", others.join(", ")),
            };
            let of_shard = unmerged_shard(result).map(|shard| format!(" of {shard}")).unwrap_or_default();
            if outcomes.passed == outcomes.finished {
                format!("{runs}{of_shard} passed{caveat}.")
            } else {
                format!("No failure in {runs}{of_shard} ({outcomes}){caveat}.")
            }
        }
    }
}

fn untested(result: &CampaignResult) -> Option<String> {
    let (untested, all) =
        (result.configurations.iter().filter(|entry| entry.untested).count(), result.configurations.len());
    (untested > 0 && all > 1).then(|| format!(" {untested} of {all} configurations had no conclusive run."))
}

pub fn expects(entry: &ConfigurationEntry) -> String {
    entry.expect.map_or("no violation".to_owned(), |verdict| verdict.to_string())
}

fn unmerged_shard(result: &CampaignResult) -> Option<String> {
    let shard = result.shards.first().filter(|_| !result.merged && result.shard_count > 1)?;
    Some(format!("shard {}/{}", shard.shard, result.shard_count))
}

/// What was tried and how far it got, as labels and texts.
pub fn facts(result: &CampaignResult) -> Vec<(&'static str, String)> {
    let tried = match &result.configurations[..] {
        [only] => only.name.clone(),
        all => format!("{} on {}", counted(all.len() as u64, "configuration"), result.target),
    };
    let outcomes = &result.outcomes;
    let planned = outcomes.planned.map(|planned| format!(" of {}", number(planned))).unwrap_or_default();
    let seeds = match &result.runs[..] {
        [] => format!("from {}", result.seed),
        [only] => only.seed.to_string(),
        [first, .., last] if last.seed - first.seed < result.runs.len() as u64 => {
            format!("{} to {}", first.seed, last.seed)
        }
        [first, .., last] => format!("some of {} to {}", first.seed, last.seed),
    };
    let ending = match result.state {
        State::Finished => "took",
        State::TimeLimit => "reached its time limit after",
        State::FailFast => "stopped at the first failure after",
        State::Cancelled => "was cancelled after",
        State::Halted => "stopped on an error after",
        State::Running => "had not ended after",
    };
    let mut facts = vec![
        ("Tried", format!("{tried}; guarantee: {}", result.guarantee)),
        ("Runs", format!("{}{planned} finished: {outcomes}", number(outcomes.finished))),
        ("Seeds", seeds),
        ("Time", format!("started at {} and {ending} {}", result.started, duration(result.seconds))),
    ];
    facts.extend(within_promises(result).map(|share| ("Promised", share)));
    facts.extend(result.availability.as_ref().map(|it| ("Outages", availability::outages(it).join("; "))));
    if let [only] = &result.configurations[..] {
        facts.insert(1, ("Each run", only.command.clone()));
    }
    facts.extend(
        unmerged_shard(result)
            .map(|shard| ("Shard", format!("{shard} only; merge the shards with highwater report"))),
    );
    if result.merged && result.shard_count > 1 {
        facts.push(("Shards", format!("{} of {} merged", result.shards.len(), result.shard_count)));
    }
    facts
}

/// In a run where Kafka may lose committed records, `--guarantee kafka` can check little else.
fn within_promises(result: &CampaignResult) -> Option<String> {
    let (finished, beyond) = (result.outcomes.finished, result.runs_that_reached.lossy_elections);
    let within = finished.saturating_sub(beyond);
    (finished > 0 && result.guarantee.contains("kafka")).then(|| {
        format!(
            "{} of {} ({}%) stayed within Kafka's promise: no election was allowed to lose committed records",
            number(within),
            counted(finished, "run"),
            within * 100 / finished
        )
    })
}

pub fn duration(seconds: f64) -> String {
    match seconds as u64 {
        ..60 => format!("{seconds:.1} s"),
        whole @ ..3_600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3_600, whole / 60 % 60),
    }
}

/// How often one kind of event happened. A pass means little if it never did.
pub struct Coverage {
    pub noun: &'static str,
    pub total: u64,
    pub runs: u64,
}

pub fn coverage(result: &CampaignResult) -> [Coverage; 5] {
    let (counts, runs) = (&result.counts, &result.runs_that_reached);
    let faults = result.faults.values().copied().fold(0, u64::saturating_add);
    [
        ("fault", faults, runs.faults),
        ("leader change", counts.leader_changes, runs.leader_changes),
        ("ISR shrink", counts.isr_shrinks, runs.isr_shrinks),
        ("truncation", counts.truncations, runs.truncations),
        ("discarded byte", counts.discarded_bytes, runs.discarded_bytes),
    ]
    .map(|(noun, total, runs)| Coverage { noun, total, runs })
}

pub fn in_runs(runs: u64, result: &CampaignResult) -> String {
    format!("in {} of {}", number(runs), counted(result.outcomes.finished, "run"))
}

pub fn coverage_lines(result: &CampaignResult) -> [String; 5] {
    coverage(result)
        .map(|Coverage { noun, total, runs }| format!("{} {}", counted(total, noun), in_runs(runs, result)))
}

/// The faults by kind, and the counts of records.
pub fn totals(result: &CampaignResult) -> [(&'static str, String); 2] {
    let faults = nonzero(result.faults.iter().map(|(kind, count)| (*count, kind.name())));
    let counts = &result.counts;
    let [sent, acknowledged, consumed] = [counts.sent, counts.acknowledged, counts.consumed].map(number);
    let lost = counted(counts.lost_committed, "committed record");
    [
        ("Faults", faults.unwrap_or_else(|| "none".to_owned())),
        ("Records", format!("{sent} sent, {acknowledged} acknowledged, {consumed} consumed; {lost} lost")),
    ]
}

/// Each waiver, and what it did.
pub fn waivers(result: &CampaignResult) -> Vec<(&str, String)> {
    let effect = |runs| match runs {
        0 if unmerged_shard(result).is_some() => "matched no violation in this shard".to_owned(),
        0 => "matched no violation, so it was not needed".to_owned(),
        _ => format!("waived a violation {}", in_runs(runs, result)),
    };
    result.waivers.iter().map(|waiver| (waiver.allow.as_str(), effect(waiver.runs))).collect()
}

/// The findings that the guarantee permits, a line each.
pub fn permitted(result: &CampaignResult) -> Vec<String> {
    let permitted = result.findings.iter().filter(|finding| finding.permitted);
    permitted.map(|finding| format!("{} {}", name(finding), in_runs(finding.group.runs, result))).collect()
}

fn name(finding: &FindingGroup) -> String {
    crate::words::finding(finding.count, finding.kind, finding.cause)
}

/// A group of runs that failed, were inconclusive, or passed only with a waiver, an expected violation or a retry.
pub struct Card<'a> {
    pub label: &'static str,
    pub outcome: Outcome,
    pub title: String,
    pub explanation: String,
    pub examples: &'a [KeptRun],
}

/// Worst first, and how many were left out.
pub fn cards(result: &CampaignResult) -> (Vec<Card<'_>>, usize) {
    fn card<'a>(label: &'static str, outcome: Outcome, title: String, group: &'a Group) -> Card<'a> {
        let mut explanation: String = group.explanation.chars().take(MAX_EXPLANATION_CHARS).collect();
        explanation.extend((explanation.len() < group.explanation.len()).then_some('…'));
        Card { label, outcome, title, explanation, examples: &group.examples }
    }
    let titled = |what: &str, group: &Group| format!("{what} {}", in_runs(group.runs, result));
    let findings = |standing, label, outcome| {
        let findings = result.findings.iter().filter(move |finding| {
            finding.standing == standing
                && !result.findings.iter().any(|other| has_same_cause(finding, other))
        });
        findings.map(move |finding| {
            let mut title = titled(&name(finding), &finding.group);
            if let Some(read) = result.findings.iter().find(|other| has_same_cause(other, finding)) {
                title += &format!(
                    ", and {} {} in {}",
                    number(read.count),
                    read.kind,
                    counted(read.group.runs, "run")
                );
            }
            card(label, outcome, title, &finding.group)
        })
    };
    let others = |groups, label, outcome, what| {
        <[Group]>::iter(groups).map(move |group| card(label, outcome, titled(what, group), group))
    };
    let mut cards = findings(FindingStatus::Failed, "Failed", Outcome::Failed)
        .chain(others(&result.missed, "Failed", Outcome::Failed, "The expected violation was not found"))
        .chain(others(
            &result.unproven,
            "Inconclusive",
            Outcome::Inconclusive,
            "Both tries were inconclusive",
        ))
        .chain(findings(FindingStatus::Waived, "Waived", Outcome::Waived))
        .chain(findings(FindingStatus::Expected, "Expected", Outcome::Expected))
        .chain(others(&result.retried, "Retried", Outcome::Inconclusive, "The first try was inconclusive"));
    (cards.by_ref().take(MAX_CARDS).collect(), cards.count())
}

/// Losing a record that was both acknowledged and read makes two findings with the same explanation.
fn has_same_cause(read: &FindingGroup, written: &FindingGroup) -> bool {
    let cause = |of: &FindingGroup| (of.cause, of.standing, of.group.examples.first().map(|run| run.seed));
    (written.kind, read.kind) == (Kind::LostWrite, Kind::LostRead) && cause(written) == cause(read)
}

pub fn left_out(count: usize, noun: &str) -> Option<String> {
    (count > 0).then(|| format!("result.json has {}.", counted(count as u64, &format!("more {noun}"))))
}

/// A run's violations, or why it was inconclusive.
pub fn run_note(run: &RunEntry) -> String {
    let note = match (&run.inconclusive, run.outcome) {
        (Some(reason), _) => reason.clone(),
        (None, Outcome::Failed) if run.violations.is_empty() => {
            "the expected violation was not found".to_owned()
        }
        _ => run.violations.join(", "),
    };
    match run.first_try.as_ref().filter(|_| run.inconclusive.is_none()) {
        Some(reason) if note.is_empty() => format!("the first try was inconclusive: {reason}"),
        Some(reason) => format!("{note}; the first try was inconclusive: {reason}"),
        None => note,
    }
}
