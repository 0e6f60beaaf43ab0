//! From a log to its result. A campaign passes only if it ran to its end, every configuration had a run, and every
//! run proved something.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use highwater_checker::{Counts, Verdict};
use highwater_report::campaign::{
    CampaignResult, ConfigurationEntry, FindingStatus, Outcome, Outcomes, Reached, RunEntry, ShardEntry,
    State, WaiverEntry,
};

use super::groups::{Groups, command, witness};
use super::log::{CampaignLog, Manifest, Part, Progress};
use super::plan::{Configuration, Plan};
use super::record::Record;

const RESULT_FORMAT: u32 = 1;
/// Of each sort of sentence, so that the reports stay small.
const MAX_SENTENCES: usize = 20;
/// Each of these is a reason to act, so there is room for more.
const MAX_UNTESTED: usize = 200;
/// The end of the year 9999, beyond which RFC 3339 has no dates.
const LAST_SECOND: u64 = 253_402_300_799;

/// `folder` is where the commands in the result will look for the runs.
pub fn result(log: &CampaignLog, folder: &Path) -> CampaignResult {
    let Manifest { plan, .. } = &log.manifest;
    let mut result = blank(&log.manifest, folder);
    let mut groups = Groups::new(plan, folder);
    let (mut gaps, mut unretried) = (BTreeMap::<&str, u64>::new(), Vec::new());
    for run in log.runs() {
        match run {
            Progress::Finished { record, first_try } => {
                count(&mut result, record, first_try, plan, folder);
                groups.add(record, first_try);
                record.not_checked.iter().for_each(|gap| *gaps.entry(gap).or_default() += 1);
            }
            Progress::AwaitsRetry(first) => unretried.push(format!(
                "seed {}: inconclusive ({}), and its retry has not finished",
                first.attempt.seed,
                first.inconclusive_reason()
            )),
            Progress::NotTried => {}
        }
    }
    result.findings = groups.findings.into_values().collect();
    result.missed = groups.missed.into_values().collect();
    result.unproven = groups.unproven.into_values().collect();
    result.retried = groups.retried.into_values().collect();
    let mut gaps = Vec::from_iter(gaps);
    gaps.sort_by_key(|(_, runs)| std::cmp::Reverse(*runs));
    let finished = result.outcomes.finished;
    let gaps = gaps.iter().map(|(gap, runs)| format!("{gap} (in {runs} of {finished} runs)"));
    result.not_checked = [plan.not_checked.clone(), at_most(gaps), at_most(unretried)].concat();
    conclude(&mut result, &log.manifest);
    result
}

fn blank(Manifest { plan, parts, merged, .. }: &Manifest, folder: &Path) -> CampaignResult {
    let distinct = |field: fn(&Configuration) -> &str| {
        let mut values = Vec::from_iter(plan.configurations.iter().map(field));
        values.sort_unstable();
        values.dedup();
        values.join(", ")
    };
    let is_whole = *merged || plan.shards == 1;
    let started = parts.iter().map(|part| part.started).min().unwrap_or_default().min(LAST_SECOND);
    let started = humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_secs(started));
    let shard = |part: &Part| ShardEntry {
        shard: part.shard,
        state: part.state,
        outcomes: Outcomes {
            planned: plan.share(part.shard),
            cut_short: part.cut_short,
            ..Outcomes::default()
        },
    };
    let configuration = |configuration: &Configuration| ConfigurationEntry {
        name: configuration.name.clone(),
        target: configuration.target.clone(),
        workload: configuration.workload.clone(),
        guarantee: configuration.guarantee.clone(),
        expect: configuration.expect,
        command: command("run", &configuration.arguments),
        outcomes: Outcomes::default(),
        untested: false,
    };
    let is_missing = |shard: &u32| parts.binary_search_by_key(shard, |part| part.shard).is_err();
    CampaignResult {
        format: RESULT_FORMAT,
        verdict: Verdict::Inconclusive,
        guarantee: distinct(|configuration| &configuration.guarantee),
        target: distinct(|configuration| &configuration.target),
        seed: plan.seed,
        name: plan.name.clone(),
        folder: folder.to_string_lossy().into_owned(),
        state: parts.iter().map(|part| part.state).max().unwrap_or(State::Running),
        problem: parts.iter().find_map(|part| part.problem.clone()),
        started: started.to_string(),
        seconds: parts.iter().map(|part| part.milliseconds).max().unwrap_or_default() as f64 / 1e3,
        outcomes: Outcomes {
            planned: if is_whole { plan.runs } else { plan.share(parts[0].shard) },
            cut_short: parts.iter().map(|part| part.cut_short).fold(0, u64::saturating_add),
            ..Outcomes::default()
        },
        counts: Counts::default(),
        faults: BTreeMap::new(),
        availability: None,
        runs_that_reached: Reached::default(),
        findings: Vec::new(),
        missed: Vec::new(),
        unproven: Vec::new(),
        retried: Vec::new(),
        waivers: plan.allow.iter().map(|waiver| WaiverEntry { allow: waiver.to_string(), runs: 0 }).collect(),
        not_checked: Vec::new(),
        inconclusive: Vec::new(),
        unfinished: Vec::new(),
        merged: *merged,
        shard_count: plan.shards,
        shards: parts.iter().map(shard).collect(),
        missing_shards: (1..=plan.shards).filter(|shard| is_whole && is_missing(shard)).collect(),
        configurations: plan.configurations.iter().map(configuration).collect(),
        runs: Vec::new(),
    }
}

