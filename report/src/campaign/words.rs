//! What every view says, so that they differ only in form.

use highwater_checker::{Kind, Verdict};

use super::{
    CampaignResult, ConfigurationEntry, FindingGroup, Group, Outcome, RunEntry, Standing, State, Witness,
};
use crate::text::{counted, number};

/// A reader needs no more, and a job summary has a size limit. `result.json` has them all.
const MAX_CARDS: usize = 40;
const MAX_EXPLANATION_CHARS: usize = 1_500;

pub fn headline(result: &CampaignResult) -> String {
    let outcomes = &result.outcomes;
    let runs = counted(outcomes.finished, "run");
    match result.verdict {
        Verdict::Violation => {
            let failures = result.findings.iter().filter(|finding| finding.standing == Standing::Failed);
            let mut what: Vec<_> = failures.map(|finding| finding.kind.name()).collect();
            what.dedup();
            what.extend(result.missed.first().map(|_| "an expected violation did not come"));
            format!("{} of {runs} failed: {}.", number(outcomes.failed), what.join(", "))
        }
        Verdict::Inconclusive => {
            let reason = result.inconclusive.first().map_or("", String::as_str);
            format!("This is no pass: {reason}.{}", untested(result).unwrap_or_default())
        }
        Verdict::Pass => {
            let idle = reach(result).into_iter().filter(|reached| reached.total == 0);
            let idle: Vec<_> = idle.map(|reached| reached.noun).collect();
            let caveat = match idle.split_last() {
                None => String::new(),
                Some((only, [])) => format!(", but there was no {only}"),
                Some((last, others)) => format!(", but there was no {} or {last}", others.join(", ")),
            };
            let whose = lone_shard(result).map(|shard| format!(" of {shard}")).unwrap_or_default();
            if outcomes.passed == outcomes.finished {
                format!("{runs}{whose} passed{caveat}.")
            } else {
                format!("No failure in {runs}{whose} ({outcomes}){caveat}.")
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

fn lone_shard(result: &CampaignResult) -> Option<String> {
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
        State::Halted => "halted after",
        State::Running => "had not ended after",
    };
    let mut facts = vec![
        ("Tried", format!("{tried}; guarantee: {}", result.guarantee)),
        ("Runs", format!("{}{planned} finished: {outcomes}", number(outcomes.finished))),
        ("Seeds", seeds),
        ("Time", format!("started {}, and {ending} {}", result.started, duration(result.seconds))),
    ];
    facts.extend(within_promises(result).map(|share| ("Promised", share)));
    if let [only] = &result.configurations[..] {
        facts.insert(1, ("Each run", only.command.clone()));
    }
    facts.extend(
        lone_shard(result).map(|shard| ("Shard", format!("only {shard}; highwater report merges them"))),
    );
    if result.merged && result.shard_count > 1 {
        facts.push(("Shards", format!("{} of {} merged", result.shards.len(), result.shard_count)));
    }
    facts
}

/// Where Kafka's design lets committed records go, `--guarantee kafka` can conclude little else.
fn within_promises(result: &CampaignResult) -> Option<String> {
    let (finished, beyond) = (result.outcomes.finished, result.runs_that_reached.lossy_elections);
    let within = finished.saturating_sub(beyond);
    (finished > 0 && result.guarantee.contains("kafka")).then(|| {
        format!(
            "{} of {} ({}%) stayed within what Kafka promises to survive",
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

/// One of the things that a campaign must reach if a pass is to mean much.
pub struct Reach {
    pub noun: &'static str,
    pub total: u64,
    pub runs: u64,
}

pub fn reach(result: &CampaignResult) -> [Reach; 5] {
    let (counts, runs) = (&result.counts, &result.runs_that_reached);
    let faults = result.faults.values().copied().fold(0, u64::saturating_add);
    [
        ("fault", faults, runs.faults),
        ("leader change", counts.leader_changes, runs.leader_changes),
        ("ISR shrink", counts.isr_shrinks, runs.isr_shrinks),
        ("truncation", counts.truncations, runs.truncations),
        ("discarded byte", counts.discarded_bytes, runs.discarded_bytes),
    ]
    .map(|(noun, total, runs)| Reach { noun, total, runs })
}

pub fn in_runs(runs: u64, result: &CampaignResult) -> String {
    format!("in {} of {}", number(runs), counted(result.outcomes.finished, "run"))
}

/// Each reach as a sentence.
pub fn reach_lines(result: &CampaignResult) -> [String; 5] {
    reach(result)
        .map(|Reach { noun, total, runs }| format!("{} {}", counted(total, noun), in_runs(runs, result)))
}

/// The faults by kind, and the records that went through them.
pub fn load(result: &CampaignResult) -> [(&'static str, String); 2] {
    let faults = result.faults.iter().map(|(kind, count)| format!("{} {kind}", number(*count)));
    let counts = &result.counts;
    let [sent, acknowledged, consumed, lost] =
        [counts.sent, counts.acknowledged, counts.consumed, counts.lost_committed].map(number);
    [
        ("Faults", faults.reduce(|list, kind| list + ", " + &kind).unwrap_or_else(|| "none".to_owned())),
        (
            "Records",
            format!(
                "{sent} sent, {acknowledged} acknowledged, {consumed} consumed; {lost} committed ones lost"
            ),
        ),
    ]
}

/// Each waiver, and what it did.
pub fn waivers(result: &CampaignResult) -> Vec<(&str, String)> {
    let effect = |runs| match runs {
        0 if lone_shard(result).is_some() => "waived nothing in this shard".to_owned(),
        0 => "not needed: it waived nothing".to_owned(),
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

/// A group of runs that did not simply pass.
pub struct Card<'a> {
    pub label: &'static str,
    pub outcome: Outcome,
    pub title: String,
    pub explanation: String,
    pub examples: &'a [Witness],
}

/// Gravest first, and how many were left out.
pub fn cards(result: &CampaignResult) -> (Vec<Card<'_>>, usize) {
    fn card<'a>(label: &'static str, outcome: Outcome, title: String, group: &'a Group) -> Card<'a> {
        let mut explanation: String = group.explanation.chars().take(MAX_EXPLANATION_CHARS).collect();
        explanation.extend((explanation.len() < group.explanation.len()).then_some('…'));
        Card { label, outcome, title, explanation, examples: &group.examples }
    }
    let titled = |what: &str, group: &Group| format!("{what} {}", in_runs(group.runs, result));
    let findings = |standing, label, outcome| {
        let findings = result.findings.iter().filter(move |finding| {
            finding.standing == standing && !result.findings.iter().any(|other| retells(finding, other))
        });
        findings.map(move |finding| {
            let mut title = titled(&name(finding), &finding.group);
            if let Some(read) = result.findings.iter().find(|other| retells(other, finding)) {
                title +=
                    &format!(", with {} {} in {}", number(read.count), read.kind, number(read.group.runs));
            }
            card(label, outcome, title, &finding.group)
        })
    };
    let others = |groups, label, outcome, what| {
        <[Group]>::iter(groups).map(move |group| card(label, outcome, titled(what, group), group))
    };
    let mut cards = findings(Standing::Failed, "Failed", Outcome::Failed)
        .chain(others(&result.missed, "Failed", Outcome::Failed, "An expected violation did not come"))
        .chain(others(&result.unproven, "Unproven", Outcome::Inconclusive, "Both tries were inconclusive"))
        .chain(findings(Standing::Waived, "Waived", Outcome::Waived))
        .chain(findings(Standing::Expected, "Expected", Outcome::Expected))
        .chain(others(&result.retried, "Retried", Outcome::Inconclusive, "The first try was inconclusive"));
    (cards.by_ref().take(MAX_CARDS).collect(), cards.count())
}

/// A record that was both acknowledged and read is two findings with one story.
fn retells(read: &FindingGroup, written: &FindingGroup) -> bool {
    let story = |of: &FindingGroup| (of.cause, of.standing, of.group.examples.first().map(|run| run.seed));
    (written.kind, read.kind) == (Kind::LostWrite, Kind::LostRead) && story(written) == story(read)
}

pub fn left_out(count: usize, noun: &str) -> Option<String> {
    (count > 0).then(|| format!("result.json has {}.", counted(count as u64, &format!("more {noun}"))))
}

/// What there is to say of one run, beyond its outcome.
pub fn run_note(run: &RunEntry) -> String {
    let note = match (&run.inconclusive, run.outcome) {
        (Some(reason), _) => reason.clone(),
        (None, Outcome::Failed) if run.violations.is_empty() => {
            "the expected violation did not come".to_owned()
        }
        _ => run.violations.join(", "),
    };
    match run.first_try.as_ref().filter(|_| run.inconclusive.is_none()) {
        Some(reason) if note.is_empty() => format!("the first try was inconclusive: {reason}"),
        Some(reason) => format!("{note}; the first try was inconclusive: {reason}"),
        None => note,
    }
}