fn count(
    result: &mut CampaignResult,
    record: &Record,
    first_try: Option<&Record>,
    plan: &Plan,
    folder: &Path,
) {
    let (attempt, outcome) = (record.attempt, record.outcome(plan));
    let shard = result.shards.iter_mut().find(|entry| entry.shard == plan.shard_of(attempt.index));
    let tallies = [&mut result.outcomes, &mut result.configurations[attempt.configuration].outcomes];
    for outcomes in tallies.into_iter().chain(shard.map(|shard| &mut shard.outcomes)) {
        outcomes.add(outcome, first_try.is_some());
    }
    add_counts(&mut result.counts, &record.counts);
    record.faults.iter().for_each(|(kind, count)| add(result.faults.entry(*kind).or_default(), *count));
    record.availability.iter().for_each(|run| result.availability.get_or_insert_default().add_run(run));
    let (reached, counts) = (&mut result.runs_that_reached, &record.counts);
    reached.faults += u64::from(!record.faults.is_empty());
    reached.leader_changes += u64::from(counts.leader_changes > 0);
    reached.isr_shrinks += u64::from(counts.isr_shrinks > 0);
    reached.lossy_elections += u64::from(counts.lossy_elections > 0);
    reached.truncations += u64::from(counts.truncations > 0);
    reached.discarded_bytes += u64::from(counts.discarded_bytes > 0);
    let with =
        |standing| record.findings.iter().filter(move |found| record.standing(found, plan) == standing);
    for (entry, waiver) in result.waivers.iter_mut().zip(&plan.allow) {
        entry.runs += u64::from(with(FindingStatus::Waived).any(|found| waiver.0.covers(found.name())));
    }
    let violations =
        [FindingStatus::Failed, FindingStatus::Expected, FindingStatus::Waived].into_iter().flat_map(with);
    let explanation = violations.clone().find_map(|found| found.explanation.clone());
    result.runs.push(RunEntry {
        seed: attempt.seed,
        configuration: attempt.configuration,
        verdict: record.verdict,
        outcome,
        seconds: record.milliseconds as f64 / 1e3,
        folder: attempt.folder(),
        violations: violations.map(|found| found.name().to_string()).collect(),
        inconclusive: (outcome == Outcome::Inconclusive).then(|| record.inconclusive_reason().to_owned()),
        first_try: first_try.map(|first| first.inconclusive_reason().to_owned()),
        explanation,
        witness: (outcome != Outcome::Passed).then(|| witness(record, plan, folder)),
    });
}

fn add(total: &mut u64, more: u64) {
    *total = total.saturating_add(more);
}

fn add_counts(total: &mut Counts, run: &Counts) {
    add(&mut total.sent, run.sent);
    add(&mut total.acknowledged, run.acknowledged);
    add(&mut total.consumed, run.consumed);
    add(&mut total.lost, run.lost);
    add(&mut total.lost_committed, run.lost_committed);
    add(&mut total.discarded_bytes, run.discarded_bytes);
    add(&mut total.read_under_replicated, run.read_under_replicated);
    add(&mut total.leader_changes, run.leader_changes);
    add(&mut total.isr_shrinks, run.isr_shrinks);
    add(&mut total.lossy_elections, run.lossy_elections);
    add(&mut total.outages, run.outages);
    add(&mut total.truncations, run.truncations);
    add(&mut total.transactions_committed, run.transactions_committed);
    add(&mut total.transactions_aborted, run.transactions_aborted);
    add(&mut total.transformed, run.transformed);
    add(&mut total.assignments, run.assignments);
    add(&mut total.offset_commits, run.offset_commits);
    add(&mut total.deleted, run.deleted);
    add(&mut total.compacted, run.compacted);
    add(&mut total.remote_reads, run.remote_reads);
    add(&mut total.accepted, run.accepted);
    add(&mut total.released, run.released);
    run.extras.iter().for_each(|(extra, count)| add(total.extras.entry(*extra).or_default(), *count));
    for (acks, run) in &run.by_acks {
        let total = total.by_acks.entry(*acks).or_default();
        add(&mut total.sent, run.sent);
        add(&mut total.acknowledged, run.acknowledged);
        add(&mut total.failed, run.failed);
        add(&mut total.unknown, run.unknown);
        add(&mut total.missing, run.missing);
    }
}

fn conclude(result: &mut CampaignResult, Manifest { plan, parts, merged, .. }: &Manifest) {
    let Outcomes { planned, finished, failed, inconclusive, .. } = result.outcomes;
    let own = (!merged).then(|| plan.configurations_of(parts[0].shard));
    for (index, entry) in result.configurations.iter_mut().enumerate() {
        entry.untested = entry.outcomes.finished == entry.outcomes.inconclusive
            && own.as_ref().is_none_or(|own| own.contains(&index));
    }
    let missing =
        result.missing_shards.iter().map(|shard| format!("shard {shard}/{} is missing", plan.shards));
    let unfinished = parts.iter().zip(&result.shards).filter_map(|(part, shard)| {
        let who = if plan.shards == 1 {
            "the campaign".into()
        } else {
            format!("shard {}/{}", part.shard, plan.shards)
        };
        Some(format!("{who} {}", why_unfinished(part, &shard.outcomes, parts.len() > 1)?))
    });
    let mut doubts = [at_most(missing), at_most(unfinished)].concat();
    if finished == 0 {
        let hint = if result.state == State::TimeLimit { " within the time limit" } else { "" };
        doubts.push(format!("no run finished{hint}"));
    }
    doubts.extend(plan.lack_of_runs().filter(|_| result.configurations.iter().any(|entry| entry.untested)));
    result.unfinished.clone_from(&doubts);
    if inconclusive > 0 {
        doubts.push(format!("{inconclusive} of {finished} runs proved nothing, even when retried"));
    }
    // With one configuration, the sentences above have said it.
    if result.configurations.len() > 1 {
        let untested = result.configurations.iter().filter(|entry| entry.untested);
        doubts.extend(up_to(MAX_UNTESTED, untested.map(ConfigurationEntry::why_untested)));
    }
    if let Some(planned) = planned.filter(|planned| finished < *planned && result.state == State::TimeLimit) {
        result
            .not_checked
            .push(format!("{} of {planned} runs: the time limit came first", planned - finished));
    }
    result.verdict = match (failed, doubts.is_empty()) {
        (0, true) => Verdict::Pass,
        (0, false) => Verdict::Inconclusive,
        _ => Verdict::Violation,
    };
    result.inconclusive = doubts;
}

fn why_unfinished(part: &Part, outcomes: &Outcomes, among_others: bool) -> Option<String> {
    let how_far = match outcomes.planned {
        Some(planned) => format!("{} of {planned} runs", outcomes.finished),
        None => format!("{} runs and before its time limit", outcomes.finished),
    };
    Some(match part.state {
        State::TimeLimit if outcomes.finished > 0 || !among_others => return None,
        State::TimeLimit => "finished no run within its time limit".to_owned(),
        State::FailFast if outcomes.failed > 0 => return None,
        State::Finished if outcomes.planned.is_none_or(|planned| outcomes.finished == planned) => {
            return None;
        }
        State::Finished | State::FailFast => format!("ended, but its runs.jsonl stops after {how_far}"),
        State::Running => format!("is still running, or was killed, after {how_far}"),
        State::Cancelled => format!("was cancelled after {how_far}"),
        State::Halted => format!("halted: {}", part.problem.as_deref().unwrap_or_default()),
    })
}

fn at_most(sentences: impl IntoIterator<Item = String>) -> Vec<String> {
    up_to(MAX_SENTENCES, sentences)
}

fn up_to(limit: usize, sentences: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut sentences = sentences.into_iter();
    let mut kept = Vec::from_iter(sentences.by_ref().take(limit));
    kept.extend(
        Some(sentences.count()).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more like that")),
    );
    kept
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// It takes the names from the type, so it also fails for a count that is added later and not summed.
    #[test]
    fn every_count_of_a_run_is_summed() {
        let all = |count: u64| {
            let filled = |blank: Value| {
                Value::from_iter(blank.as_object().unwrap().keys().map(|key| (key.clone(), count)))
            };
            let mut counts = filled(json!(Counts::default()));
            counts["by_acks"] = json!({ "all": filled(json!(highwater_checker::AcksCounts::default())) });
            counts["extras"] = json!({ "seeks": count });
            serde_json::from_value::<Counts>(counts).unwrap()
        };
        let mut total = all(1);
        add_counts(&mut total, &all(2));
        assert_eq!(total, all(3));
    }
}
